"""PaddleSpeech's result file, one JSON line an utterance, and the summary beside it."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from paddle_u2.config.decoding import DecodeSettings
from paddle_u2.evaluation.evaluate import Evaluation
from paddle_u2.evaluation.translation_scores import TranslationScores
from paddle_u2.files import write_text


def summary_path(result_file: Path, settings: DecodeSettings) -> Path:
    return result_file.with_suffix(".bleu" if settings.translates else ".err")


def write_transcripts(evaluation: Evaluation, result_file: Path) -> None:
    rows = (
        {
            "utt": each.utterance.id,
            "refs": [each.reference],
            "hyps": [each.text],
            "hyps_tokenid": [each.tokens],
        }
        for each in evaluation.transcripts
    )
    counts = evaluation.counts
    scores = {
        evaluation.settings.error_rate_type: counts.rate,
        "err_sum": counts.errors,
        "ref_len": counts.reference_length,
        "substitutions": counts.substitutions,
        "insertions": counts.insertions,
        "deletions": counts.deletions,
        "ignored": evaluation.scoring.ignored,
    }
    _write(evaluation, result_file, rows, scores)


def write_translations(
    evaluation: Evaluation, scores: TranslationScores, result_file: Path
) -> None:
    rows = (
        {"utt": each.utterance.id, "ref": each.reference, "hyp": each.text}
        for each in evaluation.transcripts
    )
    summary = {
        "BLEU": scores.quality[evaluation.settings.bleu_type],
        "bleu_type": evaluation.settings.bleu_type,
        "scores": scores.quality,
        "signatures": scores.signatures,
        "laal_ms": scores.lagging_ms,
    }
    _write(evaluation, result_file, rows, summary)


def _write(
    evaluation: Evaluation, result_file: Path, rows: Iterable[object], scores: dict[str, Any]
) -> None:
    write_text(result_file, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
    summary = {
        "epoch": 0,  # PaddleSpeech's test.py always writes 0 for these two
        "step": 0,
        "rtf": evaluation.real_time_factor,
        **scores,
        "dataset_hour": evaluation.audio_seconds / 3600,
        "process_hour": evaluation.compute_seconds / 3600,
        "num_examples": len(evaluation.transcripts),
        "decode_method": evaluation.settings.decoding_method,
        "failed": [each.id for each in evaluation.failed],
    }
    path = summary_path(result_file, evaluation.settings)
    write_text(path, json.dumps(summary, ensure_ascii=False) + "\n")
