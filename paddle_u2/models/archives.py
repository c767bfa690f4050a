"""Unpacks a stranger's tar or zip archive: plain files only, in one folder, up to a limit."""

import tarfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO
from zipfile import ZipFile

from paddle_u2.errors import UserError

MAX_BYTES = 16 << 30
MAX_FILES = 10_000
MAX_EXPANSION = 30  # weights hardly shrink, and manifests shrink about tenfold
ALWAYS_ALLOWED_BYTES = 32 << 20


def unpack(archive: Path, folder: Path) -> None:
    allowed = min(ALWAYS_ALLOWED_BYTES + MAX_EXPANSION * archive.stat().st_size, MAX_BYTES)
    written = 0
    try:
        for count, (name, content) in enumerate(_members(archive), 1):
            if count > MAX_FILES:
                raise ValueError(f"it holds more than {MAX_FILES} files")
            if not (path := folder / name).resolve().is_relative_to(folder.resolve()):
                raise ValueError(f"{name!r} leads out of its folder")
            if content is None:
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            with content, path.open("wb") as file:
                while block := content.read(1 << 20):
                    if (written := written + len(block)) > allowed:
                        raise ValueError(f"it unpacks to more than {allowed >> 20} MB")
                    file.write(block)
    except Exception as error:  # each compression has errors of its own
        raise UserError(f"cannot unpack {archive.name}: {' '.join(str(error).split())}") from None


def _members(archive: Path) -> Iterator[tuple[str, IO[bytes] | None]]:
    """A link to another member has that member's content. Other links and devices have none."""
    if archive.suffix.lower() == ".zip":
        with ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                yield entry.filename, None if entry.is_dir() else zipped.open(entry)
        return
    with tarfile.open(archive) as tar:
        for member in tar:
            content = None
            with suppress(KeyError):
                content = tar.extractfile(member)
            yield member.name, content
        # Only at the end of the stream is gzip's checksum tested.
        tar.fileobj.read(ALWAYS_ALLOWED_BYTES)
