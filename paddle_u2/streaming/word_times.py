"""When words are spoken, from where CTC emits their tokens.

CTC marks a token by a spike, somewhere inside its sound. Each word is widened from its spikes
until it meets its neighbour or a pause.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paddle_u2.filter_analysis import FilterProperties
from paddle_u2.search.alignment import Alignment
from paddle_u2.streaming.results import Word


@dataclass(frozen=True)
class Clock:
    fbank: FilterProperties
    front_end: FilterProperties
    sample_rate: int


def time_words(
    words: Sequence[tuple[str, int, int]],
    alignment: Alignment,
    levels: np.ndarray,
    start: float,
    clock: Clock,
) -> list[Word]:
    hop = clock.front_end.stride * clock.fbank.stride / clock.sample_rate
    timed = []
    for word, first, last in words:
        a, b = alignment.spans[first, 0], alignment.spans[last, 1]
        timed.append(
            Word(
                word,
                start + a * hop,
                start + b * hop,
                float(np.exp(alignment.log_probs[a:b].max())),
            )
        )
    return timed
