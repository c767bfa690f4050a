"""Takes a command through its recordings: finds them, shows progress, and writes each result."""

import argparse
import logging
import os
import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from paddle_u2.audio.folders import find_recordings
from paddle_u2.errors import UserError
from paddle_u2.files import atomic
from paddle_u2.progress import progress_bar

if TYPE_CHECKING:
    import numpy as np

log = logging.getLogger(__name__)

ESCAPES = str.maketrans({"\t": "\\t", "\n": "\\n", "\r": "\\r"})


@dataclass(frozen=True)
class Source:
    name: str
    relative: Path  # below the folder that it was found in
    label: str = ""  # starts its lines, where several sources share the output
    output: Path | None = None

    @property
    def is_live(self) -> bool:
        return self.name == "-" or not Path(self.name).is_file()


def printable(name: str) -> str:
    """A file's name may hold bytes that are not text."""
    return os.fsencode(name).decode(errors="backslashreplace")


def add_output_flags(parser: argparse.ArgumentParser, formats: Sequence[str]) -> None:
    add = parser.add_argument
    add(
        "--format", type=str.lower, choices=formats, default=formats[0], help="default: %(default)s"
    )
    add("--output_dir", type=Path, metavar="DIR", help="write a file for each recording here")
    add("--overwrite", action="store_true", help="replace files that are in --output_dir")


def find_sources(names: Sequence[str], args: argparse.Namespace) -> list[Source]:
    """Fails before any work is done, if a result would have no place to go."""
    sources = []
    for name in names:
        if name == "-" or not (folder := Path(name)).is_dir():
            sources.append(Source(name, Path("stdin" if name == "-" else Path(name).name)))
        elif found := find_recordings(folder):
            sources += [Source(str(path), path.relative_to(folder)) for path in found]
        else:
            raise UserError(f"there are no sound or video files in {folder}")
    if args.output_dir:
        return _with_outputs(sources, args)
    if len(sources) > 1 and args.format not in ("txt", "json"):
        raise UserError(f"each recording needs its own {args.format} file; pass --output_dir")
    if [each.name for each in sources] == list(names[:1]):
        return sources
    return [replace(x, label=printable(x.name).translate(ESCAPES) + "\t") for x in sources]


def _with_outputs(sources: list[Source], args: argparse.Namespace) -> list[Source]:
    suffix = ".TextGrid" if args.format == "textgrid" else f".{args.format}"
    # talk.mp3 gives talk.srt, but talk.mp3.srt if there is a talk.wav too.
    stems = Counter(str(each.relative.with_suffix("")).casefold() for each in sources)
    inputs = [each for each in vars(args).values() if isinstance(each, Path) and each.is_file()]
    taken: dict[str, Source] = {}
    for each in sources:
        stem = each.relative.with_suffix("")
        path = (
            args.output_dir
            / f"{stem if stems[str(stem).casefold()] == 1 else each.relative}{suffix}"
        )
        if other := taken.get(str(path).casefold()):
            raise UserError(
                f"{other.name} and {each.name} would both be written to {path}; "
                "give the folder that holds them both"
            )
        if path.exists() and any(map(path.samefile, inputs)):
            raise UserError(f"{path} is an input of this command; pass another --output_dir")
        if path.exists() and not args.overwrite:
            raise UserError(f"{path} exists; pass --overwrite, or another --output_dir")
        taken[str(path).casefold()] = replace(each, output=path)
    args.output_dir.mkdir(parents=True, exist_ok=True)
    return list(taken.values())


def for_each_source(
    sources: Sequence[Source],
    sample_rate: int,
    render: Callable[[Source, Iterable["np.ndarray"]], Iterable[str]],
) -> int:
    """Write what `render` makes of each one's samples, going on past a source that fails.

    Returns the exit status.
    """
    from paddle_u2.audio.reading import read_blocks, rough_duration

    is_live = any(each.is_live for each in sources)
    has_bar = not is_live

    def blocks_of(number: int, source: Source) -> Iterator["np.ndarray"]:
        seconds = rough_duration(Path(source.name)) if has_bar and sys.stderr.isatty() else 0
        share = 0.0
        for block in read_blocks(source.name, sample_rate):
            yield block
            if interrupts:
                if is_live:
                    return
                raise KeyboardInterrupt
            share += len(block) / sample_rate / seconds if seconds else 0
            on_progress(number + min(share, 1))

    failures = 0
    with (
        progress_bar("listening", len(sources), has_bar) as on_progress,
        _noting_ctrl_c(is_live) as interrupts,
    ):
        for number, source in enumerate(sources):
            try:
                parts = render(source, blocks_of(number, source))
                _write(parts, source.output) if source.output else _print(parts, has_bar)
            except UserError as error:
                if len(sources) == 1:
                    raise
                log.error("%s", error)
                failures += 1
            if interrupts:
                raise KeyboardInterrupt
    return 1 if failures else 0


@contextmanager
def _noting_ctrl_c(is_live: bool) -> Iterator[list[bool]]:
    """Ctrl-C is how live audio ends, so what was heard is still written. A second one stops.

    For files it stops at once, and is noted too, since PyAV at times swallows the exception.
    """
    interrupts: list[bool] = []

    def note(*_: object) -> None:
        interrupts.append(True)
        signal.signal(signal.SIGINT, usual)
        if not is_live:
            raise KeyboardInterrupt

    usual = signal.getsignal(signal.SIGINT)
    if is_live or usual is not signal.SIG_IGN:  # as it is in a script's background job
        signal.signal(signal.SIGINT, note)
    try:
        yield interrupts
    finally:
        signal.signal(signal.SIGINT, usual)


def _write(parts: Iterable[str], path: Path) -> None:
    with atomic(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.writelines(parts)


def _print(parts: Iterable[str], has_bar: bool) -> None:
    """Above a bar, only whole lines can be shown."""
    is_open = False
    try:
        for part in filter(None, parts):
            print(part, end="", flush=not (has_bar and sys.stdout.isatty()))
            is_open = not part.endswith("\n")
    finally:
        if is_open:
            with suppress(BrokenPipeError):
                print()
