"""How loud the frames are, which tells of pauses and of the edges of words."""

from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from paddle_u2.audio.cmvn import Cmvn
from paddle_u2.search.silence import SILENT

MEMORY_MS = 5000
# Speech stands this far above the quietest recent frame, and within that of the loudest.
ABOVE_QUIETEST_DB, BELOW_LOUDEST_DB = 10, 45


# The background is what lasts for STEADY_CELLS, in means over two cells.
CELL_SECONDS, STEADY_CELLS = 0.1, 14
ABOVE_BACKGROUND_DB = 3
SYLLABLE_DB = 15  # one syllable repeated is steady on average, but rises this far from its dips
# Speech is within this of the loudest frame nearby. What is fainter is a room's noise or echo.
SPEECH_RANGE_DB, NEARBY_SECONDS = 28, 1.0
CLICK_SECONDS = 0.03  # a level counts as the loudest only if it lasts this long on either side
SMOOTHING_SECONDS = 0.01


@dataclass(frozen=True)
class Loudness:
    """A value for each feature frame."""

    decibels: np.ndarray
    heard: np.ndarray  # whether it stands out of the background, however faintly
    loud: np.ndarray  # whether it is also as loud as speech is

    @classmethod
    def of(cls, features: np.ndarray, cmvn: Cmvn | None, hop: float) -> "Loudness":
        """`hop` is the seconds from one frame to the next."""
        power = _band_power(features, cmvn)
        # Each band against its own background, so that hum or hiss hides no speech.
        ratios = (power / _background(power, max(round(CELL_SECONDS / hop), 1))).mean(axis=1)
        ratios = around(ratios, round(SMOOTHING_SECONDS / hop)).mean(axis=1)
        decibels = 10 * np.log10(power.mean(axis=1))
        dips = around(decibels, round(CELL_SECONDS / hop)).min(axis=1)
        heard = (ratios > 10 ** (ABOVE_BACKGROUND_DB / 10)) | (decibels > dips + SYLLABLE_DB)
        lasting = around(decibels, round(CLICK_SECONDS / hop)).min(axis=1)
        peaks = around(lasting, round(NEARBY_SECONDS / hop)).max(axis=1)
        return cls(decibels, heard, heard & (decibels > peaks - SPEECH_RANGE_DB))

    def __getitem__(self, frames: slice) -> "Loudness":
        return Loudness(self.decibels[frames], self.heard[frames], self.loud[frames])


def _band_power(features: np.ndarray, cmvn: Cmvn | None) -> np.ndarray:
    return np.exp(features / cmvn.istd + cmvn.mean if cmvn else features, dtype=np.float32)


def _background(power: np.ndarray, cell: int) -> np.ndarray:
    """The highest level that each band keeps up for a while. It follows steps in the noise."""
    if len(power) < 3 * cell:
        return power.min(axis=0)
    cells = power[: len(power) // cell * cell].reshape(-1, cell, power.shape[1]).mean(axis=1)
    means = (cells[1:] + cells[:-1]) / 2
    size = min(STEADY_CELLS, len(means))
    lowest = sliding_window_view(means, size, axis=0).min(axis=2)
    padded = np.pad(lowest, ((size, size), (0, 0)))
    background = sliding_window_view(padded, size + 1, axis=0).max(axis=2)
    return background[np.minimum(np.arange(len(power)) // cell, len(background) - 1)]


def around(values: np.ndarray, reach: int) -> np.ndarray:
    """Each value with `reach` neighbours on either side, as a view [values, 2 * reach + 1]."""
    return sliding_window_view(np.pad(values, reach, "edge"), 2 * reach + 1)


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
        power = _band_power(features[: frames * self._stride], self._cmvn).reshape(frames, -1)
        scores = np.empty((frames, 1), np.float32)
        for frame, level in enumerate((10 * np.log10(power.mean(1))).tolist()):
            self._recent.append(level)
            floor, peak = min(self._recent), max(self._recent)
            scores[frame] = SILENT + max(floor + ABOVE_QUIETEST_DB, peak - BELOW_LOUDEST_DB) - level
        return scores
