"""One recording, or a part of one, with what is said in it."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from paddle_u2.audio.member import Member
from paddle_u2.errors import UserError

STORED = re.compile(r"(?P<archive>.+):(?P<offset>\d+)|.+\.npy", re.IGNORECASE)
STORED_FRAMES_A_SECOND = 100  # manifests give the length of stored features in frames
MAX_SECONDS = 200  # attention's memory grows with the square of the length
TOO_LONG = f"it lasts over {MAX_SECONDS} s; cut it up, or give each part a start and an end"
NO_TRANSCRIPT = "it has no transcript"


@dataclass(frozen=True, slots=True)
class Utterance:
    id: str
    source: Path  # audio, or stored features: NAME.npy or NAME.ark:OFFSET
    text: str = ""
    speaker: str | None = None
    duration: float | None = None  # seconds, where the list says
    start: float | None = None  # with `end`, the part of the recording, in seconds
    end: float | None = None
    translation: str | None = None
    origin: str = field(default="", compare=False)  # FILE:LINE, for messages
    member: Member | None = None  # where the recording lies, if the source is a tar shard
    problem: str = ""  # why it must be left out

    @property
    def has_stored_features(self) -> bool:
        return STORED.fullmatch(self.source.name) is not None

    @property
    def complaint(self) -> str:
        return f"{self.origin}: left out '{self.id}': {self.problem}"


class Speakers(dict[str, str]):
    def first_spelling(self, name: str) -> str:
        """Or else Ana could be in training, and ana in test."""
        return self.setdefault(unicodedata.normalize("NFKC", name).casefold().strip(". "), name)


def require_translations(utterances: Iterable[Utterance]) -> None:
    for each in utterances:
        if not each.translation:
            mend = f"add {each.id}.translation" if each.member else "give it one, or drop it"
            raise UserError(f"{each.origin}: no translation; {mend}")


Splits = dict[str, list[Utterance]]  # a corpus with no split of its own is all "train"
