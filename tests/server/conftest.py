import os
import re
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

from paddle_u2 import StreamingASR
from paddle_u2.audio.reading import read_audio
from paddle_u2.data.manifest import read_manifest
from paddle_u2.server.app import make_app
from paddle_u2.server.guards import Access
from paddle_u2.server.limits import Limits
from paddle_u2.server.listener import Listener, bind
from paddle_u2.server.service import Service
from tests.server.clients import Server, eventually


@pytest.fixture(scope="session")
def asr(reference_model):
    return StreamingASR.from_pretrained(reference_model, num_threads=1)


@pytest.fixture(scope="session")
def clips(reference_model):
    """AN4's dev recordings, as int16."""
    utterances = read_manifest(reference_model / "data" / "manifest.dev")[:64]
    return [(read_audio(each.source, 16000) * 32768).astype("<i2") for each in utterances]


@pytest.fixture(scope="session")
def clip(clips):
    return clips[16]


@pytest.fixture(scope="session")
def talk(clips):
    """Three of them, with pauses between."""
    pause = np.random.default_rng(0).normal(0, 8, 24000).astype("<i2")
    return np.concatenate([clips[16], pause, clips[8], pause, clips[19]])


@contextmanager
def in_a_thread(asr, access=None, workers=2, **limits):
    service = Service(asr, workers, Limits(**limits))
    listener = Listener(make_app(service, asr, access or Access("127.0.0.1")), service)
    with bind("127.0.0.1", 0) as socket:
        server = Server(socket.getsockname()[1], service=service, listener=listener)
        thread = threading.Thread(target=listener.run, args=([socket],))
        thread.start()
        try:
            eventually(lambda: listener.started)
            yield server
        finally:
            listener.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def server(asr):
    with in_a_thread(asr, streams=100) as server:
        yield server


@pytest.fixture
def serve(asr):
    """Starts a server with other limits, or other rules of access."""
    with ExitStack() as stack:
        yield lambda *args, **limits: stack.enter_context(in_a_thread(asr, *args, **limits))


@pytest.fixture
def command():
    """Starts `paddle-u2 serve` with these flags."""

    def start(model, *flags, **environment):
        words = [sys.executable, "-m", "paddle_u2", "serve", "--model", model, "--port=0", *flags]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = stack.enter_context(
            subprocess.Popen(words, env=os.environ | environment, **pipes)
        )
        stack.callback(process.kill)
        line = process.stdout.readline()
        assert line, process.stderr.read()
        return Server(int(re.search(r":(\d+)/", line)[1]), process=process, greeting=line)

    with ExitStack() as stack:
        yield start
