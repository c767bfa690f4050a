"""Which files a decoding run writes, and whether it may."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from paddle_u2.config.decoding import DecodeSettings
from paddle_u2.errors import UserError
from paddle_u2.evaluation.result_files import summary_path
from paddle_u2.files import require_replaceable

# The first line of a result file, a summary, a page or a plot.
EARLIER_OUTPUT = re.compile(
    rb'\{.*"(hyps?|decode_method)":|<!doctype html><meta name="generator" content="paddle-u2">'
    rb"|\x89PNG|\Z"
)
MAX_FIRST_LINE_BYTES = 1 << 20


@dataclass(frozen=True)
class Outputs:
    results: list[Path]  # one a chunk size
    summaries: list[Path]
    plot: Path | None
    page: Path | None

    @classmethod
    def plan(cls, path: Path, page: Path | None, settings: Sequence[DecodeSettings]) -> "Outputs":
        first, results, plot = settings[0], [path], None
        if path.is_dir():
            raise UserError(f"--result_file {path} is a folder; name a file")
        if page and first.translates:
            raise UserError(
                "--report aligns transcripts, not translations; leave it out, or use "
                "--decoding_method attention_rescoring"
            )
        if len(settings) > 1:
            labels = (f"chunk{x.decoding_chunk_size}" if x.chunking else "full" for x in settings)
            results = [path.with_stem(f"{path.stem}.{label}") for label in labels]
            plot = path.with_suffix(".png") if first.decoding_method == "simultaneous" else None
        return cls(results, [summary_path(each, first) for each in results], plot, page)

    @property
    def paths(self) -> list[Path]:
        return [*self.results, *self.summaries, *filter(None, [self.plot, self.page])]

    def check(self, manifest: Path) -> None:
        """Fail before the work. Only earlier outputs are replaced, which keeps every input safe."""
        if len({path.resolve() for path in self.paths}) < len(self.paths):
            raise UserError(
                "--result_file has the suffix of its summary, plot or report; "
                "end it in .jsonl, and the report in .html"
            )
        for path in self.paths:
            require_replaceable(path)
            if path.exists() and not _is_earlier_output(path, manifest):
                raise UserError(f"{path} exists, and is not an output of decode; use another name")
            path.parent.mkdir(parents=True, exist_ok=True)


def _is_earlier_output(path: Path, manifest: Path) -> bool:
    if path.is_dir() or path.samefile(manifest):  # a manifest may have a field named "hyp"
        return False
    with path.open("rb") as file:
        return bool(EARLIER_OUTPUT.match(file.readline(MAX_FIRST_LINE_BYTES)))
