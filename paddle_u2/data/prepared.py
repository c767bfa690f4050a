"""The folder that `prepare` writes and `train --data` reads."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from paddle_u2.errors import UserError
from paddle_u2.files import after_move, read_text, write_text
from paddle_u2.text.tokenizer import SPM_FILE, UNIT_TYPES, VOCAB_FILE

FORMAT_VERSION = 1
SPLITS = ("train", "dev", "test")
INDEX_FILE, CMVN_FILE, LEFT_OUT_FILE = "dataset.json", "mean_std.json", "left_out.txt"
AUDIO_FOLDER, SHARD_FOLDER = "audio", "shards"
DRAFT_FOLDER = ".preparing"  # also marks the folder of a killed run as ours
MANIFEST_FILES = {split: f"manifest.{split}" for split in SPLITS}


@dataclass(frozen=True)
class PreparedData:
    unit_type: str
    manifests: Mapping[str, Path]  # by split
    vocab: Path
    spm_model: Path | None
    cmvn: Path
    source: str | None  # what it was prepared from
    saved_in: object  # where the folder was made

    @classmethod
    def open(cls, folder: str | Path) -> "PreparedData":
        folder = Path(folder).absolute()
        index = folder / INDEX_FILE
        if not index.is_file():
            raise UserError(f"{folder} has no {INDEX_FILE}; make it with paddle-u2 prepare")
        try:
            fields = json.loads(read_text(index))
            version, unit_type = fields["format_version"], fields.get("unit_type")
        except (ValueError, KeyError, TypeError):
            version = unit_type = None
        if version not in (None, FORMAT_VERSION):
            raise UserError(
                f"{index} has format_version {version}, but this paddle_u2 reads "
                f"{FORMAT_VERSION}; upgrade it, or prepare the data in a new folder"
            )
        if version is None or unit_type not in UNIT_TYPES:
            raise UserError(f"{index} is damaged or not ours; prepare the data in a new folder")
        source, saved_in = fields.get("source"), fields.get("saved_in")
        return cls(
            unit_type=unit_type,
            manifests={split: folder / name for split, name in MANIFEST_FILES.items()},
            vocab=folder / VOCAB_FILE,
            spm_model=folder / SPM_FILE if unit_type == "spm" else None,
            cmvn=folder / CMVN_FILE,
            source=after_move(str(source), saved_in, folder) if source else None,
            saved_in=saved_in,
        )


def is_prepared(folder: Path) -> bool:
    marks = ([INDEX_FILE, CMVN_FILE], [DRAFT_FOLDER])
    return any(all(os.access(folder / name, os.F_OK) for name in names) for names in marks)


def write_index(folder: Path, unit_type: str, source: str, home: Path) -> None:
    index = {"format_version": FORMAT_VERSION, "unit_type": unit_type, "source": source}
    write_text(folder / INDEX_FILE, json.dumps(index | {"saved_in": str(home)}) + "\n")


@contextmanager
def drafting(output: Path, source: str | None) -> Iterator[Path]:
    """Yield a folder whose files replace ours in `output` on success. Other files stay.
    What came from another `source` is refused, unless that is None."""
    draft, is_new = output / DRAFT_FOLDER, not output.exists()
    is_empty = is_new or (output.is_dir() and not any(output.iterdir()))
    if (output / INDEX_FILE).exists():
        if (earlier := PreparedData.open(output).source) not in (None, source) and source:
            raise UserError(f"{output} holds {earlier}; choose a new --output, or add --overwrite")
    elif not (is_empty or draft.exists()):
        raise UserError(f"--output {output} was not made by prepare; choose a new or empty folder")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        yield draft
    except BaseException:
        if is_empty:
            shutil.rmtree(output / AUDIO_FOLDER, ignore_errors=True)
        shutil.rmtree(draft)
        if not (is_empty or is_prepared(output)):
            draft.mkdir()
        if is_new:
            output.rmdir()
        raise
    # The index goes first and comes last, so that a mix of old and new files is never opened.
    stale = [output / name for name in (INDEX_FILE, SPM_FILE, LEFT_OUT_FILE)]
    if (draft / SHARD_FOLDER).exists():
        (output / SHARD_FOLDER).mkdir(exist_ok=True)
        stale += (
            each for split in SPLITS for each in output.glob(f"{SHARD_FOLDER}/{split}-??????.tar")
        )
    fresh = sorted(filter(Path.is_file, draft.rglob("*")), key=lambda each: each.name == INDEX_FILE)
    try:
        _swap(stale, fresh, draft)
    finally:
        _swap(stale, fresh, draft)  # after Ctrl-C, the rest
        shutil.rmtree(draft)


def _swap(stale: list[Path], fresh: list[Path], draft: Path) -> None:
    while stale:
        stale[0].unlink(missing_ok=True)
        del stale[0]
    for path in filter(Path.exists, fresh):
        path.replace(draft.parent / path.relative_to(draft))
