"""Reads the features of utterances, in batches that fit in memory."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np

from paddle_u2.audio.features import FeatureExtractor
from paddle_u2.data.features import load_features
from paddle_u2.data.utterance import Utterance
from paddle_u2.engines.protocol import NetworkSpec
from paddle_u2.errors import UserError

log = logging.getLogger(__name__)

# In encoder frames, 200 s for most models. Attention's memory grows with the square of it.
MAX_UTTERANCE_FRAMES = 5000
# A batch of long utterances is closed early, once it holds this many.
MAX_BATCH_FRAMES = 4000


def read_batches(
    utterances: Sequence[Utterance],
    rows: Sequence[int],
    extractor: FeatureExtractor,
    spec: NetworkSpec,
    size: int,
) -> Iterator[dict[int, np.ndarray]]:
    """Features by row. An utterance that cannot be used is named and left out."""
    batch: dict[int, np.ndarray] = {}
    frames = 0
    for row in rows:
        try:
            batch[row] = _usable_features(utterances[row], extractor, spec)
        except UserError as error:
            log.error("%s is not decoded: %s", utterances[row].id, error)
            continue
        frames += spec.front_end.output_length(len(batch[row]))
        if len(batch) == size or frames >= MAX_BATCH_FRAMES:
            yield batch
            batch, frames = {}, 0
    if batch:
        yield batch


def _usable_features(
    utterance: Utterance, extractor: FeatureExtractor, spec: NetworkSpec
) -> np.ndarray:
    features = load_features(utterance, extractor)
    if features.shape[1] != spec.feature_size:
        raise UserError(
            f"{utterance.source} has {features.shape[1]} features a frame, "
            f"and the model takes {spec.feature_size}"
        )
    if spec.front_end.output_length(len(features)) > MAX_UTTERANCE_FRAMES:
        raise UserError(
            f"{utterance.source} is longer than {MAX_UTTERANCE_FRAMES} encoder frames; "
            "cut it into utterances, or use `paddle-u2 transcribe` or `translate`"
        )
    return features
