"""Sends speech to a running `paddle-u2 serve` in real time, and prints the delays as JSON.

  python tools/benchmark/load.py --port 8090 --streams 50

Clients behave as PaddleSpeech's: each waits for the reply to one packet before it sends the next.
A delay runs from when the packet that completes a chunk was due, so it includes any backlog, to
the reply that has the chunk's result.
"""

import argparse
import asyncio
import json
import math
import os
import random
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import uvloop
from websockets.asyncio.client import connect

RATE = 16000
# One client in so many ends its stream and opens another, so that `end` is timed under full load.
BRIEF_SHARE, BRIEF_SECONDS = 8, 5.0
HOPELESS_SECONDS = 5.0  # a client this far behind gives up


@dataclass
class Load:
    speech: bytes
    args: argparse.Namespace
    counted_from: float
    partial: list[float] = field(default_factory=list)
    final: list[float] = field(default_factory=list)
    refused: int = 0  # clients, at their first try
    refused_later: int = 0  # brief ones, which lost their place between two streams
    gave_up: int = 0
    heard: dict[int, str] = field(default_factory=dict)

    async def client(self, number: int) -> None:
        """Each starts at another time, and at another place in the speech."""
        rng, until = random.Random(number), self.counted_from + self.args.seconds
        await asyncio.sleep(rng.uniform(0, self.args.ramp))
        while (left := until - time.monotonic()) > 0:
            is_brief = number % BRIEF_SHARE == 0 and left > BRIEF_SECONDS
            count = math.ceil((BRIEF_SECONDS if is_brief else left) * 1000 / self.args.packet_ms)
            size = 2 * RATE * self.args.packet_ms // 1000
            first = 2 * rng.randrange((len(self.speech) - count * size) // 2)
            packets = (
                self.speech[at : at + size] for at in range(first, first + count * size, size)
            )
            if (ended := await self.stream(packets, number in self.heard)) is None:
                return
            self.heard.setdefault(number, ended[0])
            self.final += [ended[1]] * is_brief

    async def stream(self, packets: Iterable[bytes], is_back: bool) -> tuple[str, float] | None:
        """The final text and its delay."""
        query = f"?token={token}" if (token := os.environ.get("PADDLE_U2_TOKEN")) else ""
        address = f"ws://127.0.0.1:{self.args.port}/paddlespeech/asr/streaming{query}"
        async with connect(address, proxy=None, ping_interval=None) as socket:
            await socket.send('{"signal": "start"}')
            if json.loads(await socket.recv())["status"] != "ok":
                self.refused += not is_back
                self.refused_later += is_back
                return None
            due, chunks, last = time.monotonic(), 0, ""
            for packet in packets:
                due += self.args.packet_ms / 1000
                if (early := due - time.monotonic()) > 0:
                    await asyncio.sleep(early)
                elif -early > HOPELESS_SECONDS:
                    self.gave_up += 1
                    return None
                await socket.send(packet)
                if (reply := await socket.recv()) != last:
                    before, chunks, last = chunks, json.loads(reply)["chunks"], reply
                    if due >= self.counted_from:
                        self.partial += [time.monotonic() - due] * (chunks - before)
            await socket.send('{"signal": "end"}')
            return json.loads(await socket.recv())["result"], time.monotonic() - due


async def measure(speech: bytes, args: argparse.Namespace) -> dict[str, object]:
    began, cpu = time.monotonic(), time.process_time()
    load = Load(speech, args, began + args.ramp)
    await asyncio.gather(*map(load.client, range(args.streams)))
    report: dict[str, object] = {
        "chunks": len(load.partial),
        "admitted": args.streams - load.refused,
        "refused_later": load.refused_later,
        "failed": load.refused + load.refused_later + load.gave_up,
    }
    for name, delays in (("partial", load.partial), ("final", load.final)):
        for rank in (50, 95):
            report[f"{name}_p{rank}_ms"] = (
                round(1000 * np.percentile(delays, rank)) if delays else None
            )
    report["generator_load"] = round((time.process_time() - cpu) / (time.monotonic() - began), 2)
    return report | {"heard": load.heard.get(1, "")}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--port", type=int, default=8090)
    parser.add_argument("--streams", type=int, default=10)
    parser.add_argument("--seconds", type=float, default=20, help="with every stream open")
    parser.add_argument("--ramp", type=float, default=4, help="seconds in which the clients join")
    parser.add_argument("--packet_ms", type=int, default=85, help="default: PaddleSpeech's 85")
    parser.add_argument("--speech", help="an .npy file of samples (default: synthetic speech)")
    args = parser.parse_args()
    if args.speech:
        samples = np.load(args.speech)
    else:
        from paddle_u2.data.corpora.demo import demo_clips

        samples = np.concatenate(list(islice(demo_clips("test"), 100)))
    samples = np.resize(samples, len(samples) + round((args.seconds + args.ramp + 1) * RATE))
    speech = (samples.clip(-1, 1) * 32767).astype("<i2").tobytes()
    print(json.dumps(uvloop.run(measure(speech, args))))


if __name__ == "__main__":
    main()
