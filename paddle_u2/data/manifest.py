"""The one reader of data, for every command: it tells which form a file or folder has."""

import json
import logging
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path

from paddle_u2.audio.folders import find_recordings, is_audio
from paddle_u2.data.formats.folders import mention, read_folder
from paddle_u2.data.formats.kaldi import SOURCE_FILES, is_kaldi, read_kaldi
from paddle_u2.data.formats.lines import Line, NotAList, NotText, numbered_lines
from paddle_u2.data.formats.recordings import Finder
from paddle_u2.data.formats.records import as_utterances, json_records
from paddle_u2.data.formats.shards import SHARD_NAME, read_shards
from paddle_u2.data.formats.spreadsheets import spreadsheet_records
from paddle_u2.data.prepared import INDEX_FILE, SPLITS, PreparedData, is_prepared
from paddle_u2.data.utterance import STORED_FRAMES_A_SECOND, Splits, Utterance
from paddle_u2.errors import UserError
from paddle_u2.files import after_move, atomic

SPLIT_NAME = re.compile(
    r"(?<![a-z])(?:(?P<train>train(?:ing)?)|(?P<test>test(?:ing)?|eval(?:uation)?)"
    r"|(?P<dev>dev(?:el(?:opment)?)?|val(?:id(?:ation)?)?))(?:set)?(?![a-z])"
)
LIST_NAME = re.compile(
    r".*\.(csv|tsv|jsonl|list|xlsx?|ods)|.*(manifest|train|dev|val|test).*\.json"
    r"|manifest\.[\w-]+(\.raw)?"
)
JSON_START = re.compile(r"\s*(\{|\[\s*([\[{]|$))")
WORKBOOKS = (".xlsx", ".xls", ".ods")
COMMON_VOICE_REST = ("validated.tsv", "invalidated.tsv", "other.tsv", "reported.tsv")
MAX_NAMED = 20

log = logging.getLogger(__name__)


def read_manifest(path: str | Path) -> list[Utterance]:
    """The utterances of a file or folder that holds one set. Their sources are absolute, and
    whether they can be read shows when they are loaded."""
    splits = read_splits(Path(path))
    if len(splits) > 1:
        raise UserError(f"{path} holds {' and '.join(splits)}; name one part, or prepare it first")
    (everything,) = splits.values()
    name_left_out([each for each in everything if each.problem])
    if utterances := [each for each in everything if not each.problem]:
        return _follow_move(utterances, Path(path).parent)
    raise UserError(f"{path} has no transcripts")


def read_splits(path: Path, command_output: Path | None = None) -> Splits:
    """With a folder for their output, the commands in a Kaldi wav.scp are run."""
    if path.name in SOURCE_FILES and path.is_file():
        path = path.parent
    splits = _read(path, command_output)
    if not any(splits.values()):
        raise UserError(
            f"{path} holds no data in a known layout: expected rows in a CSV, TSV or JSON lines "
            "file, a wav.scp, or recordings with .txt files beside them"
        )
    for utterances in splits.values():
        check_unique_ids(utterances)
    return splits


def write_manifest(path: Path, utterances: Iterable[Utterance], home: Path | None = None) -> None:
    """Write PaddleSpeech's raw form. Sources inside `home` (the manifest's folder) are written
    relative to it and others absolute, so that the folder can be moved."""
    inside = f"{(home or path.parent).resolve()}{os.sep}"
    real_folder, encode = cache(os.path.realpath), json.JSONEncoder(ensure_ascii=False).encode
    with atomic(path) as draft, draft.open("w", encoding="utf-8") as file:
        for each in utterances:
            (folder, name), length = os.path.split(each.source), each.duration
            if length is not None and each.has_stored_features:
                length = round(length * STORED_FRAMES_A_SECOND)
            row = {
                "utt": each.id,
                "utt2spk": each.speaker,
                "feat": f"{real_folder(folder).rstrip(os.sep)}{os.sep}{name}".removeprefix(inside),
                "member": each.member,
                "feat_shape": None if length is None else [length],
                "start": each.start,
                "end": each.end,
                "text": each.text if each.translation is None else [each.translation, each.text],
            }
            file.write(encode({key: x for key, x in row.items() if x is not None}) + "\n")


def name_left_out(utterances: list[Utterance]) -> None:
    for each in utterances[:MAX_NAMED]:
        log.warning("%s", each.complaint)
    if len(utterances) > MAX_NAMED:
        log.warning("and %d more", len(utterances) - MAX_NAMED)


def name_unlisted(path: Path, splits: Splits) -> None:
    """The recordings in a folder, or among those of a list below it, that no utterance has."""
    real_folder = cache(os.path.realpath)
    sources = (os.path.split(each.source) for each in chain(*splits.values()))
    used = {(real_folder(folder), name) for folder, name in sources}
    root = path if path.is_dir() else Path(os.path.commonpath({folder for folder, _ in used}))
    if path.is_dir() or root.is_relative_to(path.parent.resolve()):
        found = find_recordings(root, is_prepared)
        unlisted = [each for each in found if (real_folder(each.parent), each.name) not in used]
        mention("Recordings that are not used", unlisted)


def check_unique_ids(utterances: Iterable[Utterance]) -> None:
    seen: dict[str, Utterance] = {}
    for each in utterances:
        if (first := seen.setdefault(each.id, each)) is not each:
            raise UserError(
                f"{each.origin}: the id '{each.id}' is also at {first.origin}; rename or drop one"
            )


def _follow_move(utterances: list[Utterance], folder: Path) -> list[Utterance]:
    """Recordings may have been moved together with the folder that was prepared from them."""
    if not (is_prepared(folder) and (folder / INDEX_FILE).exists()):
        return utterances
    if (saved_in := PreparedData.open(folder).saved_in) in (None, str(folder.resolve())):
        return utterances
    now = cache(lambda old: Path(after_move(str(old), saved_in, folder)))
    return [replace(each, source=now(each.source.parent) / each.source.name) for each in utterances]


def _read(path: Path, command_output: Path | None) -> Splits:
    return _read_folder(path, command_output) if path.is_dir() else _read_file(path)


def _read_file(path: Path) -> Splits:
    if path.suffix.lower() in WORKBOOKS:
        raise NotAList(f"{path} is a workbook; save its sheet as CSV UTF-8")
    if is_audio(path.name):
        raise UserError(f"{path} is a recording; give the folder or the list that has its text")
    is_shard = SHARD_NAME.fullmatch(path.name)
    rest = iter([Line(str(path), path.name)]) if is_shard else numbered_lines(path)
    if (first := next(rest, None)) is None:
        raise NotAList(f"{path} is empty")
    lines = chain([first], rest)
    if SHARD_NAME.fullmatch(first.value):
        return {"train": list(read_shards(lines, Finder(path)))}
    is_json = path.suffix == ".jsonl" or JSON_START.match(first.value)
    records = json_records(lines) if is_json else spreadsheet_records(lines)
    splits: Splits = {}
    for utterance, row in as_utterances(records, path):
        split = "train"
        if "split" in row and not is_json:
            if not (split := _split_of(row["split"] or "")):
                raise UserError(f"{utterance.origin}: the split must be train, dev or test")
        elif path.stem == "metadata":  # Hugging Face's, which may lie above the splits' folders
            split = _split_of(os.path.split(str(row["audio"]))[0]) or split
        splits.setdefault(split, []).append(utterance)
    return splits


def _read_folder(folder: Path, command_output: Path | None) -> Splits:
    if is_kaldi(folder):
        return {"train": read_kaldi(folder, command_output)}
    inside = [each for each in sorted(folder.iterdir()) if not each.name.startswith((".", "~$"))]
    lists = [each for each in inside if LIST_NAME.fullmatch(each.name.lower()) and each.is_file()]
    if splits := _read_parts([each for each in lists if each.suffix not in WORKBOOKS], None):
        return splits
    usual = [each for each in lists if each.stem in ("metadata", "validated")]
    found, refusals = {}, []
    for path in usual or lists:
        try:
            found[path] = _read_file(path)
        except NotAList as error:
            refusals.append(error)
    if len(found) > 1:
        raise UserError(f"{folder} holds {' and '.join(each.name for each in found)}; name one")
    splits = found.popitem()[1] if found else _read_below(folder, inside, command_output)
    if refusals and not splits:
        raise refusals[0]
    for refusal in refusals:
        if isinstance(refusal, NotText):
            log.warning("passing over %s", refusal)
    return splits


def _read_below(folder: Path, inside: list[Path], command_output: Path | None) -> Splits:
    folders = [each for each in inside if each.is_dir() and not is_prepared(each)]
    if splits := _read_parts(folders, command_output):
        return splits
    if folders == [folder / "data"] and (splits := _read_folder(folders[0], command_output)):
        return splits
    return {"train": utterances} if (utterances := read_folder(folder)) else {}


def _read_parts(paths: list[Path], command_output: Path | None) -> Splits:
    """Those files or folders whose names say train, dev or test."""
    parts = {split: [each for each in paths if _split_of(each.name) == split] for split in SPLITS}
    if not (parts["train"] or (parts["dev"] and parts["test"])):
        return {}
    others = (each for each in paths if not _split_of(each.name))
    strays = [each for each in others if each.name not in COMMON_VOICE_REST and _holds_data(each)]
    if strays and not any("train" in each.name.split(".") for each in parts["train"]):
        if not (parts["dev"] or parts["test"]):
            return {}  # the word is there by chance, as in "Training session"
        raise UserError(
            f"{strays[0]} is in no split; put train, dev or test in its name, or move it"
        )
    splits: Splits = {}
    for split, named in parts.items():
        # Beside the whole set lie its subsets and copies, such as train_5k and manifest.train.raw.
        plain = [f"manifest.{split}", f"manifest.{split}.raw", split]
        whole = [each for name in plain for each in named if name in (each.name, each.stem)]
        if len(twins := [each.name for each in whole if each.stem == split]) > 1:
            raise UserError(f"{whole[0].parent} holds {' and '.join(twins)}; keep one")
        strays += (each for each in named if whole and each not in whole)
        for path in whole[:1] or named:
            if any((read := _read(path, command_output)).values()):
                log.info("%s: reading %s", split, path)
                splits.setdefault(split, []).extend(chain(*read.values()))
    mention("Passed over, beside the splits", strays)
    return splits


def _holds_data(path: Path) -> bool:
    try:
        return any(_read(path, None).values())
    except UserError as error:
        if type(error) is not NotAList:
            log.warning("passing over %s", error)
        return False


def _split_of(name: str) -> str:
    match = SPLIT_NAME.search(name.lower())
    return (match and match.lastgroup) or ""
