"""Quality against delay, over a list of chunk sizes."""

import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from paddle_u2.evaluation.evaluate import Evaluation
from paddle_u2.evaluation.translation_scores import METRIC_TITLES, ScoredTranslations
from paddle_u2.files import atomic

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot_translations(runs: Sequence[ScoredTranslations], path: Path) -> None:
    metric = runs[0][0].settings.bleu_type
    figure, axes = _start("length-adaptive average lagging", METRIC_TITLES[metric])
    _curve(axes, ((x.lagging_ms, x.quality[metric], run.chunk_label) for run, x in runs))
    axes.set_title(runs[0][0].title)
    with atomic(path) as draft:
        figure.savefig(draft, dpi=120)


def errors_as_svg(runs: Sequence[Evaluation], percents: Mapping[str, Sequence[float]]) -> str:
    """`percents` has each pass's error rates, one a run. Full context is a level line."""
    figure, axes = _start("latency", f"{runs[0].settings.error_rate_type.upper()} %")
    for number, (name, rates) in enumerate(percents.items()):
        pairs, color = list(zip(runs, rates, strict=True)), f"C{len(percents) - 1 - number}"
        points = ((run.latency_ms, rate, "" if number else run.chunk_label) for run, rate in pairs)
        _curve(axes, points, label=name, color=color)
        for run, rate in pairs:
            if not run.settings.chunking:
                axes.axhline(rate, color=color, linestyle="--", label=f"{name}, full context")
    axes.set_xlim(left=0)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(text := io.StringIO(), format="svg", metadata={"Date": None})
    return text.getvalue()


def _start(delay: str, quality: str) -> tuple["Figure", "Axes"]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=f"{delay} (ms); labels are chunk sizes", ylabel=quality)
    axes.margins(0.08, 0.15)
    axes.grid(alpha=0.3)
    return figure, axes


def _curve(axes: "Axes", points: Iterable[tuple[float | None, float, str]], **style: str) -> None:
    known = sorted((x, y, label) for x, y, label in points if x is not None)
    axes.plot([each[0] for each in known], [each[1] for each in known], "o-")[0].set(**style)
    for number, (x, y, label) in enumerate(known):
        offset = (0, -15 if number % 2 else 8)  # so that close neighbours' labels stay apart
        axes.annotate(label, (x, y), offset, textcoords="offset points", ha="center")
