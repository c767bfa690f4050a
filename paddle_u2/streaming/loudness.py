"""How loud the frames are, which tells of pauses and of the edges of words."""

from collections import deque

import numpy as np

from paddle_u2.audio.cmvn import Cmvn
from paddle_u2.search.silence import SILENT, sounding

MEMORY_MS = 5000
# Speech stands this far above the quietest recent frame, and within that of the loudest.
ABOVE_QUIETEST_DB, BELOW_LOUDEST_DB = 10, 45


BACKGROUND_FRAMES = 20


def band_power(features: np.ndarray, cmvn: Cmvn | None) -> np.ndarray:
    return np.exp(features / cmvn.istd + cmvn.mean if cmvn else features, dtype=np.float64)


def loudness(features: np.ndarray, cmvn: Cmvn | None) -> np.ndarray:
    """Each frame's decibels above the background, which is the quietest stretch.

    Every band is measured against its own background, so that hum or hiss hides no speech.
    """
    power = band_power(features, cmvn)
    audible = power[sounding(features)]
    if not len(audible):
        return np.zeros(len(features))
    size = min(BACKGROUND_FRAMES, len(audible))
    quietest = np.convolve(np.log(audible).sum(axis=1), np.ones(size), "valid").argmin()
    background = audible[quietest : quietest + size].mean(axis=0)
    return 10 * np.log10(power @ (1 / background) / len(background))


def runs(mask: np.ndarray) -> np.ndarray:
    """The start and stop [runs, 2] of each run of True."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


class LoudnessMeter:
    """Finds the pauses of one stream, for a model that has no CTC head to find them."""

    def __init__(self, cmvn: Cmvn | None, stride: int, frame_ms: float) -> None:
        self._cmvn, self._stride = cmvn, stride
        self._recent: deque[float] = deque(maxlen=max(round(MEMORY_MS / frame_ms), 1))

    def blanks(self, features: np.ndarray, frames: int) -> np.ndarray:
        """Stands in for the blank's log-probability [frames, 1]: a pause is above SILENT."""
        power = band_power(features[: frames * self._stride], self._cmvn).reshape(frames, -1)
        scores = np.empty((frames, 1), np.float32)
        for frame, level in enumerate((10 * np.log10(power.mean(1))).tolist()):
            self._recent.append(level)
            floor, peak = min(self._recent), max(self._recent)
            scores[frame] = SILENT + max(floor + ABOVE_QUIETEST_DB, peak - BELOW_LOUDEST_DB) - level
        return scores
