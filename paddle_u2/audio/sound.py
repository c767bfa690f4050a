"""What every decoder gives: blocks of samples, at the recording's own rate and channels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from paddle_u2.errors import UserError

UNKNOWN_SIZE = 0x7FFF0000  # programs that write WAV to a pipe state 0 bytes, or this and more
LENGTH_SLACK_SECONDS = 0.25  # headers may count a codec's padding


@dataclass(frozen=True)
class Sound:
    rate: int
    duration: float | None  # of the whole recording, where the header states it
    blocks: Iterator[np.ndarray]  # [frames, channels], float32 or int16
    guessed_duration: float | None = None


def check_length(decoded: float, stated: float) -> None:
    if decoded < stated - LENGTH_SLACK_SECONDS:
        raise UserError(f"it is cut off, after {decoded:.1f} of {stated:.1f} s; copy it again")
