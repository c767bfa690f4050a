"""Scores as tables for a terminal."""

from collections.abc import Sequence

from paddle_u2.evaluation.evaluate import Evaluation
from paddle_u2.evaluation.translation_scores import METRIC_TITLES, ScoredTranslations


def error_table(evaluations: Sequence[Evaluation]) -> str:
    """Error against latency, one row an evaluation."""
    kind = evaluations[0].settings.error_rate_type.upper()
    rows = [["chunk", "latency ms", f"{kind} %", "sub", "ins", "del", "RTF"]]
    for each in evaluations:
        counts, speed = each.counts, _cell(each.real_time_factor, 4)
        errors = map(str, (counts.substitutions, counts.insertions, counts.deletions))
        latency, rate = _cell(each.latency_ms, 0), _cell(100 * counts.rate, 2)
        rows.append([each.chunk_label, latency, rate, *errors, speed])
    return "\n".join([evaluations[0].title, *_align_columns(rows)])


def translation_table(runs: Sequence[ScoredTranslations]) -> str:
    """Quality against delay, one row a run, and sacrebleu's signatures."""
    rows = [["chunk", "LAAL ms", *METRIC_TITLES.values(), "RTF"]]
    for evaluation, scores in runs:
        quality = (_cell(scores.quality[name], 2) for name in METRIC_TITLES)
        speed = _cell(evaluation.real_time_factor, 4)
        rows.append([evaluation.chunk_label, _cell(scores.lagging_ms, 0), *quality, speed])
    signatures = (
        f"{title}: {runs[0][1].signatures[name]}" for name, title in METRIC_TITLES.items()
    )
    return "\n".join([runs[0][0].title, *_align_columns(rows), *signatures])


def _cell(value: float | None, decimals: int) -> str:
    return "-" if value is None else f"{value:.{decimals}f}"


def _align_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.rjust, row, widths)) for row in rows]
