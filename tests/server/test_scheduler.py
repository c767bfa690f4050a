import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from paddle_u2.server.costs import Costs
from paddle_u2.server.metrics import Metrics
from paddle_u2.server.scheduler import MAX_BATCH, Scheduler


def scheduler_of(first_pass, workers=1):
    model = SimpleNamespace(first_pass=first_pass)
    return Scheduler(model, workers, 2, Metrics(), Costs(workers, 0.64))


def run(scheduler, dues):
    async def all_at_once():
        futures = [scheduler.first_pass(due, due) for due in dues]
        return await asyncio.gather(*futures, return_exceptions=True)

    with ThreadPoolExecutor() as pool:  # Playwright may have a loop running in this thread
        return pool.submit(asyncio.run, all_at_once()).result()


def test_ready_chunks_run_together_and_the_earliest_due_first():
    batches = []
    dues = list(reversed(range(MAX_BATCH + 3)))
    assert run(scheduler_of(lambda streams: batches.append(streams) or streams), dues) == dues
    assert batches == [sorted(dues)[:MAX_BATCH], sorted(dues)[MAX_BATCH:]]


def test_chunks_that_came_early_share_no_batch_with_those_that_are_due():
    now = time.monotonic()
    scheduler = scheduler_of(lambda streams: [len(streams)] * len(streams))
    assert run(scheduler, [now + 900, now + 901, now + 902, now - 1, now]) == [3, 3, 3, 2, 2]


def test_every_core_takes_a_share():
    together = threading.Barrier(3, timeout=30)

    def first_pass(streams):
        together.wait()
        return [len(streams)] * len(streams)

    assert run(scheduler_of(first_pass, 3), range(6)) == [2] * 6


def test_a_failed_batch_stops_no_other():
    results = run(scheduler_of(lambda streams: [1 / x for x in streams]), range(MAX_BATCH + 1))
    assert isinstance(results[0], ZeroDivisionError)
    assert results[-1] == pytest.approx(1 / MAX_BATCH)
