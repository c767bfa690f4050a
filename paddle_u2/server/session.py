"""One client's live stream: bytes in, and the text so far out."""

import asyncio
import time
from collections import deque

import anyio
import numpy as np
import soxr

from paddle_u2.audio.samples import as_float
from paddle_u2.server.service import Service
from paddle_u2.streaming.results import StreamResult, TranslationResult
from paddle_u2.streaming.stream import Segment, Stream

MAX_DRIFT_SECONDS = 2.0  # so a stalled stream goes first only briefly, and a fast one never starves
MAX_RESCORING = 2  # segments of one stream that may wait for their second pass
# A flood of tiny messages would seldom wait for the model, so it waits here.
STEPS_A_REST, REST_SECONDS = 32, 0.02


class Session:
    def __init__(self, service: Service, stream: Stream, rate: int, chunk_seconds: float) -> None:
        self._service, self._stream, self._rate = service, stream, rate
        self._chunk_seconds = chunk_seconds
        self._resampler = None
        if rate != service.model.sample_rate:
            self._resampler = soxr.ResampleStream(rate, service.model.sample_rate, 1)
        self._held = b""  # half a sample, or packets that complete no chunk
        self._due = time.monotonic()  # when a client in real time would have sent this much
        self._decoded_seconds = 0.0
        self._steps = 0
        self._rescoring: deque[asyncio.Future] = deque()
        self._partial: StreamResult | None = None
        self.seconds = 0.0
        self.chunks = 0
        self.finals: list[StreamResult] = []
        self.first_passes: list[StreamResult] = []  # of those, then of what is being rescored

    async def hear(self, data: bytes) -> None:
        """Return once the first pass has seen every chunk that these samples complete."""
        self._held += data
        self._steps += 1
        # Handing each packet on by itself would take a twentieth of a full server's time.
        if self._resampler or len(self._held) // 2 > self._stream.segmenter.idle_samples():
            await self._push_held()
        if self._steps % STEPS_A_REST == STEPS_A_REST - 1:
            await asyncio.sleep(REST_SECONDS)

    async def _push_held(self) -> None:
        samples = np.frombuffer(self._held, "<i2", len(self._held) // 2)
        self._held = self._held[samples.nbytes :]
        size = round(self._chunk_seconds * self._rate)
        for start in range(0, len(samples), size):
            piece = samples[start : start + size]
            self.seconds += len(piece) / self._rate
            self._due += len(piece) / self._rate
            resampler = self._resampler
            self._stream.push(resampler.resample_chunk(as_float(piece)) if resampler else piece)
            # Digital silence needs no model, but finding it is work, so it takes its turn too.
            if self._stream.ready() or self._fresh_chunks() > 2:
                with anyio.CancelScope(shield=True):  # a thread will be working on the stream
                    await self._decode()

    async def finish(self) -> None:
        await self._push_held()
        if self._resampler:
            self._stream.push(self._resampler.resample_chunk(np.empty(0, np.float32), last=True))
        self._stream.end()
        self._due = time.monotonic()
        await self._decode()
        while self._rescoring:
            self.finals.append(await self._rescoring.popleft())

    def collect(self) -> None:
        """Move the segments whose second pass is over to `finals`."""
        while self._rescoring and self._rescoring[0].done():
            self.finals.append(self._rescoring.popleft().result())

    def drafts(self) -> list[StreamResult]:
        """The first pass of all that is not in `finals` yet."""
        return self.first_passes[len(self.finals) :] + ([self._partial] if self._partial else [])

    def _fresh_chunks(self) -> float:
        return (self.seconds - self._decoded_seconds) / self._chunk_seconds

    async def _decode(self) -> None:
        scheduler, began = self._service.scheduler, time.monotonic()
        self._due = min(max(self._due, began - MAX_DRIFT_SECONDS), began + MAX_DRIFT_SECONDS)
        self._service.costs.heard(self.seconds - self._decoded_seconds, self._chunk_seconds)
        if not self._stream.ready():
            await scheduler.first_pass(self._stream, self._due)
        self._decoded_seconds, self._steps = self.seconds, 0
        while self._stream.ready():
            found = await scheduler.first_pass(self._stream, self._due)
            self.chunks += 1
            self._service.metrics.chunks.observe(time.monotonic() - began)
            if isinstance(found, Segment):
                if len(self._rescoring) >= MAX_RESCORING:
                    self.finals.append(await self._rescoring.popleft())
                self.first_passes.append(self._first_pass_of(found))
                self._rescoring.append(asyncio.ensure_future(scheduler.second_pass(found)))
                self._partial = None
            elif found:
                self._partial = found

    def _first_pass_of(self, segment: Segment) -> StreamResult:
        """The last partial result, brought up to the chunk that closed its segment."""
        model, shown = self._service.model, self._partial
        heard = model.tokenizer.decode(segment.best())
        if not model.engine.spec.translates:
            return StreamResult(heard, False, segment.start, segment.end, [])
        translation, transcript = shown.text if shown else "", heard if segment.search else None
        return TranslationResult(translation, False, segment.start, segment.end, [], transcript)
