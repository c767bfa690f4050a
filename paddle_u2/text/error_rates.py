"""Word and character error rates."""

from collections.abc import Sequence
from dataclasses import dataclass

import regex
from rapidfuzz.distance import Levenshtein

from paddle_u2.errors import UserError, suggest
from paddle_u2.text.vocabulary import normalize
from paddle_u2.text.words import UNSPACED

UNIT_NAMES = {"wer": "words", "cer": "characters"}

# Unicode's punctuation and what is typed for it, less the signs that are read aloud.
MARKS = regex.compile(r"[[\p{P}`´～]--[%‰&@#§％＆＠＃]]+", regex.V1)
LETTER = rf"[[\p{{L}}\p{{M}}]--[{UNSPACED}]]"
PART_OF_A_WORD = regex.compile(
    rf"(?<={LETTER}|\d)'(?={LETTER})"  # we're, which is not were
    r"|(?<=\d)[.,:/](?=\d)"  # 3.5, which is not 35
    r"|(?<!\S)[-.](?=\d)",  # -5
    regex.V1,
)
IS_UNSPACED = regex.compile(f"[{UNSPACED}]")
LAYOUT_SPACE = regex.compile(f" (?:(?=[{UNSPACED}])|(?<=[{UNSPACED}] ))")
CHARACTER = regex.compile(r"<unk>|.")

Edit = tuple[int, str, str]  # a place in the reference, its unit and the one heard; "" for none


@dataclass(frozen=True, slots=True)
class ErrorCounts:
    substitutions: int = 0
    insertions: int = 0
    deletions: int = 0
    reference_length: int = 0

    def __add__(self, other: "ErrorCounts") -> "ErrorCounts":
        return ErrorCounts(
            self.substitutions + other.substitutions,
            self.insertions + other.insertions,
            self.deletions + other.deletions,
            self.reference_length + other.reference_length,
        )

    @property
    def errors(self) -> int:
        return self.substitutions + self.insertions + self.deletions

    @property
    def rate(self) -> float:
        """A fraction. Against an empty reference, each insertion counts as 1."""
        return self.errors / max(self.reference_length, 1)


@dataclass(frozen=True)
class Scoring:
    """What counts as an error. `exact` takes the texts as they are, as PaddleSpeech does."""

    error_rate_type: str = "wer"
    exact: bool = False

    def __post_init__(self) -> None:
        if self.error_rate_type not in UNIT_NAMES:
            hint = suggest(self.error_rate_type, UNIT_NAMES)
            raise UserError(f"unknown error_rate_type '{self.error_rate_type}'; {hint}")

    @property
    def ignored(self) -> list[str]:
        spaces = ["spaces in Chinese and Japanese"] if self.error_rate_type == "cer" else []
        return [] if self.exact else ["letter case", "punctuation", *spaces]

    def describe(self, utterances: int, reference_length: int) -> str:
        size = f"{utterances} utterances, {reference_length} {UNIT_NAMES[self.error_rate_type]}"
        return f"{size}; " + ("exact text" if self.exact else f"ignoring {', '.join(self.ignored)}")

    def units(self, text: str) -> list[str]:
        """Words, or characters, of which the space between two words is one."""
        text = normalize(text if self.exact else _plain(text))
        if self.error_rate_type == "wer":
            return text.split()
        if self.exact:
            return list(text)
        text = LAYOUT_SPACE.sub("", text)
        return CHARACTER.findall(text) if "<" in text else list(text)

    def count(self, reference: str, hypothesis: str) -> ErrorCounts:
        wanted, heard = self.units(reference), self.units(hypothesis)
        count = [edit[0] for edit in Levenshtein.editops(wanted, heard).as_list()].count
        return ErrorCounts(count("replace"), count("insert"), count("delete"), len(wanted))

    def tally(self, reference: str, *hypotheses: str) -> list[int]:
        """The reference's length, then each hypothesis's number of errors."""
        wanted = self.units(reference)
        return [len(wanted), *(Levenshtein.distance(wanted, self.units(x)) for x in hypotheses)]


def type_for(texts: Sequence[str]) -> str:
    """CER if most of the texts hold a script without spaces, else WER."""
    return "cer" if 2 * sum(bool(IS_UNSPACED.search(x)) for x in texts) > len(texts) else "wer"


def count_errors(reference: str, hypothesis: str, error_rate_type: str) -> ErrorCounts:
    return Scoring(error_rate_type).count(reference, hypothesis)


def edits(wanted: list[str], heard: list[str]) -> list[Edit]:
    """The errors that `Scoring.count` counts, in order."""
    return [
        (at, "" if kind == "insert" else wanted[at], "" if kind == "delete" else heard[other])
        for kind, at, other, *_ in Levenshtein.editops(wanted, heard).as_list()
    ]


def _plain(text: str) -> str:
    # Turkish İ folds to an i with a second dot.
    text = text.casefold().replace("i\u0307", "i").replace("’", "'").replace("ʼ", "'")
    return MARKS.sub(_in_place_of, text)


def _in_place_of(marks: "regex.Match[str]") -> str:
    text, (start, end) = marks.string, marks.span()
    if end - start == 1 and PART_OF_A_WORD.match(text, start):
        return marks[0]
    return "" if IS_UNSPACED.search(text[start - 1 : start] + text[end : end + 1]) else " "
