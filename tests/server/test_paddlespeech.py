"""The WebSocket protocol, with the model that PaddleSpeech trained."""

import json
import os
import subprocess
import threading
import time
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
import soxr
from websockets.exceptions import ConnectionClosed

from paddle_u2.server import paddlespeech
from paddle_u2.server.costs import ASSUMED_OVERHEAD, USABLE_SHARE
from paddle_u2.server.guards import Access
from paddle_u2.streaming.results import StreamResult, Word
from paddle_u2.streaming.subtitles import subtitles
from tests.server.clients import (
    END,
    alone,
    as_file,
    ask,
    close_code,
    eventually,
    packets,
    start,
)

REAL_CLIENT = """
import zlib, asyncio, json, sys
from paddlespeech.server.utils.audio_handler import ASRWsAudioHandler
handler = ASRWsAudioHandler("127.0.0.1", sys.argv[1], "/paddlespeech/asr/streaming?token=secret")
print(json.dumps(asyncio.run(handler.run("talk.wav"))))
"""


def test_paddlespeechs_own_client_gets_every_segment(
    serve, asr, talk, paddlespeech_python, tmp_path
):
    samples = talk[: len(talk) // 1360 * 1360]  # or it would pad the last packet
    (tmp_path / "talk.wav").write_bytes(as_file(samples))
    words = [paddlespeech_python, "-c", REAL_CLIENT, str(serve(Access("127.0.0.1", "secret")).port)]
    offline = os.environ | {"PIP_NO_INDEX": "1"}  # importing it runs pip
    done = subprocess.run(words, cwd=tmp_path, env=offline, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    reply = json.loads(done.stdout.splitlines()[-1])
    assert (reply["status"], reply["signal"]) == ("ok", "finished")
    assert reply["result"] == alone(asr, samples)
    assert [each["w"] for each in reply["times"]] == reply["result"].split()
    times = [time for each in reply["times"] for time in (each["bg"], each["ed"])]
    assert times == sorted(times) and 0.8 * len(samples) < 16000 * times[-1] <= len(samples)


def test_replies_tell_partial_from_final_text(server, asr, talk):
    *replies, last = server.transcribe(talk, subtitles=["srt", "vtt"])
    settled = []
    for reply in replies:
        settled += [each["text"] for each in reply["finals"]]
        assert reply["result"].split() == " ".join([*settled, reply["partial"]]).split()
    assert len({reply["partial"] for reply in replies}) > 5
    expected = [each for each in asr.stream().follow([talk]) if each.is_final]
    assert len(expected) >= 3 and settled
    assert settled + [each["text"] for each in last["finals"]] == [x.text for x in expected]
    assert last["result"] == alone(asr, talk)
    finals = [each for reply in [*replies, last] for each in reply["finals"]]
    for kind in ("srt", "vtt"):
        assert [x[kind] for x in finals] == ["".join(subtitles([x], kind)) for x in expected]
        assert last[kind] == "".join(subtitles(expected, kind))


def test_the_reply_to_a_packet_has_the_chunk_that_it_completes(server, asr, clip):
    stream, shown = asr.stream(), ""
    for packet, reply in zip(packets(clip), server.transcribe(clip), strict=False):
        for result in stream.accept(np.frombuffer(packet, "<i2")):
            shown = result.text
        assert reply["result"] == shown
    assert shown


def test_replies_do_not_grow_with_the_stream(server, asr, talk, monkeypatch):
    monkeypatch.setattr(paddlespeech, "SHOWN_SEGMENTS", 1)
    samples = np.tile(talk, 3)
    *replies, last = server.transcribe(samples, 20480)
    assert last["result"] == alone(asr, samples)
    assert max(len(each["result"]) for each in replies) < len(last["result"]) / 2


@pytest.mark.parametrize("size", [333, 2721, 10**6])
def test_packets_may_have_any_size_even_an_odd_one(server, asr, clip, size):
    assert server.transcribe(clip, size)[-1]["result"] == alone(asr, clip)


def test_start_sets_the_rate_and_the_chunk_size(server, asr, clip):
    samples, config = clip, replace(asr.default_config, chunk_size=4)
    *_, partial, last = server.transcribe(samples, chunk_size=4)
    assert last["result"] == alone(asr, samples, config)
    assert partial["chunks"] >= len(samples) // 2560 - 1
    faster = soxr.resample(samples, 16000, 48000)
    assert server.transcribe(faster, sample_rate=48000.0)[-1]["result"] == alone(asr, samples)


def test_hotwords_steer_their_own_stream_alone(server, asr, clip):
    hotwords = [("SIXTY", 15.0)]
    steered = alone(asr, clip, hotwords=hotwords)
    assert server.transcribe(clip, hotwords=hotwords)[-1]["result"] == steered
    assert server.transcribe(clip)[-1]["result"] == alone(asr, clip) != steered


@pytest.mark.parametrize("samples", [0, 100, 160_000])
def test_no_sound_gives_no_text(server, samples):
    last = server.transcribe(np.zeros(samples, "<i2"))[-1]
    assert (last["result"], last["times"]) == ("", [])


def test_an_unknown_signal_gets_paddlespeechs_answer(server):
    with server.connect() as socket:
        for text in ['{"signal": "pause"}', "{}", "[1]", "{", "[" * 100_000, '{"signal": {}}']:
            assert ask(socket, text) == {"status": "ok", "message": "no valid json data"}
        assert start(socket, name="a.wav", nbest=1, hotwords=None)["signal"] == "server_ready"
        assert ask(socket, END)["signal"] == "finished"
        assert close_code(socket) == 1000


@pytest.mark.parametrize(
    ("messages", "complaint"),
    [
        ([b"\0\0"], "start"),
        ([END], "start"),
        (['{"signal": "start"}'] * 2, "started already"),
        ([{"sample_rate": 10}], "sample_rate"),
        ([{"chunk_size": 33}], "chunk_size"),
        ([{"chunk_size": True}], "chunk_size"),
        ([{"subtitles": ["doc"]}], "subtitles"),
        ([{"hotwords": "words.txt"}], "list of phrases"),  # never read as a path
        ([{"hotwords": ["A" * 1000]}], "characters"),
        ([{"hotwords": [["A", float("nan")]]}], "weight"),
        ([{"hotwords": ["\ud800"]}], "hotwords"),
        ([{"hotwords": ["A"] * 1001}], "at most 1000"),
    ],
)
def test_a_mistake_is_named_and_ends_the_stream(server, messages, complaint):
    with server.connect() as socket:
        replies = [start(socket, **x) if isinstance(x, dict) else ask(socket, x) for x in messages]
        assert replies[-1]["status"] == "error" and complaint in replies[-1]["message"]
        assert close_code(socket) == 1008


def test_a_large_message_is_refused(serve):
    with serve(message_bytes=1000).connect() as socket:
        start(socket)
        socket.send(bytes(1001))
        assert close_code(socket) == 1009


def test_an_idle_stream_gets_its_text_and_is_closed(serve, asr, clip):
    server = serve()
    with server.connect() as mute, server.connect() as socket:
        start(socket)
        ask(socket, clip.tobytes())
        server.limit(idle_seconds=0.1)
        last = json.loads(socket.recv(30))
        assert (last["reason"], last["result"]) == ("idle", alone(asr, clip))
        assert close_code(socket) == 1001
        assert "idle" in json.loads(mute.recv(30))["message"]


@pytest.mark.parametrize("message", ['{"signal": "ping"}', b""])
def test_only_audio_keeps_a_stream_open(serve, message):
    server = serve()
    with server.connect() as socket:
        start(socket)
        server.limit(idle_seconds=0.3)
        deadline = time.monotonic() + 30
        with pytest.raises(ConnectionClosed, match="idle"):
            while time.monotonic() < deadline:
                ask(socket, message)


def test_a_shutdown_hears_what_was_sent_already(serve, asr, talk, hold):
    talk = talk[:48000]  # which the system's buffers hold
    server, expected = serve(shutdown_seconds=600), alone(asr, talk)
    release = hold("first_pass")
    with server.connect() as socket:
        start(socket)
        for message in packets(talk, 20480):
            socket.send(message)
        socket.send(END)
        server.listener.should_exit = True
        eventually(lambda: server.service.stopping)
        release.set()
        last = json.loads(list(socket)[-1])
    assert (last["reason"], last["result"]) == ("end", expected)
    assert last["seconds"] == round(len(talk) / 16000, 3)


def test_a_shutdown_does_not_wait_for_a_live_client_to_end(serve):
    server = serve(shutdown_seconds=600)
    with server.connect() as socket:
        start(socket)
        server.listener.should_exit = True
        with pytest.raises(ConnectionClosed, match="shutdown"):
            for _ in range(1000):
                ask(socket, bytes(640))
                time.sleep(0.02)


def test_times_give_way_to_the_final_text(server, asr, clip, monkeypatch):
    """One segment stands for three hours of Chinese."""
    words = [Word("好", number / 4, (number + 1) / 4, 1) for number in range(43_200)]
    final = StreamResult("好" * len(words), True, 0, 10_800, [], words=words)
    monkeypatch.setattr(asr, "second_pass", lambda _: final)
    monkeypatch.setattr(paddlespeech.Conversation, "_new_finals", lambda *_: [])  # sent long ago
    last = server.transcribe(clip, 10**6)[-1]  # this client takes 1 MiB too
    assert last["result"] == final.text and last["times"][-1]["ed"] == 10_800
    assert len(last["times"]) == len(words) - last["times_omitted"] > 20_000


def test_a_fault_is_logged_and_the_client_is_told(server, asr, clip, monkeypatch, caplog):
    monkeypatch.setattr(asr, "first_pass", lambda _: 1 / 0)
    with server.connect() as socket:
        start(socket)
        assert ask(socket, clip.tobytes())["status"] == "error"
        assert close_code(socket) == 1011
    assert "ZeroDivisionError" in caplog.text


@pytest.mark.parametrize("opcode", [0x82, 0x81, 0x8A])
def test_a_flood_of_empty_frames_is_dropped(server, opcode):
    with server.connect() as socket:
        start(socket)
        socket.socket.sendall(bytes([opcode, 0x80, 0, 0, 0, 0]) * 10_000)
        with pytest.raises(ConnectionClosed):
            for _ in range(2000):
                socket.recv(30)


def test_a_burst_of_10_ms_packets_is_no_flood(server):
    with server.connect(max_queue=None) as socket:
        start(socket, sample_rate=8000)
        socket.socket.sendall((b"\x82\xfe\x00\xa0" + bytes(4 + 160)) * 1500)
        socket.send(END)
        assert json.loads(list(socket)[-1])["seconds"] == 15


def test_a_stream_has_a_longest_length(serve, asr, clip):
    with serve(stream_seconds=1).connect() as socket:
        start(socket)
        ask(socket, clip.tobytes())
        last = json.loads(socket.recv(30))
    assert (last["reason"], last["result"]) == ("length", alone(asr, clip))


def test_past_capacity_only_new_clients_are_refused(serve, asr, clip):
    server = serve(streams=1)
    with server.connect() as first, server.connect() as second:
        start(first)
        assert "full" in start(second)["message"]
        assert close_code(second) == 1013
        ask(first, clip.tobytes())
        assert ask(first, END)["result"] == alone(asr, clip)
    eventually(lambda: server.metric("streams") == 0)
    assert server.transcribe(clip)[-1]["result"] == alone(asr, clip)
    assert server.metric("refusals_total", code="1013") == 1


def test_capacity_follows_the_price_and_the_chunk_sizes(serve):
    server = serve()
    server.service.costs.assume(2 * USABLE_SHARE / ASSUMED_OVERHEAD / 8.5, 0)  # chunks a second
    assert server.metric("capacity") == 5
    with ExitStack() as stack:
        sockets = [stack.enter_context(server.connect()) for _ in range(4)]
        sizes = zip(sockets, [4, 8, 16, 16], strict=True)  # 6.25, 3.1 and 1.6 chunks a second
        answers = [start(socket, chunk_size=size)["status"] for socket, size in sizes]
    assert answers == ["ok", "error", "ok", "error"]
    eventually(lambda: server.metric("streams") == 0)
    server.transcribe(np.zeros(32000, "<i2"), chunk_size=2)  # cheap, and soon forgotten
    eventually(lambda: server.metric("capacity") == 5)


@pytest.fixture
def hold(asr, monkeypatch):
    """Makes a method of the model wait until the event that is returned is set."""
    release = threading.Event()

    def hold(name):
        method = getattr(asr, name)
        monkeypatch.setattr(asr, name, lambda x: release.wait(60) and method(x))
        return release

    yield hold
    release.set()


def test_a_second_pass_does_not_hold_up_the_first(server, asr, talk, hold):
    samples = talk[: len(talk) * 2 // 3]
    expected, release = alone(asr, samples), hold("second_pass")
    with server.connect() as socket:
        start(socket)
        replies = [ask(socket, each) for each in packets(samples)]
        assert not any(each["finals"] for each in replies)
        assert len(replies[-1]["partial"]) > 0.8 * len(expected)
        release.set()
        assert ask(socket, END)["result"] == expected


def test_a_client_that_sends_too_fast_is_slowed_not_buffered(server, talk, hold):
    release, sent = hold("first_pass"), []
    with server.connect() as socket:
        start(socket)
        frame = b"\x82\xfe\x80\x00" + bytes(4) + talk.tobytes()[: 2**15]
        socket.socket.settimeout(1)
        with pytest.raises(TimeoutError):
            for _ in range(4096):  # 128 MB, far more than the system's buffers hold
                sent.append(socket.socket.sendall(frame))
        socket.close_socket()
        release.set()
    assert len(sent) < 1024


def test_a_flood_of_silence_takes_turns_with_the_other_streams(server):
    before = server.metric("batch_size_sum")
    server.transcribe(np.zeros(30 * 16000, "<i2"), 10**6)
    assert server.metric("batch_size_sum") - before >= 30 / 0.64 / 3


def test_time_spent_on_a_long_message_is_not_idleness(serve, asr, clip, hold):
    server, expected, release = serve(), alone(asr, clip), hold("first_pass")
    with server.connect() as socket:
        start(socket)
        socket.send(clip.tobytes())
        eventually(lambda: server.metric("batch_size_count"))
        server.service.tick(3600)
        release.set()
        assert "partial" in json.loads(socket.recv(30))
        assert ask(socket, END)["result"] == expected
