"""Which first and second pass a decoding method stands for, and whether a network has them."""

from dataclasses import replace

import numpy as np

from paddle_u2.config.decoding import DecodeSettings
from paddle_u2.engines.protocol import Engine, NetworkSpec
from paddle_u2.errors import UserError
from paddle_u2.search.bias import Bias
from paddle_u2.search.greedy import GreedySearch
from paddle_u2.search.prefix_beam import PrefixBeamSearch
from paddle_u2.search.rescoring import rescore

FirstPass = GreedySearch | PrefixBeamSearch


def start_first_pass(
    spec: NetworkSpec, settings: DecodeSettings, bias: Bias | None = None
) -> FirstPass:
    if settings.decoding_method == "ctc_greedy_search":
        return GreedySearch(spec.sos, spec.eos)
    return PrefixBeamSearch(settings.beam_size, spec.sos, spec.eos, bias)


def second_pass(
    engine: Engine, search: FirstPass, hidden: np.ndarray, settings: DecodeSettings
) -> list[int]:
    """The final tokens, once `search` has seen every frame of `hidden`."""
    if isinstance(search, PrefixBeamSearch) and settings.decoding_method == "attention_rescoring":
        return rescore(engine, hidden, search.hypotheses(), settings)
    return search.best(ended=True)


def for_transcripts(spec: NetworkSpec, settings: DecodeSettings) -> DecodeSettings:
    """With a translation method replaced by the best one that this network can recognise by."""
    if not settings.translates:
        return settings
    if not spec.has_decoder:
        return replace(settings, decoding_method="ctc_prefix_beam_search")
    return replace(settings, decoding_method="attention_rescoring" if spec.has_ctc else "attention")


def check_settings(spec: NetworkSpec, settings: DecodeSettings) -> None:
    """Refuse what this network would answer with nonsense."""
    method = settings.decoding_method
    if settings.translates and not spec.translates:
        raise UserError(
            "this model recognises and cannot translate: it has no translation decoder; "
            "use a model that was trained with model_conf.asr_weight"
        )
    if not (settings.translates or spec.has_ctc or spec.has_decoder):
        raise UserError("this model only translates: it was trained with asr_weight 0")
    if method == "simultaneous" and (obstacle := spec.streaming_obstacle or spec.chunking_obstacle):
        raise UserError(
            f"simultaneous needs a model that streams, and this one cannot: {obstacle}; "
            "use --decoding_method fullsentence"
        )
    if method != "attention" and not (settings.translates or spec.has_ctc):
        raise UserError(
            f"{method} needs the CTC head, which this model did not train (its ctc_weight is 0); "
            "use --decoding_method attention"
        )
    if method.startswith("attention") and not spec.has_decoder:
        raise UserError(
            f"{method} needs a trained attention decoder, and this model has none; "
            "use --decoding_method ctc_prefix_beam_search"
        )
    rescores_in_reverse = method == "attention_rescoring" and settings.reverse_weight > 0
    if rescores_in_reverse and not spec.has_reverse_decoder:
        raise UserError(
            f"reverse_weight {settings.reverse_weight} needs a trained right-to-left decoder "
            "(decoder: bitransformer), and this model has none; use --reverse_weight 0"
        )
    if settings.chunking and spec.chunking_obstacle:
        raise UserError(
            f"this model cannot decode in chunks: {spec.chunking_obstacle}; "
            "use full context (--decoding_chunk_size -1)"
        )
    if settings.chunking and settings.simulate_streaming and spec.streaming_obstacle:
        raise UserError(
            f"this model cannot stream: {spec.streaming_obstacle}; "
            "decode whole recordings, without simulate_streaming"
        )
