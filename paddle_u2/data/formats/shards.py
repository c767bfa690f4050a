"""Tar shards as PaddleSpeech and WeNet make them: KEY.txt beside KEY.wav. Nothing is extracted."""

import io
import random
import re
import tarfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

from paddle_u2.audio.folders import AUDIO_SUFFIXES
from paddle_u2.audio.member import Member
from paddle_u2.audio.reading import audio_duration
from paddle_u2.data.features import SAMPLE_RATE, as_wav, load_samples
from paddle_u2.data.formats.lines import MAX_LINE, Line
from paddle_u2.data.formats.recordings import Finder
from paddle_u2.data.utterance import Utterance
from paddle_u2.errors import UserError
from paddle_u2.files import atomic, write_text
from paddle_u2.text.vocabulary import normalize

SHARD_NAME = re.compile(r"[^{].*\.(tar(\.(gz|bz2|xz|zstd?))?|tgz)", re.IGNORECASE)
COMPRESSED_MARKS = (b"\x1f\x8b", b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
AUDIO, TEXT, TRANSLATION = "wav", "txt", "translation"
KINDS = {suffix[1:]: AUDIO for suffix in AUDIO_SUFFIXES} | {TEXT: TEXT, TRANSLATION: TRANSLATION}


def read_shards(names: Iterable[Line], find: Finder) -> Iterator[Utterance]:
    """Reads the texts, and of the recordings only their headers."""
    for origin, name in names:
        try:
            if "://" in name:
                raise UserError("a shard must be a file; download it, or mount its storage")
            yield from _index(find(name.strip()), origin)
        except (UserError, OSError) as error:
            reason = getattr(error, "strerror", error)
            raise UserError(f"{origin}: cannot use {name}: {reason}") from None


def pack(
    utterances: Sequence[Utterance], split: str, size: int, draft: Path, home: Path
) -> list[Utterance]:
    """Write shards and their list to `draft`. The results point to where they will be: `home`."""
    waiting, packed, paths = list(utterances), [], []
    if split == "train":  # batches come from a few shards at a time, so each needs every speaker
        random.Random(0).shuffle(waiting)
    for first in range(0, len(waiting), size):
        paths.append(path := home / f"{split}-{first // size:06}.tar")
        with atomic(draft / path.name) as name, tarfile.open(name, "w", encoding="utf-8") as tar:
            for each in waiting[first : first + size]:
                _add(tar, f"{each.id}.{TEXT}", each.text.encode())
                audio = _add(tar, f"{each.id}.{AUDIO}", as_wav(load_samples(each, SAMPLE_RATE)))
                if each.translation is not None:
                    _add(tar, f"{each.id}.{TRANSLATION}", each.translation.encode())
                packed.append(replace(each, source=path, member=audio, start=None, end=None))
    write_text(draft / f"{split}.list", "".join(f"{path}\n" for path in paths))
    return packed


def _add(tar: tarfile.TarFile, name: str, data: bytes) -> Member:
    info = tarfile.TarInfo(name)
    info.size = len(data)
    tar.addfile(info, io.BytesIO(data))
    return Member(tar.offset - info.size - -info.size % tarfile.BLOCKSIZE, info.size)


def _index(path: Path, origin: str) -> Iterator[Utterance]:
    with path.open("rb") as file:
        for key, parts in _members_by_key(file).items():
            if missing := {AUDIO, TEXT} - parts.keys():
                raise UserError(f"it has no {key}.{min(missing)}; add it, or drop '{key}'")
            audio, duration = parts.pop(AUDIO), None
            texts = {kind: _text(file, each, f"{key}.{kind}") for kind, each in parts.items()}
            with suppress(UserError):  # loading it will say why
                duration = audio_duration(path, audio)
            fields = key, path, texts[TEXT], None, duration
            yield Utterance(
                *fields, translation=texts.get(TRANSLATION), origin=origin, member=audio
            )


def _members_by_key(file: IO[bytes]) -> dict[str, dict[str, Member]]:
    if file.read(tarfile.BLOCKSIZE).startswith(COMPRESSED_MARKS):
        raise UserError("it is compressed, so it cannot be read in place; make it a plain .tar")
    file.seek(0)
    try:
        with tarfile.open(fileobj=file, mode="r:", encoding="utf-8", errors="replace") as tar:
            members = tar.getmembers()
            file.seek(tar.offset)
        # After the first member, tarfile takes a missing or bad header for the end.
        if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError
    except tarfile.TarError:
        raise UserError("it is cut off, damaged or not a tar; copy it again") from None
    by_key: dict[str, dict[str, Member]] = defaultdict(dict)
    for each in members:
        key, _, suffix = each.name.removeprefix("./").rpartition(".")
        is_litter = "/._" in f"/{key}"  # macOS leaves ._NAME beside each file
        if (kind := KINDS.get(suffix.lower())) and each.isfile() and not is_litter:
            if kind in by_key[key]:
                raise UserError(f"{each.name} is not the first of its kind for '{key}'; rename one")
            by_key[key][kind] = Member(each.offset_data, each.size)
    return by_key


def _text(file: IO[bytes], member: Member, name: str) -> str:
    if member.size > MAX_LINE:
        raise UserError(f"{name} is longer than {MAX_LINE} bytes; cut the utterance up")
    file.seek(member.offset)
    try:
        return normalize(file.read(member.size).decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise UserError(f"{name} is not UTF-8 text; save it as UTF-8") from None
