"""One language pair of MuST-C: data/PART/ has whole talks in wav/, and their segments in txt/."""

import logging
from collections import Counter
from pathlib import Path

import yaml

from paddle_u2.data.corpora.spoken_text import as_spoken
from paddle_u2.data.formats.lines import numbered_lines
from paddle_u2.data.utterance import Splits, Utterance
from paddle_u2.errors import UserError
from paddle_u2.files import read_text
from paddle_u2.text.vocabulary import normalize

PARTS = {"train": "train", "dev": "dev", "test": "tst-COMMON"}
MAX_TRAINING_SECONDS = 30.0  # as in published recipes; a few segments last minutes

log = logging.getLogger(__name__)


def is_mustc(folder: Path) -> bool:
    return (folder / "data/train/txt/train.yaml").is_file()


def read_mustc(folder: Path) -> Splits:
    """Translations keep their letter case and punctuation; transcripts do not."""
    data = folder.absolute() / "data"
    suffixes = {path.suffix for path in data.glob("train/txt/train.??")} - {".en"}
    if len(suffixes) != 1:
        raise UserError(f"{data}/train/txt must hold one translation, such as train.de")
    splits = {split: _read_part(data / part, *suffixes) for split, part in PARTS.items()}
    whole = splits["train"]
    splits["train"] = [each for each in whole if (each.duration or 0) <= MAX_TRAINING_SECONDS]
    if long := len(whole) - len(splits["train"]):
        log.info("train: passing over %d segments of more than %g s", long, MAX_TRAINING_SECONDS)
    return splits


def _read_part(part: Path, suffix: str) -> list[Utterance]:
    table = part / "txt" / f"{part.name}.yaml"
    rows = list(numbered_lines(table))
    columns = [_lines(table.with_suffix(each), len(rows)) for each in (".en", suffix)]
    utterances, counts = [], Counter[str]()
    for (origin, line), english, translated in zip(rows, *columns, strict=True):
        try:
            # Line by line, to name a bad one, and to hold no tree of 230,000 segments.
            (row,) = yaml.load(line, yaml.CBaseLoader)
            talk = part / "wav" / row["wav"]
            start, duration = float(row["offset"]), float(row["duration"])
        except (yaml.YAMLError, ValueError, KeyError, TypeError):
            raise UserError(f"{origin}: expected - {{duration: S, offset: S, wav: NAME}}") from None
        id = f"{talk.stem}_{counts[talk.stem]}"
        counts[talk.stem] += 1
        text, translation, end = as_spoken(english), normalize(translated), start + duration
        if text and translation:
            speaker = row.get("speaker_id")
            utterances.append(
                Utterance(id, talk, text, speaker, duration, start, end, translation, origin)
            )
    if wordless := len(rows) - len(utterances):
        log.info("%s: passing over %d segments with no words", table, wordless)
    return utterances


def _lines(path: Path, count: int) -> list[str]:
    """Blank lines count, since only its place ties a line to its segment."""
    lines = read_text(path).removesuffix("\n").split("\n")
    if len(lines) < count or any(lines[count:]):
        raise UserError(f"{path} has {len(lines)} lines for {count} segments; copy it again")
    return lines[:count]
