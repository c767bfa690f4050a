"""AN4: etc/an4_SPLIT.{fileids,transcription}, and audio under wav/."""

import re
from pathlib import Path

import numpy as np

from paddle_u2.data.features import as_wav
from paddle_u2.data.formats.lines import numbered_lines
from paddle_u2.data.utterance import Splits, Utterance
from paddle_u2.errors import UserError
from paddle_u2.files import atomic
from paddle_u2.text.vocabulary import normalize

DEV_SIZE = 100  # AN4 has no dev set; by custom it is the start of the training list
SUFFIXES = (".flac", ".sph", ".wav", ".raw")
TRANSCRIPTION = re.compile(r"(?:<s>)?(?P<text>.*?)(?:</s>)?\s*\((?P<id>[^()\s]+)\)")


def is_an4(folder: Path) -> bool:
    return (folder / "etc" / "an4_train.fileids").is_file()


def read_an4(folder: Path, audio_folder: Path) -> Splits:
    """Headerless .raw files are copied to `audio_folder` as WAV."""
    train, test = (_read_split(folder, split, audio_folder) for split in ("train", "test"))
    return {"train": train[DEV_SIZE:], "dev": train[:DEV_SIZE], "test": test}


def _read_split(folder: Path, split: str, audio_folder: Path) -> list[Utterance]:
    transcription = folder / "etc" / f"an4_{split}.transcription"
    texts = {}
    for origin, line in numbered_lines(transcription):
        if not (match := TRANSCRIPTION.fullmatch(line.strip())):
            raise UserError(f"{origin}: expected the words, then the id in parentheses")
        texts[match["id"]] = normalize(match["text"])
    utterances = []
    for origin, line in numbered_lines(transcription.with_suffix(".fileids")):
        stem = folder.absolute() / "wav" / line.strip()
        if stem.name not in texts:
            raise UserError(f"{origin}: '{stem.name}' has no line in {transcription}")
        candidates = (Path(f"{stem}{suffix}") for suffix in SUFFIXES)
        source = next(filter(Path.exists, candidates), stem)
        if source.suffix == ".raw":
            source = _add_header(source, audio_folder / f"{stem.name}.wav")
        utterances.append(
            Utterance(stem.name, source, texts[stem.name], stem.parent.name, origin=origin)
        )
    return utterances


def _add_header(raw: Path, wav: Path) -> Path:
    # AN4 is published in both byte orders. The wrong one is noise at full scale.
    orders = (np.fromfile(raw, order).astype(np.int16) for order in ("<i2", ">i2"))
    samples = min(orders, key=lambda each: np.abs(each, dtype=np.float64).sum())
    with atomic(wav) as draft:
        draft.write_bytes(as_wav(samples / 32768))
    return wav
