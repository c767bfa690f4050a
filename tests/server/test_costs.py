"""The estimate of capacity, on a clock that the tests turn."""

from types import SimpleNamespace

import numpy as np
import pytest

from paddle_u2.server import costs as module
from paddle_u2.server.costs import Costs

CHUNK, PRICE = 0.64, 0.004


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1.0, thread_time=lambda: clock.now)
    monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.fixture
def costs(clock):
    costs = Costs(1, CHUNK)
    costs.assume(PRICE, 0)
    return costs


def run(costs, clock, processor, loop=0.0, wall=0.0, chunk=CHUNK):
    """Full batches, with these seconds for each chunk. Returns how many usual streams fit."""
    for _ in range(200):
        for _ in range(8):
            clock.now += loop
            costs.heard(chunk, chunk)
        costs.decoded(8, 8 * processor, 8 * wall)
    return 1 / costs.share(CHUNK)


@pytest.mark.parametrize(
    "times",
    [{"processor": 0.01}, {"processor": 0.004, "loop": 0.006}, {"processor": 0.004, "wall": 0.01}],
    ids=["the model", "the event loop", "other programs"],
)
def test_all_that_takes_time_counts(costs, clock, times):
    assert 0.85 * 64 < run(costs, clock, **times) < 64


def test_second_passes_count(costs, clock):
    for _ in range(200):
        costs.second_pass.add(10 * 0.004 / CHUNK, 10)
    assert 0.85 * 64 < run(costs, clock, 0.006) < 64


def test_second_passes_that_were_only_rehearsed_are_taken_to_cost_more(costs):
    costs.assume(PRICE, PRICE / CHUNK)
    rehearsed = costs.share(CHUNK)
    for _ in range(200):
        costs.second_pass.add(10 * PRICE / CHUNK, 10)
    assert rehearsed > 1.1 * costs.share(CHUNK)


def test_cheap_chunks_and_silence_promise_no_more_than_the_rehearsal(costs, clock):
    assert run(costs, clock, 0.001, chunk=CHUNK / 8) < 0.75 * CHUNK / PRICE
    assert run(costs, clock, 0) < 0.75 * CHUNK / PRICE


def test_a_busy_spell_is_forgotten(costs, clock):
    fresh = 1 / costs.share(CHUNK)
    assert run(costs, clock, 0.004, wall=0.05) < fresh / 5
    costs.forget()
    assert 1 / costs.share(CHUNK) == fresh


def test_a_slow_moment_in_each_rehearsal_is_not_kept(costs, clock):
    fresh, left, steps = costs.share(CHUNK), [], iter(range(1000))

    def first_pass(_):
        clock.now += 1 if next(steps) % 7 == 0 else PRICE
        return [left.pop()]

    stream = SimpleNamespace(push=left.extend, ready=lambda: bool(left), end=lambda: None)
    costs.assume(1, 1)
    model = SimpleNamespace(first_pass=first_pass, sample_rate=1)
    costs.rehearse(model, lambda: stream, np.zeros(6))
    assert costs.share(CHUNK) == pytest.approx(fresh)
