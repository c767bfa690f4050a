"""A Kaldi data folder: text, wav.scp (or feats.scp alone), and perhaps segments and utt2spk."""

import hashlib
import logging
import math
import subprocess
from functools import cache
from itertools import islice
from pathlib import Path

from paddle_u2.data.formats.lines import Line, read_table
from paddle_u2.data.formats.recordings import NAMES_AHEAD, Finder
from paddle_u2.data.utterance import Utterance
from paddle_u2.errors import UserError
from paddle_u2.files import atomic
from paddle_u2.text.vocabulary import normalize

SOURCE_FILES = ("wav.scp", "feats.scp")

log = logging.getLogger(__name__)


def is_kaldi(folder: Path) -> bool:
    return any((folder / name).is_file() for name in SOURCE_FILES)


def read_kaldi(folder: Path, command_output: Path | None) -> list[Utterance]:
    """Commands in wav.scp run only if there is a folder for their output."""
    scp = next(name for name in SOURCE_FILES if (folder / name).is_file())
    has_segments = scp == "wav.scp" and (folder / "segments").is_file()
    texts, sources = read_table(folder / "text"), read_table(folder / scp)
    speakers = read_table(folder / "utt2spk") if (folder / "utt2spk").is_file() else {}
    segments = read_table(folder / "segments") if has_segments else {}
    if untranscribed := len((segments if has_segments else sources).keys() - texts.keys()):
        log.warning("%s: passing over %d utterances with no line in text", folder, untranscribed)
    find = Finder(folder / scp, (each.value for each in islice(sources.values(), NAMES_AHEAD)))

    @cache
    def locate(recording: str) -> tuple[Path, str]:
        origin, name = sources[recording]
        try:
            if not name:
                raise UserError("expected an id, then a path")
            return _run(name[:-1], origin, command_output) if name[-1] == "|" else (find(name), "")
        except UserError as error:
            raise UserError(f"{origin}: {error}") from None

    utterances = []
    for id, (origin, text) in texts.items():
        recording, start, end = id, None, None
        if has_segments:
            if id not in segments:
                raise UserError(f"{origin}: '{id}' has no line in segments; add one")
            origin = segments[id].origin
            recording, start, end = _segment(segments[id])
        if recording not in sources:
            raise UserError(f"{origin}: '{recording}' has no line in {scp}; add one")
        speaker = speakers[id].value if id in speakers else None
        (source, problem), duration = locate(recording), end and end - (start or 0)
        fields = id, source, normalize(text), speaker, duration, start, end
        utterances.append(Utterance(*fields, origin=origin, problem=problem))
    return utterances


def _segment(row: Line) -> tuple[str, float, float | None]:
    try:
        recording, first, last = row.value.split()
        start, end = float(first), float(last)
    except ValueError:
        start = end = math.nan
    if not (0 <= start < end < math.inf or (0 <= start < math.inf and end == -1)):
        raise UserError(f"{row.origin}: expected ID RECORDING START END, with END after START")
    return recording, start, None if end == -1 else end


def _run(command: str, origin: str, folder: Path | None) -> tuple[Path, str]:
    """Where its output is kept, and what went wrong."""
    if folder is None:
        raise UserError("this is a command; if you trust it, use prepare with --run_commands")
    path = folder / f"{hashlib.sha256(command.encode()).hexdigest()[:20]}.wav"
    done = subprocess.run(command, shell=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    if done.returncode:
        return path, f"{origin}: the command failed with status {done.returncode}"
    with atomic(path) as draft:
        draft.write_bytes(done.stdout)
    return path, ""
