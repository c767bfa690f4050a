"""Confidence intervals for two systems' error rates and their difference, by paired resampling."""

import numpy as np

RESAMPLES = 10_000
MIN_BLOCKS = 5
# More blocks are pooled at random into this many, which moves an interval's width by about 2%.
MAX_BLOCKS = 2000
DRAWS_AT_ONCE = 500_000


def paired_intervals(counts: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """The 95% intervals of rate A, rate B and B - A, as [3, 2].

    `counts` is [utterances, 3]: reference length, errors of A, errors of B. `blocks` numbers from 0
    the groups of utterances that are drawn together.
    """
    random = np.random.default_rng(0)
    pools = (random.permutation(blocks.max() + 1) % MAX_BLOCKS)[blocks]
    totals = [np.bincount(pools, column) for column in counts.T]
    size = len(totals[0])
    sums = []
    for _ in range(0, RESAMPLES, rows := min(DRAWS_AT_ONCE // size, RESAMPLES)):
        drawn = random.integers(size, size=(rows, size))
        sums.append([column[drawn].sum(1) for column in totals])
    spread = _rates(np.hstack(sums)).std(1) * (size / (size - 1)) ** 0.5
    # Not percentiles: with five blocks, those hold the truth only nine times in ten, or less.
    bounds = _rates(counts.sum(0))[:, None] + np.outer(spread * _student_t(size - 1), [-1, 1])
    return np.maximum(bounds, [[0.0], [0.0], [-np.inf]])


def _rates(sums: np.ndarray) -> np.ndarray:
    a, b = sums[1:] / np.maximum(sums[0], 1)
    return np.array([a, b, b - a])


def _student_t(freedom: int) -> float:
    """Its 97.5% point, by the Cornish-Fisher series."""
    return 1.96 + 2.372 / freedom + 2.823 / freedom**2 + 2.556 / freedom**3
