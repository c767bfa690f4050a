"""The model that is served, and who is let in to use it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

import anyio
import numpy as np

from paddle_u2.config.decoding import DynChunkTrainConfig
from paddle_u2.data.corpora.demo import demo_clips
from paddle_u2.errors import UserError
from paddle_u2.server.costs import Costs
from paddle_u2.server.limits import STOPPING, Busy, Limits
from paddle_u2.server.metrics import Metrics
from paddle_u2.server.scheduler import Scheduler
from paddle_u2.streaming.base import StreamingModel

REHEARSED_SECONDS, REHEARSED_CLIPS = 4, 4  # one clip repeated would be too easy to rescore
STOPPING_PATIENCE_SECONDS = 0.5  # a client that is waited for so long has nothing more queued


@dataclass(eq=False)
class Caller:
    """A WebSocket that is being listened to."""

    listening: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    is_served: bool = False  # the server's time on its audio is not its idleness
    waited: float = 0.0  # seconds since its last audio, or in all since the server began to stop


class Service:
    def __init__(
        self, model: StreamingModel, workers: int, limits: Limits, **stream_options: Any
    ) -> None:
        self.model, self.limits, self.metrics = model, limits, Metrics()
        self.open_stream = partial(model.stream, **stream_options)
        self.costs = Costs(workers, self.chunk_seconds(model.default_config))
        self.scheduler = Scheduler(model, workers, limits.uploads, self.metrics, self.costs)
        self.callers: set[Caller] = set()
        self.uploads: set[anyio.CancelScope] = set()
        self.streams: list[float] = []  # the seconds in a chunk of each
        self.stopping = False
        self.was_used = True  # since memory was last given back
        self.metrics.streams.set_function(lambda: len(self.streams))
        self.metrics.uploads.set_function(lambda: len(self.uploads))
        self.metrics.capacity.set_function(self.capacity)

    def warm_up(self) -> None:
        """Load and compile all that a client will need, and take a first measure of the speed."""
        model = self.model
        clips = np.concatenate(list(islice(demo_clips("dev"), REHEARSED_CLIPS)))
        speech = np.resize(clips, REHEARSED_SECONDS * model.sample_rate)
        list(model.decode_blocks([speech]))
        with suppress(UserError):  # not every search takes hotwords
            phrase = model.tokenizer.decode([model.engine.spec.vocab_size // 2])
            list(model.decode_blocks([speech], hotwords=[phrase]))
        if not model.streaming_obstacle:
            self.costs.rehearse(model, self.open_stream, speech)

    def chunk_seconds(self, config: DynChunkTrainConfig) -> float:
        return self.model.get_chunk_size_frames(config) / self.model.sample_rate

    def capacity(self, config: DynChunkTrainConfig | None = None) -> int:
        """The streams that are open, and as many more of this kind as there is room for."""
        if self.model.streaming_obstacle:
            return 0
        spare = 1 - sum(self.costs.share(x) * self.streams.count(x) for x in set(self.streams))
        room = spare // self.costs.share(self.chunk_seconds(config or self.model.default_config))
        return self.limits.streams or max(len(self.streams) + int(room), 1)

    @contextmanager
    def admit_stream(self, config: DynChunkTrainConfig) -> Iterator[None]:
        if self.streams and len(self.streams) >= self.capacity(config):
            raise Busy(f"the server is full, with {len(self.streams)} streams; try again soon")
        self.streams.append(seconds := self.chunk_seconds(config))
        try:
            yield
        finally:
            self.streams.remove(seconds)
            self.was_used = True
            if not self.streams:
                self.costs.forget()

    @contextmanager
    def admit_upload(self) -> Iterator[None]:
        if len(self.uploads) >= self.limits.uploads:
            raise Busy(f"the server is full, with {len(self.uploads)} uploads; try again soon")
        if self.stopping:
            raise Busy(STOPPING)
        with anyio.CancelScope() as scope:
            self.uploads.add(scope)
            try:
                yield
            finally:
                self.uploads.remove(scope)
                self.was_used = True
        if scope.cancelled_caught:
            raise Busy(STOPPING)

    def tick(self, seconds: float) -> None:
        """Stop listening to idle callers. One clock for all is cheaper than a timer a message."""
        patience = STOPPING_PATIENCE_SECONDS if self.stopping else self.limits.idle_seconds
        for caller in self.callers:
            if not caller.is_served:
                caller.waited += seconds
                if caller.waited > patience:
                    caller.listening.cancel()

    def begin_to_stop(self) -> None:
        self.stopping = True
        for caller in self.callers:
            caller.waited = 0.0

    def cut_short(self) -> None:
        """End every stream as if its client had, and refuse the uploads that are in hand."""
        for scope in [*self.uploads, *(caller.listening for caller in self.callers)]:
            scope.cancel()
