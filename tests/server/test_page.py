"""The page, in headless Chromium."""

import base64
import json
import re
from dataclasses import replace

import numpy as np
from playwright.sync_api import expect

from paddle_u2.server.guards import Access
from paddle_u2.streaming.results import final_increments
from paddle_u2.streaming.subtitles import subtitles
from tests.server.clients import alone, as_file

expect.set_options(timeout=60_000)
SPOKEN = "FIFTY ONE FIFTY SIX"  # in `clip`
WATCH_DRAFT = """() => {
    window.drafts = "";
    const note = (all) => all.forEach((x) => (drafts += x.addedNodes[0]?.textContent ?? ""));
    new MutationObserver(note).observe(document.getElementById("draft"), { childList: true });
}"""
DROP = """([data, name]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([Uint8Array.from(atob(data), (x) => x.charCodeAt())], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


def drop(page, data, name="a.wav"):
    expect(page.locator("#choose")).to_be_enabled()
    page.evaluate(DROP, [base64.b64encode(data).decode(), name])


def shown(page):
    expect(page.locator("#status")).to_have_text("Done")
    return " ".join(page.locator("#finals .text").all_text_contents()).strip()


def downloaded(page, kind):
    with page.expect_download() as download:
        page.click(f"#{kind}")
    return download.value.path().read_text()


def test_the_microphones_words_appear(serve, open_page, clip, tmp_path):
    hiss = np.random.default_rng(0).normal(0, 8, 16000).astype("<i2")
    (wav := tmp_path / "speech.wav").write_bytes(as_file(np.concatenate([hiss, clip, hiss])))
    flags = "--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"
    server = serve(Access("127.0.0.1", "secret"))
    address = f"{server.page}#token=secret"
    page = open_page(address, *flags, f"--use-file-for-fake-audio-capture={wav}%noloop")
    page.evaluate(WATCH_DRAFT)
    page.click("#speak")
    expect(page.locator("#delay")).to_have_text(re.compile(r"\d+ ms"))
    expect(page.locator("#finals")).to_contain_text(SPOKEN)
    page.click("#speak")
    assert shown(page) == SPOKEN and page.evaluate("drafts").strip()
    assert SPOKEN in downloaded(page, "srt")
    fetched = page.evaluate("performance.getEntriesByType('resource').map((x) => x.name)")
    assert fetched and all(each.startswith(server.page) for each in fetched)
    assert page.url == server.page


def test_a_dropped_file_is_played_or_uploaded(server, open_page, asr, clip):
    page, samples = open_page(server.page), clip
    page.select_option("#chunk", "4")
    before = server.metric("batch_size_sum")
    drop(page, as_file(samples))
    assert shown(page) == alone(asr, samples, replace(asr.default_config, chunk_size=4))
    assert server.metric("batch_size_sum") - before >= len(samples) // 2560

    page.uncheck("#along")
    drop(page, b"not audio")
    expect(page.locator("#status.error")).to_contain_text("not audio")
    page.set_input_files("#file", {"name": "a", "mimeType": "", "buffer": as_file(clip)})
    finals = list(asr.decode_blocks([clip]))
    assert shown(page) == "".join(final_increments(finals))
    before = server.metric("audio_seconds_total", kind="upload")
    assert downloaded(page, "vtt") == "".join(subtitles(finals, "vtt"))
    assert server.metric("audio_seconds_total", kind="upload") == before


def test_files_that_the_browser_would_spoil_go_to_the_server(server, open_page, clip):
    page = open_page(server.page)
    drop(page, as_file(np.stack([clip, -clip], axis=1)))
    assert shown(page) == SPOKEN
    for kind in ("WAV", "FLAC"):
        data = as_file(clip, kind=kind)
        drop(page, data[: len(data) // 2])
        expect(page.locator("#status.error")).to_contain_text("cut off")
    drop(page, as_file(np.zeros(1600)))
    expect(page.locator("#status")).to_have_text("No speech was heard")


def test_a_lost_connection_keeps_its_subtitles_and_a_phone_has_room(server, open_page, talk):
    page, sockets = open_page(server.page), []
    page.set_viewport_size({"width": 360, "height": 640})
    *replies, last = server.transcribe(talk, subtitles=["srt", "vtt"])
    finals = [each for reply in [*replies, last] for each in reply["finals"]]

    def play_server(socket):
        sockets.append(socket)
        socket.send('{"status": "ok", "signal": "server_ready"}')
        socket.send(json.dumps({"finals": finals, "chunks": 1}))

    page.route_web_socket(re.compile("streaming"), play_server)
    page.reload()
    drop(page, as_file(talk), "Meeting with the sales team, final version " * 3)
    expect(page.locator("#finals li")).to_have_count(len(finals))
    assert page.locator("#transcript").bounding_box()["height"] > 250
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    sockets[0].close()
    assert (downloaded(page, "srt"), downloaded(page, "vtt")) == (last["srt"], last["vtt"])


def test_an_upload_to_a_translator_shows_the_transcript_too(server, open_page):
    page, segment = open_page(server.page), {"text": "EINS", "transcript": "ONE", "start": 0}
    page.route("**/v1/audio/*", lambda route: route.fulfill(json={"segments": [segment]}))
    drop(page, b"what only the server reads")
    assert (shown(page), page.inner_text(".translation")) == ("ONE", "EINS")


def test_text_stays_text_and_corrections_are_marked(server, open_page):
    page, markup = open_page(server.page), "<img/src=x/onerror=alert(1)>"
    expect(page.locator("#status")).to_have_text("Ready")
    final = {"first_pass": "A TOO B 你好", "text": f"A TWO B 你们 {markup}", "translation": markup}
    show = "async (parts) => (await import('/static/transcript.js')).show(...parts)"
    page.evaluate(show, [[final | {"start": 61}], markup, markup + "!"])
    assert page.locator("#transcript img").count() == 0
    assert page.locator("#finals li > *").all_text_contents() == ["1:01", final["text"], markup]
    assert page.locator("#finals ins").all_text_contents() == ["TWO", "们", markup]
    assert [x.get_attribute("data-was") for x in page.locator("#finals del").all()] == ["TOO", "好"]


def test_a_wrong_token_is_explained_and_a_given_one_is_kept(serve, open_page, clip):
    page = open_page(serve(Access("127.0.0.1", "secret")).page)
    drop(page, as_file(clip))
    expect(page.locator("#status.error")).to_contain_text("token")
    page.goto(f"{page.url}#token=secret")  # pasted, which loads nothing
    expect(page.locator("#token")).to_have_value("secret")
    page.reload()
    expect(page.locator("#token")).to_have_value("secret")
