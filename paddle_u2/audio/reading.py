"""Any recording as mono float32 samples in [-1, 1], at the rate that a model wants."""

import os
import re
import sys
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import soxr

from paddle_u2.audio.decoders import open_address, open_file, open_pipe
from paddle_u2.audio.member import Member
from paddle_u2.audio.mixing import mix_down
from paddle_u2.audio.samples import as_float
from paddle_u2.audio.sound import Sound
from paddle_u2.errors import UserError

MIN_RATE, MAX_RATE = 1000, 768_000
SEGMENT_OVERSHOOT_SECONDS = 0.5  # as in Kaldi, a segment may end a little after its recording


def read_audio(
    path: str | Path,
    sample_rate: int,
    start: float | None = None,
    end: float | None = None,
    member: Member | None = None,
) -> np.ndarray:
    """The samples [n] of a file or an archive's member, perhaps from `start` to `end` seconds."""
    start = start or 0.0
    with _naming(path), open_file(Path(path), start, member) as sound:
        if start or end is not None:
            sound = Sound(sound.rate, None, _segment(sound, start, end))
        return np.concatenate([np.empty(0, np.float32), *_convert(sound, sample_rate)])


def read_blocks(
    source: str | Path | IO[bytes], sample_rate: int
) -> Generator[np.ndarray, None, None]:
    """The samples of a file, of standard input (`-`) or of a live address, as they arrive.

    Only a string can be an address. A file's blocks join to what `read_audio` gives.
    An open file is read from its start.
    """
    opened: AbstractContextManager[Sound]
    if not isinstance(source, str | os.PathLike):
        opened = open_file(source)
        source = "the file"
    elif str(source) == "-":
        source, opened = "standard input", open_pipe(sys.stdin.fileno())
    elif isinstance(source, str) and re.match(r"[a-z][a-z0-9]+://", source):
        opened = open_address(source)
    else:
        opened = open_file(Path(source))
    with _naming(source), opened as sound:
        yield from _convert(sound, sample_rate)


def audio_duration(path: str | Path, member: Member | None = None) -> float:
    """Seconds, from the header. A file whose header does not say is decoded."""
    with _naming(path), open_file(Path(path), member=member) as sound:
        return sound.duration or sum(map(len, sound.blocks)) / sound.rate


def rough_duration(path: Path) -> float:
    """Seconds, without decoding; 0 if the header gives no hint."""
    with _naming(path), open_file(path) as sound:
        return sound.duration or sound.guessed_duration or 0.0


@contextmanager
def _naming(source: str | Path) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"cannot read {source}: {error}") from None
    except OSError as error:
        raise UserError(f"cannot read {source}: {error.strerror}") from None


def _segment(sound: Sound, start: float, end: float | None) -> Iterator[np.ndarray]:
    if start < 0 or (end is not None and end < start):
        raise UserError(f"a segment cannot run from {start} to {end} s")
    first = round(start * sound.rate)
    wanted = sys.maxsize if end is None else round(end * sound.rate) - first
    count = 0
    for block in sound.blocks:
        yield block[: wanted - count]
        count += len(block)
        if count >= wanted:
            return
    if not count:
        raise UserError(f"it ends before its segment starts, at {start} s")
    if end is not None and wanted - count > SEGMENT_OVERSHOOT_SECONDS * sound.rate:
        raise UserError(f"it ends at {start + count / sound.rate:.2f} s, its segment at {end} s")


def _convert(sound: Sound, sample_rate: int) -> Iterator[np.ndarray]:
    if not MIN_RATE <= sound.rate <= MAX_RATE:
        raise UserError(f"its sample rate, {sound.rate}, is not from {MIN_RATE} to {MAX_RATE}")
    blocks = mix_down(map(as_float, sound.blocks), sound.rate)
    if sound.rate != sample_rate:
        blocks = _resample(blocks, sound.rate, sample_rate)
    return (block.clip(-1, 1) for block in blocks if len(block))


def _resample(blocks: Iterator[np.ndarray], old: int, new: int) -> Iterator[np.ndarray]:
    resampler = soxr.ResampleStream(old, new, num_channels=1)
    yield from map(resampler.resample_chunk, blocks)
    yield resampler.resample_chunk(np.empty(0, np.float32), last=True)
