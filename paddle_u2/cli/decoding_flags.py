"""The flags that choose a search, shared by the commands that decode."""

import argparse
import dataclasses
import typing
from pathlib import Path
from typing import Any

from paddle_u2.config.decoding import DecodeSettings, RecognitionMethod, TranslationMethod

CHUNK_SIZE_FLAGS = ("--decoding_chunk_size", "--chunk-size")


def add_search_flags(parser: argparse.ArgumentParser, methods: Any) -> None:
    """`methods` is the Literal of those that the command offers."""
    add = parser.add_argument_group(
        "search", "A flag wins over --decode_cfg, which wins over the model's own settings."
    ).add_argument
    add("--decoding_method", choices=typing.get_args(methods))
    add(
        "--num_decoding_left_chunks",
        "--left-context-chunks",
        type=int,
        metavar="N",
        help="earlier chunks that a chunk attends to; -1 for all",
    )
    add(
        "--beam_size",
        type=int,
        metavar="N",
        help=f"hypotheses kept (default: {DecodeSettings.beam_size})",
    )
    if methods is not TranslationMethod:
        add("--ctc_weight", type=float, metavar="W", help="weight of the CTC score in rescoring")
        add("--reverse_weight", type=float, metavar="W", help="share of the right-to-left decoder")
        add("--hotwords", type=Path, metavar="FILE", help="phrases to favour, one a line")
        add("--hotword_weight", type=float, metavar="W", help="for phrases that give no weight")
        add("--lm", type=Path, metavar="ARPA", help="an n-gram language model, plain or gzipped")
        add("--lm_weight", type=float, metavar="W", help="weight of its log-probabilities")
        add("--word_bonus", type=float, metavar="W", help="added for each word that it scores")
    if methods is not RecognitionMethod:
        add("--word_reward", type=float, metavar="W", help="added for each token of a translation")
        add("--maxlenratio", type=float, metavar="R", help="most tokens for each encoder frame")
        add(
            "--agreement",
            type=int,
            metavar="N",
            help="simultaneous shows what N chunks in a row agree on; more is later and better",
        )
    add("--decode_cfg", type=Path, metavar="YAML", help="a decode.yaml, as PaddleSpeech's")


def settings_flags(args: argparse.Namespace) -> dict[str, Any]:
    """The fields of `DecodeSettings` that flags have set."""
    names = (field.name for field in dataclasses.fields(DecodeSettings))
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def chunk_size(text: str) -> int:
    return -1 if text.strip().lower() == "full" else max(int(text), -1)
