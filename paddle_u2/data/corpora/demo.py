"""The embedded corpus: synthetic English speech with German translations."""

import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from paddle_u2.data.features import SAMPLE_RATE, as_wav
from paddle_u2.data.utterance import Splits, Utterance
from paddle_u2.files import atomic, read_text

DEMO_FOLDER = Path(__file__).parents[1] / "demo"


def read_demo(output: Path) -> Splits:
    """Unpack the clips into `output`/audio, and return the utterances of each split."""
    folder = output.resolve() / "audio"
    return {split: list(_unpack(split, folder)) for split in ("train", "dev", "test")}


def demo_clips(split: str) -> Iterator[np.ndarray]:
    """The clips of a split as float32 samples at 16 kHz, decoded as they are asked for."""
    return (samples for _, samples in _read_split(split))


def _read_split(split: str) -> Iterator[tuple[dict[str, str], np.ndarray]]:
    rows = csv.DictReader(read_text(DEMO_FOLDER / f"{split}.tsv").splitlines(), delimiter="\t")
    with soundfile.SoundFile(DEMO_FOLDER / f"{split}.opus") as audio:
        for row in rows:
            yield row, audio.read(int(row["samples"]), dtype="float32")


def _unpack(split: str, folder: Path) -> Iterator[Utterance]:
    for number, (row, samples) in enumerate(_read_split(split)):
        path = folder / f"{split}-{number:03}.wav"
        with atomic(path) as draft:
            draft.write_bytes(as_wav(samples))
        yield Utterance(
            id=path.stem,
            source=path,
            text=row["text"],
            speaker=row["speaker"],
            duration=len(samples) / SAMPLE_RATE,
            translation=row["translation"],
        )
