"""What `transcribe` and `translate` share."""

import argparse
import dataclasses
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from paddle_u2.cli.decoding_flags import (
    CHUNK_SIZE_FLAGS,
    add_search_flags,
    chunk_size,
    settings_flags,
)
from paddle_u2.cli.flags import add_model_flags
from paddle_u2.cli.sources import Source, add_output_flags, for_each_source, printable
from paddle_u2.config.decoding import DecodeSettings, DynChunkTrainConfig
from paddle_u2.streaming.results import StreamResult

if TYPE_CHECKING:
    import numpy as np

    from paddle_u2.models.bundle import Bundle
    from paddle_u2.streaming.base import StreamingModel

Result = TypeVar("Result", bound=StreamResult)


def add_listening_flags(parser: argparse.ArgumentParser, methods: Any) -> None:
    parser.add_argument(
        "audio",
        nargs="+",
        metavar="AUDIO",
        help="a sound or video file, a folder of them, - for standard input, or a live address",
    )
    add_output_flags(parser, ["txt", "json", "srt", "vtt"])
    add_model_flags(parser)
    parser.add_argument(
        *CHUNK_SIZE_FLAGS,
        type=chunk_size,
        metavar="N",
        help="in encoder frames, or 'full' (default: full for files, and 16 for live audio)",
    )
    add_search_flags(parser, methods)


def chunking_from(args: argparse.Namespace, default: DynChunkTrainConfig) -> DynChunkTrainConfig:
    size, left = args.decoding_chunk_size, args.num_decoding_left_chunks
    config = dataclasses.replace(default, chunk_size=size or default.chunk_size)
    if left is not None:
        config = dataclasses.replace(config, left_context_size=left if left >= 0 else None)
    return config


def settings_from(args: argparse.Namespace, bundle: "Bundle") -> DecodeSettings:
    """The chunk size is left to `chunking_from`, so that it keeps a stream's left context."""
    flags = settings_flags(args) | {"decoding_chunk_size": None}
    return bundle.decode_settings(args.decode_cfg, **flags)


def listen(
    args: argparse.Namespace,
    sources: list[Source],
    model: "StreamingModel[Result]",
    as_text: Callable[[Iterable[Result], str], Iterable[str]],
    streams_files: bool,
    **stream_options: Any,
) -> int:
    """Live sources are streamed if the model can, and files if the flags ask for it."""
    from paddle_u2.streaming.subtitles import subtitles
    from paddle_u2.streaming.timed_text import json_line

    size = args.decoding_chunk_size
    config = None if size == -1 else chunking_from(args, model.default_config)
    if streams_files := bool(config and (size or streams_files)):
        model.stream(config)  # a model that cannot is refused once, not blamed on each file

    def render(source: Source, blocks: Iterable["np.ndarray"]) -> Iterable[str]:
        if streams_files or (config and source.is_live and not model.streaming_obstacle):
            results = model.stream(config, **stream_options).follow(blocks)
            results = _showing_partials(results) if source.is_live else results
        else:
            results = model.decode_blocks(blocks)
        if args.format == "txt":
            return as_text(results, source.label)
        if args.format == "json":
            return json_line(printable(source.name), results)
        return subtitles(results, args.format)

    return for_each_source(sources, model.sample_rate, render)


def _showing_partials(results: Iterable[Result]) -> Iterator[Result]:
    """On a terminal, keep the latest partial, dimmed, on the line below what is printed."""
    if not (sys.stdout.isatty() and sys.stderr.isatty()):
        yield from results
        return
    # Down a line and back, to make room; save the cursor; clear below it; print; restore it.
    draw = "\033D\033M\0337\033[J\r\n\033[2m{}\033[0m\0338"
    try:
        for result in results:
            room = shutil.get_terminal_size().columns // 2 - 1  # a character may be two cells wide
            text = "" if result.is_final else result.heard[-room:]
            print(draw.format(text), end="", file=sys.stderr, flush=True)
            yield result
    finally:
        print("\033[J", end="", file=sys.stderr, flush=True)
