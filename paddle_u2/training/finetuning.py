"""Starts a model from another one's weights, and holds chosen parts still."""

import logging
import re
from collections.abc import Sequence

import numpy as np

from paddle_u2.config.options import build
from paddle_u2.errors import UserError, suggest
from paddle_u2.models.bundle import Bundle
from paddle_u2.models.checkpoints import Weights
from paddle_u2.models.u2 import U2Model
from paddle_u2.nn.encoder_designs import ENCODERS
from paddle_u2.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)

PART = re.compile(r"^\w+\.\w+(?:\.\d+)?")  # such as encoder.embed, or decoder.decoders.3
SHAPELESS_KEYS = ("attention_heads", "pos_enc_layer_type", "normalize_before")
# Parameters with one entry a token, by the end of their name, and the axis of those entries.
TOKEN_AXES = {"embed.0.weight": 0, "output_layer.weight": 1, "ctc_lo.weight": 1}
TOKEN_AXES |= {"output_layer.bias": 0, "ctc_lo.bias": 0}


def load_matching_weights(model: U2Model, tokenizer: Tokenizer, source: Bundle) -> None:
    """The encoder must fit. Of the rest, whatever fits is loaded, and tokens keep their rows."""
    stored = {_plain_name(name): array for name, array in source.read_weights().items()}
    old_ids = {token: id for id, token in enumerate(source.tokenizer.tokens)}
    old_ids[tokenizer.tokens[tokenizer.eos]] = source.tokenizer.eos
    shared = {id: old_ids[token] for id, token in enumerate(tokenizer.tokens) if token in old_ids}
    weights, loaded = model.weights(), set()
    _require_same_encoder(model, source, stored)
    for name, own in weights.items():
        theirs = stored.get(_plain_name(name))
        axis = next((axis for end, axis in TOKEN_AXES.items() if name.endswith(end)), None)
        if theirs is not None and axis is not None:
            own, theirs = np.moveaxis(own, axis, 0), np.moveaxis(theirs, axis, 0)
            if own.shape[1:] == theirs.shape[1:]:
                own[list(shared)] = theirs[list(shared.values())]
                loaded.add(name)
        elif theirs is not None and own.shape == theirs.shape:
            own[...] = theirs
            loaded.add(name)
    model.load_weights(weights)
    log.info("Starting from %s.", source.weights)
    new = {part for name in weights.keys() - loaded for part in PART.findall(name)}
    log.info("New: %s", ", ".join(sorted(new)) or "no layer")
    log.info("%d of %d tokens keep their rows.", len(shared), len(tokenizer))


def _require_same_encoder(model: U2Model, source: Bundle, stored: Weights) -> None:
    own, theirs = (
        {name: tuple(x.shape) for name, x in each.items() if name.startswith("encoder.")}
        for each in (model.state_dict(), stored)
    )
    # PaddleSpeech stores layers that it does not use.
    theirs = {name: x for name, x in theirs.items() if name in own or "concat_linear" not in name}
    design = build(ENCODERS[source.config.encoder], source.config.encoder_conf, "encoder_conf")
    for facts, each in ((own, model.encoder.design), (theirs, design)):
        facts |= {key: getattr(each, key) for key in SHAPELESS_KEYS}
    if differing := sorted(own.items() ^ theirs.items(), key=lambda item: item[0]):
        raise UserError(
            f"{source.weights} has another encoder ({differing[0][0]} differs); "
            "leave encoder_conf out of the yaml to take its own"
        )


def freeze(model: U2Model, prefixes: Sequence[str]) -> None:
    """Stop training the parameters under these dotted names."""
    parameters = dict(model.named_parameters())
    for prefix in prefixes:
        chosen = [each for name, each in parameters.items() if f"{name}.".startswith(f"{prefix}.")]
        if not chosen:
            parts = {".".join(name.split(".")[:n]) for name in parameters for n in (1, 2)}
            raise UserError(f"frozen_parts: the model has no '{prefix}'; {suggest(prefix, parts)}")
        for parameter in chosen:
            parameter.trainable = False
    if not any(each.trainable for each in parameters.values()):
        raise UserError("frozen_parts: nothing is left to train")


def _plain_name(name: str) -> str:
    """A lone decoder and the left one of a pair are the same part."""
    return name.replace("decoder.left_decoder.", "decoder.")
