"""Final results as SubRip or WebVTT subtitles, in cues that can be read."""

import html
import itertools
import math
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from paddle_u2.errors import UserError
from paddle_u2.streaming.results import StreamResult, TranslationResult, Word
from paddle_u2.text.words import WORD

LINE_CELLS = 42  # a Chinese character is two cells wide
LONGEST_SECONDS, SHORTEST_SECONDS = 7.0, 1.0
PAUSE_SECONDS = 1.0  # no cue stays up through a pause this long
LINGER_SECONDS = 0.2


@dataclass(frozen=True)
class Cue:
    lines: list[str]
    start: float
    end: float


def subtitles(finals: Iterable[StreamResult], kind: str) -> Iterator[str]:
    """The parts of an "srt" or "vtt" file. Partial results are passed over."""
    if (kind := kind.lower()) not in ("srt", "vtt"):
        raise UserError(f"unknown kind of subtitles '{kind}'; choose from srt, vtt")
    cues = make_cues(finals)
    first = list(itertools.islice(cues, 1))  # a source that cannot be read fails here
    if kind == "vtt":
        yield "WEBVTT\n\n"
    for number, cue in enumerate(itertools.chain(first, cues), 1):
        times = f"{_timestamp(cue.start)} --> {_timestamp(cue.end)}"
        text = "\n".join(cue.lines)
        if kind == "vtt":
            yield f"{times}\n{html.escape(text, quote=False)}\n\n"
        else:  # SubRip has no escapes, and players take <...> and {...} for markup
            text = text.translate(str.maketrans("<>{}", "‹›()"))
            yield f"{number}\n{times.replace('.', ',')}\n{text}\n\n"


def make_cues(finals: Iterable[StreamResult]) -> Iterator[Cue]:
    """Each stays up long enough to be read, unless the next one comes."""
    cues = (
        Cue(_lines(words), words[0].start, words[-1].end)
        for result in finals
        if result.is_final and result.text
        for words in _split(_shown_words(result))
    )
    for cue, following in itertools.pairwise(itertools.chain(cues, [Cue([], math.inf, math.inf)])):
        end = max(cue.end + LINGER_SECONDS, cue.start + SHORTEST_SECONDS)
        yield replace(cue, end=min(end, following.start))


def _shown_words(result: StreamResult) -> list[Word]:
    """Those that are spoken, each after a space if the text has one there."""
    text, words = result.text, result.words
    if not words or isinstance(result, TranslationResult):
        start, end = result.spoken_span
        pace = (end - start) / len(text)  # without times of its own, it is spread over the speech
        found = WORD.finditer(text)
        words = [Word(x[0], start + pace * x.start(), start + pace * x.end(), 0) for x in found]
    shown, place = [], 0
    for each in words:
        start, place = place, text.index(each.word, place) + len(each.word)
        if each.start < each.end:
            shown.append(replace(each, word=text[start:place]))
    return shown


def _split(words: Sequence[Word]) -> Iterator[Sequence[Word]]:
    """Halve what is too long, at the pause or punctuation that is best and nearest the middle."""
    if not words:
        return
    gaps = [after.start - before.end for before, after in itertools.pairwise(words)]
    fits = words[-1].end - words[0].start <= LONGEST_SECONDS
    if not gaps or (
        fits and max(gaps) < PAUSE_SECONDS and max(map(_cells, _lines(words))) <= LINE_CELLS
    ):
        yield words
        return

    def merit(at: int) -> float:
        ends_clause = unicodedata.category(words[at - 1].word[-1]) == "Po"
        return gaps[at - 1] + 0.5 * ends_clause - abs(at / len(words) - 0.5)

    # The ends of a long text are out of bounds, so that the halving ends soon.
    margin = len(words) // 4 if len(words) > LINE_CELLS else 1
    at = max(range(margin, len(words) - margin + 1), key=merit)
    yield from _split(words[:at])
    yield from _split(words[at:])


def _lines(words: Sequence[Word]) -> list[str]:
    """One line, or two of like length."""
    texts = [each.word for each in words]
    if _cells(whole := "".join(texts).strip()) <= LINE_CELLS or len(texts) == 1:
        return [whole]
    widths = list(itertools.accumulate(map(_cells, texts)))
    at = min(range(1, len(texts)), key=lambda at: abs(2 * widths[at - 1] - widths[-1]))
    return ["".join(texts[:at]).strip(), "".join(texts[at:]).strip()]


def _cells(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in text)


def _timestamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
