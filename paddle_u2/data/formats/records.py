"""Named fields as an utterance, whether they are a line of JSON or a row of a spreadsheet."""

import json
import math
import re
import reprlib
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from paddle_u2.audio.member import Member
from paddle_u2.data.formats.lines import Line, is_text
from paddle_u2.data.formats.recordings import NAMES_AHEAD, Finder, plain_name
from paddle_u2.data.utterance import (
    NO_TRANSCRIPT,
    STORED,
    STORED_FRAMES_A_SECOND,
    Speakers,
    Utterance,
)
from paddle_u2.errors import UserError
from paddle_u2.text.vocabulary import normalize

# What people call each field, less letter case, spaces and marks. In JSON the first one wins.
NAMES = {
    "id": "utt key id uttid utteranceid",
    "audio": "feat wav audiofilepath filename path filepath file audio audiopath audiofile "
    "audiofilename wavpath wavfile wavfilename soundfile recording clip",
    "text": "text txt sentence transcript transcription orthography words wrd",
    "translation": "translation",
    "speaker": "utt2spk speaker speakerid spk spkid clientid",
    "start": "start offset starttime begin begintime onset onsettime tmin xmin",
    "end": "end endtime stop stoptime tmax xmax",
    "duration": "duration",
    "split": "split",
    "shape": "featshape shape",
    "member": "member",
}
FIELDS = {name: field for field, names in NAMES.items() for name in names.split()}
TIMES = ("start", "end", "duration")
FIELDS |= {f"{name}ms": f"{field}_ms" for field in TIMES for name in NAMES[field].split()}
FILETYPES = ("sound", "mat", "npy")
CLOCK = re.compile(r"(\d{1,3}):(\d\d?):(\d\d(?:\.\d*)?)")
MAX_NAME = 100
MAX_LENGTH = 10**9  # in seconds or frames
MAX_ARCHIVE_BYTES = 2**50

Row = dict[str, Any]  # by the values of FIELDS
Record = tuple[str, Row]  # with its FILE:LINE


def squeezed(name: str) -> str:
    name = re.sub(r"(msecs?|milliseconds)\W*$", "ms", name[:MAX_NAME].lower())
    return re.sub(r"[\W_](s|secs?|seconds)\W*$|[\W_]", "", name)


def known_names(header: Iterable[str]) -> list[str]:
    """As FIELDS spells them. An offset is a start, except beside an onset."""
    names = list(map(squeezed, header))
    has_onset = any(name.startswith("onset") for name in names)
    return [re.sub("^offset", "end", name) for name in names] if has_onset else names


def json_records(lines: Iterable[Line]) -> Iterator[Record]:
    """Of PaddleSpeech (raw or formatted), WeNet, NeMo or Hugging Face."""
    for origin, line in lines:
        try:
            row = json.loads(line)
        except (ValueError, RecursionError):
            row = None
        if not isinstance(row, dict):
            raise UserError(f"{origin}: this is not JSON with one whole object on each line")
        match row:
            case {"input": [dict(sound), *_], "output": list(targets)}:
                row |= sound
                row["text"] = [each.get("text") if type(each) is dict else each for each in targets]
        if row.get("filetype", "sound") not in FILETYPES:
            kind = reprlib.repr(row["filetype"])
            raise UserError(f"{origin}: filetype {kind} is not one of {', '.join(FILETYPES)}")
        yield origin, {field: row[key] for field, key in _keys(tuple(row))}


@lru_cache(64)
def _keys(keys: tuple[str, ...]) -> list[tuple[str, str]]:
    """(field, key), with the key that wins last."""
    given = dict(zip(known_names(keys), keys, strict=True))
    return [(FIELDS[name], given[name]) for name in reversed(FIELDS) if name in given]


def as_utterances(records: Iterator[Record], path: Path) -> Iterator[tuple[Utterance, Row]]:
    ahead = list(islice(records, NAMES_AHEAD))
    find = Finder(path, (name for _, row in ahead if isinstance(name := row.get("audio"), str)))
    speakers, spans = Speakers(), dict[tuple, Utterance]()
    for origin, row in chain(ahead, records):
        try:
            if speaker := _string(row, "speaker"):
                row["speaker"] = speakers.first_spelling(speaker)
            each = _utterance(origin, row, find)
            if not (each.problem or "shape" in row):  # a program has measured those
                _claim_span(each, row["audio"], spans)
            yield each, row
        except UserError as error:
            raise UserError(f"{origin}: {error}") from None


def _claim_span(each: Utterance, name: str, spans: dict[tuple, Utterance]) -> None:
    """Times under unknown names would give each row the whole recording, or all of its rest."""
    is_open = each.start is None or each.end is None
    span = each.end is None if is_open else (each.start, each.end, each.speaker)
    first = spans.setdefault((name, each.member, span), each)
    if (first.text or first.translation) != (each.text or each.translation):
        raise UserError(
            f"the same part of {name} has other words at {first.origin}; "
            "drop one, or give each its 'start' and 'end' in seconds"
        )


def _utterance(origin: str, row: Row, find: Finder) -> Utterance:
    if not (name := _string(row, "audio")):
        raise UserError("it names no recording; give its 'path'")
    if "text" not in row and "translation" not in row:
        raise UserError("the field 'text' is missing")
    if isinstance(texts := row.get("text"), list):
        if len(texts) not in (1, 2):
            raise UserError("expected a transcript, or a translation and a transcript")
        row.update(zip(("text", "translation"), texts[::-1], strict=False))
    if (shape := row.get("shape")) and isinstance(shape, list):
        row["shape"] = shape[0]
    text, translation = _string(row, "text"), _string(row, "translation")

    start, end, duration = (_seconds(row, field) for field in TIMES)
    if end is None and start is not None and duration:
        end = start + duration
    if end is not None:
        if end <= (start or 0):
            raise UserError("'end' must come after 'start'")
        duration = end - (start or 0)
    if (length := _number(row, "shape")) is not None:
        duration = length / STORED_FRAMES_A_SECOND if STORED.fullmatch(name) else length
    return Utterance(
        id=_string(row, "id") or plain_name(name).lstrip("./") + (f"-{start}" if start else ""),
        source=find(name),
        text=normalize(text or ""),
        speaker=row.get("speaker") or None,
        duration=duration,
        start=start,
        end=end,
        translation=translation and normalize(translation),
        origin=origin,
        member=_member(row.get("member")),
        # An empty string says that nothing is spoken. A blank cell says nothing.
        problem=NO_TRANSCRIPT if text is None and ("text" in row or not translation) else "",
    )


def _string(row: Row, field: str) -> str | None:
    if (value := row.get(field)) is None:
        return None
    if type(value) not in (str, int):
        raise UserError(f"'{field}' must be a string, not {reprlib.repr(value)}")
    if not is_text(value := str(value)):
        raise UserError(f"'{field}' holds an escape that is not valid Unicode text")
    return value


def _seconds(row: Row, field: str) -> float | None:
    if field in row:
        return _number(row, field)
    return (milliseconds := _number(row, f"{field}_ms")) and milliseconds / 1000


def _number(row: Row, field: str) -> float | None:
    if (value := row.get(field)) is None:
        return None
    try:
        clock = isinstance(value, str) and CLOCK.fullmatch(value)
        number = int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3]) if clock else value
        number = float(number)
    except (ValueError, TypeError, OverflowError):
        number = math.nan
    if not 0 <= number <= MAX_LENGTH:
        raise UserError(f"'{field}' must be a number, like 62.5 or 0:01:02.5, not {value!r:.40}")
    return number


def _member(value: object) -> Member | None:
    match value:
        case None:
            return None
        case [int(offset), int(size)] if 0 <= offset <= offset + size <= MAX_ARCHIVE_BYTES:
            return Member(offset, size)
    raise UserError(f"'member' must be [offset, size] in bytes, not {reprlib.repr(value)}")
