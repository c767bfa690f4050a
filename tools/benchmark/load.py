"""Sends speech to a running `paddle-u2 serve` in real time, and prints the delays as JSON.

  python tools/benchmark/load.py --port 8090 --streams 50

Clients behave as PaddleSpeech's: each waits for the reply to one packet before it sends the next.
A delay runs from when the packet that completes a chunk was due, so it includes any backlog, to
the reply that has the chunk's result.
"""

import argparse
import asyncio
import json
import os
import random
import time
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import uvloop
from websockets.asyncio.client import connect

RATE = 16000
RAMP_SECONDS = 2.0  # the clients start at random times in this span
HOPELESS_SECONDS = 5.0  # a client this far behind gives up, and its remaining chunks count as late


@dataclass
class Delays:
    partial: list[float] = field(default_factory=list)
    final: list[float] = field(default_factory=list)
    refused: int = 0
    heard: dict[int, str] = field(default_factory=dict)


async def client(number: int, speech: bytes, args: argparse.Namespace, delays: Delays) -> None:
    """Every client starts at another place in the speech, and they end at different times."""
    rng = random.Random(number)
    size, seconds = 2 * RATE * args.packet_ms // 1000, args.packet_ms / 1000
    count = round(args.seconds / seconds)
    offset = 2 * rng.randrange((len(speech) - count * size) // 2)
    await asyncio.sleep(rng.uniform(0, RAMP_SECONDS))
    query = f"?token={token}" if (token := os.environ.get("PADDLE_U2_TOKEN")) else ""
    address = f"ws://127.0.0.1:{args.port}/paddlespeech/asr/streaming{query}"
    async with connect(address, proxy=None, ping_interval=None) as socket:
        await socket.send('{"signal": "start"}')
        if json.loads(await socket.recv())["status"] != "ok":
            delays.refused += 1
            return
        due, chunks, last = time.monotonic(), 0, ""
        for sent in range(count):
            due += seconds
            if (early := due - time.monotonic()) > 0:
                await asyncio.sleep(early)
            elif -early > HOPELESS_SECONDS:
                delays.partial += [-early] * round((count - sent) * chunks / sent)
                break
            await socket.send(speech[offset + sent * size : offset + (sent + 1) * size])
            if (reply := await socket.recv()) != last:
                before, chunks, last = chunks, json.loads(reply)["chunks"], reply
                delays.partial += [time.monotonic() - due] * (chunks - before)
        await socket.send('{"signal": "end"}')
        delays.heard[number] = json.loads(await socket.recv())["result"]
        delays.final.append(time.monotonic() - due)


async def measure(speech: bytes, args: argparse.Namespace) -> dict[str, object]:
    delays, began, cpu = Delays(), time.monotonic(), time.process_time()
    await asyncio.gather(*(client(n, speech, args, delays) for n in range(args.streams)))
    report: dict[str, object] = {"chunks": len(delays.partial), "refused": delays.refused}
    for name, values in (("partial", delays.partial), ("final", delays.final)):
        report |= {f"{name}_p{p}_ms": 1000 * np.percentile(values, p) for p in (50, 95)}
    report["generator_load"] = (time.process_time() - cpu) / (time.monotonic() - began)
    return report | {"heard": delays.heard[min(delays.heard)]}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--port", type=int, default=8090)
    parser.add_argument("--streams", type=int, default=10)
    parser.add_argument("--seconds", type=float, default=20, help="of each stream")
    parser.add_argument("--packet_ms", type=int, default=85, help="default: PaddleSpeech's 85")
    parser.add_argument("--speech", help="an .npy file of samples (default: synthetic speech)")
    args = parser.parse_args()
    if args.speech:
        samples = np.load(args.speech)
    else:
        from paddle_u2.data.corpora.demo import demo_clips

        samples = np.concatenate(list(islice(demo_clips("test"), 100)))
    samples = np.resize(samples, len(samples) + round((args.seconds + 1) * RATE))
    speech = (samples.clip(-1, 1) * 32767).astype("<i2").tobytes()
    print(json.dumps(uvloop.run(measure(speech, args))))


if __name__ == "__main__":
    main()
