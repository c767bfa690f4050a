"""Whether two systems' error rates differ by more than chance."""

from collections.abc import Sequence

import numpy as np

from paddle_u2.evaluation.bootstrap import MIN_BLOCKS, paired_intervals
from paddle_u2.evaluation.pairing import Pair
from paddle_u2.text.error_rates import Scoring

MIN_DIFFERING = 6  # five that all fall one way do so by chance once in 16 times


def comparison_table(pairs: Sequence[Pair], scoring: Scoring, name_a: str, name_b: str) -> str:
    counts = np.array([scoring.tally(each.reference, each.a, each.b) for each in pairs])
    length, errors_a, errors_b = counts.sum(0)
    gains = counts[:, 1] - counts[:, 2]
    rates = 100 * np.array([errors_a, errors_b, errors_b - errors_a]) / max(length, 1)

    # One speaker's utterances go well or badly together, so they are not independent evidence.
    speakers, blocks = np.unique([each.speaker or "" for each in pairs], return_inverse=True)
    drawn = f"{len(speakers)} speakers."
    if len(speakers) < MIN_BLOCKS or not all(speakers):
        blocks = np.arange(len(pairs))
        drawn = f"utterances. Speakers need a --manifest that names {MIN_BLOCKS} or more."
    spans, verdict = ["-"] * 3, "Too few utterances for an interval."
    if len(pairs) >= MIN_BLOCKS:
        intervals = 100 * paired_intervals(counts, blocks)
        spans, (low, high) = [f"{low:.2f} to {high:.2f}" for low, high in intervals], intervals[2]
        found = "B is better" if high < 0 else "A is better" if low > 0 else "No clear difference"
        if np.count_nonzero(np.bincount(blocks, gains)) < MIN_DIFFERING:
            found = "No clear difference"
        verdict = f"{found}, resampling {drawn}"

    rows = zip(("A", "B", "B - A"), rates, spans, (name_a, name_b, ""), strict=True)
    lines = [
        scoring.describe(len(pairs), length),
        f"{scoring.error_rate_type.upper():>11} %{'95% interval':>18}",
        *(f"{label:5}{rate:8.2f}{span:>18}  {name}".rstrip() for label, rate, span, name in rows),
        f"B has fewer errors in {(gains > 0).sum()} utterances, and more in {(gains < 0).sum()}.",
        verdict,
    ]
    return "\n".join(lines)
