import contextlib
import itertools
import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import threading

import av
import numpy as np
import pytest
import soundfile
import srt

from paddle_u2.cli.main import main


@pytest.fixture
def yes(shared):
    return shared / "corpora/an4/wav/an4_clstk/fash/an251-fash-b.flac"


@pytest.fixture
def transcribe(reference_model, capsys):
    def run(*words):
        common = ["--model", reference_model, "--num-threads", 1]
        status = main(["transcribe", *map(str, [*common, *words])])
        return status, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--chunk-size", 8, "--left-context-chunks", 2],
        ["--chunk-size", -1],
        ["--chunk-size", "full", "--decoding_method", "attention"],
    ],
)
def test_one_file_gives_its_text_alone(transcribe, yes, flags):
    assert transcribe(yes, *flags)[:2] == (0, "YES\n")


def test_a_bad_file_among_many_is_named_and_the_rest_is_done(transcribe, yes, tmp_path):
    bad, empty = tmp_path / "bad.wav", tmp_path / "empty.wav"
    bad.write_text("not audio")
    soundfile.write(empty, np.zeros(10), 16000)
    status, out, err = transcribe(yes, bad, empty, yes)
    assert (status, out) == (1, f"{yes}\tYES\n{empty}\t\n{yes}\tYES\n")
    assert "bad.wav" in err
    assert transcribe(bad)[:2] == (2, "")


def test_a_model_that_cannot_stream_is_transcribed_offline(
    transcribe, reference_model, yes, tmp_path
):
    folder = shutil.copytree(reference_model, tmp_path / "model", copy_function=shutil.copyfile)
    config = folder / "model.yaml"
    config.write_text(config.read_text().replace("dynamic_chunk: true", "dynamic_chunk: false"))
    flags = ["--model", folder, "--engine", "eager"]
    assert transcribe(yes, *flags)[:2] == (0, "YES\n")
    status, out, err = transcribe(yes, yes, *flags, "--chunk-size", 16)
    assert (status, out, err.count("use_dynamic_chunk")) == (2, "", 1)


def test_text_from_standard_input_comes_before_the_input_ends(reference_model, yes, tmp_path):
    speech, rate = soundfile.read(yes, dtype="int16")
    pause = np.random.default_rng(0).normal(0, 10, 4 * rate).astype(np.int16)
    soundfile.write(tmp_path / "live.wav", np.concatenate([speech, pause, speech]), rate)
    wav = (tmp_path / "live.wav").read_bytes()
    command = [sys.executable, "-m", "paddle_u2", "transcribe", "--model", reference_model, "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        watchdog = threading.Timer(120, process.kill)
        watchdog.daemon = True
        watchdog.start()
        process.stdin.write(wav[: -speech.nbytes])
        process.stdin.flush()
        assert process.stdout.read(3) == b"YES"
        assert process.communicate(wav[-speech.nbytes :])[0] == b" YES\n"
    watchdog.cancel()
    assert process.returncode == 0


def encode(path, samples, codec, rate=48000, video=False):
    with av.open(str(path), "w") as container:
        sound = container.add_stream(codec, rate=rate, layout="mono")
        if video:
            picture = container.add_stream("mpeg4", rate=1, width=16, height=16)
            container.mux(picture.encode(av.VideoFrame(16, 16)) + picture.encode(None))
        frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
        frame.sample_rate = 16000
        container.mux(sound.encode(frame) + sound.encode(None))


@pytest.fixture
def folder(yes, tmp_path):
    """Each file says YES from 2.3 to 2.7 s."""
    speech = soundfile.read(yes, dtype="int16")[0]
    samples = np.concatenate([np.random.default_rng(0).normal(0, 2, 32000), speech]).astype("int16")
    (folder := tmp_path / "in" / "第 一").mkdir(parents=True)
    for name, codec in [("a.mp3", "mp3"), ("a.m4a", "aac"), ("b.opus", "libopus")]:
        encode(folder / name, samples, codec)
    encode(folder.parent / "film.mp4", samples, "aac", video=True)
    soundfile.write(folder.parent / "c.WAV", samples, 16000)
    for name in "notes.txt", "._c.wav":
        (folder.parent / name).write_text("not audio")
    return folder.parent


def test_a_folder_of_any_recordings_gives_words_with_their_times(transcribe, folder):
    status, out, err = transcribe(folder, "--format", "JSON")
    lines = [json.loads(line) for line in out.splitlines()]
    assert (status, len(lines)) == (0, 5) and "listening" not in err
    for line in lines:
        [segment] = line["segments"]
        [word] = segment["words"]
        assert line["text"] == segment["text"] == word["word"] == "YES", line["path"]
        assert (word["start"], word["end"]) == pytest.approx((2.33, 2.8), abs=0.1)


def test_each_recording_gets_its_own_subtitles_and_none_is_overwritten(
    transcribe, folder, tmp_path
):
    (folder / "bad.wav").write_text("not audio")
    assert "--output_dir" in transcribe(folder, "--format", "srt")[2]
    flags = [folder, "--format", "srt", "--output_dir", out := tmp_path / "out"]
    status, printed, err = transcribe(*flags)
    assert (status, printed) == (1, "") and "bad.wav" in err
    written = {str(path.relative_to(out)) for path in out.rglob("*") if path.is_file()}
    assert written == {"c.srt", "film.srt", "第 一/a.mp3.srt", "第 一/a.m4a.srt", "第 一/b.srt"}
    (out / "c.srt").write_text("corrected")
    assert "--overwrite" in transcribe(*flags)[2] and (out / "c.srt").read_text() == "corrected"
    transcribe(*flags, "--overwrite")
    assert [cue.content for cue in srt.parse((out / "c.srt").read_text())] == ["YES"]
    assert "both" in transcribe(*[folder / "c.WAV"] * 2, "--output_dir", out)[2]


def test_odd_names_stay_on_their_line_and_inputs_are_not_replaced(transcribe, yes, tmp_path):
    shutil.copy(yes, tmp_path / os.fsdecode(b"caf\xe9\n.flac"))
    assert transcribe(tmp_path)[1] == f"{tmp_path}/caf\\xe9\\n.flac\tYES\n"
    assert json.loads(transcribe(tmp_path, "--format", "json")[1])["path"].endswith("xe9\n.flac")
    (hotwords := tmp_path / f"{yes.stem}.txt").write_text("no")
    flags = ["--hotwords", hotwords, "--output_dir", tmp_path, "--overwrite"]
    assert "is an input" in transcribe(yes, *flags)[2] and hotwords.read_text() == "no"
    assert transcribe("missing.wav", "--format", "vtt")[:2] == (2, "")


def test_ctrl_c_ends_live_audio_and_keeps_its_text(transcribe, yes, tmp_path, monkeypatch):
    def microphone(source, rate):
        yield soundfile.read(yes, dtype="float32")[0]
        signal.raise_signal(signal.SIGINT)
        yield from itertools.repeat(np.zeros(160, np.float32), 10_000)
        pytest.fail("it went on listening")

    monkeypatch.setattr("paddle_u2.audio.reading.read_blocks", microphone)
    usual = signal.getsignal(signal.SIGINT)
    assert transcribe("-", "--format", "json", "--output_dir", tmp_path)[0] == 130
    assert json.loads((tmp_path / "stdin.json").read_text())["text"] == "YES"
    assert signal.getsignal(signal.SIGINT) is usual


def test_ctrl_c_stops_a_file_even_if_its_decoder_swallows_it(
    transcribe, yes, tmp_path, monkeypatch, in_foreground
):
    def decoder(source, rate):
        with contextlib.suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        yield soundfile.read(yes, dtype="float32")[0]
        pytest.fail("it went on reading")

    monkeypatch.setattr("paddle_u2.audio.reading.read_blocks", decoder)
    assert transcribe(yes, "--output_dir", tmp_path / "texts")[0] == 130
    assert not list((tmp_path / "texts").iterdir())


def test_a_terminal_shows_progress_and_the_results_still_go_to_their_file(reference_model, yes):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "paddle_u2", "transcribe", "--model", reference_model, yes]
    environment = os.environ | {"TERM": "xterm"}
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, env=environment)
    assert done.stdout == b"YES\n" and b"100%" in os.read(ours, 1 << 16)


def test_align_takes_a_text_as_users_save_it(reference_model, folder, capsys):
    def align(data, *flags):
        (folder / "c.txt").write_bytes(data)
        words = ["--model", reference_model, folder / "c.WAV", "--text", folder / "c.txt", *flags]
        return main(["align", *map(str, words)]), *capsys.readouterr()

    status, out, _ = align("\ufeff\r\nYes!\r\n\r\n".encode(), "--format", "ctm")
    name, _, start, _, word, _ = out.split()
    assert (status, name, word, float(start)) == (0, "c", "Yes!", pytest.approx(2.33, abs=0.05))
    assert json.loads(align(b"yes")[1])["segments"][0]["words"][0]["start"] == float(start)
    assert "xmax = 3.0\n" in align(b"yes", "--format", "TextGrid")[1]
    assert "c.txt has no words" in align(b"\n")[2]
    assert "not UTF-8" in align("yes".encode("utf-16"))[2]
