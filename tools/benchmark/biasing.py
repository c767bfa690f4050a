"""What hotwords and a language model add to the time of a stream, with both passes.

Run as `biasing.py JOB_AS_JSON`, this file is also the section's worker, as contenders.py is.
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from processes import Command, Worker
from sections import Bench, Ratio, Section

HOTWORDS = 1000
LM_TOKENS = 400_000  # of random text, whose 4-gram model has about a million n-grams
LM_ORDER = 4
KINDS = {"none": "none", "hotwords": "1,000 hotwords", "lm": "language model"}


def biasing(bench: Bench) -> Section:
    models = {"int8": (bench.export("int8"), bench.make("speech.npy", "speech"), 2)}
    if trained := bench.args.trained:  # a small network, beside which search weighs more
        speech = bench.make("test.npy", "speech", trained / "data" / "manifest.test")
        models["trained"] = bench.export("fp32", trained), speech, 10
    contenders: dict[str, Command | str] = {}
    ratios = []
    for name, (model, speech, repeats) in models.items():
        for kind, title in KINDS.items():
            job = {"model": model, "speech": speech, "chunks": repeats * bench.args.chunks}
            contenders[f"{name}, {title}"] = worker = Worker(sys.executable, name=kind, **job)
            worker.words[1] = __file__
            if kind != "none":
                ratios.append(Ratio(f"{name}, {title}", f"{name}, none", at_most=1.2))
    return Section("Hotwords and a language model, both passes: a chunk", contenders, ratios)


def made_up_bias(kind: str, tokens: list[str], space: str, folder: Path) -> dict[str, Any]:
    """Random phrases of 3 to 6 tokens, or the unsmoothed n-grams of random text."""
    import numpy as np

    rng = np.random.default_rng(0)
    if kind == "hotwords":
        lengths = rng.integers(3, 7, HOTWORDS)
        return {"hotwords": [space.join(rng.choice(tokens, length)) for length in lengths]}
    if kind == "none":
        return {}
    text, orders = rng.choice(tokens, LM_TOKENS).tolist(), []
    for order in range(1, LM_ORDER + 1):
        grams = dict.fromkeys(zip(*(text[start:] for start in range(order)), strict=False))
        scores = np.log10(rng.uniform(0.5, 1.5, len(grams)) / len(tokens))
        orders.append([f"{p:.4f} {' '.join(g)} 0\n" for p, g in zip(scores, grams, strict=True)])
    with (folder / "lm.arpa").open("w", encoding="utf-8") as file:
        file.write("\\data\\\n")
        file.writelines(f"ngram {n}={len(lines)}\n" for n, lines in enumerate(orders, 1))
        for order, lines in enumerate(orders, 1):
            file.writelines([f"\\{order}-grams:\n", *lines])
        file.write("\\end\\\n")
    # The bonus makes up for the cost of a token, so the text is as long as without the model.
    return {"lm": folder / "lm.arpa", "lm_weight": 0.4, "word_bonus": 0.4 * np.log(len(tokens))}


def work() -> None:

    from contenders import Job, megabytes

    from paddle_u2 import StreamingASR
    from paddle_u2.models.sources import open_model

    job = Job(**json.loads(sys.argv[1]))
    tokenizer = open_model(job.model).tokenizer
    tokens = [token for token in tokenizer.tokens if token[0] not in "<▁"]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PADDLE_U2_CACHE"] = folder  # the user's cache has no use for this model
        bias = made_up_bias(job.name, tokens, " " * (tokenizer.unit_type == "word"), Path(folder))
        asr = StreamingASR.from_pretrained(job.model, num_threads=1, **bias)

    def start() -> Any:
        stream, finals = asr.stream(), []

        def hear(piece: Any) -> str:
            results = stream.accept(piece[0])
            finals.extend(each.text for each in results if each.is_final)
            return " ".join(finals + [each.text for each in results[-1:] if not each.is_final])

        return hear

    run = job.timed(start)
    for _ in sys.stdin:
        print(json.dumps([*run(), megabytes("VmHWM")]), flush=True)


if __name__ == "__main__":
    work()
