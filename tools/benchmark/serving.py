"""How many live streams one core of `paddle-u2 serve` carries, against sherpa-onnx's bare loop."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import fmean

from processes import ENVIRONMENT, HERE, Command, median, take_turns
from sections import PADDLE_U2, Bench

CHUNK_SECONDS = 0.64
MAX_DELAY_MS = 300  # at the 95th percentile
AIM = 2  # times sherpa-onnx's streams, with the first pass alone
STEP = 1.05
EXCESS = 1.5  # times the streams that it carries, are offered to a server without --max_streams
# Each with the share of our own bare loop's streams at which the search starts.
METHODS = {"ctc_greedy_search": 0.8, "ctc_prefix_beam_search": 0.75, "attention_rescoring": 0.55}
COLUMNS = ("partial_p50_ms", "partial_p95_ms", "final_p50_ms", "final_p95_ms")


def serving(bench: Bench) -> None:
    args, cores = bench.args, sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        sys.exit("Serving needs two cores: one for the server, and one for its clients.")
    server_core, generator_core = (("taskset", "-c", str(core)) for core in (cores[0], cores[-1]))
    print(
        f"\n## Live streams for {args.seconds:g} s on one core, int8, in packets of "
        f"{args.packet_ms} ms\n\n| Method | Streams | Admitted | Partial delay, ms: median | 95% "
        "| From `end` to the final text, ms: median | 95% | Generator's load | Heard "
        "| sherpa-onnx's streams |\n|-|-|-|-|-|-|-|-|-|-|"
    )
    load = *generator_core, sys.executable, HERE / "load.py"
    load += "--speech", bench.make("speech.npy", "speech")
    load += "--seconds", args.seconds, "--packet_ms", args.packet_ms
    verdicts = []
    for method in args.methods:
        [ours] = _bare_streams(bench.ours("greedy", "int8"), args.rounds)
        streams = args.streams or round(METHODS[method] * ours)
        carried: dict[int, bool] = {}
        peers: dict[int, float | None] = {}
        with _server(bench, server_core, method, "--max_streams", 4000) as port:
            while streams > 0 and len(set(carried.values())) < 2:
                found, peers[streams] = _offer(bench, method, streams, *load, "--port", port)
                carried[streams] = not found["failed"] and found["partial_p95_ms"] < MAX_DELAY_MS
                if args.streams:
                    break
                streams = int(streams * STEP) + 1 if carried[streams] else int(streams / STEP)
        most = max((count for count, passed in carried.items() if passed), default=0)
        verdicts.append(f"- {method}: {most} streams with 95% of delays under {MAX_DELAY_MS} ms")
        if peer := peers.get(most):
            verdicts[-1] += f"; {most / peer:.2f}x the {peer:.0f} of sherpa-onnx's bare loop"
            if method == "ctc_greedy_search":  # which is what sherpa-onnx runs
                verdicts[-1] += f" (at least {AIM}: {'met' if most >= AIM * peer else 'MISSED'})"
        if offered := round(EXCESS * most):
            with _server(bench, server_core, method) as port:
                found, _ = _offer(bench, f"{method}, default limit", offered, *load, "--port", port)
            verdicts.append(
                f"- {method} without --max_streams: of {offered} streams it admitted "
                f"{found['admitted']}, and refused {found['refused_later']} of those when they "
                f"connected again; 95% of delays were under {found['partial_p95_ms']} ms"
            )
    print("", *verdicts, sep="\n", flush=True)


def _bare_streams(loop: Command | str, rounds: int) -> list[float]:
    """How many streams a decoding loop alone could keep up with; nothing if it is absent."""
    if isinstance(loop, str):
        return []
    return [CHUNK_SECONDS / median(take_turns({"loop": loop}, rounds)["loop"])]


@contextmanager
def _server(bench: Bench, pinned: tuple[str, ...], method: str, *flags: object) -> Iterator[str]:
    words = *pinned, *PADDLE_U2, "serve", "--model", bench.export("int8"), "--port", 0
    words += "--decoding_method", method, *flags
    words += "--decoding_chunk_size", 16, "--num_decoding_left_chunks", 4
    options = {"env": ENVIRONMENT, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, words)), **options) as server:
        try:
            ports = re.findall(r":(\d+)/", server.stdout.readline())
            yield ports[0] if ports else sys.exit("The server did not start.")
        finally:
            server.terminate()


def _offer(bench: Bench, name: str, streams: int, *load: object) -> tuple[dict, float | None]:
    """The peer is timed just before and just after, since a machine's speed drifts."""
    words = list(map(str, [*load, "--streams", streams]))
    peers = _bare_streams(bench.sherpa("int8"), bench.args.rounds)
    found = json.loads(subprocess.check_output(words, env=ENVIRONMENT))
    peers += _bare_streams(bench.sherpa("int8"), bench.args.rounds)
    peer = fmean(peers) if peers else None
    cells = name, streams, found["admitted"], *(found[column] for column in COLUMNS)
    cells += f"{found['generator_load']:.0%}", found["heard"][:20], f"{peer:.0f}" if peer else ""
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
    return found, peer
