"""The upload endpoints, through the real `openai` package."""

import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
import soxr

from paddle_u2.server import scheduler
from paddle_u2.streaming.results import final_increments
from paddle_u2.streaming.subtitles import subtitles
from tests.server.clients import alone, as_file, eventually

PATH = "/v1/audio/transcriptions"
FORM = "multipart/form-data; boundary=b"
PART = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.wav"\r\n\r\n'


def transcribe(server, file, **options):
    return server.audio().transcriptions.create(model="whisper-1", file=file, **options)


def begin_upload(server, length, body):
    client = socket.create_connection(("127.0.0.1", server.port), 30)
    head = f"Host: localhost\r\nContent-Type: {FORM}\r\nContent-Length: {length}"
    client.sendall(f"POST {PATH} HTTP/1.1\r\n{head}\r\n\r\n".encode() + body)
    return client


def test_every_format(server, asr, talk):
    finals, file = list(asr.decode_blocks([talk])), as_file(talk)
    text = "".join(final_increments(finals))
    assert len(finals) >= 3
    assert transcribe(server, file, prompt="Any text: 你好!", temperature=0.2).text == text
    assert transcribe(server, file, response_format="text") == text + "\n"
    for kind in ("srt", "vtt"):
        assert transcribe(server, file, response_format=kind) == "".join(subtitles(finals, kind))

    both = transcribe(server, file, extra_body={"subtitles": ["srt", "vtt"]})
    assert (both.srt, both.vtt) == tuple("".join(subtitles(finals, x)) for x in ("srt", "vtt"))

    options = {"response_format": "verbose_json", "language": "en"}
    assert transcribe(server, file, **options).words is None
    verbose = transcribe(server, file, timestamp_granularities=["word", "segment"], **options)
    type(verbose).model_validate(verbose.to_dict())  # the client itself checks nothing
    assert (verbose.text, verbose.duration, verbose.language) == (text, len(talk) / 16000, "en")
    assert [(x.start, x.text) for x in verbose.segments] == [(x.start, x.text) for x in finals]
    words = [(x.word, x.start, x.end) for final in finals for x in final.words]
    assert [(x.word, x.start, x.end) for x in verbose.words] == words
    assert len(words) == len(text.split())


def test_the_content_decides_the_format_and_the_name_is_never_used(server, clip, tmp_path):
    stereo = np.stack([soxr.resample(clip, 16000, 44100)] * 2, axis=1)
    file = str(tmp_path / "a.wav"), as_file(stereo, 44100, "FLAC")
    assert transcribe(server, file).text == transcribe(server, as_file(clip)).text != ""
    assert not list(tmp_path.iterdir())


def test_keywords_are_hotwords(server, asr, clip, monkeypatch):
    seen, decode = [], asr.decode_blocks
    monkeypatch.setattr(
        asr,
        "decode_blocks",
        lambda x, hotwords: seen.append(hotwords) or decode(x, hotwords=hotwords),
    )
    assert transcribe(server, as_file(clip), extra_body={"keywords": ["ONE TWO", "GO"]}).text
    assert seen == [["ONE TWO", "GO"]]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"file": b"not audio"}, "cannot read the file: it is not audio"),
        ({"file": b""}, "cannot read the file"),
        ({"file": as_file(np.zeros(32000))[:20000]}, "cut off"),
        ({"response_format": "docx"}, "response_format"),
        ({"stream": True}, "stream"),
        ({"extra_body": {"keywords": ["A"] * 1001}}, "at most 1000"),
        ({"prompt": "a" * 40_000}, "maximum size"),
    ],
)
def test_mistakes_are_openai_errors(server, options, complaint):
    with pytest.raises(openai.BadRequestError, match=complaint) as caught:
        transcribe(server, **{"file": as_file(np.zeros(100)), **options})
    assert caught.value.type == "invalid_request_error"


def test_other_requests_get_that_form_of_error_too(server):
    with pytest.raises(openai.BadRequestError, match="cannot translate"):
        server.audio().translations.create(model="any", file=b"")
    for status, response in [
        (404, server.request("/v1/chat")),
        (405, server.request(PATH)),
        (400, server.request(PATH, "POST", "file=talk.wav")),
        (400, server.request(PATH, "POST", "nonsense", Content_Type=FORM)),
    ]:
        assert response.status == status and json.loads(response.text)["error"]["message"]


def test_a_playlist_opens_no_file_and_no_address(server, clip, tmp_path):
    (path := tmp_path / "private.wav").write_bytes(as_file(clip))
    with socket.create_server(("127.0.0.1", 0)) as trap:
        for target in (path, f"http://127.0.0.1:{trap.getsockname()[1]}/a.ts"):
            hls = f"#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{target}\n#EXT-X-ENDLIST\n"
            for file in ("a.m3u8", hls), ("a.ffconcat", f"ffconcat version 1.0\nfile '{target}'\n"):
                with pytest.raises(openai.BadRequestError, match="not audio"):
                    transcribe(server, (file[0], file[1].encode()))
        trap.setblocking(False)
        with pytest.raises(BlockingIOError):
            trap.accept()


def test_size_and_decoded_length_are_limited(serve):
    server = serve(upload_bytes=10_000, upload_seconds=10)
    with begin_upload(server, 10_001, b"") as client:
        assert client.recv(100).startswith(b"HTTP/1.1 413")  # before any of it is sent
    unstated = iter([PART + bytes(10_001)])
    assert server.request(PATH, "POST", unstated, Content_Type=FORM).status == 413
    with pytest.raises(openai.BadRequestError, match="over 10 s"):
        transcribe(server, as_file(np.zeros(11 * 16000), kind="FLAC"))
    assert transcribe(server, as_file(np.zeros(10 * 16000), kind="FLAC")).text == ""


def test_a_stalled_upload_gives_up_its_place(serve):
    server = serve(uploads=1, idle_seconds=0.2)
    server.listener._drop_quiet_connections = lambda: None  # however slow the headers are
    with begin_upload(server, 1000, PART) as client:
        assert client.recv(100).startswith(b"HTTP/1.1 408")
    server.limit(idle_seconds=60)
    assert transcribe(server, as_file(np.zeros(100))).text == ""


def test_a_long_upload_holds_up_no_stream_and_ends_with_its_client(serve, asr, clip, monkeypatch):
    server, working, release, heard = serve(uploads=1), threading.Event(), threading.Event(), []

    def decode_blocks(blocks, hotwords):
        working.set()
        release.wait(60)
        heard.extend(blocks)
        return []

    monkeypatch.setattr(asr, "decode_blocks", decode_blocks)
    body = PART + as_file(clip) + b"\r\n--b--\r\n"
    with begin_upload(server, len(body), body):
        assert working.wait(30)
        assert server.transcribe(clip)[-1]["result"] == alone(asr, clip)
        with pytest.raises(openai.InternalServerError, match="full") as caught:
            transcribe(server, b"")
        assert caught.value.response.headers["Retry-After"]
    assert server.metric("uploads") == 1  # a round trip, so the server has seen the client go
    release.set()
    eventually(lambda: server.metric("uploads") == 0)
    assert not heard


def test_uploads_at_once_get_their_own_texts(server, asr, clips):
    expected = ["".join(final_increments(asr.decode_blocks([each]))) for each in clips[:6]]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda x: transcribe(server, as_file(x)).text, clips[:6])) == expected


def test_short_uploads_take_turns_too(serve, asr, talk, monkeypatch):
    server, encode, inside, crowds = serve(workers=1), asr.engine.encode, set(), []

    def watched(features):
        inside.add(threading.get_ident())
        time.sleep(0.05)  # room for another to come in
        crowds.append(len(inside))
        inside.remove(threading.get_ident())
        return encode(features)

    monkeypatch.setattr(asr.engine, "encode", watched)
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda _: transcribe(server, as_file(talk)).text, range(4)))
    assert set(crowds) == {1}


def test_an_upload_gives_way_between_its_segments(serve, asr, clip, monkeypatch):
    server, decode = serve(workers=1), asr.decode_blocks
    working, done = threading.Event(), threading.Event()

    def decode_blocks(blocks, hotwords):
        finals = list(decode(blocks))
        while hotwords and not done.wait(0.01):  # results for ever, from audio that has been read
            working.set()
            yield from finals
        yield from finals

    monkeypatch.setattr(asr, "decode_blocks", decode_blocks)
    monkeypatch.setattr(scheduler, "UPLOAD_TURN_SECONDS", 0)
    with ThreadPoolExecutor() as pool:
        endless = pool.submit(transcribe, server, as_file(clip), extra_body={"keywords": ["A"]})
        try:
            assert working.wait(30) and transcribe(server, as_file(clip), timeout=30).text
        finally:
            done.set()
        assert endless.result().text


@pytest.mark.parametrize(("seconds", "signals"), [(0, 1), (600, 2)])
def test_a_shutdown_refuses_the_upload_in_hand_and_leaves_no_file(
    serve, asr, monkeypatch, tmp_path, caplog, seconds, signals
):
    server, working, release = serve(shutdown_seconds=seconds), threading.Event(), threading.Event()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(
        asr, "decode_blocks", lambda blocks, hotwords: [working.set(), release.wait(60)][:0]
    )
    with ThreadPoolExecutor() as pool:
        upload = pool.submit(transcribe, server, as_file(np.zeros(10**6)))
        assert working.wait(30) and not list(tmp_path.iterdir())
        for _ in range(signals):
            server.listener.handle_exit(2, None)
        error = upload.exception(30)
        release.set()
    assert (error.status_code, error.type) == (503, "server_error") and "stopping" in str(error)
    assert not caplog.records
