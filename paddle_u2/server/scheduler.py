"""Shares the cores out: first passes in batches, second passes beside them, and uploads last."""

import asyncio
import heapq
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from paddle_u2.server.costs import Costs
from paddle_u2.server.metrics import Metrics
from paddle_u2.streaming.base import StreamingModel
from paddle_u2.streaming.results import StreamResult
from paddle_u2.streaming.stream import Segment, Stream

MAX_BATCH = 8  # a chunk's result waits for its whole batch
EARLY_SECONDS = 1.0
UPLOAD_NICENESS = 10
UPLOAD_TURN_SECONDS = 0.05
UPLOAD_BATCH = 2  # segments; a turn cannot end inside a batch


@dataclass(order=True)
class Job:
    due: float
    stream: Stream = field(compare=False)
    result: asyncio.Future = field(compare=False)


class Scheduler:
    """The chunk that was due first runs first. So a client that sends faster than real time gets
    only what the others leave."""

    def __init__(
        self, model: StreamingModel, workers: int, uploads: int, metrics: Metrics, costs: Costs
    ) -> None:
        self._model, self._workers, self._metrics, self._costs = model, workers, metrics, costs
        self._first_passes = ThreadPoolExecutor(workers, "first-pass")
        self._second_passes = ThreadPoolExecutor(workers, "second-pass")
        self.uploads = ThreadPoolExecutor(uploads, "upload", _lower_priority)
        self._upload_turns = threading.Semaphore(workers)
        self._waiting: list[Job] = []
        self._running = 0

    def first_pass(self, stream: Stream, due: float) -> "asyncio.Future[Any]":
        job = Job(due, stream, asyncio.get_running_loop().create_future())
        heapq.heappush(self._waiting, job)
        if self._running < self._workers:
            asyncio.get_running_loop().call_soon(self._dispatch)  # others may be ready by then
        return job.result

    async def second_pass(self, segment: Segment) -> StreamResult:
        final, seconds, _ = await _timed(self._second_passes, self._model.second_pass, segment)
        self._costs.second_pass.add(seconds, segment.end - segment.start)
        return final

    @contextmanager
    def upload_turn(self) -> Iterator[Callable[[], None]]:
        """As many uploads work at once as there are cores. Gives a function to call between steps,
        which lets the others have their turn."""
        since = 0.0

        def give_way() -> None:
            nonlocal since
            if time.monotonic() >= since + UPLOAD_TURN_SECONDS:
                self._upload_turns.release()
                time.sleep(0.001)  # or this thread would take the turn back at once
                self._upload_turns.acquire()
                since = time.monotonic()

        with self._upload_turns:
            since = time.monotonic()
            yield give_way

    def _dispatch(self) -> None:
        while self._waiting and self._running < self._workers:
            size = min(math.ceil(len(self._waiting) / (self._workers - self._running)), MAX_BATCH)
            jobs = [heapq.heappop(self._waiting)]
            soon = time.monotonic() + EARLY_SECONDS
            # Chunks that are due never wait for a batch of those that came early.
            while len(jobs) < size and not jobs[0].due <= soon < self._waiting[0].due:
                jobs.append(heapq.heappop(self._waiting))
            self._running += 1
            self._metrics.batches.observe(len(jobs))
            batch = asyncio.ensure_future(self._batch([job.stream for job in jobs]))
            batch.add_done_callback(partial(self._deliver, jobs))

    async def _batch(self, streams: list[Stream]) -> list[Any]:
        found, processor, wall = await _timed(self._first_passes, self._model.first_pass, streams)
        self._costs.decoded(len(streams), processor, wall)
        return found

    def _deliver(self, jobs: list[Job], batch: asyncio.Future) -> None:
        self._running -= 1
        self._dispatch()
        for number, job in enumerate(jobs):
            if job.result.cancelled():
                continue
            if error := batch.exception():
                job.result.set_exception(error)
            else:
                job.result.set_result(batch.result()[number])


async def _timed(pool: ThreadPoolExecutor, work: Callable, value: Any) -> tuple[Any, float, float]:
    """The result, and its seconds by the processor's clock and by the wall's."""

    def run() -> tuple[Any, float, float]:
        processor, wall = time.thread_time(), time.perf_counter()
        return work(value), time.thread_time() - processor, time.perf_counter() - wall

    return await asyncio.get_running_loop().run_in_executor(pool, run)


def stop_preempting() -> None:
    """This thread, and those that it starts, wait for a busy core instead of seizing it. Packets
    are then handled several at a time, and chunks keep the processor's caches."""
    if sys.platform == "linux":
        with suppress(OSError):  # some sandboxes refuse
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _lower_priority() -> None:
    if sys.platform == "linux":  # elsewhere it would apply to the whole process
        os.nice(UPLOAD_NICENESS)
