"""TED En-Zh: En-Zh/PART.en-zh has a clip's name, its English and its Chinese on each line."""

import logging
from pathlib import Path

from paddle_u2.data.utterance import Splits, Utterance
from paddle_u2.errors import UserError
from paddle_u2.text.vocabulary import normalize

PARTS = {
    "train": ("En-Zh/train.en-zh", "train-split/train-segment"),
    "dev": ("En-Zh/tst2010.en-zh", "test-segment/tst2010"),
    "test": ("En-Zh/tst2015.en-zh", "test-segment/tst2015"),
}
MIN_CLIP_BYTES = 30_000  # just under a second; PaddleSpeech's results leave out smaller clips too

log = logging.getLogger(__name__)


def is_ted_en_zh(folder: Path) -> bool:
    return (folder / PARTS["train"][0]).is_file()


def read_ted_en_zh(folder: Path) -> Splits:
    return {
        split: _read_part(folder / table, folder.absolute() / clips)
        for split, (table, clips) in PARTS.items()
    }


def _read_part(table: Path, clips: Path) -> list[Utterance]:
    # As in PaddleSpeech's recipe, stray bytes that are not UTF-8 are dropped.
    lines = table.read_text("utf-8-sig", errors="ignore").split("\n")
    rows = [(f"{table}:{number}", line) for number, line in enumerate(lines, 1) if line.strip()]
    utterances = []
    for origin, line in rows:
        if len(fields := line.split("\t")) != 3:
            raise UserError(f"{origin}: expected a clip, English and Chinese, with tabs between")
        clip, text, translation = clips / fields[0], normalize(fields[1]), normalize(fields[2])
        if text and translation and clip.is_file() and clip.stat().st_size >= MIN_CLIP_BYTES:
            talk = clip.stem.partition("_")[0]
            utterances.append(
                Utterance(clip.stem, clip, text, talk, translation=translation, origin=origin)
            )
    if not utterances:
        raise UserError(f"{clips} has none of the clips in {table}; unpack them there")
    if passed := len(rows) - len(utterances):
        log.info("%s: passing over %d clips that are missing, tiny or wordless", table, passed)
    return utterances
