"""Finds the recordings in a folder."""

import logging
import os
from collections.abc import Callable, Iterator
from pathlib import Path

log = logging.getLogger(__name__)

AUDIO_SUFFIXES = tuple(
    f".{suffix}"
    for suffixes in (
        "wav flac sph opus ogg m4a mp3 wma aac aif aiff amr ac3 ape au caf m4b mka mp2 oga w64 wv",
        "webm mp4 3gp avi flv m4v mkv mov mpeg mpg mts ogv ts wmv",
    )
    for suffix in suffixes.split()
)


def is_audio(name: str) -> bool:
    return name.lower().endswith(AUDIO_SUFFIXES)


def walk(
    root: Path, is_unwanted: Callable[[Path], bool] = lambda folder: False
) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with its files, in order. Hidden ones, such as macOS's ._*, are passed over."""

    def complain(error: OSError) -> None:
        log.warning("cannot look into %s: %s", error.filename, error.strerror)

    seen = set()
    for name, inner, files in os.walk(root, onerror=complain, followlinks=True):
        folder = Path(name)
        if (real := folder.resolve()) in seen or is_unwanted(folder):
            inner.clear()
            continue
        seen.add(real)
        inner[:] = sorted(each for each in inner if not each.startswith("."))
        yield folder, sorted(each for each in files if not each.startswith("."))


def find_recordings(
    root: Path, is_unwanted: Callable[[Path], bool] = lambda folder: False
) -> list[Path]:
    folders = walk(root, is_unwanted)
    return [folder / name for folder, names in folders for name in names if is_audio(name)]
