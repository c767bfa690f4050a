"""WeNet's checkpoints and their train.yaml, translated to our config and our weight names."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from paddle_u2.audio.cmvn import Cmvn
from paddle_u2.config.loading import make_config
from paddle_u2.config.options import check_type
from paddle_u2.config.yaml_files import read_yaml
from paddle_u2.errors import UserError
from paddle_u2.models.bundle import Bundle
from paddle_u2.models.checkpoints import Weights
from paddle_u2.models.torch_files import read_tensors
from paddle_u2.text.tokenizer import WORD_START
from paddle_u2.text.vocabulary import read_vocabulary

CONFIG_FILE = "train.yaml"
SUFFIXES = (".pt", ".pth")
VOCABULARIES = ("units.txt", "words.txt", "lang_char.txt")  # newer releases first
NORM_EPS = 1e-5
LOG_FLOOR = float(np.finfo(np.float32).eps)

# The values that we implement. These options pass on to our config, or choose what does.
_CHOICES: dict[str, tuple[Any, ...]] = {
    "model": ("asr_model",),
    "predictor": (None,),  # what marks a transducer in older files
    "lora_conf": (None,),
    "encoder": ("conformer", "transformer"),
    "decoder": ("bitransformer", "transformer"),
    "ctc": ("ctc",),
    "ctc_conf.ctc_blank_id": (0,),
    "cmvn": ("global_cmvn", None),
    "tokenizer": ("char", "bpe"),
    "tokenizer_conf.connect_symbol": ("", " "),
    "raw_wav": (True,),
    "dataset_conf.feats_type": ("fbank",),
    "dataset_conf.fbank_conf.window_type": ("povey",),
    "collate_conf.feature_extraction_conf.feature_type": ("fbank",),
    "collate_conf.feature_extraction_conf.using_pitch": (False,),
    "encoder_conf.input_layer": ("conv2d", "conv2d6", "conv2d8", "linear"),
    "encoder_conf.pos_enc_layer_type": ("rel_pos", "abs_pos", "no_pos"),
    "encoder_conf.cnn_module_norm": ("batch_norm", "layer_norm"),
}
_SWITCHES = """
    conv_bias final_norm key_bias mlp_bias query_bias src_attention src_key_bias src_query_bias
    src_value_bias value_bias
""".split()  # noqa: SIM905
# Options of the network that we do not have: these values ask for nothing of them.
_NEUTRAL: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(_SWITCHES, (True,)),
    "apply_non_blank_embedding": (False,),
    "conv_inner_factor": (2,),
    "conv_norm_eps": (NORM_EPS,),
    "head_dim": (None,),
    "layer_norm_type": ("layer_norm",),
    "mlp_type": ("position_wise_feed_forward",),
    "n_kv_head": (None,),
    "selfattention_layer_type": ("rel_selfattn", "selfattn"),  # the weights must agree
}
# These change how WeNet trains, and leave no other trace than the weights.
_NO_EFFECT = """
    gradient_checkpointing ignore_id n_expert n_expert_activated positionwise_conv_kernel_size
    tie_word_embedding use_sdpa
""".split()  # noqa: SIM905


def find_checkpoint(path: Path) -> Path | None:
    """The checkpoint that `path` means, if it is one of WeNet's or a folder of them."""
    if path.is_file():
        return path if path.suffix.lower() in SUFFIXES else None
    files = sorted(each for each in path.glob("*") if each.suffix.lower() in SUFFIXES)
    for pattern in ("final", "avg.*", ".*"):
        found = [each for each in files if re.fullmatch(pattern, each.stem.lower())]
        if len(found) > 1:
            names = ", ".join(each.name for each in found[:4])
            raise UserError(f"{path} holds several checkpoints ({names}); give the path of one")
        if found:
            return found[0]
    if (path / "final.zip").is_file():
        raise UserError(f"{path} is WeNet's runtime model; get its checkpoint model (final.pt)")
    return None


def open_wenet(checkpoint: Path, config_path: str | Path | None = None) -> Bundle:
    """Open a checkpoint with its train.yaml, which lies beside it unless it is given."""
    path = Path(config_path or checkpoint.with_name(CONFIG_FILE)).absolute()
    if not path.is_file():
        raise UserError(f"found no {path.name} for {checkpoint}; name its yaml file with --config")
    recipe = _Recipe(path)
    for key, choices in _CHOICES.items():
        recipe.require(key, choices)
    network = _network(recipe)
    values = network | _text(recipe, checkpoint.parent)
    values["preprocess_config"] = {"process": [_fbank(recipe)]}
    reader = partial(_read_weights, both_directions=network["decoder"] == "bitransformer")
    config = make_config(values, str(path))
    bundle = Bundle.from_config(config, weights=checkpoint, weights_reader=reader)
    _check_vocabulary(recipe, bundle)
    return replace(bundle, inner_cmvn=_cmvn(recipe, checkpoint))


class _Recipe:
    """A train.yaml, looked into by dotted keys."""

    def __init__(self, path: Path) -> None:
        self.path, self.values = path, read_yaml(path)

    def get(self, key: str, default: Any = None, kind: Any = object) -> Any:
        section, _, name = key.rpartition(".")
        node = (self.get(section, None, dict | None) or {}) if section else self.values
        value = node.get(name, default)
        check_type(value, kind, f"{self.path}: {key}")
        return value

    def require(self, key: str, choices: tuple[Any, ...]) -> None:
        if (value := self.get(key, choices[0])) not in choices:
            known = " or ".join(map(repr, choices))
            raise UserError(f"{self.path}: {key} {value!r} is not implemented, only {known}")

    def section(self, name: str, **neutral: tuple[Any, ...]) -> dict[str, Any]:
        """What is left for our designs, which refuse any key that they do not know."""
        options = dict(self.get(name, None, dict | None) or {})
        for key, choices in (_NEUTRAL | neutral).items():
            self.require(f"{name}.{key}", choices)
            options.pop(key, None)
        return {key: value for key, value in options.items() if key not in _NO_EFFECT}


def _network(recipe: _Recipe) -> dict[str, Any]:
    encoder, decoder = recipe.get("encoder", "conformer"), recipe.get("decoder", "bitransformer")
    only_relu = {"activation_type": ("relu",)}
    encoder_conf = recipe.section("encoder_conf", **(only_relu if encoder == "transformer" else {}))
    decoder_conf = recipe.section("decoder_conf", **only_relu)
    model_conf = recipe.section("model_conf")
    for options in (encoder_conf, decoder_conf):
        options["layer_norm_eps"] = options.pop("norm_eps", NORM_EPS)
    if encoder_conf.get("input_layer") == "linear":
        recipe.require("encoder_conf.norm_eps", (NORM_EPS,))  # WeNet's front end keeps this one
        encoder_conf["input_layer_conf"] = {"relu": False}
    if not model_conf.get("reverse_weight"):  # any right-to-left decoder was never trained
        decoder = "transformer"
    sections = {"encoder_conf": encoder_conf, "decoder_conf": decoder_conf}
    return {"encoder": encoder, "decoder": decoder, "model_conf": model_conf, **sections}


def _fbank(recipe: _Recipe) -> dict[str, Any]:
    section, bins = "dataset_conf.fbank_conf", "num_mel_bins"
    if recipe.get("collate_conf"):  # the files of early 2021
        section, bins = "collate_conf.feature_extraction_conf", "mel_bins"
    rate = recipe.get("dataset_conf.resample_conf.resample_rate", 16000, int)
    return {
        "type": "fbank_kaldi",
        "fs": rate,
        "n_mels": recipe.get(f"{section}.{bins}", recipe.get("input_dim", 80), int),
        "n_shift": int(recipe.get(f"{section}.frame_shift", 10, float) * rate / 1000),
        "win_length": int(recipe.get(f"{section}.frame_length", 25, float) * rate / 1000),
        "dither": recipe.get(f"{section}.dither", 0.0, float),
        "log_floor": LOG_FLOOR,
    }


def _text(recipe: _Recipe, folder: Path) -> dict[str, Any]:
    def find(key: str, others: Iterable[Path]) -> Path | None:
        """Paths start at the recipe, above exp/NAME. A release has the files beside its yaml."""
        places = []
        if named := recipe.get(f"tokenizer_conf.{key}", None, str | None):
            places += [home / Path(named).name for home in (recipe.path.parent, folder)]
            places += [home / named for home in recipe.path.parents[:3]]
        return next((each for each in (*places, *others) if each.is_file()), None)

    vocabulary = find("symbol_table_path", (folder / name for name in VOCABULARIES))
    if vocabulary is None:
        raise UserError(f"found no vocabulary for {recipe.path}; put units.txt in {folder}")
    text = {"vocab_filepath": str(vocabulary)}
    # Older files do not name their tokenizer, but pieces show in the vocabulary.
    pieces = any(token[0] == WORD_START and token[1:] for token in read_vocabulary(vocabulary))
    if recipe.get("tokenizer", "bpe" if pieces else "char") == "char":
        words = recipe.get("tokenizer_conf.split_with_space") and not pieces
        return text | {"unit_type": "word" if words else "char"}
    model = find("bpe_path", sorted(folder.glob("*.model")))  # decoding can do without it
    return text | {"unit_type": "spm", "spm_model_prefix": model and str(model.with_suffix(""))}


def _check_vocabulary(recipe: _Recipe, bundle: Bundle) -> None:
    size, eos = len(bundle.tokenizer), bundle.tokenizer.eos
    for key, default, found in (
        ("output_dim", size, size),
        ("tokenizer_conf.special_tokens.<sos>", size - 1, eos),
        ("tokenizer_conf.special_tokens.<eos>", size - 1, eos),
    ):
        if (stated := recipe.get(key, default)) != found:
            raise UserError(
                f"{recipe.path}: {key} is {stated}, but {bundle.config.vocab_filepath} makes it "
                f"{found}; use the vocabulary that the model was trained with"
            )


def _cmvn(recipe: _Recipe, checkpoint: Path) -> Cmvn | None:
    """In WeNet too the checkpoint's copy replaces the statistics file, so that is not needed."""
    prefix = "encoder.global_cmvn."
    stored = read_tensors(checkpoint, prefix)
    if stored.keys() == {f"{prefix}mean", f"{prefix}istd"}:
        return Cmvn(stored[f"{prefix}mean"], stored[f"{prefix}istd"])
    if recipe.get("cmvn") or recipe.get("cmvn_file"):
        raise UserError(f"{recipe.path} asks for CMVN, but {checkpoint} was saved without it")
    return None


def _read_weights(path: Path, both_directions: bool) -> Weights:
    weights = {}
    for name, array in read_tensors(path).items():
        if name.endswith((".pe", ".num_batches_tracked")):
            continue
        if not both_directions:
            if ".right_decoder." in name:
                continue
            name = name.replace(".left_decoder.", ".")
        # A linear layer is [out, in] there and [in, out] here. Embeddings agree.
        if array.ndim == 2 and name.endswith(".weight") and not name.endswith("embed.0.weight"):
            array = array.T
        weights[name.replace("running_mean", "_mean").replace("running_var", "_variance")] = array
    return weights
