"""The model that is served, and who is let in to use it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import anyio

from paddle_u2.config.decoding import DynChunkTrainConfig
from paddle_u2.data.corpora.demo import demo_clips
from paddle_u2.errors import UserError
from paddle_u2.server.limits import Busy, Limits
from paddle_u2.server.metrics import Metrics
from paddle_u2.server.scheduler import Scheduler
from paddle_u2.streaming.base import StreamingModel

# One stream has the processor's caches to itself, and no network. A crowd costs more for each.
COLD_FACTOR = 2


class Service:
    def __init__(self, model: StreamingModel, workers: int, limits: Limits) -> None:
        self.model, self.limits, self.metrics = model, limits, Metrics()
        self.scheduler = Scheduler(model, workers, limits.uploads, self.metrics)
        self.listening: set[anyio.CancelScope] = set()  # one for each open WebSocket
        self.stopping = False
        self.was_used = True  # since memory was last given back
        self.stream_rates: list[float] = []  # each stream's chunks a second
        self.uploads = 0
        self.metrics.streams.set_function(lambda: len(self.stream_rates))
        self.metrics.uploads.set_function(lambda: self.uploads)
        self.metrics.capacity.set_function(self.capacity)

    def warm_up(self) -> None:
        """Load and compile all that a client will need, and take a first measure of the speed."""
        model, speech = self.model, next(iter(demo_clips("dev")))
        list(model.decode_blocks([speech]))
        with suppress(UserError):  # not every search takes hotwords
            phrase = model.tokenizer.decode([model.engine.spec.vocab_size // 2])
            list(model.decode_blocks([speech], hotwords=[phrase]))
        if not model.streaming_obstacle:
            list(model.stream().follow([speech]))
            began = time.perf_counter()
            list(model.stream().follow([speech]))
            chunks = len(speech) / model.get_chunk_size_frames(model.default_config)
            self.scheduler.assume(COLD_FACTOR * (time.perf_counter() - began) / chunks)

    def chunk_seconds(self, config: DynChunkTrainConfig) -> float:
        return self.model.get_chunk_size_frames(config) / self.model.sample_rate

    def capacity(self, config: DynChunkTrainConfig | None = None) -> int:
        """The streams that are open, and as many more of this kind as there is room for."""
        if self.model.streaming_obstacle:
            return 0
        spare = self.scheduler.chunks_a_second() - sum(self.stream_rates)
        room = int(spare * self.chunk_seconds(config or self.model.default_config))
        return self.limits.streams or max(len(self.stream_rates) + room, 1)

    @contextmanager
    def admit_stream(self, config: DynChunkTrainConfig) -> Iterator[None]:
        if self.stream_rates and len(self.stream_rates) >= self.capacity(config):
            raise Busy(f"the server is full, with {len(self.stream_rates)} streams; try again soon")
        self.stream_rates.append(rate := 1 / self.chunk_seconds(config))
        try:
            yield
        finally:
            self.stream_rates.remove(rate)
            self.was_used = True

    @contextmanager
    def admit_upload(self) -> Iterator[None]:
        if self.uploads >= self.limits.uploads:
            raise Busy(f"the server is full, with {self.uploads} uploads; try again soon")
        self.uploads += 1
        try:
            yield
        finally:
            self.uploads -= 1
            self.was_used = True

    def stop_listening(self) -> None:
        """End every stream as if its client had."""
        self.stopping = True
        for scope in self.listening:
            scope.cancel()
