"""Time each word of a known text in its recording.

  paddle-u2 align --model exp/an4 talk.mp3 --text talk.txt --format textgrid > talk.TextGrid

The words come out as they are written, with their capitals and punctuation.
"""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from paddle_u2.cli.flags import add_model_flags, load_model_from
from paddle_u2.cli.sources import Source, add_output_flags, find_sources, for_each_source, printable
from paddle_u2.errors import UserError
from paddle_u2.files import read_text

if TYPE_CHECKING:
    import numpy as np

MAX_TEXT_BYTES = 16 << 20  # about 300 hours of speech


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("audio", metavar="AUDIO", help="a sound or video file")
    parser.add_argument("--text", type=Path, required=True, metavar="FILE", help="what it says")
    add_output_flags(parser, ["json", "ctm", "textgrid", "srt", "vtt"])
    add_model_flags(parser)


def run(args: argparse.Namespace) -> int:
    from paddle_u2.streaming import timed_text
    from paddle_u2.streaming.asr import StreamingASR
    from paddle_u2.streaming.results import StreamResult
    from paddle_u2.streaming.subtitles import subtitles
    from paddle_u2.text.vocabulary import normalize

    if Path(args.audio).is_dir():
        raise UserError(f"{args.audio} is a folder; give the one recording that --text belongs to")
    sources, text = find_sources([args.audio], args), read_text(args.text, MAX_TEXT_BYTES)
    if not any(map(str.isalnum, text)):
        raise UserError(f"{args.text} has no words")
    asr = StreamingASR(load_model_from(args))

    def render(source: Source, blocks: Iterable["np.ndarray"]) -> Iterator[str]:
        length = 0

        def counted() -> Iterator["np.ndarray"]:
            nonlocal length
            for block in blocks:
                length += len(block)
                yield block

        words = asr.align_blocks(counted(), text)
        duration = length / asr.sample_rate
        whole = [StreamResult(normalize(text), True, 0.0, duration, [], words=words)]
        if args.format == "ctm":
            return timed_text.ctm(printable(source.relative.stem), words)
        if args.format == "textgrid":
            return timed_text.textgrid(words, duration)
        if args.format == "json":
            return timed_text.json_line(printable(source.name), whole)
        return subtitles(whole, args.format)

    return for_each_source(sources, asr.sample_rate, render)
