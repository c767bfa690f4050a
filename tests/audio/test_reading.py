import functools
import http.server
import io
import os
import socket
import struct
import sys
import tempfile
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from paddle_u2.audio.mixing import mix_down
from paddle_u2.audio.reading import audio_duration, read_audio, read_blocks
from paddle_u2.audio.samples import as_float
from paddle_u2.errors import UserError

RATE = 16000
CODECS = {"m4a": "aac", "mp3": "libmp3lame", "webm": "libopus", "mkv": "flac"}


def chirp(rate=RATE, seconds=3.0):
    """A rising tone that fades in and out: no two parts of it are alike."""
    time = np.arange(round(rate * seconds)) / rate
    return 0.4 * np.sin(np.pi * time / seconds) * np.sin(2 * np.pi * (200 + 100 * time) * time)


PCM = np.round(chirp() * 32768).astype(np.int16)
MONO = PCM / np.float32(32768)


def save(path, samples=PCM, rate=RATE, **options):
    soundfile.write(path, samples, rate, **options)
    return path


def encode(path, **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(CODECS[path.suffix[1:]], rate=RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(PCM[None], format="s16", layout="mono")
        frame.rate, frame.pts = RATE, 0
        container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def recording(folder, suffix):
    path = folder / f"a.{suffix}"
    if suffix in CODECS:
        return encode(path, **({"movflags": "faststart"} if suffix == "m4a" else {}))
    return save(path, format={"sph": "NIST"}.get(suffix))


def piped_wav(size):
    wav = io.BytesIO()
    soundfile.write(wav, PCM, RATE, format="WAV")
    data, stated = wav.getvalue(), struct.pack("<I", size)
    return data[:4] + stated + data[8:40] + stated + data[44:]


def relative_error(samples, expected):
    return np.linalg.norm(samples[: len(expected)] - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_every_sample_format_gives_the_same_samples(tmp_path, subtype):
    samples = read_audio(save(tmp_path / "录音 1.WAV", MONO, subtype=subtype), RATE)
    assert samples.dtype == np.float32
    np.testing.assert_array_equal(samples, MONO)


@pytest.mark.parametrize("rate", [8000, 22050, 44100, 48000])
def test_other_rates_are_resampled(tmp_path, rate):
    samples = read_audio(save(tmp_path / "a.wav", chirp(rate), rate), RATE)
    np.testing.assert_allclose(samples, MONO, atol=1e-3)


@pytest.mark.parametrize("suffix", ["flac", "sph", "ogg", *CODECS])
def test_containers(tmp_path, suffix):
    path = recording(tmp_path, suffix)
    samples = read_audio(path, RATE)
    assert relative_error(samples, MONO) < 0.15
    assert audio_duration(path) == pytest.approx(3, abs=0.1)
    np.testing.assert_array_equal(np.concatenate(list(read_blocks(path, RATE))), samples)


@pytest.mark.parametrize("suffix", ["wav", "flac", "m4a", "mp3"])
@pytest.mark.parametrize("start", [0.25, 1.75])
def test_a_segment_is_that_part_of_the_whole(tmp_path, suffix, start):
    path = recording(tmp_path, suffix)
    expected = read_audio(path, RATE)[int(start * RATE) : int(2.5 * RATE)]
    np.testing.assert_allclose(read_audio(path, RATE, start, 2.5), expected, atol=2e-3)


def test_a_segment_may_overshoot_a_little_but_not_lie_outside(tmp_path):
    path = save(tmp_path / "a.wav")
    assert len(read_audio(path, RATE, 2, 3.2)) == len(read_audio(path, RATE, 2)) == RATE
    for start, end in [(2, 9), (4, 4.1), (2, 1), (-1, 1)]:
        with pytest.raises(UserError, match=r"a\.wav.*segment"):
            read_audio(path, RATE, start, end)


@pytest.mark.parametrize("gains", [(1, 1), (1, 0), (0, 1), (1, -1), (0, 0, 1, 0, 0, 0)])
def test_channels_mix_to_the_level_of_the_speech(tmp_path, gains):
    path = save(tmp_path / "a.wav", np.outer(PCM, gains).astype(np.int16))
    np.testing.assert_array_equal(read_audio(path, RATE), MONO)


def test_each_side_of_a_call_keeps_its_level_over_the_other_side_s_hiss(tmp_path):
    call = np.random.default_rng(0).normal(0, 1e-3, (2 * len(MONO), 2))
    call[: len(MONO), 0] += MONO
    call[len(MONO) :, 1] += MONO
    samples = read_audio(save(tmp_path / "a.wav", call), RATE)
    assert relative_error(samples, np.tile(MONO, 2)) < 0.01


@given(st.lists(st.integers(0, 3000), max_size=6))
def test_mixing_does_not_depend_on_where_blocks_are_cut(cuts):
    stereo = np.random.default_rng(0).normal(0, 0.1, (3000, 2)).astype(np.float32)
    whole = np.concatenate(list(mix_down([stereo], RATE)))
    pieces = np.concatenate(list(mix_down(np.split(stereo, sorted(cuts)), RATE)))
    np.testing.assert_array_equal(pieces, whole)


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0xFFFFFFFF])
def test_a_wav_from_a_pipe_has_no_true_length_in_its_header(tmp_path, size):
    path = tmp_path / "a.wav"
    path.write_bytes(piped_wav(size))
    np.testing.assert_array_equal(read_audio(path, RATE), MONO)
    np.testing.assert_array_equal(read_audio(path, RATE, 1, 2), MONO[RATE : 2 * RATE])
    assert audio_duration(path) == 3


def test_tags_between_and_after_an_mp3_s_frames_are_passed_over(tmp_path):
    path = recording(tmp_path, "mp3")
    tag = b"LYRICSBEGIN" + b"la " * 300 + b"TAG" + bytes(125)
    path.write_bytes((path.read_bytes() + tag) * 2)
    samples = read_audio(path, RATE)
    assert relative_error(samples, MONO) < 0.15
    assert len(samples) / RATE == pytest.approx(6, abs=0.25)


def test_tags_that_are_not_utf8_do_no_harm(tmp_path):
    path = recording(tmp_path, "m4a")
    expected = read_audio(path, RATE)
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", "录音".encode("gbk")))
    np.testing.assert_array_equal(read_audio(path, RATE), expected)


def test_list_chunks_are_not_heard(tmp_path):
    path = save(tmp_path / "a.wav")
    data, chunk = path.read_bytes(), b"LIST\x10\0\0\0INFOISFT\4\0\0\0abc\0"
    body = data[8:36] + chunk + data[36:] + chunk
    path.write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    np.testing.assert_array_equal(read_audio(path, RATE), MONO)


@pytest.mark.parametrize("shape", [(0,), (0, 2), (5,), (5, 2), (8000, 2)])
def test_silence_and_next_to_nothing_are_not_errors(tmp_path, shape):
    path = save(tmp_path / "a.wav", np.zeros(shape), 8000)
    np.testing.assert_array_equal(read_audio(path, RATE), np.zeros(2 * shape[0]))
    assert audio_duration(path) == shape[0] / 8000


@pytest.mark.parametrize("suffix", ["wav", "aiff", "flac", "sph", "ogg", *CODECS])
def test_a_cut_off_file_is_named(tmp_path, suffix):
    path = recording(tmp_path, suffix)
    if suffix == "ogg":  # enough for the cut to fall after the codebooks
        save(path, np.tile(PCM, 5))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(UserError, match=rf"a\.{suffix}: it is cut off"):
        read_audio(path, RATE)


@pytest.mark.parametrize("name", ["a.wav", "a.mp3", "a.raw", "a.au"])
@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>\n" * 99, b"RIFF"])
def test_what_is_not_audio_is_named_and_nothing_is_printed(tmp_path, capfd, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=f"{name}: it "):
        read_audio(tmp_path / name, RATE)
    assert capfd.readouterr().err == ""


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(UserError, match=r"a\.wav: No such file"):
        read_audio(tmp_path / "a.wav", RATE)
    with pytest.raises(UserError, match="Is a directory"):
        audio_duration(tmp_path)


@pytest.mark.parametrize("value", [np.nan, np.inf, 20000.0])
def test_samples_that_cannot_be_sound_are_refused(tmp_path, value):
    path = save(tmp_path / "a.wav", np.append(MONO, value), subtype="FLOAT")
    with pytest.raises(UserError, match=r"a\.wav: float samples must lie in"):
        read_audio(path, RATE)


def test_as_float_goes_by_dtype():
    np.testing.assert_array_equal(as_float(np.array([-32768, 16384], np.int16)), [-1, 0.5])
    assert as_float(PCM).dtype == as_float(chirp()).dtype == np.float32
    with pytest.raises(UserError, match="int32"):
        as_float(PCM.astype(np.int32))


@pytest.mark.parametrize("name", ["list.m3u8", "list.ffconcat", "list.wav"])
def test_a_playlist_opens_neither_a_file_nor_an_address(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    recording(tmp_path, "mp3")
    hls = "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{}\n#EXT-X-ENDLIST\n"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/a.mp3"
        for text in hls.format("a.mp3"), hls.format(address), "ffconcat version 1.0\nfile a.mp3\n":
            (tmp_path / name).write_text(text)
            with pytest.raises(UserError, match="not audio"):
                list(read_blocks(name, RATE))
        with pytest.raises(UserError, match="No such file"):
            read_audio(address, RATE)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_an_address_that_the_user_gives_is_read(tmp_path):
    path = save(tmp_path / "a.wav", np.outer(chirp(44100), [1, 0.5]), 44100)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        try:
            samples = np.concatenate(list(read_blocks(f"{address}/a.wav", RATE)))
            with pytest.raises(UserError, match=r"b\.wav.*404"):
                list(read_blocks(f"{address}/b.wav", RATE))
        finally:
            server.shutdown()
    np.testing.assert_array_equal(samples, read_audio(path, RATE))


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3"])
def test_standard_input_is_heard_before_it_ends(tmp_path, monkeypatch, suffix):
    path = recording(tmp_path, suffix)
    data = piped_wav(0) if suffix == "wav" else path.read_bytes()
    early = 44 + RATE if suffix == "wav" else len(data) - 100  # half a second of WAV
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin, ThreadPoolExecutor() as pool:
        monkeypatch.setattr(sys, "stdin", stdin)
        blocks = read_blocks("-", RATE)
        with os.fdopen(writing, "wb", buffering=0) as pipe:
            first = pool.submit(next, blocks)
            pipe.write(data[:early])
            heard = [first.result(timeout=10)]
            rest = pool.submit(list, blocks)
            pipe.write(data[early:])
        samples = np.concatenate(heard + rest.result())
    expected = read_audio(path, RATE)
    np.testing.assert_array_equal(samples[: len(expected)], expected)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24"])
def test_a_named_pipe_gives_what_the_file_gives(tmp_path, subtype):
    path = save(tmp_path / "a.wav", np.outer(chirp(44100), [0.3, 1, 0]), 44100, subtype=subtype)
    data, chunk = path.read_bytes(), b"note\3\0\0\0abc\0"
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        pool.submit(pipe.write_bytes, data[:36] + chunk + data[36:] + chunk)
        np.testing.assert_array_equal(read_audio(pipe, RATE), read_audio(path, RATE))


def test_blocks_of_a_long_file_need_little_memory(tmp_path):
    path = save(tmp_path / "a.wav", np.tile(PCM, 60), 8000)
    tracemalloc.start()
    count = sum(map(len, read_blocks(path, RATE)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 120 * len(PCM)
    assert peak < 4 * count / 5


@pytest.mark.parametrize("kind", ["WAV", "MP3"])
def test_an_open_file_is_read_from_its_start_and_stays_open(tmp_path, kind):
    soundfile.write(path := tmp_path / "a", chirp(), RATE, format=kind)
    with tempfile.SpooledTemporaryFile(2**20) as file:
        file.write(path.read_bytes())
        for _ in range(2):
            samples = np.concatenate([*read_blocks(file, RATE)])
            assert np.array_equal(samples, read_audio(path, RATE))
