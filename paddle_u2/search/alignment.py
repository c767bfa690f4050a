"""The best CTC path of known tokens: when each is emitted, and how sure the model is of it."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from paddle_u2.engines.protocol import BLANK

WILDCARD = -1  # in place of a token: any speech
WILDCARD_ON_BLANKS = 0.5  # it may span the blanks within a word, but is worse than a blank
# Of each block of frames, only the tokens with the highest peaks are kept.
BLOCK_FRAMES, KEPT_TOKENS = 16, 64
FLOOR = -16.0  # so that one token that the model did not hear cannot bend the whole path
UNSPOKEN_TOKEN = 6.0  # what it costs to pass over one, in log-probability
# The bits of a move: by how many states it steps, and where detours begin and end.
STEP, BEGINS_WAIT, ENDS_WAIT, BEGINS_LEAP, ENDS_LEAP = 3, 4, 8, 16, 32


@dataclass(frozen=True)
class Posteriors:
    """CTC's output in a size that does not grow with the vocabulary. Column 0 is the blank."""

    tokens: np.ndarray  # [frames, kept]
    log_probs: np.ndarray  # [frames, kept]

    @classmethod
    def of(cls, log_probs: np.ndarray) -> "Posteriors":
        shape = len(log_probs), min(KEPT_TOKENS, log_probs.shape[1])
        kept = cls(np.empty(shape, np.int32), np.empty(shape, np.float32))
        for first in range(0, len(log_probs), BLOCK_FRAMES):
            rows = slice(first, first + BLOCK_FRAMES)
            peaks = log_probs[rows].max(axis=0)
            peaks[BLANK] = np.inf
            columns = np.sort(peaks.argpartition(-shape[1])[-shape[1] :])
            kept.tokens[rows], kept.log_probs[rows] = columns, log_probs[rows, columns]
        return kept

    @classmethod
    def join(cls, parts: Sequence["Posteriors"]) -> "Posteriors":
        tokens = np.concatenate([each.tokens for each in parts])
        return cls(tokens, np.concatenate([each.log_probs for each in parts]))

    def __len__(self) -> int:
        return len(self.tokens)

    def best(self) -> np.ndarray:
        """Each frame's likeliest token."""
        return self.tokens[np.arange(len(self)), self.log_probs.argmax(axis=1)]

    def select(self, wanted: np.ndarray) -> np.ndarray:
        """Log-probabilities [frames, wanted] of sorted, distinct tokens."""
        scores = np.full((len(self), len(wanted) + 1), FLOOR, np.float32)
        columns = np.full(max(self.tokens.max(), wanted[-1]) + 2, len(wanted))
        columns[wanted] = np.arange(len(wanted))
        np.put_along_axis(scores, columns[self.tokens], self.log_probs, axis=1)
        speech = -np.expm1(self.log_probs[:, BLANK])
        scores[:, columns[WILDCARD]] = np.log(np.maximum(speech, WILDCARD_ON_BLANKS))
        return np.fmax(scores[:, :-1], FLOOR)


@dataclass(frozen=True)
class Alignment:
    spans: np.ndarray  # [tokens, 2]: each token's first frame, and the one after its last
    peaks: np.ndarray  # [tokens]: the log-probability at its best frame


def frames_needed(tokens: np.ndarray) -> int:
    """A doubled token needs a blank between its two."""
    return len(tokens) + int(np.count_nonzero(tokens[1:] == tokens[:-1]))


def align(
    posteriors: Posteriors, tokens: np.ndarray, detours: np.ndarray | None = None
) -> Alignment:
    """Without `detours`, there must be as many frames as `frames_needed`, and at least one.

    They are for a text that may differ from the speech: for each place before a token and after the
    last, the cost of passing over speech or text there, or infinity. Text that is passed over has
    empty spans.
    """
    labels = np.full(2 * len(tokens) + 1, BLANK)
    labels[1::2] = tokens
    costs = np.full(len(labels), np.inf)
    if detours is not None:
        costs[::2] = detours
    wanted, columns = np.unique(labels, return_inverse=True)
    scores = posteriors.select(wanted)
    unwritten = np.fmax(posteriors.log_probs.max(axis=1), FLOOR)
    states = _compiled_viterbi()(scores, columns, costs, unwritten)
    own = np.arange(1, len(labels), 2)
    spans = np.stack([states.searchsorted(own), states.searchsorted(own, "right")], axis=1)
    peaks = np.full(len(labels), FLOOR)
    np.maximum.at(peaks, states, scores[np.arange(len(states)), columns[states]])
    return Alignment(spans, np.where(tokens == WILDCARD, FLOOR, peaks[own]))


@functools.cache
def _compiled_viterbi() -> Callable[..., np.ndarray]:
    import numba

    return numba.njit(cache=True, nogil=True)(_viterbi)


def _viterbi(
    scores: np.ndarray, columns: np.ndarray, costs: np.ndarray, unwritten: np.ndarray
) -> np.ndarray:
    """Each frame's state. Even states are blanks, and `columns` are the states' in `scores`.

    A blank with a finite cost has two detours: a twin that waits out unwritten speech, and a leap
    in no time to a later such blank.
    """
    frames, count = len(scores), len(columns)
    gaps = np.flatnonzero(costs < np.inf)
    moves = np.zeros((frames + 1, count), np.uint8)
    totals, waiting = np.full(count, -np.inf), np.full(count, -np.inf)
    totals[0] = 0.0
    for row in range(frames + 1):  # row 0 is before the first frame
        if row:
            for gap in gaps:
                if totals[gap] - costs[gap] > waiting[gap]:
                    waiting[gap], moves[row, gap] = totals[gap] - costs[gap], BEGINS_WAIT
                waiting[gap] += unwritten[row - 1]
            for state in range(count - 1, -1, -1):  # downwards, to update `totals` in place
                best, step = totals[state], 0
                if state > 0 and totals[state - 1] > best:
                    best, step = totals[state - 1], 1
                if state > 1 and columns[state] != columns[state - 2] and totals[state - 2] > best:
                    best, step = totals[state - 2], 2
                totals[state] = best + scores[row - 1, columns[state]]
                moves[row, state] |= step
        leaping = -np.inf  # the best leap that has begun, as if from state 0
        for gap in gaps:
            if waiting[gap] > totals[gap]:
                totals[gap] = waiting[gap]
                moves[row, gap] |= ENDS_WAIT
            toll = UNSPOKEN_TOKEN * (gap // 2)
            if totals[gap] + toll - costs[gap] / 2 > leaping:
                leaping = totals[gap] + toll - costs[gap] / 2
                moves[row, gap] |= BEGINS_LEAP
            elif leaping - toll - costs[gap] / 2 > totals[gap]:
                totals[gap] = leaping - toll - costs[gap] / 2
                moves[row, gap] |= ENDS_LEAP

    state = count - 2 if count > 1 and totals[count - 2] > totals[count - 1] else count - 1
    states, waits = np.empty(frames, np.int64), False
    for row in range(frames, 0, -1):
        if not waits and moves[row, state] & ENDS_LEAP:
            while not moves[row, state] & BEGINS_LEAP:
                state -= 2
        states[row - 1] = state
        if waits or moves[row, state] & ENDS_WAIT:
            waits = not moves[row, state] & BEGINS_WAIT
        else:
            state -= moves[row, state] & STEP
    return states
