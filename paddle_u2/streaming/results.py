"""What a stream reports, and how its segments' texts join."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from paddle_u2.text.words import separator


@dataclass(frozen=True)
class Word:
    word: str
    start: float  # seconds from the start of the stream
    end: float
    confidence: float  # from 0 to 1


@dataclass(frozen=True)
class StreamResult:
    """A segment's text so far. Each result replaces the one before, up to the final one."""

    text: str
    is_final: bool
    start: float  # seconds from the start of the stream
    end: float
    tokens: list[int]
    # What was spoken, in finals of a model with a CTC head. A translation has its transcript's.
    words: list[Word] = field(default_factory=list, kw_only=True)

    @property
    def heard(self) -> str:
        """The transcript, also where `text` is a translation."""
        return self.text

    @property
    def spoken_span(self) -> tuple[float, float]:
        """Without the pauses at the segment's ends, where the words tell of them."""
        return (self.words[0].start, self.words[-1].end) if self.words else (self.start, self.end)


@dataclass(frozen=True)
class TranslationResult(StreamResult):
    """Its `text`, the translation, only grows within a segment. The transcript may be revised."""

    transcript: str | None  # None if the model does not recognise

    @property
    def heard(self) -> str:
        return self.transcript or ""


class Increments:
    """Called with results whose text only grows, returns what each adds to the whole text."""

    def __init__(self) -> None:
        self._earlier = self._shown = ""

    def __call__(self, result: StreamResult) -> str:
        new = result.text[len(self._shown) :]
        if not self._shown:
            new = separator(self._earlier, new) + new
        self._earlier = result.text or self._earlier
        self._shown = "" if result.is_final else result.text
        return new


def final_increments(results: Iterable[StreamResult]) -> Iterable[str]:
    """The finals' texts, in a form that concatenates to the whole text."""
    return filter(None, map(Increments(), (each for each in results if each.is_final)))
