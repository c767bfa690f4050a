"""Times the words of a known text, in a recording of any length.

Where the greedy transcript agrees with the text for a while, the two are pinned together. The
best path is then found from pin to pin, so time grows only with the length, and a
passage that is missing on either side does not disturb the others.
"""

import logging
import tempfile
import unicodedata
from collections.abc import Iterable
from itertools import groupby, pairwise
from typing import IO

import numpy as np
from rapidfuzz.distance import Levenshtein

from paddle_u2.engines.protocol import BLANK, Encoded
from paddle_u2.errors import UserError
from paddle_u2.search.alignment import WILDCARD, Alignment, Posteriors, align
from paddle_u2.search.spelling import speller_for
from paddle_u2.streaming.pauses import Cut
from paddle_u2.streaming.results import Word
from paddle_u2.streaming.word_times import Clock, time_words
from paddle_u2.text.tokenizer import Tokenizer
from paddle_u2.text.vocabulary import normalize
from paddle_u2.text.words import WORD, separator

log = logging.getLogger(__name__)

PIN_BYTES = 15  # so much text does not agree by chance
PIN_SPACING = 250  # frames; closer pins would save no time
MAX_CELLS = 150_000_000  # frames times tokens between two pins: about 15 minutes of speech
DETOUR = 25.0  # the cost, in log-probability, of leaving the text or the speech between two words
MEND = "check that they belong together, and that the model knows their language"


class Spool:
    """A recording's posteriors, in a file, since they would take 46 MB an hour of memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._kept = file, 0
        self.best: list[np.ndarray] = []  # each segment's greedy path

    def append(self, part: Posteriors) -> None:
        self._kept = part.tokens.shape[1]
        self._file.write(np.stack([part.tokens, part.log_probs.view(np.int32)], axis=1).tobytes())
        self.best.append(part.best())

    def read(self, start: int, stop: int) -> Posteriors:
        self._file.seek(8 * self._kept * start)
        stored = self._file.read(8 * self._kept * (stop - start))
        rows = np.frombuffer(stored, np.int32).reshape(-1, 2, self._kept)
        return Posteriors(rows[:, 0], rows[:, 1].view(np.float32))


def align_text(
    text: str, tokenizer: Tokenizer, segments: Iterable[tuple[Cut, Encoded]], clock: Clock
) -> list[Word]:
    """A word that is not spoken has no length, and a confidence of 0."""
    words, tokens = _spell(text, tokenizer)
    detours = np.full(len(tokens) + 1, np.inf)
    detours[[first for _, first, _ in words]] = DETOUR
    detours[[0, -1]] = 0  # an introduction or a farewell is nothing unusual
    with tempfile.TemporaryFile() as file:
        places, spool = [], Spool(file)
        for cut, encoded in segments:
            places.append((cut.start, cut.loudness))
            spool.append(Posteriors.of(encoded.log_probs))
        if not places:
            raise UserError("the recording has no speech to align the text with")
        path = _align_between_pins(spool, tokens, detours, tokenizer)
    offsets = np.cumsum([0, *map(len, spool.best)])

    def segment_of(word: tuple[str, int, int]) -> int | None:
        start, stop = path.spans[(word[1] + word[2]) // 2]
        return int(offsets.searchsorted(start, "right")) - 1 if start < stop else None

    timed: dict[tuple[str, int, int], Word] = {}
    for segment, group in groupby((x for x in words if segment_of(x) is not None), segment_of):
        assert segment is not None
        own = list(group)
        first, stop = own[0][1], own[-1][2] + 1
        part = Alignment(path.spans[first:stop] - offsets[segment], path.peaks[first:stop])
        start, loudness = places[segment]
        shifted = [(word, a - first, b - first) for word, a, b in own]
        timed.update(zip(own, time_words(shifted, part, loudness, start, clock), strict=True))
    if not timed:
        raise UserError(f"the model hears none of the text in the recording; {MEND}")
    if missing := len(words) - len(timed):
        log.warning("%d of the %d words were not heard, and have no length", missing, len(words))
    result, now = [], next(iter(timed.values())).start
    for each in words:
        result.append(timed.get(each) or Word(each[0], now, now, 0.0))
        now = result[-1].end
    return result


def _spell(text: str, tokenizer: Tokenizer) -> tuple[list[tuple[str, int, int]], np.ndarray]:
    """The words as they are written, with the places of their first and last token."""
    speller, ids = speller_for(tokenizer), {token: id for id, token in enumerate(tokenizer.tokens)}
    units = tokenizer.tokenize("a a") if tokenizer.unit_type == "char" else []
    space = [ids[unit] for unit in units[1:2] if unit in ids]
    words: list[tuple[str, int, int]] = []
    tokens: list[int] = []
    for word in _written_words(normalize(text)):
        is_spaced = not words or separator(words[-1][0], word)
        tokens += space if words and is_spaced else []
        own = [
            ids.get(unit, WILDCARD)
            for part in speller.words(word)[0]
            for unit in tokenizer.tokenize(part)
            if any(map(str.isalnum, unit)) or (unit in ids and is_spaced)
        ]
        own = [
            token for at, token in enumerate(own) if not (at and token == own[at - 1] == WILDCARD)
        ] or [WILDCARD]
        words.append((word, len(tokens), len(tokens) + len(own) - 1))
        tokens += own
    return words, np.array(tokens)


def _written_words(text: str) -> list[str]:
    """Punctuation that stands alone, as in Chinese and French, goes with a word."""
    starts = [each.start() for each in WORD.finditer(text) if any(map(str.isalnum, each[0]))]
    if not starts:
        raise UserError("the text has no words")
    for number, start in enumerate(starts):
        while before := text[max(start - 2, 0) : start].rstrip():
            if unicodedata.category(before[-1]) not in ("Ps", "Pi"):  # opening marks
                break
            starts[number] = start = text.rindex(before[-1], 0, start)
    return [text[start:stop].strip() for start, stop in pairwise([0, *starts[1:], len(text)])]


def _align_between_pins(
    spool: Spool, tokens: np.ndarray, detours: np.ndarray, tokenizer: Tokenizer
) -> Alignment:
    spans, peaks = [], []
    pins = _pins(np.concatenate(spool.best), tokens, detours < np.inf, tokenizer)
    for (frame, token), (next_frame, next_token) in pairwise(pins):
        if (next_frame - frame) * (next_token - token) > MAX_CELLS:
            passage = tokenizer.decode(each for each in tokens[token:][:30] if each != WILDCARD)
            raise UserError(
                f"the recording does not say the long passage from '{passage}' on; {MEND}"
            )
        own = tokens[token:next_token], detours[token : next_token + 1]
        part = align(spool.read(frame, next_frame), *own)
        spans.append(part.spans + frame)
        peaks.append(part.peaks)
    return Alignment(np.concatenate(spans), np.concatenate(peaks))


def _pins(
    best: np.ndarray, tokens: np.ndarray, starts_word: np.ndarray, tokenizer: Tokenizer
) -> list[tuple[int, int]]:
    """Frames at which words surely begin, with the recording's start and end."""
    frames = np.flatnonzero((best != BLANK) & (np.diff(best, prepend=BLANK) != 0))
    edits = Levenshtein.editops(best[frames].tolist(), tokens.tolist(), score_hint=len(tokens) // 8)
    sizes = np.array([len(each) for each in tokenizer.spellings])
    pins = [(0, 0)]
    for heard, written, count in edits.as_matching_blocks():
        ends = np.cumsum(sizes[tokens[written : written + count]])
        for at in range(1, count):
            frame, token = int(frames[heard + at]), written + at
            is_inside = min(ends[at - 1], ends[-1] - ends[at - 1]) >= PIN_BYTES // 2
            if is_inside and starts_word[token] and frame - pins[-1][0] >= PIN_SPACING:
                pins.append((frame, token))
    return [*pins, (len(best), len(tokens))]
