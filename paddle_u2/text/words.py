"""Where words end, in scripts that put spaces between them and in those that do not."""

import codecs
import re
from collections.abc import Sequence

from paddle_u2.text.tokenizer import Tokenizer

# Han, kana, and their punctuation.
UNSPACED = "\u3000-\u30ff\u3400-\u9fff\uf900-\ufaff\uff00-\uff60\U00020000-\U0003ffff"
OPEN_WORD = re.compile(f" ?[^ {UNSPACED}]*$")
WORD = re.compile(rf"[^\s{UNSPACED}]+|\S")
UNSPACED_PAIR = re.compile(f"[{UNSPACED}]{{2}}")


def separator(before: str, after: str) -> str:
    """What goes between the texts of two segments."""
    return " " if before and after and not UNSPACED_PAIR.match(before[-1] + after[0]) else ""


def whole_words(tokenizer: Tokenizer, tokens: list[int]) -> str:
    """The text of `tokens`, less a last word that another token could lengthen."""
    text = tokenizer.decode(tokens)
    if tokenizer.unit_type == "word":
        return text
    return OPEN_WORD.sub("", text)


def spelt_words(tokenizer: Tokenizer, tokens: Sequence[int]) -> list[tuple[str, int, int]]:
    """Each word of `tokens`, with the places of its first and last token."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")  # a piece may be part of a character
    pieces = [decoder.decode(tokenizer.spellings[token]) for token in tokens]
    places = [place for place, piece in enumerate(pieces) for _ in piece]
    words = WORD.finditer("".join(pieces))
    return [(word[0], places[word.start()], places[word.end() - 1]) for word in words]


def join_words(words: Sequence[str]) -> str:
    return "".join(separator(*pair) + pair[1] for pair in zip(["", *words], words, strict=False))
