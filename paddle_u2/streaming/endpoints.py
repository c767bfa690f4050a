"""Decides from the CTC blanks where a stream is cut into segments."""

from dataclasses import dataclass

import numpy as np

from paddle_u2.engines.protocol import BLANK
from paddle_u2.errors import UserError
from paddle_u2.search.silence import SILENT

# From this share of the longest segment on, the pause that ends it shrinks linearly to nothing.
EASING_FROM = 0.25
MAX_SEGMENT_MS = 100_000


@dataclass(frozen=True)
class EndpointRules:
    """A pause ends a segment. The longer the segment, the shorter the pause that will do."""

    pause_ms: float = 700  # after the last token
    max_segment_ms: float = 20_000
    idle_ms: float = 2500  # a segment without speech starts afresh after this long
    lead_in_ms: float = 320  # how much of the pause goes to the next segment, at most half

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not 0 < value <= MAX_SEGMENT_MS:
                raise UserError(f"{name} must be above 0 and at most {MAX_SEGMENT_MS}, not {value}")


class Endpointer:
    """Follows one segment. Positions are encoder frames from its start."""

    def __init__(self, rules: EndpointRules, frame_ms: float) -> None:
        self._pause, self._longest = rules.pause_ms / frame_ms, rules.max_segment_ms / frame_ms
        self._idle, self._lead_in = rules.idle_ms / frame_ms, int(rules.lead_in_ms / frame_ms)
        self.frames = 0
        self.settled = 0  # the end of the last speech: no later cut will come before it
        self._last_frame: np.ndarray | None = None

    def advance(self, log_probs: np.ndarray) -> int | None:
        """Take in a chunk, and return where to cut if the segment is over."""
        pauses = []  # their lengths and ends
        for frame, blank in enumerate(log_probs[:, BLANK].tolist(), self.frames):
            if not blank > SILENT:
                if 0 < self.settled < frame:
                    pauses.append((frame - self.settled, frame))
                self.settled = frame + 1
        self.frames += len(log_probs)
        if self.settled < self.frames:
            pauses.append((self.frames - self.settled, self.frames))

        cut = None
        if pauses := [pause for pause in pauses if pause[0] >= self._needed(pause[1])]:
            # Any full pause is as good as another, and the last leaves least to encode again.
            length, end = max(pauses, key=lambda pause: (min(pause[0], self._pause), pause[1]))
            # A token comes some time after its sound begins, so the cut is before the pause's end.
            cut = end - min(self._lead_in, length // 2)
        elif self.frames >= self._longest:
            cut = self._best_blank(log_probs)
        self._last_frame = log_probs[-1]
        return cut

    def _needed(self, end: int) -> float:
        if not self.settled:
            return min(self._idle, self._longest)
        return self._pause * min((1 - end / self._longest) / (1 - EASING_FROM), 1)

    def _best_blank(self, log_probs: np.ndarray) -> int | None:
        """The chunk's frame with the likeliest blank, of those that continue no token."""
        tokens = log_probs.argmax(axis=1)
        before = BLANK if self._last_frame is None else self._last_frame.argmax()
        frames = np.arange(self.frames - len(tokens), self.frames)
        free = (tokens == BLANK) | (np.diff(tokens, prepend=before) != 0)
        free &= 2 * frames >= self.frames  # so that a long chunk still makes progress
        if free.any():
            return int(frames[free][log_probs[free, BLANK].argmax()])
        return self.frames if self.frames >= 2 * self._longest else None
