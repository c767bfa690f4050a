"""Print the translation of recordings or live audio, or write it as subtitles.

  paddle-u2 translate --model exp/demo_st talk.mp3
  paddle-u2 translate --model exp/demo_st film.mkv --format srt > film.srt
  arecord -f S16_LE -r 16000 | paddle-u2 translate --model exp/demo_st --chunk-size 8 -

As txt, each segment gives one line: the translation and, if the model also recognises, a tab and
the transcript. With several sources, a line starts with the source's name and a tab. Files are
translated by full sentences. Live sources, and any source with a chunk size, are simultaneous.
"""

import argparse
from collections.abc import Iterable, Iterator

from paddle_u2.cli.flags import load_model_from
from paddle_u2.cli.listening import add_listening_flags, listen, settings_from
from paddle_u2.cli.sources import find_sources
from paddle_u2.config.decoding import TranslationMethod
from paddle_u2.errors import UserError
from paddle_u2.streaming.results import TranslationResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_listening_flags(parser, TranslationMethod)
    parser.add_argument("--no_transcript", action="store_true", help="print the translation alone")


def run(args: argparse.Namespace) -> int:
    from paddle_u2.streaming.st import StreamingST

    method = args.decoding_method
    if method == "simultaneous" and args.decoding_chunk_size == -1:
        raise UserError("simultaneous needs a chunk size; for full context, use fullsentence")
    sources = find_sources(args.audio, args)
    model = load_model_from(args)
    settings = settings_from(args, model.bundle)
    translator = StreamingST(model, settings, transcripts=not args.no_transcript)
    streams_files = settings.decoding_method == "simultaneous"
    early = method != "fullsentence"
    return listen(args, sources, translator, _lines, streams_files, simultaneous=early)


def _lines(results: Iterable[TranslationResult], label: str) -> Iterator[str]:
    """Words appear as they are fixed. A source without speech gives one empty line."""
    line, is_empty = "", True
    for result in results:
        whole = label + result.text
        if result.is_final:
            whole += "\n" if result.transcript is None else f"\t{result.transcript}\n"
        yield whole[len(line) :]
        line, is_empty = "" if result.is_final else whole, False
    if is_empty:
        yield label + "\n"
