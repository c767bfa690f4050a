"""Turns a corpus into a prepared folder: manifests, a vocabulary and CMVN."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from itertools import chain
from operator import attrgetter
from pathlib import Path

from paddle_u2.audio.fbank import Fbank
from paddle_u2.data.corpora.layouts import DEMO, read_corpus
from paddle_u2.data.corpora.spoken_text import as_scored
from paddle_u2.data.formats.folders import mention
from paddle_u2.data.formats.shards import pack
from paddle_u2.data.manifest import name_left_out, read_manifest, write_manifest
from paddle_u2.data.prepared import (
    CMVN_FILE,
    LEFT_OUT_FILE,
    MANIFEST_FILES,
    SHARD_FOLDER,
    PreparedData,
    drafting,
    write_index,
)
from paddle_u2.data.splitting import complete_splits
from paddle_u2.data.survey import FBANK, Rates, cmvn_stats, survey
from paddle_u2.data.utterance import Splits, Utterance
from paddle_u2.errors import UserError
from paddle_u2.files import write_text
from paddle_u2.text.tokenizer import Tokenizer

ProgressBar = Callable[[str, int], AbstractContextManager[Callable[[int], object]]]


@dataclass(frozen=True)
class Options:
    """The flags of `paddle-u2 prepare`."""

    unit_type: str | None = None
    vocab_size: int | None = None
    plain_text: bool = False
    shard_size: int | None = None
    run_commands: bool = False
    language: str = "cs"
    overwrite: bool = False


@dataclass(frozen=True)
class Preparation:
    splits: Splits
    split_note: str  # how sets that the corpus lacked were made
    left_out: list[Utterance]
    rates: Rates
    tokenizer: Tokenizer
    unknown_units: Counter[str]  # in any split, and not in the vocabulary


def prepare(source: str, output: Path, options: Options, progress: ProgressBar) -> Preparation:
    """The vocabulary and the CMVN come from the training set alone."""
    output, whole_name = output.resolve(), source if source == DEMO else str(Path(source).resolve())
    if Path(whole_name).is_relative_to(output):
        raise UserError(f"--output {output} holds the source; choose another folder")
    with drafting(output, None if options.overwrite else whole_name) as draft:
        splits, usual_unit = read_corpus(source, output, options.run_commands, options.language)
        if not splits.get("train"):
            raise UserError(f"{source} has no training set; to split one part, give its path")
        for utterances in splits.values():
            if options.shard_size and any(each.has_stored_features for each in utterances):
                raise UserError(f"shards hold audio, and {source} has features; drop --shard_size")
            if options.plain_text:
                utterances[:] = (replace(each, text=as_scored(each.text)) for each in utterances)
        unit_type = options.unit_type or usual_unit
        if options.vocab_size or unit_type == "spm":  # refuses a wrong size before hours of audio
            alphabet = "".join(sorted({*chain.from_iterable(_targets(splits["train"]))})) or "a"
            Tokenizer.from_texts(unit_type, [alphabet], options.vocab_size)
        left_out, rates = _keep_usable(splits, progress)
        splits, split_note = complete_splits(splits, lambda split: _earlier(output, split))
        _name_leaks(splits)
        if not (texts := list(_targets(splits["train"]))):
            raise UserError(f"{source}: every training transcript is empty")
        tokenizer = Tokenizer.from_texts(unit_type, texts, options.vocab_size)

        write_text(draft / CMVN_FILE, json.dumps(cmvn_stats(splits["train"])) + "\n")
        for split, kept in splits.items():
            if size := options.shard_size:
                kept = pack(kept, split, size, draft / SHARD_FOLDER, output / SHARD_FOLDER)
            write_manifest(draft / MANIFEST_FILES[split], kept, home=output)
        if left_out:
            complaints = "".join(f"{each.complaint}\n" for each in left_out)
            (draft / LEFT_OUT_FILE).write_text(complaints, "utf-8", "backslashreplace")
        tokenizer.save(draft)
        write_index(draft, tokenizer.unit_type, whole_name, output)

    # Only a limit on its size keeps units of the training set out of the vocabulary.
    checked = [*splits["dev"], *splits["test"], *(splits["train"] if options.vocab_size else [])]
    known, units = set(tokenizer.tokens), map(tokenizer.tokenize, _targets(checked))
    unknown = Counter(unit for unit in chain.from_iterable(units) if unit not in known)
    return Preparation(splits, split_note, left_out, rates, tokenizer, unknown)


def cmvn_for(data: PreparedData, fbank: Fbank | None) -> Path:
    """The prepared CMVN, or else that of this other fbank, which is measured once."""
    if fbank is None or replace(fbank, dither=FBANK.dither, log_floor=FBANK.log_floor) == FBANK:
        return data.cmvn
    manifest = data.manifests["train"]
    digest = hashlib.sha256(repr(fbank).encode() + manifest.read_bytes()).hexdigest()[:12]
    path = data.cmvn.with_stem(f"{data.cmvn.stem}.{digest}")
    if not path.exists():
        write_text(path, json.dumps(cmvn_stats(read_manifest(manifest), fbank)) + "\n")
    return path


def _keep_usable(splits: Splits, progress: ProgressBar) -> tuple[list[Utterance], Rates]:
    """Returns what it takes out of `splits`, and the sample rates of the rest."""
    left_out, rates = [], Rates()
    for split, utterances in splits.items():
        with progress(split, len(utterances)) as on_progress:
            found = survey(utterances, on_progress)
        if split == "train" and not found.kept:
            first = found.left_out[0]
            raise UserError(f"{first.origin}: {first.problem}; nor can any other row be trained on")
        splits[split], rates = found.kept, rates + found.rates
        left_out += found.left_out
    name_left_out(left_out)
    return left_out, rates


def _earlier(output: Path, split: str) -> list[Utterance]:
    with suppress(UserError):  # there is none, or it is damaged
        return read_manifest(output / MANIFEST_FILES[split])
    return []


def _name_leaks(splits: Splits) -> None:
    span = attrgetter("source", "member", "start", "end")
    for split in ("dev", "test"):
        held_out = set(map(span, splits[split]))
        heard = [each.source for each in splits["train"] if span(each) in held_out]
        mention(f"In both train and {split}, which flatters the scores", heard)


def _targets(utterances: Sequence[Utterance]) -> Iterator[str]:
    return (text for each in utterances for text in (each.text, each.translation) if text)
