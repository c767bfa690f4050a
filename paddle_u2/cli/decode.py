"""Decode a manifest, write the transcripts or translations, and print their scores.

  paddle-u2 decode --model exp/an4 --manifest data/manifest.test --result_file test.jsonl

A list of chunk sizes gives one table of error against latency, and a result file for each, named
like test.chunk16.jsonl:

  paddle-u2 decode --model exp/an4 --result_file test.jsonl --decoding_chunk_size full,16,8,4 \\
      --report test.html

With --decoding_method simultaneous, such a list also gives a plot of BLEU against delay, test.png.
"""

import argparse
import dataclasses
import logging
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from paddle_u2.cli.compare import add_scoring_flag
from paddle_u2.cli.decoding_flags import (
    CHUNK_SIZE_FLAGS,
    add_search_flags,
    chunk_size,
    settings_flags,
)
from paddle_u2.cli.flags import add_model_flags, device_from, load_model_from, positive
from paddle_u2.config.decoding import DecodeSettings, DecodingMethod
from paddle_u2.errors import UserError, suggest
from paddle_u2.machine import default_threads, worker_count
from paddle_u2.progress import progress_bar

if TYPE_CHECKING:
    from paddle_u2.evaluation.evaluate import Evaluation
    from paddle_u2.evaluation.outputs import Outputs
    from paddle_u2.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # argparse would take "-1,16" for a flag.
    parser._negative_number_matcher = re.compile(r"-\.?\d")
    add_model_flags(parser)
    add = parser.add_argument
    add("--manifest", type=Path, metavar="PATH", help="a list or folder (default: the model's own)")
    add("--result_file", type=Path, required=True, metavar="FILE", help="one JSON line a result")
    add("--report", type=Path, metavar="FILE.html", help="also write a page that shows the errors")
    add(
        *CHUNK_SIZE_FLAGS,
        dest="chunk_sizes",
        type=chunk_sizes,
        metavar="N[,N...]",
        help="in encoder frames; -1 or 'full' for full context",
    )
    add(
        "--simulate_streaming",
        action=argparse.BooleanOptionalAction,
        help="encode chunk by chunk with caches, as a live stream does",
    )
    add(
        "--decode_batch_size",
        type=int,
        metavar="N",
        help=f"utterances decoded at once (default: {DecodeSettings.decode_batch_size})",
    )
    add(
        "--error_rate_type",
        choices=["wer", "cer", "bleu", "char-bleu"],
        help="default: wer, or cer for Chinese characters, or bleu for translations",
    )
    add_scoring_flag(parser)
    add("--nproc", type=positive, metavar="N", help="CPU workers, which share the utterances")
    add(
        "--opts",
        nargs=2,
        action="append",
        default=[],
        metavar=("decode.KEY", "VALUE"),
        help="PaddleSpeech's way to give any of these settings",
    )
    add_search_flags(parser, DecodingMethod)


def chunk_sizes(text: str) -> list[int]:
    return list(dict.fromkeys(map(chunk_size, text.split(","))))


def run(args: argparse.Namespace) -> int:
    from paddle_u2.data.manifest import read_manifest
    from paddle_u2.evaluation.evaluate import check_and_load_biases, evaluate
    from paddle_u2.evaluation.outputs import Outputs

    flags = _read_opts(args.opts) | settings_flags(args)
    manifest = args.manifest or _own_manifest(args)
    utterances = read_manifest(manifest)

    device, workers = device_from(args), None
    if worker_count() > 1:
        from paddle_u2.nn.workers import Workers

        workers = Workers.join(device)
        args.num_threads = args.num_threads or max(default_threads() // workers.count, 1)
    model = load_model_from(args)
    bundle = model.bundle
    base = bundle.decode_settings(args.decode_cfg, **flags)
    sizes = args.chunk_sizes or [base.decoding_chunk_size]
    settings = [dataclasses.replace(base, decoding_chunk_size=size) for size in sizes]

    outputs = Outputs.plan(args.result_file, args.report, settings)
    outputs.check(manifest)

    # Started only now, so that a mistake is reported once and the model is converted once.
    if not workers and (count := args.nproc or args.ngpu or 1) > 1:
        from paddle_u2.cli.local_workers import run_in_workers

        check_and_load_biases(model.engine.spec, bundle.tokenizer, utterances, settings)
        del model
        return run_in_workers(args.words, count, device != "cpu")

    is_first = workers is None or workers.is_first
    with progress_bar("decoding", len(utterances), is_first) as on_progress:
        parts = model.engine, bundle.features, bundle.tokenizer
        runs = evaluate(*parts, utterances, settings, on_progress, workers, args.exact_scoring)
    if not is_first:
        return 0
    print(_write(runs, bundle.tokenizer, outputs, f"{Path(args.model).name} on {manifest.name}"))
    for path in outputs.paths:
        log.info("wrote %s", path)
    if failed := runs[0].failed:
        log.error("%d of %d utterances failed, and count as errors", len(failed), len(utterances))
    return 1 if failed else 0


def _own_manifest(args: argparse.Namespace) -> Path:
    from paddle_u2.models.sources import open_model

    if not (name := open_model(args.model, args.config).config.test_manifest):
        raise UserError("this model names no test_manifest; give --manifest FILE")
    if not Path(name).exists():
        raise UserError(f"this model's test_manifest, {name}, is gone; give --manifest FILE")
    return Path(name)


def _write(
    runs: list["Evaluation"], tokenizer: "Tokenizer", outputs: "Outputs", heading: str
) -> str:
    """Write the files, and return the table."""
    from paddle_u2.evaluation import page, plots, result_files, tables
    from paddle_u2.evaluation.translation_scores import score_translations

    if runs[0].settings.translates:
        scored = [(each, score_translations(each, tokenizer)) for each in runs]
        for each, path in zip(scored, outputs.results, strict=True):
            result_files.write_translations(*each, path)
        if outputs.plot:
            plots.plot_translations(scored, outputs.plot)
        return tables.translation_table(scored)
    for evaluation, path in zip(runs, outputs.results, strict=True):
        result_files.write_transcripts(evaluation, path)
    if outputs.page:
        page.write_page(runs, heading, outputs.page)
    return tables.error_table(runs)


def _read_opts(opts: list[list[str]]) -> dict[str, Any]:
    from paddle_u2.config.yaml_files import parse_yaml

    keys = {f"decode.{field.name}": field for field in dataclasses.fields(DecodeSettings)}
    values = {}
    for key, text in opts:
        if key not in keys:
            raise UserError(f"--opts: unknown key '{key}'; {suggest(key, keys)}")
        values[keys[key].name] = parse_yaml(text, f"--opts {key}")
    return values
