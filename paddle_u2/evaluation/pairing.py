"""Reads two result files, ours or PaddleSpeech's, and pairs their rows by utterance."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from paddle_u2.data.formats.lines import numbered_lines
from paddle_u2.data.manifest import read_manifest
from paddle_u2.errors import UserError
from paddle_u2.text.vocabulary import UNK, normalize


class Pair(NamedTuple):
    speaker: str | None
    reference: str
    a: str
    b: str


class _Row(NamedTuple):
    origin: str
    reference: str
    text: str


def read_pairs(path_a: Path, path_b: Path, manifest: Path | None = None) -> Iterator[Pair]:
    """In the order of the ids. A manifest gives the speakers, and replaces the references."""
    rows_a, rows_b = _read_rows(path_a), _read_rows(path_b)
    known = {each.id: each for each in read_manifest(manifest)} if manifest else rows_a
    for rows, other, path in (
        (rows_a, rows_b, path_b),
        (rows_b, rows_a, path_a),
        (rows_a, known, manifest),
    ):
        if missing := [name for name in rows if name not in other]:
            raise UserError(
                f"{rows[missing[0]].origin}: {missing[0]!r} is not in {path}, which lacks "
                f"{len(missing)} of its {len(rows)} utterances; use results of the same manifest"
            )
    for name in sorted(rows_a):
        a, b, said = rows_a[name], rows_b[name], known[name]
        if isinstance(said, _Row):
            yield Pair(None, _shared_reference(name, a, b), a.text, b.text)
        else:
            yield Pair(said.speaker, said.text, a.text, b.text)


def _shared_reference(name: str, a: _Row, b: _Row) -> str:
    """PaddleSpeech writes <unk> for what its vocabulary lacks, so the fuller text is the true."""
    fuller, other = sorted((a.reference, b.reference), key=lambda text: text.count(UNK))
    if fuller != other and UNK not in other and normalize(fuller) != normalize(other):
        raise UserError(
            f"{a.origin} and {b.origin} give {name!r} different references; "
            "name the right ones with --manifest"
        )
    return fuller


def _read_rows(path: Path) -> dict[str, _Row]:
    rows: dict[str, _Row] = {}
    for origin, line in numbered_lines(path):
        try:
            fields = json.loads(line)
        except (ValueError, RecursionError):
            fields = None
        match fields:
            case {"utt": str() | int() as name, "refs": [str(wanted), *_], "hyps": [str(text), *_]}:
                row = _Row(origin, wanted, text)
            case {"ref": _, "hyp": _}:
                raise UserError(f"{origin}: these are translations; use sacrebleu --paired-bs")
            case _:
                raise UserError(
                    f'{origin}: expected {{"utt": ID, "refs": [TEXT], "hyps": [TEXT]}}, '
                    "as in the --result_file of decode"
                )
        if (first := rows.setdefault(str(name), row)) is not row:
            raise UserError(f"{origin}: the id {name!r} is also at {first.origin}; remove one")
    if not rows:
        raise UserError(f"{path}: the result file is empty")
    return rows
