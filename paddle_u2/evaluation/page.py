"""The error report: the alignments as data, inside a page that counts and shows them."""

import json
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

from paddle_u2.evaluation.evaluate import Evaluation
from paddle_u2.evaluation.plots import errors_as_svg
from paddle_u2.files import write_text
from paddle_u2.text.error_rates import edits


def write_page(runs: Sequence[Evaluation], heading: str, path: Path) -> None:
    """`runs` are of the same utterances, by one method at any number of chunk sizes."""
    first, units = runs[0], runs[0].scoring.units
    rescores = first.settings.decoding_method == "attention_rescoring"
    passes = {"first pass": "first_pass", "rescored": "text"} if rescores else {"result": "text"}
    views = [(run, name) for run in runs for name in passes]
    failed = {each.id for each in first.failed}
    utterances, errors = [], [0] * len(views)
    for row, each in enumerate(first.transcripts):
        wanted, said = units(each.reference), each.utterance
        texts = [getattr(run.transcripts[row], passes[name]) for run, name in views]
        distinct = {text: number for number, text in enumerate(dict.fromkeys(texts))}
        aligned = [edits(wanted, units(text)) for text in distinct]
        chosen = [distinct[text] for text in texts]
        errors = [total + len(aligned[n]) for total, n in zip(errors, chosen, strict=True)]
        record = said.id, said.speaker, said.id in failed, "\t".join(wanted), aligned, chosen
        utterances.append(json.dumps(record, ensure_ascii=False, separators=(",", ":")))

    percents = [100 * each / max(first.counts.reference_length, 1) for each in errors]
    by_pass = {name: percents[number :: len(passes)] for number, name in enumerate(passes)}
    about = {
        "heading": heading,
        "title": first.title,
        "metric": first.settings.error_rate_type.upper(),
        "views": [(run.chunk_label, run.latency_ms, name) for run, name in views],
        "passes": len(passes),
        "plot": errors_as_svg(runs, by_pass) if any(run.latency_ms for run in runs) else None,
    }
    # With no "<" in it, nothing that a user wrote can end the script element.
    data = f"[{json.dumps(about)},[{','.join(utterances)}]]".replace("<", r"\u003c")
    page = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    write_text(path, page.replace("DATA_GOES_HERE", data))
