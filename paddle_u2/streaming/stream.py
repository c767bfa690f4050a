"""One live stream, and the segment that it is decoding."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np

from paddle_u2.search.alignment import Posteriors
from paddle_u2.search.passes import FirstPass
from paddle_u2.search.silence import speech_frames
from paddle_u2.search.simultaneous import Agreement
from paddle_u2.streaming.loudness import Loudness
from paddle_u2.streaming.segmenter import Piece, Segmenter

Result = TypeVar("Result")


@dataclass(eq=False)
class Segment:
    """What the first pass has gathered. A finished one shares nothing with its stream, so any
    thread may give it the second pass."""

    search: FirstPass | None  # None if the transcript does not come from CTC
    start: float = 0.0
    end: float = 0.0
    hidden: list[np.ndarray] = field(default_factory=list)
    features: list[np.ndarray] = field(default_factory=list)
    posteriors: list[Posteriors] = field(default_factory=list)
    loudness: Loudness | None = None  # known for a recording, where the surroundings inform it
    has_speech: bool = False
    agreement: Agreement = field(default_factory=Agreement)  # the translation so far
    shown: object = None  # what the last partial result showed

    def absorb(self, piece: Piece) -> None:
        self.start, self.end = piece.start, piece.end
        if frames := piece.encoded:
            # A copy, since a view would keep a whole batch's outputs alive.
            self.hidden.append(frames.hidden.copy())
            self.features.append(piece.features)
            self.posteriors.append(Posteriors.of(frames.log_probs))
            self.has_speech = self.has_speech or len(speech_frames(frames.log_probs)) > 0
            if self.search:
                self.search.advance(frames.log_probs)

    def best(self) -> list[int]:
        return self.search.best() if self.search else []


class Stream(Generic[Result]):
    """Made by a model's `stream`. One thread at a time may use it."""

    def __init__(
        self,
        segmenter: Segmenter,
        start_segment: Callable[[], Segment],
        advance: Callable[[Sequence[Any]], list[list[Result]]],
    ) -> None:
        self.segmenter = segmenter
        self.simultaneous = False  # whether a segment is translated before it has ended
        self._start_segment, self._advance = start_segment, advance
        self.segment = start_segment()

    def accept(self, samples: np.ndarray) -> list[Result]:
        """Take any number of samples, float or int16, and return the results that they bring."""
        self.push(samples)
        return self._advance([self])[0]

    def finish(self) -> list[Result]:
        """End the stream, and return the remaining results."""
        self.end()
        return self._advance([self])[0]

    def follow(self, blocks: Iterable[np.ndarray]) -> Iterator[Result]:
        """Accept each block as it comes, then finish."""
        for block in blocks:
            yield from self.accept(block)
        yield from self.finish()

    def push(self, samples: np.ndarray) -> None:
        """Only store samples, for the model's `advance` or `first_pass` to decode."""
        self.segmenter.push(samples)

    def end(self) -> None:
        """Only mark the end of the samples."""
        self.segmenter.end()

    def ready(self) -> bool:
        """Whether the model has work to do on this stream."""
        return self.segmenter.ready()

    def close_segment(self) -> Segment:
        finished, self.segment = self.segment, self._start_segment()
        return finished
