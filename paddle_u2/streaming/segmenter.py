"""Turns a stream's samples into encoder frames, one segment after another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from paddle_u2.audio.chunker import StreamingFeatureWrapper
from paddle_u2.audio.features import FeatureExtractor
from paddle_u2.audio.samples import as_float
from paddle_u2.config.decoding import DynChunkTrainConfig
from paddle_u2.engines.protocol import Encoded, Engine
from paddle_u2.errors import UserError
from paddle_u2.search.recognize import join_chunks
from paddle_u2.search.silence import EDGE, SHORTEST_SILENCE, find_silences, is_silent
from paddle_u2.streaming.endpoints import MAX_SEGMENT_MS, Endpointer, EndpointRules
from paddle_u2.streaming.loudness import LoudnessMeter

# Feature frames by which digital silence is followed, while its length is still in doubt.
SILENCE_STEP = 10


@dataclass(frozen=True)
class Piece:
    """The frames that a chunk has settled. Every frame is in one piece, and is never revised."""

    encoded: Encoded | None
    features: np.ndarray  # a stride of them for each frame
    start: float  # of the segment, in seconds
    end: float  # of the segment so far
    closes: bool  # whether the segment ends here
    held: Sequence[Encoded] = ()  # the pause after these frames, which may go to the next segment


class Segmenter:
    """Holds back a segment's trailing pause, since the next segment may start inside it.

    That one is encoded afresh from the cut. Every decision is taken at a place in the audio, never
    at the end of a call, so nothing depends on how the samples arrive.
    """

    def __init__(
        self,
        engine: Engine,
        extractor: FeatureExtractor,
        chunking: DynChunkTrainConfig,
        rules: EndpointRules,
    ) -> None:
        self._engine, self._chunking, self._rules = engine, chunking, rules
        fbank, front_end = extractor.get_filter_properties(), engine.spec.front_end
        self._chunker = StreamingFeatureWrapper(extractor, fbank)
        self._samples = self._chunker.make_streaming_context()
        self._stride = front_end.stride
        self._hop_seconds = fbank.stride / extractor.sample_rate
        self._frame_ms = 1000 * self._hop_seconds * front_end.stride
        frames = chunking.chunk_size
        if frames * self._frame_ms > MAX_SEGMENT_MS:
            raise UserError(
                f"a chunk of {frames} frames lasts over {MAX_SEGMENT_MS // 1000} s; shorten it"
            )
        self._window_size = front_end.input_length(frames)
        self._shortest = front_end.input_length(1)
        self._meter = None
        if not engine.spec.has_ctc:
            self._meter = LoudnessMeter(extractor.cmvn, self._stride, self._frame_ms)

        # Positions count feature frames from the start of the stream.
        self._features = np.empty((0, engine.spec.feature_size), np.float32)
        self._features_from = 0
        self._silent_frame: np.ndarray | None = None  # set while digital silence is skipped
        self._idle_until = 0  # in samples
        self._finished = False
        self._is_ready = False
        self.window = self._features
        self._start_segment(0)

    def _start_segment(self, origin: int) -> None:
        self._origin = self._silence_from = origin
        self._endpointer = Endpointer(self._rules, self._frame_ms)
        self._held: list[Encoded] = []
        self.caches = self._engine.start_stream(self._chunking)

    def push(self, samples: np.ndarray) -> None:
        samples = as_float(np.asarray(samples))
        if samples.ndim != 1:
            raise UserError(f"expected mono samples of shape [n], not {list(samples.shape)}")
        self._chunker.push(samples, self._samples)

    def end(self) -> None:
        self._samples.ended = True

    def ready(self) -> bool:
        """Whether there is a `window` to encode. One shorter than usual is its segment's last."""
        if self._is_ready or self._finished or not self._skip_silence():
            return self._is_ready
        if (window := self._next_window()) is not None:
            self.window, self._is_ready = window, True
        return self._is_ready

    def idle_samples(self) -> int:
        """So many more samples are sure not to make it ready."""
        return max(self._idle_until - self._samples.received, 0)

    def has_frames(self) -> bool:
        """Whether the window is long enough to give an encoder frame."""
        return self._is_ready and len(self.window) >= self._shortest

    def take(self, encoded: Encoded | None) -> Piece:
        """Move on past `window`, given its frames, or None if it was too short for any."""
        closes = len(self.window) < self._window_size
        self._is_ready = False
        origin, endpointer = self._origin, self._endpointer
        released, cut = endpointer.settled, None
        if encoded is not None:
            if self._meter:
                encoded = replace(
                    encoded, log_probs=self._meter.blanks(self.window, len(encoded.hidden))
                )
            self._held.append(encoded)
            cut = endpointer.advance(encoded.log_probs)
        if closes:
            cut = endpointer.frames
        upto = endpointer.settled if cut is None else cut
        end = origin + upto * self._stride

        settled = None
        if upto > released:
            frames, count = join_chunks(self._held), upto - released
            settled = _part(frames, 0, count)
            self._held = [_part(frames, count, None)] if count < len(frames.hidden) else []
        if cut is not None:
            self._finished = closes and self._silent_frame is None
            self._start_segment(self._silence_from if closes else end)
        features = self._features[max(origin + released * self._stride - self._features_from, 0) :]
        features = features[: (upto - released) * self._stride]
        self._forget_before(end)
        times = origin * self._hop_seconds, end * self._hop_seconds
        return Piece(settled, features, *times, cut is not None, tuple(self._held))

    def _next_window(self) -> np.ndarray | None:
        start, size = self._origin + self._endpointer.frames * self._stride, self._window_size
        # Digital silence at the window's end is followed until it stops or proves long.
        for reach in range(size, size + SHORTEST_SILENCE + SILENCE_STEP, SILENCE_STEP):
            if (read := self._read(start, reach)) is None:
                return None
            ahead = read
            silences = find_silences(ahead)
            if silences or len(ahead) < reach or not is_silent(ahead[-2:]):
                break
        if start == self._origin and is_silent(ahead):
            silences = [(0, len(ahead))]
        if not silences or silences[0][0] >= size:
            return ahead[:size]
        first, stop = silences[0]
        inside = (first + stop) // 2
        self._silence_from, self._silent_frame = start + inside, ahead[inside]
        return ahead[:first]

    def _skip_silence(self) -> bool:
        """Move the segment's start past digital silence. False while that goes on."""
        while self._silent_frame is not None:
            ahead = self._read(self._origin, SILENCE_STEP)
            if ahead is None:
                return False
            sounds = np.flatnonzero((ahead != self._silent_frame).any(axis=1))
            self._origin += int(sounds[0]) + EDGE if len(sounds) else len(ahead)
            if len(sounds) or len(ahead) < SILENCE_STEP:
                self._silent_frame = None
            self._forget_before(self._origin)
        return True

    def _read(self, start: int, count: int) -> np.ndarray | None:
        """Feature frames: fewer than `count` at the stream's end, None while more may come."""
        first = start - self._features_from
        missing = first + count - len(self._features)
        if missing > 0:
            available = self._chunker.available(self._samples)
            if available < missing and not self._samples.ended:
                lacking = (missing - available - 1) * self._chunker.properties.stride
                self._idle_until = self._samples.received + lacking
                return None
            if available:
                new = self._chunker.pull(min(missing, available), self._samples)
                self._features = np.concatenate([self._features, new])
        return self._features[first : first + count]

    def _forget_before(self, position: int) -> None:
        count = max(0, min(position - self._features_from, len(self._features)))
        self._features = self._features[count:]
        self._features_from += count


def advance(engine: Engine, segmenters: Sequence[Segmenter]) -> list[Piece | None]:
    """Encode one chunk of each segmenter that has one, all in one call."""
    ready = [each.ready() for each in segmenters]
    batch = [each for each in segmenters if each.has_frames()]
    encoded = {}
    if batch:
        chunks = engine.encode_chunks(
            [each.caches for each in batch], [each.window for each in batch]
        )
        encoded = dict(zip(batch, chunks, strict=True))
    return [
        each.take(encoded.get(each)) if is_ready else None
        for each, is_ready in zip(segmenters, ready, strict=True)
    ]


def _part(encoded: Encoded, start: int, stop: int | None) -> Encoded:
    return Encoded(encoded.hidden[start:stop], encoded.log_probs[start:stop])
