"""Time paddle_u2 and its peers in turn, and print the ratios. Needs Linux and a quiet machine.

  python tools/benchmark --model wenet-model --trained paddlespeech-an4 \\
      --sherpa_fp32 peer/model-streaming.onnx --sherpa_int8 peer/model-streaming.int8.onnx

Unless a section says otherwise: one thread, chunks of 16 frames, 4 left chunks, synthetic speech.
A peer that is absent is skipped. "Heard" shows that the contenders did the same work.
"""

import argparse
import os
import re
import sys
import tempfile
import time
from pathlib import Path

from biasing import biasing
from processes import HERE, Command, Sample, median, take_turns
from sections import DEFAULT, OPTIONAL, Bench, Ratio, Section
from serving import METHODS, serving

SECTIONS = DEFAULT | OPTIONAL | {"biasing": biasing, "serving": serving}
MAX_CHUNKS = 150  # the peers' positions end at 5,000 frames


def parse_arguments() -> argparse.Namespace:
    def path(text: str) -> Path:
        if not Path(text).exists():
            raise argparse.ArgumentTypeError(f"there is nothing at {text}")
        return Path(text).resolve()

    reference = Path(os.environ.get("PADDLE_U2_REFERENCE_ENV", HERE.parents[1] / ".venv-reference"))
    parser = argparse.ArgumentParser(
        "tools/benchmark", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("--sections", nargs="+", choices=[*SECTIONS, "all"], default=list(DEFAULT), metavar="NAME",
        help=f"default: {' '.join(DEFAULT)}\nalso: {' '.join(OPTIONAL)} serving all")  # fmt: skip
    add("--model", type=path, help="default: random weights, in the size of AISHELL's U2++")
    for precision in ("fp32", "int8"):
        add(f"--sherpa_{precision}", type=path, metavar="ONNX",
            help="WeNet's streaming export of --model, with tokens.txt beside it")  # fmt: skip
    add("--trained", type=path, help="a PaddleSpeech folder with its data/manifest.test")
    add("--rounds", type=int, default=5)
    add("--chunks", type=int, default=32, help="of a stream, in a round")
    add("--hours", type=float, default=2, help="of long_stream")
    add("--methods", nargs="+", choices=METHODS, default=list(METHODS), help="of serving")
    add("--streams", type=int, help="of serving (default: search for the most)")
    add("--seconds", type=float, default=30, help="of a stream in serving")
    add("--packet_ms", type=int, default=85, help="in serving (default: PaddleSpeech's 85)")
    parser.set_defaults(paddlespeech=reference.absolute() / "bin" / "python")
    args = parser.parse_args()
    if args.rounds < 1 or not 1 <= args.chunks <= MAX_CHUNKS:
        parser.error(f"--rounds must be at least 1, and --chunks from 1 to {MAX_CHUNKS}")
    return args


def report(section: Section, rounds: int) -> None:
    present = {k: v for k, v in section.contenders.items() if isinstance(v, Command)}
    samples = take_turns(present, section.rounds or rounds)
    print(
        f"\n## {section.title}\n\n| Contender | Median, ms | Range | Peak MB | Heard |\n|-|-|-|-|-|"
    )
    for name, contender in section.contenders.items():
        if name not in samples:
            print(f"| {name} | skipped: {contender} | | | |")
        elif section.series:
            for part, sample in enumerate(samples[name], 1):
                print(_row(f"{name}, part {part}", [sample]))
        else:
            print(_row(name, samples[name]))
    print()
    medians = {name: median(each) for name, each in samples.items()}
    for ratio in section.ratios:
        print(_verdict(ratio, medians))
    sys.stdout.flush()


def _row(name: str, samples: list[Sample]) -> str:
    times = sorted(1000 * each.seconds for each in samples)
    peak = max(each.peak_megabytes for each in samples)
    spread = f"{times[0]:.2f} to {times[-1]:.2f}"
    heard = samples[-1].heard[:20]
    return f"| {name} | {1000 * median(samples):.2f} | {spread} | {peak:.0f} | {heard} |"


def _verdict(ratio: Ratio, medians: dict[str, float]) -> str:
    name, unit = (f"{ratio.of} / {ratio.to}", "x") if ratio.to else (ratio.of, " s")
    if not {ratio.of, ratio.to} <= {*medians, None}:
        return f"- {name}: not measured"
    value = medians[ratio.of] / (medians[ratio.to] if ratio.to else 1)
    line = f"- {name}: {value:.2f}{unit}"
    if ratio.at_least:
        line += f" (at least {ratio.at_least}: {'met' if value >= ratio.at_least else 'MISSED'})"
    if ratio.at_most:
        line += f" (at most {ratio.at_most}: {'met' if value <= ratio.at_most else 'MISSED'})"
    return line


def main() -> None:
    args, began = parse_arguments(), time.monotonic()
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1]
    print(f"Machine: {''.join(processor)}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    print(
        f"MKL_DEBUG_CPU_TYPE (5 speeds PaddleSpeech up on AMD): {os.getenv('MKL_DEBUG_CPU_TYPE')}"
    )
    if args.model is None and (args.sherpa_fp32 or args.sherpa_int8):
        print("With no --model, sherpa-onnx runs other weights than the rest.")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(args, Path(folder))
        for name in SECTIONS if "all" in args.sections else args.sections:
            print(f"[{time.monotonic() - began:.0f} s] {name}", file=sys.stderr)
            if section := SECTIONS[name](bench):  # `serving` prints a table of its own
                report(section, args.rounds)


main()
