"""Shares the cores out: first passes in batches, second passes beside them, and uploads last."""

import asyncio
import heapq
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from paddle_u2.server.metrics import Metrics
from paddle_u2.streaming.base import StreamingModel
from paddle_u2.streaming.results import StreamResult
from paddle_u2.streaming.stream import Segment, Stream

MAX_BATCH = 8  # a chunk's result waits for its whole batch
EARLY_SECONDS = 1.0
USABLE_SHARE = 0.85  # of the cores; the rest is for the network, and for bursts
SERIAL_SECONDS = 0.001  # of each chunk hold Python's lock, however many cores there are
REMEMBERED_CHUNKS, ASSUMED_CHUNKS = 1000, 300
LONGEST_SAMPLE_SECONDS = 2.0  # a suspended process says nothing about its speed
UPLOAD_NICENESS = 10
UPLOAD_TURN_SECONDS = 0.05


@dataclass(order=True)
class Job:
    due: float
    stream: Stream = field(compare=False)
    result: asyncio.Future = field(compare=False)


class Scheduler:
    """The chunk that was due first runs first. So a client that sends faster than real time gets
    only what the others leave."""

    def __init__(self, model: StreamingModel, workers: int, uploads: int, metrics: Metrics) -> None:
        self._model, self._workers, self._metrics = model, workers, metrics
        self._first_passes = ThreadPoolExecutor(workers, "first-pass")
        self._second_passes = ThreadPoolExecutor(workers, "second-pass")
        self.uploads = ThreadPoolExecutor(uploads, "upload", _lower_priority)
        self._upload_turns = threading.Semaphore(workers)
        self._waiting: list[Job] = []
        self._running = 0
        self._seconds, self._chunks = 0.0, 0.0  # recent work, and the audio that it was for

    def first_pass(self, stream: Stream, due: float) -> "asyncio.Future[Any]":
        job = Job(due, stream, asyncio.get_running_loop().create_future())
        heapq.heappush(self._waiting, job)
        if self._running < self._workers:
            asyncio.get_running_loop().call_soon(self._dispatch)  # others may be ready by then
        return job.result

    async def second_pass(self, segment: Segment) -> StreamResult:
        # The time that it waits for a core is in the first passes' time already.
        work = partial(self._model.second_pass, segment)
        return await self._timed(self._second_passes, work, time.thread_time)

    def in_turns(self, blocks: Iterator[np.ndarray]) -> Generator[np.ndarray, None, None]:
        """An upload's blocks. As many uploads work at once as there are cores, each for a while."""
        while True:
            with self._upload_turns:
                until = time.monotonic() + UPLOAD_TURN_SECONDS
                while time.monotonic() < until:
                    if (block := next(blocks, None)) is None:
                        return
                    yield block
            time.sleep(0.001)  # or this thread would take the turn back at once

    def assume(self, chunk_seconds: float) -> None:
        """Set the work that a chunk takes, until real ones have outweighed it."""
        self._seconds, self._chunks = ASSUMED_CHUNKS * chunk_seconds, ASSUMED_CHUNKS

    def record(self, seconds: float = 0.0, chunks: float = 0.0) -> None:
        """Note work that was done, or chunks of audio that it was done for."""
        kept = 1 - chunks / REMEMBERED_CHUNKS
        self._seconds = kept * self._seconds + min(seconds, LONGEST_SAMPLE_SECONDS)
        self._chunks = kept * self._chunks + chunks

    def chunks_a_second(self) -> float:
        """How many the cores can keep up with, at the speed of late."""
        cost = self._seconds / max(self._chunks, 1) / self._workers
        return USABLE_SHARE / max(cost, SERIAL_SECONDS)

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
            work = partial(self._model.first_pass, [job.stream for job in jobs])
            batch = asyncio.ensure_future(self._timed(self._first_passes, work, time.perf_counter))
            batch.add_done_callback(partial(self._deliver, jobs))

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

    async def _timed(self, pool: ThreadPoolExecutor, work: Callable, clock: Callable) -> Any:
        def run() -> tuple[Any, float]:
            began = clock()
            return work(), clock() - began

        result, seconds = await asyncio.get_running_loop().run_in_executor(pool, run)
        self.record(seconds)
        return result


def _lower_priority() -> None:
    if sys.platform == "linux":  # elsewhere it would apply to the whole process
        os.nice(UPLOAD_NICENESS)
