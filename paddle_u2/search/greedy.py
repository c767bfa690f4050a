"""CTC greedy search, fed a chunk at a time."""

import numpy as np

from paddle_u2.engines.protocol import BLANK


class GreedySearch:
    """Takes the best token of each frame, then merges repeats and drops blanks."""

    def __init__(self, sos: int, eos: int) -> None:
        self._unspoken = (BLANK, sos, eos)
        self._previous = BLANK
        self._tokens: list[int] = []

    def advance(self, log_probs: np.ndarray) -> None:
        """Take in more frames [frames, vocabulary]."""
        for token in log_probs.argmax(axis=1).tolist():
            if token != self._previous and token not in self._unspoken:
                self._tokens.append(token)
            self._previous = token

    def best(self, ended: bool = False) -> list[int]:
        return self._tokens.copy()
