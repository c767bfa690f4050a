"""Written text as a recogniser should spell it."""

import regex

from paddle_u2.text.error_rates import LAYOUT_SPACE, MARKS, PART_OF_A_WORD
from paddle_u2.text.vocabulary import normalize

WORD = regex.compile(r"[^\W_]+(?:'[^\W_]+)*")


def as_spoken(text: str) -> str:
    """Lower case, with no sign at all but the apostrophes inside words, as recipes have it."""
    return " ".join(WORD.findall(_lower(text)))


def as_scored(text: str) -> str:
    """Less what scoring ignores, so that 3.5% and <unk> stay whole."""
    text = _lower(text)
    bare = MARKS.sub(lambda m: m[0] if PART_OF_A_WORD.match(text, m.start()) else " ", text)
    return LAYOUT_SPACE.sub("", normalize(bare))


def _lower(text: str) -> str:
    return normalize(text).replace("\u0130", "i").lower().replace("\u2019", "'")
