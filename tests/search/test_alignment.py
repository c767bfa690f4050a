import itertools

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from paddle_u2.search.alignment import FLOOR, WILDCARD, Posteriors, align, frames_needed
from tests.softmax import log_softmax


def spikes(path, vocabulary=5):
    return Posteriors.of(log_softmax(9.0 * np.eye(vocabulary, dtype=np.float32)[path], axis=1))


@given(st.lists(st.integers(1, 2), min_size=1, max_size=4), st.integers(1, 7), st.integers(0, 999))
def test_the_path_is_the_best_of_all_that_spell_the_tokens(tokens, frames, seed):
    assume(frames_needed(np.array(tokens)) <= frames)
    log_probs = log_softmax(np.random.default_rng(seed).normal(0, 2, (frames, 3)), axis=1)
    paths = [
        path
        for path in itertools.product(range(3), repeat=frames)
        if [token for token, _ in itertools.groupby(path) if token] == tokens
    ]
    best = max(paths, key=lambda path: log_probs[range(frames), path].sum())
    found = align(Posteriors.of(log_probs), np.array(tokens))
    path = np.zeros(frames, int)
    for token, (first, stop), peak in zip(tokens, found.spans, found.peaks, strict=True):
        path[first:stop] = token
        assert peak == pytest.approx(log_probs[first:stop, token].max(), abs=1e-5)
    assert tuple(path) == best


def test_audio_that_starts_on_a_token_and_has_doubled_ones():
    found = align(spikes([1, 0, 1, 2, 2, 0, 2]), np.array([1, 1, 2, 2]))
    assert found.spans.tolist() == [[0, 1], [2, 3], [3, 5], [6, 7]]


def test_a_wildcard_takes_whatever_is_said_but_not_the_pauses_around_it():
    found = align(spikes([1, 0, 0, 3, 0, 4, 0, 0, 2]), np.array([1, WILDCARD, 2]))
    assert found.spans.tolist() == [[0, 1], [3, 6], [8, 9]]
    assert found.peaks[1] == FLOOR


def test_a_large_vocabulary_is_cut_down_without_losing_a_spike():
    path = np.random.default_rng(0).choice(np.arange(1, 3000), 100, replace=False)
    posteriors = spikes(path, 3000)
    assert posteriors.tokens.shape == (100, 64) and (posteriors.best() == path).all()
    assert align(posteriors, path).spans[:, 0].tolist() == list(range(100))
