"""Finds the recordings in a folder."""

import os
from pathlib import Path

SUFFIXES = frozenset(
    f".{suffix}"
    for suffixes in (
        "aac ac3 aif aiff amr ape au caf flac m4a m4b mka mp2 mp3 oga ogg opus sph w64 wav wma wv",
        "3gp avi flv m4v mkv mov mp4 mpeg mpg mts ogv ts webm wmv",
    )
    for suffix in suffixes.split()
)


def find_recordings(folder: Path) -> list[Path]:
    """Sound and video files at any depth, sorted. Hidden ones, such as macOS's ._*, are not."""

    def fail(error: OSError) -> None:
        raise error

    found = []
    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        found += [path for path in paths if path.suffix.lower() in SUFFIXES]
    return sorted(found)
