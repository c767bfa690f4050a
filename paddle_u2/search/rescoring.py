"""The second pass: the attention decoders choose among the first pass's hypotheses."""

from collections.abc import Sequence

import numpy as np

from paddle_u2.config.decoding import DecodeSettings
from paddle_u2.engines.protocol import Engine
from paddle_u2.search.prefix_beam import Hypothesis


def rescore(
    engine: Engine, hidden: np.ndarray, hypotheses: Sequence[Hypothesis], settings: DecodeSettings
) -> list[int]:
    """The tokens of the hypothesis with the best mixed score."""
    if len(hypotheses) == 1:
        return hypotheses[0].tokens
    candidates = [each.tokens for each in hypotheses]
    # The decoders have learnt a language model of their own, so the n-grams side with CTC alone.
    ctc = np.array([each.score + each.lm_score for each in hypotheses])
    weight = settings.reverse_weight
    forward = engine.score(hidden, candidates) if weight < 1 else np.zeros_like(ctc)
    reverse = engine.score(hidden, candidates, reverse=True) if weight > 0 else np.zeros_like(ctc)
    # Hotwords side with CTC too. Against the decoders they defend what the first pass chose, but
    # press for no more, which would double the false alarms.
    bonus = np.array([each.hotword_bonus for each in hypotheses])
    bonus = settings.ctc_weight * bonus + np.minimum(bonus, bonus[0])
    mixed = mix_scores(ctc, forward, reverse, settings.ctc_weight, weight)
    return candidates[(mixed + bonus).argmax()]


def mix_scores(
    ctc: np.ndarray,
    forward: np.ndarray,
    reverse: np.ndarray,
    ctc_weight: float,
    reverse_weight: float,
) -> np.ndarray:
    return (1 - reverse_weight) * forward + reverse_weight * reverse + ctc_weight * ctc
