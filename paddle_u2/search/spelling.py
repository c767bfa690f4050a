"""Tokens and phrases as UTF-8 with marks between words, which is what biases are matched on.

So a match does not depend on how a model cuts its words into tokens.
"""

import functools
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from paddle_u2.text.tokenizer import Tokenizer
from paddle_u2.text.words import UNSPACED

SPACE, GAP = b" \0"  # a word ends at a space, and may end at a gap
WITHOUT_SPACES = re.compile(f"[{UNSPACED}\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]")  # Thai to Khmer
HAN_LEAD_BYTE = re.compile("<0x(E[3-9]|F0)>")


class Spellings(NamedTuple):
    """Token n is `symbols[starts[n] : starts[n + 1]]`."""

    starts: np.ndarray
    symbols: np.ndarray

    @classmethod
    def of(cls, spellings: Sequence[bytes]) -> "Spellings":
        starts = np.cumsum([0, *map(len, spellings)])
        return cls(starts, np.fromiter(b"".join(spellings), np.int64))


class Speller:
    """What one vocabulary can write."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer, self.by_words = tokenizer, tokenizer.unit_type == "word"
        self._texts = [each.decode(errors="ignore") for each in tokenizer.spellings]
        plain = [
            text
            for token, text in zip(tokenizer.tokens, self._texts, strict=True)
            if not re.fullmatch("<.+>", token)
        ]
        self._units = {text.strip() for text in plain} if self.by_words else set("".join(plain))
        self.has_both_cases = has_both_cases("".join(self._units))
        self._has_spaces = any(" " in text for text in self._texts)
        self._has_bytes = "<0xFF>" in tokenizer.tokens
        self.tokens = self.spellings(lower=False)

    def spellings(self, lower: bool) -> Spellings:
        spelt = []
        for token, text, raw in zip(
            self._tokenizer.tokens, self._texts, self._tokenizer.spellings, strict=True
        ):
            text = f" {text.strip()} " if self.by_words or token == "<unk>" else text
            marked = self._marked(text.lower() if lower else text).encode() or raw
            spelt.append(b"\0" + raw if HAN_LEAD_BYTE.fullmatch(token) else marked)
        return Spellings.of(spelt)

    def _marked(self, text: str) -> str:
        return "".join(f"\0{each}\0" if self._stands_alone(each) else each for each in text)

    def _stands_alone(self, character: str) -> bool:
        punctuates = unicodedata.category(character)[0] == "P" and character not in "'’"
        return punctuates or not self._has_spaces or bool(WITHOUT_SPACES.match(character))

    def words(self, phrase: str) -> tuple[list[str], list[str]]:
        """A phrase's words, in a case that the vocabulary has, and what it still cannot write."""
        words, missing = [], []
        for written in phrase.split():
            parts = [self._in_own_case(written)]
            if self._missing(parts[0]) and not self._has_bytes:  # as in "twenty-one" and "Mr."
                plain = "".join(" " if self._is_lacking_mark(each) else each for each in written)
                parts = [self._in_own_case(each.strip("'’")) for each in plain.split()]
            for word in filter(None, parts):
                missing += [] if self._has_bytes else self._missing(word)
                words += self._marked(word).replace("\0", " ").split()
        return words, missing

    def _in_own_case(self, word: str) -> str:
        if not self._missing(word):
            return word
        forms = [word, word.lower(), word.upper(), word.title()]
        forms += [each.replace("’", "'") for each in forms if "’" in each]
        return min(forms, key=lambda form: len(self._missing(form)))

    def _is_lacking_mark(self, character: str) -> bool:
        is_mark = unicodedata.category(character)[0] == "P" and character not in "'’%&@#"
        return is_mark and (self.by_words or character not in self._units)

    def _missing(self, word: str) -> list[str]:
        return [unit for unit in ([word] if self.by_words else word) if unit not in self._units]


def has_both_cases(text: str) -> bool:
    return text.lower() != text != text.upper()


speller_for = functools.lru_cache(maxsize=8)(Speller)
