"""Tune hotwords and a language model on a dev set, then score the test set with those weights.

  python tools/measure_biasing.py MODEL DATA

DATA holds manifest.train, manifest.dev and manifest.test. IRSTLM (Debian's `irstlm`) builds a
Kneser-Ney 4-gram model of the training text. The hotwords are the three middle words of every
second utterance of the set that is decoded; "others" are the utterances that hold none of them.
"""

import argparse
import subprocess
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from paddle_u2.data.features import load_features
from paddle_u2.data.manifest import read_manifest
from paddle_u2.engines.loading import LoadedModel, load_model
from paddle_u2.search.bias import BIASED_METHODS, Bias
from paddle_u2.search.recognize import search
from paddle_u2.text.error_rates import count_errors

HOTWORD_WEIGHTS = (0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0)
LM_WEIGHTS, WORD_BONUSES, CTC_WEIGHTS = (
    (0.2, 0.3, 0.4, 0.5),
    (0.5, 1.0, 1.5, 2.0),
    (0.5, 1.0, 2.0, 4.0),
)
MAX_RISE = 0.3  # of the others' WER, in points


class Split:
    """Encoded once, with the model's own chunking."""

    def __init__(self, model: LoadedModel, manifest: Path) -> None:
        self.model, self.settings = model, model.bundle.decode_settings()
        utterances = read_manifest(manifest)
        self.texts = [each.text for each in utterances]
        features = (load_features(each, model.bundle.features) for each in utterances)
        self.encoded = [model.engine.encode([x], self.settings.chunking)[0] for x in features]
        tokenizer, rows = model.bundle.tokenizer, [text.split() for text in self.texts[::2]]
        middles = {" ".join(row[len(row) // 2 - 1 :][:3]) for row in rows if len(row) >= 3}
        self.phrases = sorted(x for x in middles if tokenizer.unk not in tokenizer.encode(x))
        self.others = [row for row, text in enumerate(self.texts) if not any(self.counts(text))]

    def counts(self, text: str) -> list[int]:
        return [f" {text} ".count(f" {phrase} ") for phrase in self.phrases]

    def score(self, **changes: Any) -> dict[str, float]:
        settings, tokenizer = replace(self.settings, **changes), self.model.bundle.tokenizer
        bias = Bias.from_settings(settings, tokenizer)
        heard = [
            tokenizer.decode(x.tokens)
            for x in search(self.model.engine, self.encoded, settings, bias)
        ]
        pairs = list(zip(self.texts, heard, strict=True))

        def wer(rows: Any) -> float:
            errors = sum(count_errors(*pairs[row], "wer").errors for row in rows)
            return 100 * errors / sum(len(self.texts[row].split()) for row in rows)

        counts = [x for pair in pairs for x in zip(*map(self.counts, pair), strict=True)]
        return {
            "WER": wer(range(len(pairs))),
            "others": wer(self.others),
            "misses": sum(max(said - found, 0) for said, found in counts),
            "of": sum(said for said, _ in counts),
        }


def build_language_model(manifest: Path, folder: Path) -> Path:
    lines = (f"<s> {each.text} </s>\n" for each in read_manifest(manifest))
    (folder / "text").write_text("".join(lines), encoding="utf-8")
    words = ["irstlm", "tlm", "-tr=text", "-n=4", "-lm=ikn", "-ps=no", "-o=lm.arpa"]
    subprocess.run(words, cwd=folder, check=True, capture_output=True)
    return folder / "lm.arpa"


def tune(dev: Split, method: str, lm: Path) -> dict[str, dict[str, Any]]:
    """The settings to test, by name."""
    plain: dict[str, Any] = {"decoding_method": method}
    limit = dev.score(**plain)["others"] + MAX_RISE
    tried = {w: dev.score(**plain, hotwords=dev.phrases, hotword_weight=w) for w in HOTWORD_WEIGHTS}
    weight = min(tried, key=lambda w: (tried[w]["others"] > limit, tried[w]["misses"]))
    runs = {
        "none": plain,
        "hotwords, default": plain,
        "hotwords": plain | {"hotword_weight": weight},
    }
    runs["LM, default"], starts = plain | {"lm": lm}, [plain]
    if method == "attention_rescoring":  # the LM shares ctc_weight, so the baseline tunes it too
        starts = [plain | {"ctc_weight": each} for each in CTC_WEIGHTS]
        runs["none, tuned"] = min(starts, key=lambda run: dev.score(**run)["WER"])
    grid = product(starts, LM_WEIGHTS, WORD_BONUSES)
    fused = (start | {"lm": lm, "lm_weight": w, "word_bonus": b} for start, w, b in grid)
    return runs | {"LM": min(fused, key=lambda run: dev.score(**run)["WER"])}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    args = parser.parse_args()
    model = load_model(args.model, num_threads=1)
    dev, test = (Split(model, args.data / f"manifest.{name}") for name in ("dev", "test"))
    print(f"Test: {len(test.phrases)} hotwords, {len(test.others)} other utterances\n")
    print("| Method | Bias | Tuned on dev | WER | Others' WER | Phrases missed |\n|-|-|-|-|-|-|")
    with tempfile.TemporaryDirectory() as folder:
        lm = build_language_model(args.data / "manifest.train", Path(folder))
        for method in BIASED_METHODS:
            for name, run in tune(dev, method, lm).items():
                hotwords = test.phrases if name.startswith("hotwords") else None
                tuned = ", ".join(f"{k} {v}" for k, v in run.items() if isinstance(v, float))
                row = "{WER:.2f} | {others:.2f} | {misses} of {of}"
                scores = row.format_map(test.score(**run, hotwords=hotwords))
                print(f"| {method} | {name} | {tuned} | {scores} |", flush=True)


if __name__ == "__main__":
    main()
