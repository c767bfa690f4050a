"""Print the text of recordings or live audio, or write it with times or as subtitles.

  paddle-u2 transcribe --model exp/an4 talk.mp3
  paddle-u2 transcribe --model exp/an4 lectures --format srt --output_dir subtitles
  arecord -f S16_LE -r 16000 | paddle-u2 transcribe --model exp/an4 --chunk-size 8 -

As txt or json, each source gives one line. With several, a txt line starts with the source's name
and a tab.
"""

import argparse
from collections.abc import Iterable, Iterator

from paddle_u2.cli.flags import load_model_from
from paddle_u2.cli.listening import add_listening_flags, listen, settings_from
from paddle_u2.cli.sources import find_sources
from paddle_u2.config.decoding import RecognitionMethod
from paddle_u2.streaming.results import StreamResult, final_increments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_listening_flags(parser, RecognitionMethod)


def run(args: argparse.Namespace) -> int:
    from paddle_u2.streaming.asr import StreamingASR

    sources = find_sources(args.audio, args)
    model = load_model_from(args)
    settings = settings_from(args, model.bundle)
    asks_for_chunks = args.num_decoding_left_chunks is not None or (
        args.decode_cfg and settings.chunking
    )
    return listen(args, sources, StreamingASR(model, settings), _line, bool(asks_for_chunks))


def _line(results: Iterable[StreamResult], label: str) -> Iterator[str]:
    """A source that fails before it has any text gives nothing."""
    for text in final_increments(results):
        yield label + text
        label = ""
    yield label + "\n"
