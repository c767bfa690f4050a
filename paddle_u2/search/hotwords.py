"""Lists of phrases: reading them, and compiling them to an Aho-Corasick automaton."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from paddle_u2.config.decoding import MAX_HOTWORD_WEIGHT, Phrase
from paddle_u2.errors import UserError
from paddle_u2.files import read_text
from paddle_u2.search.trie import Trie, sealed
from paddle_u2.text.vocabulary import normalize
from paddle_u2.text.words import UNSPACED

MAX_PHRASES = 100_000
MAX_PHRASE_LENGTH = 200
MAX_FILE_BYTES = 16 << 20
# Lengths, in Han characters: of a letter or a word's end, and of a token in a model of words.
LETTER, WORD = 1 / 3, 3 / 4

SEPARATORS = "\t,;:，；："
WEIGHTED = re.compile(
    rf"(.*?)([{SEPARATORS}])( *\"?([-+]?(?:\d+[.,]?|[.]\d)\d*(?:[eE][-+]?\d+)?)\"?)"
)
HEADER = re.compile(
    r"\W*(hot ?word|key ?word|word|phrase|term)s?\W+(weight|score|boost)s?\W*", re.I
)

Entry = tuple[str, float | None, str]  # a phrase, its own weight, and where it comes from


def read_hotwords(path: Path) -> Iterator[Entry]:
    if path.is_char_device() or (path.is_file() and path.stat().st_size > MAX_FILE_BYTES):
        raise UserError(f"{path} is too large for hotwords; the most is {MAX_FILE_BYTES >> 20} MB")
    rows: list[tuple[str, str, re.Match[str] | None]] = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        line = line.strip().strip(f' "{SEPARATORS}')
        if len(line) > 2 * MAX_PHRASE_LENGTH:
            raise UserError(f"{path}:{number}: the line is too long; give one phrase a line")
        if HEADER.fullmatch(line):
            rows.clear()  # what stands above a table's header is its title
        elif line and not line.startswith("#"):
            rows.append((f"{path}:{number}", line, WEIGHTED.fullmatch(line)))
    # "10:30" and "1,000" end a phrase, unless another line puts its weight after that sign.
    signs = {"\t", ";"} | {
        row[2] for _, _, row in rows if row and not (row[1][-1:] + row[3]).isdigit()
    }
    for origin, phrase, row in rows:
        weight = None
        if row and row[2] in signs:
            phrase, weight = row[1], float(row[4].replace(",", "."))
        if "\t" in (phrase := phrase.strip().strip('"')):
            raise UserError(f"{origin}: only a weight may follow a tab, and that is a number")
        yield phrase, weight, origin


def given_hotwords(phrases: Sequence[Phrase]) -> Iterator[Entry]:
    if isinstance(phrases, str | bytes | Mapping) or not isinstance(phrases, Sequence | set):
        raise UserError(f"hotwords must be a list of phrases, not of type {type(phrases).__name__}")
    for each in phrases:
        match each:
            case str():
                yield each, None, "hotwords"
            case (str(phrase), int(weight) | float(weight)):
                yield phrase, weight, "hotwords"
            case _:
                raise UserError(f"a hotword is a phrase or (phrase, weight), not {each!r:.80}")


def checked(entries: Iterator[Entry], default_weight: float) -> Iterator[tuple[str, float, str]]:
    for count, (phrase, weight, origin) in enumerate(entries):
        if count == MAX_PHRASES:
            raise UserError(f"{origin}: there are over {MAX_PHRASES} phrases; use a language model")
        if len(phrase) > MAX_PHRASE_LENGTH:
            raise UserError(f"{origin}: a phrase has over {MAX_PHRASE_LENGTH} characters; split it")
        if weight is not None and not abs(weight) <= MAX_HOTWORD_WEIGHT:
            raise UserError(
                f"{origin}: the weight of {phrase!r} must be from -{MAX_HOTWORD_WEIGHT} to "
                f"{MAX_HOTWORD_WEIGHT}; {default_weight:g} is usual"
            )
        if phrase := normalize(phrase):
            yield phrase, default_weight if weight is None else weight, origin


def length(words: Sequence[str], by_words: bool) -> float:
    """What a weight is multiplied by: a longer phrase is harder to hear, and to hear by chance."""
    if by_words:
        return WORD * len(words)
    return sum(1 if re.match(f"[{UNSPACED}]", x) else LETTER * (len(x) + 1) for x in words)


def compile_hotwords(bonuses: Mapping[bytes, float]) -> np.ndarray:
    """A trie of patterns, each with a space at both ends.

    A node's `score` is the bonus of all that end there. Its `extra` is a loan that keeps an
    unfinished pattern in the beam, and is taken back at the next step.
    """
    patterns = sorted(bonuses, key=len)
    trie, values = Trie.from_strings(patterns), np.array([bonuses[each] for each in patterns])
    trie.link_suffixes()
    scores, loans, links = (trie.nodes[field] for field in ("score", "extra", "link"))
    scores[trie.ends] = values
    rates = trie.best_below(values / [len(each) - 1 for each in patterns], 0.0)
    for depth, level in enumerate(trie.levels):
        scores[level] += scores[links[level]]
        loans[level] = np.maximum(rates[level] * depth, loans[links[level]])
    return sealed(trie.nodes)
