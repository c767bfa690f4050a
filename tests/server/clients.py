"""Small clients for the server's tests."""

import http.client
import io
import json
import time
from dataclasses import dataclass, replace
from typing import Any

import openai
import pytest
import soundfile
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from paddle_u2.streaming.results import final_increments

PACKET = 2720  # bytes in 85 ms
END = '{"signal": "end"}'


@dataclass
class Server:
    port: int
    service: Any = None
    listener: Any = None
    process: Any = None
    greeting: str = ""

    @property
    def page(self):
        return f"http://127.0.0.1:{self.port}/"

    @property
    def address(self):
        return f"ws://127.0.0.1:{self.port}/paddlespeech/asr/streaming"

    def limit(self, **limits):
        """From now on, so that no test races a limit on time."""
        self.service.limits = replace(self.service.limits, **limits)

    def connect(self, query="", **options):
        return connect(self.address + query, proxy=None, **options)

    def audio(self, key="unused"):
        return openai.OpenAI(base_url=f"{self.page}v1", api_key=key, max_retries=0).audio

    def request(self, path, method="GET", body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        connection.request(method, path, body, {k.replace("_", "-"): v for k, v in headers.items()})
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.request("/metrics").text)
        samples = [each for family in families for each in family.samples]
        return sum(x.value for x in samples if (x.name, x.labels) == (f"paddle_u2_{name}", labels))

    def transcribe(self, samples, size=PACKET, query="", **options):
        """Every reply to the audio and to `end`."""
        with self.connect(query) as socket:
            assert start(socket, **options) == {"status": "ok", "signal": "server_ready"}
            return [ask(socket, each) for each in [*packets(samples, size), END]]


def ask(socket, message):
    socket.send(message)
    return json.loads(socket.recv(30))


def start(socket, **options):
    return ask(socket, json.dumps({"signal": "start", **options}))


def close_code(socket):
    with pytest.raises(ConnectionClosed) as closed:
        socket.recv(30)
    return closed.value.rcvd.code


def packets(samples, size=PACKET):
    data = samples.tobytes()
    return [data[at : at + size] for at in range(0, len(data), size)]


def alone(model, samples, *args, **options):
    """The text without any server."""
    return "".join(final_increments(model.stream(*args, **options).follow([samples])))


def as_file(samples, rate=16000, kind="WAV"):
    soundfile.write(file := io.BytesIO(), samples, rate, format=kind)
    return file.getvalue()


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
