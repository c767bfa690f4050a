import functools
import itertools

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from paddle_u2.search.alignment import (
    FLOOR,
    UNSPOKEN_TOKEN,
    WILDCARD,
    Posteriors,
    align,
    frames_needed,
)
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


def best_with_detours(log_probs, tokens, costs, spans=None):
    """The best score by plain recursion; or that of the paths with these spans."""
    owners = {f: n for n, span in enumerate(spans or []) for f in range(*span)}

    def emit(frame, place):
        allowed = spans is None or owners.get(frame) == place
        return log_probs[frame, 0 if place is None else tokens[place]] if allowed else -np.inf

    @functools.cache
    def best(frame, place, inside):
        """`inside` says that the frame before was token `place - 1`'s."""
        found = [0.0 if (frame, place) == (len(log_probs), len(tokens)) else -np.inf]
        if frame < len(log_probs):
            found.append(emit(frame, None) + best(frame + 1, place, False))
            if inside:
                found.append(emit(frame, place - 1) + best(frame + 1, place, True))
            if place < len(tokens) and not (inside and tokens[place] == tokens[place - 1]):
                found.append(emit(frame, place) + best(frame + 1, place + 1, True))
        if not inside:
            for stop in range(frame + 1, len(log_probs) + 1):
                if owners.keys().isdisjoint(range(frame, stop)):
                    unwritten = log_probs[frame:stop].max(axis=1).sum()
                    found.append(unwritten - costs[place] + best(stop, place, False))
            for later in range(place + 1, len(tokens) + 1):
                cost = (costs[place] + costs[later]) / 2 + UNSPOKEN_TOKEN * (later - place)
                found.append(best(frame, later, False) - cost)
        return max(found)

    return best(0, 0, False)


@given(
    st.lists(st.tuples(st.integers(1, 3), st.sampled_from([1, 4, np.inf])), min_size=1, max_size=7),
    st.integers(1, 9),
    st.integers(0, 999),
)
def test_detours_are_taken_where_they_pay(rows, frames, seed):
    tokens, costs = [row[0] for row in rows], [0, *(row[1] for row in rows[1:]), 2]
    log_probs = log_softmax(np.random.default_rng(seed).uniform(-7, 7, (frames, 4)), axis=1)
    spans = align(Posteriors.of(log_probs), np.array(tokens), np.array(costs)).spans.tolist()
    wanted = best_with_detours(log_probs, tokens, costs)
    assert best_with_detours(log_probs, tokens, costs, spans) == pytest.approx(wanted, abs=1e-4)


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
