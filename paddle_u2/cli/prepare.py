"""Turn recordings and their transcripts into manifests, a vocabulary and CMVN, for `train --data`.

  paddle-u2 prepare recordings/ --output data/mine       # a.wav beside a.txt, Common Voice, Kaldi
  paddle-u2 prepare transcripts.csv --output data/mine   # columns: path, text, perhaps speaker
  paddle-u2 prepare demo --output data/demo

Recordings that cannot be used are named and left out; the exit status is then 1.
"""

import argparse
import dataclasses
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from paddle_u2.cli.flags import positive
from paddle_u2.progress import progress_bar
from paddle_u2.text.tokenizer import DEFAULT_SPM_SIZE, UNIT_TYPES

if TYPE_CHECKING:
    from paddle_u2.data.preparation import Preparation

MOST_SHOWN = 10
TEXTS_SAMPLED = 20_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "source",
        metavar="SOURCE",
        help="a CSV, TSV or JSON lines file; a folder with such files, with .txt files beside its "
        "recordings, or in the layout of Kaldi or a published corpus; or 'demo'",
    )
    add("--output", type=Path, required=True, metavar="DIR", help="where to write")
    add("--unit_type", choices=UNIT_TYPES, help="default: word for demo and AN4, else char")
    add(
        "--vocab_size",
        type=positive,
        metavar="N",
        help=f"at most this many tokens (default: {DEFAULT_SPM_SIZE} for spm, else all)",
    )
    add("--plain_text", action="store_true", help="drop the transcripts' capitals and punctuation")
    add("--shard_size", type=positive, metavar="N", help="pack the audio in tars of N utterances")
    add("--run_commands", action="store_true", help="run the shell commands in a Kaldi wav.scp")
    add("--overwrite", action="store_true", help="replace data prepared from another source")
    add("--language", choices=("cs", "nl"), default="cs", help="of the speech in Fish Fillets")


def run(args: argparse.Namespace) -> int:
    from paddle_u2.data.preparation import Options, prepare
    from paddle_u2.data.prepared import LEFT_OUT_FILE

    options = Options(*(getattr(args, field.name) for field in dataclasses.fields(Options)))
    done = prepare(args.source, args.output, options, progress_bar)
    print(*_sizes(done), *_text(done, args.plain_text), sep="\n")
    if done.left_out:
        print(f"Left out: {len(done.left_out)}, listed in {args.output / LEFT_OUT_FILE}")
        # Less the path and the numbers, so that like causes count together.
        causes = (each.problem.replace(str(each.source), "it") for each in done.left_out)
        brief = Counter(re.sub(r".*: |;.*|, after .*|(?<=ends) .*", "", each) for each in causes)
        for cause, count in brief.most_common(MOST_SHOWN):
            print(f"{count:>8}  {cause}")
    print(f"Wrote {args.output}")
    return int(bool(done.left_out))


def _sizes(done: "Preparation") -> Iterator[str]:
    row = "{:<6}{:>11}{:>10}{:>9}{:>12}{:>10}{:>11}".format
    yield row("split", "utterances", "speakers", "hours", "shortest s", "median s", "longest s")
    for name, utterances in done.splits.items():
        seconds = sorted(each.duration or 0.0 for each in utterances)
        speakers = len({each.speaker for each in utterances} - {None}) or "-"
        times = sum(seconds) / 3600, seconds[0], seconds[len(seconds) // 2], seconds[-1]
        yield row(name, len(utterances), speakers, *(f"{time:.2f}" for time in times))
    yield f"Splits: {done.split_note}"
    rates = done.rates.most_common(MOST_SHOWN)
    yield "Rates: " + ", ".join(f"{n} at {hz} Hz" if hz else f"{n} stored" for hz, n in rates)


def _text(done: "Preparation", is_plain: bool) -> Iterator[str]:
    train = done.splits["train"]
    seen = set("".join(each.text for each in train[:: len(train) // TEXTS_SAMPLED + 1]))
    marks = sorted(each for each in seen - {"'"} if unicodedata.category(each).startswith("P"))
    kept = ["capitals"] * (any(map(str.isupper, seen)) and any(map(str.islower, seen)))
    kept += [f"punctuation ({' '.join(marks[:MOST_SHOWN])})"] * bool(marks)
    if is_plain:
        yield "Text: transcripts are in lower case, without punctuation"
    elif kept:
        yield f"Text: {' and '.join(kept)} kept, so the model will learn to write them."
        yield "      With little data, or words as units, --plain_text leaves less to learn."
    if any(map(str.isdigit, seen)):
        yield "Digits: kept as written; a model learns numbers sooner if they are spelt out"
    if translated := sum(bool(each.translation) for each in train):
        yield f"Translations: for {translated} of {len(train)} training utterances"
    yield f"Vocabulary: {len(done.tokenizer)} tokens ({done.tokenizer.unit_type})"
    if unknown := done.unknown_units:
        units = (unit for unit, _ in unknown.most_common(MOST_SHOWN))
        commonest = " ".join(unit if unit.isprintable() else ascii(unit) for unit in units)
        yield f"Not in the vocabulary: {len(unknown)}, in {unknown.total()} places: {commonest}"
