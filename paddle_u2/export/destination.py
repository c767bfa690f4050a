"""Puts a finished export in place: all of it or none, and never over something else."""

import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from paddle_u2.errors import UserError

FULL_DISK_BYTES = 1 << 20


@contextmanager
def export_folder(folder: Path, mark: str, own_files: Collection[str]) -> Iterator[Path]:
    """Yield an empty folder that becomes `folder` on success.

    An older export there is replaced, but only if it holds `mark` and nothing except `own_files`.
    """
    folder = folder.resolve()
    if folder.is_file():
        raise UserError(f"{folder} is a file; this format needs a folder")
    replaceable = own_files if (folder / mark).exists() else ()
    if foreign := sorted(path.name for path in folder.glob("*") if path.name not in replaceable):
        raise UserError(
            f"{folder} holds {foreign[0]}, so it is no export of this format; choose a new folder"
        )
    with workshop(folder) as work:
        (new := work / "new").mkdir()
        yield new
        replace_all([folder], {new: folder}, work)


@contextmanager
def workshop(destination: Path) -> Iterator[Path]:
    """A hidden folder beside `destination`, and so on its disk, that lasts as long as the work."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f".{destination.name}.", dir=destination.parent) as folder:
        try:
            yield Path(folder)
        except Exception:
            # Paddle's C++ cuts its files short without a word, and whatever reads them then fails.
            if shutil.disk_usage(folder).free < FULL_DISK_BYTES:
                raise UserError(f"the disk of {destination.parent} is full; free some") from None
            raise


def replace_all(old: Iterable[Path], new: Mapping[Path, Path], trash: Path) -> None:
    """Move each draft in `new` to its place, or else change nothing.

    What is old leaves before anything new comes, so that a mix of both can never be loaded.
    """
    moves = [(path, trash / f"old.{path.name}") for path in old if path.exists()]
    with ExitStack() as undo:
        for source, target in [*moves, *new.items()]:
            # Noted before the move, since Ctrl-C may come right after it.
            undo.callback(lambda home, away: home.exists() or away.rename(home), source, target)
            source.rename(target)
        undo.pop_all()
