"""CSV and TSV, as spreadsheets save them, as people type them and as corpora are published."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import chain, islice

from paddle_u2.audio.folders import AUDIO_SUFFIXES, is_audio
from paddle_u2.data.formats.lines import Line, NotAList
from paddle_u2.data.formats.records import FIELDS, TIMES, Record, known_names, squeezed
from paddle_u2.errors import UserError

SEPARATORS = "\t|;,"
JSON_ONLY = ("member", "shape")
MAX_TITLE_LINES = MAX_LINES_A_ROW = 50
NAMES_A_RECORDING = re.compile(rf"({'|'.join(map(re.escape, AUDIO_SUFFIXES))})\b", re.IGNORECASE)


def spreadsheet_records(lines: Iterator[Line]) -> Iterator[Record]:
    head = list(islice(lines, MAX_TITLE_LINES))
    skipped, separator, header = _find_header(head)
    columns = _columns(head[skipped - 1].origin, header)
    # Common Voice and LJSpeech do not quote their cells, so their quotes are text.
    is_bare = separator == "|" or (separator == "\t" and "client_id" in header)
    is_bare &= not head[max(skipped - 1, 0)].value.startswith('"')
    for origin, cells in _rows(chain(head[skipped:], lines), separator, is_bare):
        if not "".join(cells).strip() or cells == header:
            continue
        if any(map(str.strip, extra := cells[len(header) :])):
            is_last = len(header) - 1 in (columns.get("text"), columns.get("translation"))
            is_prose = all(each.startswith(" ") for each in extra) and separator in ",;"
            if not (is_last and is_prose) or {"text", "translation"} <= columns.keys():
                raise UserError(
                    f"{origin}: {len(cells)} cells under {len(header)} column names; "
                    f"put quotes around a cell that holds {separator!r}"
                )
            cells[len(header) - 1 :] = [separator.join(cells[len(header) - 1 :])]
        cells += [""] * (len(header) - len(cells))
        row = {field: cells[index].strip() or None for field, index in columns.items()}
        for field in row if separator == ";" else ():
            if field.startswith(TIMES):
                row[field] = (time := row[field]) and time.replace(",", ".")
        yield origin, row


def _find_header(head: list[Line]) -> tuple[int, str, list[str]]:
    """How many lines come before the rows, the separator, and the names of the columns."""
    for index, line in enumerate(head):
        for separator in SEPARATORS:
            with suppress(csv.Error):
                cells = next(csv.reader([line.value], delimiter=separator, skipinitialspace=True))
                fields = {FIELDS.get(squeezed(each)) for each in set(cells)}
                if fields & {"audio", "id"} and fields & {"text", "translation"}:
                    return index + 1, separator, cells
    for separator in SEPARATORS:
        match head[0].value.split(separator):
            case [name, _] if is_audio(name) or separator == "|":
                return 0, separator, ["path", "text"]
            # LJSpeech has each text as written, then with its numbers spelt out.
            case [_, a, b] if (
                separator == "|" and SequenceMatcher(None, a[:99], b[:99]).ratio() > 0.5
            ):
                return 0, separator, ["path", "written", "text"]
    raise NotAList(
        f"{head[0].origin}: found no column names; "
        "put 'path' above the recordings and 'text' above the transcripts"
    )


def _columns(origin: str, header: list[str]) -> dict[str, int]:
    columns: dict[str, int] = {}
    for index, field in enumerate(map(FIELDS.get, known_names(header))):
        if field and field not in JSON_ONLY and columns.setdefault(field, index) != index:
            first, name = header[columns[field]], header[index]
            raise UserError(f"{origin}: '{first}' and '{name}' are both the {field}; rename one")
    # Passed over, these would pair whole recordings with the words of their parts.
    times = [name for name in header if re.match("start|begin|end|stop", squeezed(name))]
    given = {field.removesuffix("_ms") for field in columns}
    if len(times) > 1 and not {"start", "end"} <= given:
        raise UserError(
            f"{origin}: give '{times[0]}' and '{times[1]}' in seconds, as start and end"
        )
    if "start" not in given or "end" in given:  # a duration may be wrong, and can be measured
        columns = {field: n for field, n in columns.items() if not field.startswith("duration")}
    if "audio" not in columns:
        columns["audio"] = columns["id"]
    return columns


def _rows(lines: Iterator[Line], separator: str, is_bare: bool) -> Iterator[tuple[str, list[str]]]:
    """Quotes that do not follow CSV's rules are text, and never join two rows."""
    ahead: list[Line] = []
    while line := ahead.pop(0) if ahead else next(lines, None):
        cells = line.value.split(separator)
        has_quotes = ('""' if is_bare else '"') in line.value
        if has_quotes and any(each.lstrip(" ").startswith('"') for each in cells):
            ahead += islice(lines, MAX_LINES_A_ROW - len(ahead))
            texts = (each.value + "\n" for each in chain([line], ahead))
            reader = csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=True)
            try:
                quoted = next(reader)
            except csv.Error:
                quoted = []
            continued = "\n".join(each.partition("\n")[2] for each in quoted)
            widths = (each.value.count(separator) + 1 for each in ahead[: reader.line_num - 1])
            has_a_row = max(widths, default=0) >= len(quoted)
            joins_rows = (has_a_row and NAMES_A_RECORDING.search(continued)) or (
                separator in "\t|" and separator in continued
            )
            if quoted and not joins_rows:
                cells = quoted
                del ahead[: reader.line_num - 1]
            elif separator in ",;" and line.value.count('"') % 2:
                raise UserError(
                    f'{line.origin}: a quote is never closed; in a cell, write it as ""'
                )
        yield line.origin, cells
