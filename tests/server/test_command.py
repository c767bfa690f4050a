"""`paddle-u2 serve` as a process: many clients, memory, tokens, shutdown, and other models."""

import asyncio
import json
import random
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace

import openai
import psutil
import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from paddle_u2 import StreamingASR, StreamingST
from paddle_u2.cli.main import main
from paddle_u2.streaming.results import final_increments
from tests.conftest import ROOT
from tests.random_models import BINS, make_config, save_model
from tests.server.clients import END, alone, as_file, ask, close_code, eventually, packets, start

START = '{"signal": "start"}'


@pytest.fixture(autouse=True)
def own_heap(monkeypatch):
    """`main` must not tune the allocator of the process that runs the tests."""
    monkeypatch.setattr("paddle_u2.server.memory.share_one_heap", lambda: None)


async def converse(server, messages, ending=END):
    async with connect(server.address, proxy=None) as client:
        for message in messages:
            await client.send(message)
            await client.recv()
        if ending == END:
            await client.send(END)
            return json.loads(await client.recv())["result"]
        await ending(client)


async def vanish(client):
    await client.send(random.Random(0).randbytes(30_000))
    client.transport.abort()  # while its chunk is being decoded


async def misbehave(server, kind, speech):
    async def stall(client):
        client.transport.write(b"\x82\xfe\x80")  # half of a frame's header
        await asyncio.Future()

    async def flood(client):
        for packet in speech * 5:
            await client.send(packet)  # and it reads no reply
        client.transport.abort()

    async def babble(client):
        client.transport.write(random.Random(0).randbytes(1000))
        await client.wait_closed()

    conversations = [
        ([START, *speech[:10]], vanish),
        ([START, *speech[:10]], stall),
        ([START], flood),
        ([START], babble),
        ([START, "nonsense", b"", b"odd", random.Random(0).randbytes(99_999), START], END),
        ([b"early"], END),
    ]
    while True:
        with suppress(ConnectionClosed):
            await converse(server, *conversations[kind])
        await asyncio.sleep(0.2)


def test_64_clients_get_their_own_text_while_others_misbehave(command, reference_model, asr, clips):
    server = command(reference_model, "--max_streams=200", "--num_threads=2")

    async def together():
        others = [
            asyncio.create_task(misbehave(server, n % 6, packets(clips[n]))) for n in range(12)
        ]
        texts = await asyncio.gather(*(converse(server, [START, *packets(x)]) for x in clips))
        assert not any(each.done() for each in others)
        return texts

    texts = asyncio.run(together())
    assert texts == [alone(asr, each) for each in clips] and len(set(texts)) > 50
    eventually(lambda: server.metric("streams") == 0)
    server.process.terminate()
    assert server.process.communicate() == ("", "")


def test_memory_is_back_after_2000_connections(command, reference_model, clip):
    server = command(reference_model, "--max_streams=200", "--num_threads=1")
    process, speech = psutil.Process(server.process.pid), clip[4000:15000].tobytes()
    kinds = [([START, speech], END), ([START], vanish), ([START], END), ([], vanish)]

    async def visit(count):
        async def in_turn():
            for number in range(count // 20):
                await converse(server, *kinds[number % 4])

        await asyncio.gather(*(in_turn() for _ in range(20)))

    def resident():
        return process.memory_info().rss / 2**20

    asyncio.run(visit(80))
    eventually(lambda: server.metric("streams") == 0)
    time.sleep(1.5)  # an idle server gives freed memory back each second
    before, files = resident(), process.num_fds()
    asyncio.run(visit(2000))
    eventually(lambda: resident() < before + 2 and process.num_fds() <= files, 10)
    assert server.metric("streams") == 0
    assert server.metric("final_delay_seconds_count") == 1040


def test_shutdown_gives_the_final_text_and_nothing_is_logged(command, reference_model, asr, talk):
    server = command(reference_model, PADDLE_U2_TOKEN="secret")
    assert server.greeting == f"Serving at {server.page}\n"
    assert server.request("/metrics?token=wrong").status == 401
    assert server.audio("secret").transcriptions.create(model="any", file=as_file(talk)).text
    with server.connect("?token=secret") as client, server.connect("?token=secret") as mute:
        start(client)
        ask(client, talk.tobytes())
        server.process.send_signal(signal.SIGINT)
        last = json.loads(client.recv(30))
        assert (last["reason"], last["result"]) == ("shutdown", alone(asr, talk))
        assert close_code(client) == 1001
        assert "stopping" in json.loads(mute.recv(30))["message"]
    assert server.process.communicate(timeout=30) == ("", "")


def test_another_address_gets_a_token_and_names(reference_model, monkeypatch, capsys):
    """It is bound to loopback all the same, and never runs."""
    from paddle_u2.server import listener

    bind, guards = listener.bind, []
    monkeypatch.setattr(listener, "bind", lambda *_: bind("127.0.0.1", 0))
    monkeypatch.setattr(
        listener.Listener, "run", lambda self, _: guards.append(self.config.app.app)
    )
    monkeypatch.setattr("gc.freeze", lambda: None)
    monkeypatch.setattr("paddle_u2.server.service.Service.warm_up", lambda _: None)
    flags = ["--host=0.0.0.0", "--allow_host=asr.example:8443", "--allow_host=https://B.example/"]
    flags += ["--allow_origin=https://App.example:443", "--allow_origin=http://app.example:443"]
    for _ in range(2):
        assert main(["serve", "--model", str(reference_model), *flags]) == 0
    tokens = re.findall(
        rf"//{socket.gethostname()}:\d+/#token=(\S{{32}})\n", capsys.readouterr().out
    )
    assert tokens == [each.access.token for each in guards] and len(set(tokens)) == 2
    assert guards[0].access.knows("asr.example:8443") and guards[0].access.knows("b.example")
    assert guards[0].access.origins == ["https://app.example", "http://app.example:443"]


def test_bad_flags_are_named_before_the_model_loads(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for flag, complaint in [
            (f"--port={port}", f"port {port}: address already in use; change --host or --port"),
            ("--port=70000", "--port"),
            ("--token=a b", "token"),
            ("--allow_origin=*", "--allow_origin"),
            ("--allow_host=*.example", "--allow_host"),
        ]:
            assert main(["serve", "--model", "absent", flag]) == 2
            assert complaint in capsys.readouterr().err


def test_the_load_generator_times_every_chunk(server):
    words = [sys.executable, ROOT / "tools/benchmark/load.py", f"--port={server.port}"]
    report = json.loads(subprocess.check_output([*words, "--streams=3", "--seconds=2", "--ramp=0"]))
    assert report["admitted"] == 3 and 3 * 2 <= report["chunks"] <= server.metric("batch_size_sum")
    assert 0 <= report["partial_p50_ms"] <= report["partial_p95_ms"]


def tiny_model(folder, **design):
    audio = {"unit_type": "word", "preprocess_config": {"process": [{"type": "fbank_kaldi"}]}}
    audio["preprocess_config"]["process"][0]["n_mels"] = BINS
    save_model(make_config(decoder="transformer", num_blocks=1, **design) | audio, folder / "model")
    return folder / "model"


def whole(model, samples):
    return "".join(final_increments(model.decode_blocks([samples])))


@pytest.mark.parametrize("asr_weight", [0.5, 0])
def test_a_translating_model_serves_both(command, clip, tmp_path, asr_weight):
    folder, samples = tiny_model(tmp_path, loss={"asr_weight": asr_weight}), clip[:24000]
    options = {"engine": "eager", "beam_size": 2, "maxlenratio": 0.2}
    server = command(folder, *(f"--{key}={value}" for key, value in options.items()))
    model, audio = StreamingST.from_pretrained(folder, **options), server.audio()
    finals = [each for each in model.stream().follow([samples]) if each.is_final]
    *replies, last = server.transcribe(samples)
    assert last["translation"] == alone(model, samples) != ""
    assert last["result"] == " ".join(x.transcript if asr_weight else x.text for x in finals)
    assert all({"translation", "partial_translation"} <= each.keys() for each in replies)
    upload = {"model": "any", "file": as_file(samples)}
    assert audio.translations.create(**upload).text == whole(model, samples) != ""
    assert "-->" in audio.translations.create(**upload, response_format="srt")
    if asr_weight:
        expected = whole(StreamingASR.from_pretrained(folder, **options), samples)
        assert audio.transcriptions.create(**upload).text == expected != ""
        verbose = audio.translations.create(**upload, response_format="verbose_json")
        assert [x.transcript for x in verbose.segments] == [
            x.heard for x in model.decode_blocks([samples])
        ]
    else:
        with pytest.raises(openai.BadRequestError, match="cannot transcribe"):
            audio.transcriptions.create(**upload)


def test_fullsentence_streams_show_no_early_translation(command, clip, tmp_path):
    folder, samples = tiny_model(tmp_path, loss={"asr_weight": 0.5}), clip[:24000]
    options = {"engine": "eager", "beam_size": 2, "maxlenratio": 0.2}
    flags = (f"--{key}={value}" for key, value in options.items())
    server = command(folder, "--decoding_method=fullsentence", *flags)
    model = StreamingST.from_pretrained(folder, **options)
    config = replace(model.default_config, chunk_size=4)
    assert any(x.text for x in model.stream(config).accept(samples) if not x.is_final)
    *replies, last = server.transcribe(samples, chunk_size=4)
    assert not any(each["partial_translation"] for each in replies)
    assert last["translation"] == alone(model, samples, config, simultaneous=False) != ""


def test_a_model_that_cannot_stream_serves_uploads(command, clip, tmp_path):
    folder = tiny_model(tmp_path, causal=False)
    server = command(folder, "--engine=eager")
    found = server.audio().transcriptions.create(model="any", file=as_file(clip))
    assert found.text == whole(StreamingASR.from_pretrained(folder, engine="eager"), clip) != ""
    assert json.loads(server.request("/health").text)["capacity"] == 0
    with server.connect() as client:
        assert re.search("cannot stream.*causal", start(client)["message"])
