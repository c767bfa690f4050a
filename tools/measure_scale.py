"""Time and peak memory of `prepare`, and of `train` up to its first step, by corpus size.

    python tools/measure_scale.py 10000 100000 1000000

The corpus is a generated CSV file with a path, a speaker and ten words on each row. Its
recordings are half a second of noise, behind links, so the figures are the cost of each utterance
apart from decoding its audio. Linux only.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

CLIPS_A_SPEAKER = 500
WORDS_A_ROW = 10  # with words as units, they fit half a second
# The real command, ended after its first update.
FIRST_STEP = """
import os, sys
from paddle_u2.cli.main import main
from paddle_u2.training.learner import Learner
update = Learner.update
Learner.update = lambda *arguments: (update(*arguments), os._exit(0))
sys.exit(main(sys.argv[1:]) or "train took no step")
"""


def write_corpus(folder: Path, size: int) -> Path:
    (folder / "clips").mkdir()
    noise = np.random.default_rng(0).normal(0, 0.1, 8000)
    for clip in range(CLIPS_A_SPEAKER):
        soundfile.write(folder / "clips" / f"{clip}.wav", noise, 16000)
    rng = random.Random(0)
    words = sorted({"".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 8))) for _ in range(2000)})
    with (folder / "corpus.csv").open("w") as file:
        file.write("path,speaker,text\n")
        for row in range(size):
            speaker, clip = divmod(row, CLIPS_A_SPEAKER)
            if not clip:
                (folder / f"s{speaker}").symlink_to("clips")
            text = " ".join(rng.sample(words, WORDS_A_ROW))
            file.write(f"s{speaker}/{clip}.wav,s{speaker},{text}\n")
    return folder / "corpus.csv"


def measure(*words: object) -> str:
    began = time.monotonic()
    process = subprocess.Popen([sys.executable, *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {words}")
    return f"{time.monotonic() - began:.1f} s | {usage.ru_maxrss / 1024:,.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sizes", type=int, nargs="+", metavar="UTTERANCES")
    sizes = parser.parse_args().sizes
    print("| Utterances | `prepare` | Peak memory | `train` | Peak memory |\n|-|-|-|-|-|")
    for size in sizes:
        with tempfile.TemporaryDirectory() as name:
            corpus, data = write_corpus(Path(name), size), Path(name, "data")
            flags = ["--output", data, "--unit_type", "word"]
            prepare = measure("-m", "paddle_u2", "prepare", corpus, *flags)
            flags = ["--config", "demo", "--data", data, "--output", Path(name, "exp")]
            train = measure("-c", FIRST_STEP, "train", *flags)
        print(f"| {size:,} | {prepare} | {train} |", flush=True)


if __name__ == "__main__":
    main()
