"""Text files line by line, each line with its FILE:LINE for messages."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from paddle_u2.errors import UserError

MAX_LINE = 1 << 20  # characters
NOT_TEXT = re.compile(r"[\0\ud800-\udfff]")


class NotAList(UserError):
    """The file may be about something else, such as the speakers."""


class NotText(NotAList):
    """Nor can it be read, to find out."""


class Line(NamedTuple):
    origin: str
    value: str


def numbered_lines(path: Path) -> Iterator[Line]:
    """Those that are not blank, read as they are asked for. Tabs stay, since they part cells."""
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1):
                if not is_text(line):
                    raise NotText(f"{path}:{number}: this is not UTF-8 text; save it as UTF-8")
                if len(line) == MAX_LINE:
                    raise UserError(f"{path}:{number}: a line must be under {MAX_LINE} characters")
                if not line.isspace():
                    yield Line(f"{path}:{number}", line.strip(" \n"))
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None


def is_text(text: str) -> bool:
    return "\0" not in text if text.isascii() else not NOT_TEXT.search(text)


def read_table(path: Path) -> dict[str, Line]:
    """An id and a value on each line, as Kaldi and LibriSpeech write them."""
    table: dict[str, Line] = {}
    for origin, line in numbered_lines(path):
        id, *value = line.strip().split(maxsplit=1)
        if id in table:
            raise UserError(f"{origin}: the id '{id}' is also at {table[id].origin}; rename one")
        table[id] = Line(origin, "".join(value))
    return table
