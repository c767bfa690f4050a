"""AISHELL-1: one file of transcripts, and wav/SPLIT/SPEAKER/ID.wav."""

import logging
from pathlib import Path

from paddle_u2.data.formats.lines import read_table
from paddle_u2.data.prepared import SPLITS
from paddle_u2.data.utterance import Splits, Utterance
from paddle_u2.errors import UserError
from paddle_u2.text.vocabulary import normalize

TRANSCRIPTS = "transcript/aishell_transcript_v0.8.txt"

log = logging.getLogger(__name__)


def is_aishell(folder: Path) -> bool:
    return (folder / TRANSCRIPTS).is_file()


def read_aishell(folder: Path) -> Splits:
    """The spaces between words go, as in every published character error rate."""
    audio = folder.absolute() / "wav"
    if not (audio / "train").is_dir():
        raise UserError(f"{audio} has no train/; unpack each speaker's .tar.gz there")
    texts = read_table(folder / TRANSCRIPTS)
    splits: Splits = {split: [] for split in SPLITS}
    for split, utterances in splits.items():
        paths = sorted((audio / split).glob("*/*.wav"))
        for path in paths:
            if row := texts.get(path.stem):
                text, speaker = normalize(row.value).replace(" ", ""), path.parent.name
                utterances.append(Utterance(path.stem, path, text, speaker, origin=row.origin))
        if untranscribed := len(paths) - len(utterances):
            log.info("%s: passing over %d recordings with no transcript", split, untranscribed)
    return splits
