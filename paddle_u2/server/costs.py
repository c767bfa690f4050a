"""What a live stream costs, in seconds of a core for each second of its audio."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from paddle_u2.streaming.base import StreamingModel
from paddle_u2.streaming.stream import Segment, Stream

USABLE_SHARE = 0.92  # of the cores; the rest is for bursts
SERIAL_SECONDS = 0.001  # of each chunk are taken to hold Python's lock, whatever the cores
# A rehearsal has the processor's caches to itself, and no network, so real work costs more:
# the first factor until it has been timed, and for a chunk never less than the second.
ASSUMED_OVERHEAD, LEAST_OVERHEAD = 1.5, 1.4
# A chunk that runs alone pays for waking threads and for cold caches, which a full server saves.
ALONE_OVERHEAD = 1.2
REHEARSALS = 4
FIRST_PASS_MEMORY = 0.4  # seconds of each core's work
BATCHES_MEMORY = 50  # chunks
SECOND_PASS_MEMORY, SECOND_PASS_ASSUMED = 600.0, 30.0  # seconds of audio
LONGEST_SAMPLE_SECONDS = 1.0  # a suspended process says nothing about its speed


@dataclass
class Rate:
    """Seconds for each unit of work, over about the last `memory` units."""

    memory: float
    seconds: float
    units: float

    def add(self, seconds: float, units: float) -> None:
        kept = self.memory / (self.memory + units)
        self.seconds, self.units = kept * self.seconds + seconds, kept * self.units + units

    def __float__(self) -> float:
        return self.seconds / self.units


class Costs:
    """A rehearsal gives a chunk its price. The open streams show by how much that is exceeded."""

    def __init__(self, workers: int, chunk_seconds: float) -> None:
        self._workers, self._chunk_seconds = workers, chunk_seconds
        self.assume(SERIAL_SECONDS, 0.0)

    def rehearse(
        self, model: StreamingModel, open_stream: Callable[[], Stream], speech: np.ndarray
    ) -> None:
        """By the processor's clock, and the best of several, so that a busy moment is not kept."""
        firsts, seconds = [], []
        for _ in range(REHEARSALS):
            stream, found, times = open_stream(), [], [time.thread_time()]
            stream.push(speech)
            while stream.ready():
                found += model.first_pass([stream])
                times.append(time.thread_time())
            firsts.append(np.diff(times) if found else np.zeros(1))
            stream.end()
            while stream.ready():
                found += model.first_pass([stream])
            began = time.thread_time()
            for segment in found:
                if isinstance(segment, Segment):
                    model.second_pass(segment)
            seconds.append((time.thread_time() - began) * model.sample_rate / len(speech))
        self.assume(float(np.min(firsts, axis=0).mean()), min(seconds))

    def assume(self, chunk_price: float, second_pass: float) -> None:
        self._chunk_price = max(chunk_price, 1e-4)  # some systems' clocks are coarse
        assumed = SECOND_PASS_ASSUMED
        seconds = ASSUMED_OVERHEAD * second_pass * assumed
        self.second_pass = Rate(SECOND_PASS_MEMORY, seconds, assumed)
        self.forget()

    def forget(self) -> None:
        """Streams that have gone say nothing about the next ones, nor about how busy it is now."""
        memory = FIRST_PASS_MEMORY * self._workers
        self._processor = Rate(memory, ASSUMED_OVERHEAD * memory / 4, memory / 4)
        self._wall = Rate(memory, 0.0, memory / 4)
        self._batches = 0.0  # for each chunk, of late: 1 if all ran alone
        self._loop_time: float | None = None

    def heard(self, seconds: float, chunk_seconds: float) -> None:
        """Note audio, and all that the event loop, which calls this, has done since the last."""
        now, units = time.thread_time(), seconds * self._price(chunk_seconds)
        self._processor.add(now - (self._loop_time or now), units)
        self._wall.add(0.0, units)
        self._loop_time = now

    def decoded(self, chunks: int, processor: float, wall: float) -> None:
        """Note a batch. The wall clock shows what other programs take from the cores."""
        self._batches += (1 - chunks * self._batches) / BATCHES_MEMORY
        self._processor.seconds += processor
        self._wall.seconds += min(wall, LONGEST_SAMPLE_SECONDS)

    def share(self, chunk_seconds: float) -> float:
        """The part of the server that one stream takes."""
        saved = 1 + (ALONE_OVERHEAD - 1) * self._batches
        overhead = max(float(self._processor) / saved, float(self._wall), LEAST_OVERHEAD)
        cost = overhead * self._price(chunk_seconds) + float(self.second_pass)
        return max(cost / self._workers, SERIAL_SECONDS / chunk_seconds) / USABLE_SHARE

    def _price(self, chunk_seconds: float) -> float:
        """At most: a smaller chunk costs as much as the usual one, a larger one in proportion."""
        return self._chunk_price / min(chunk_seconds, self._chunk_seconds)
