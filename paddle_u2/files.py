"""Reading text, and writing files so that a crash leaves what was there before."""

import math
import os
import shutil
import unicodedata
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from paddle_u2.errors import UserError


def read_text(path: Path, max_bytes: float = math.inf) -> str:
    """The text of a UTF-8 file, without its BOM and with plain newlines."""
    try:
        if path.stat().st_size > max_bytes:
            raise UserError(f"{path} has more than {max_bytes:,} bytes; is it the right file?")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}:{line}: this is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None


def spellings(name: str) -> list[str]:
    """Editors and file systems disagree on whether accents are composed."""
    return list(dict.fromkeys([name, *(unicodedata.normalize(f, name) for f in ("NFC", "NFD"))]))


def after_move(path: str, old_home: object, home: Path) -> str:
    """Where `path` is now, if it went along when the folder `old_home` became `home`."""
    if not isinstance(old_home, str) or not old_home or os.path.lexists(path):
        return path
    moved = os.path.normpath(home.resolve() / os.path.relpath(path, old_home))
    return moved if os.path.lexists(moved) else path


def require_replaceable(path: Path) -> None:
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise UserError(f"{path} is a device or a pipe; name an ordinary file")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a free name beside `path`. The file or folder made there becomes `path` on success.

    A file replaces an older file. A folder never replaces one that holds anything.
    """
    path = path.resolve()
    require_replaceable(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield draft
        if draft.is_file():
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
        draft.replace(path)
    except OSError as error:
        if error.errno and not error.filename:  # a full disk names no file
            error.filename = str(path)
        raise
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")
