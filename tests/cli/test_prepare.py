import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import kaldiio
import numpy as np
import pytest
import soundfile

from paddle_u2.audio.cmvn import read_cmvn
from paddle_u2.audio.reading import read_audio
from paddle_u2.cli.main import main
from paddle_u2.data import survey
from paddle_u2.data.manifest import read_manifest
from paddle_u2.data.prepared import PreparedData
from paddle_u2.errors import UserError
from paddle_u2.text.tokenizer import Tokenizer

NOISE = np.random.default_rng(0).normal(0, 300, 8000).astype(np.int16)
LOCAL = Path(__file__).parents[2] / "local"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, *lines):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes("".join(f"{line}\r\n\r\n" for line in lines).encode("utf-8-sig"))


def record(name, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(name, NOISE, 16000, **options)


def kaldi_folder(folder="kaldi", count=6):
    for n in range(count):
        record(f"my wavs/{n}.wav")
    write(f"{folder}/wav.scp", *(f"u{n}\tmy wavs/{n}.wav" for n in range(count)))
    write(f"{folder}/text", *(f"u{n}  one two" for n in range(count)))
    write(f"{folder}/utt2spk", *(f"u{n} s{n // 2}" for n in range(count)))


def prepare(source, *flags, output="out"):
    return main(["prepare", str(source), "--output", output, *flags])


def run_script(name, source):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run([LOCAL / name, source, "out"], env=os.environ | {"PATH": path}, check=True)


def splits(folder="out"):
    return {name: read_manifest(path) for name, path in PreparedData.open(folder).manifests.items()}


def everything():
    return sorted((each for part in splits().values() for each in part), key=lambda each: each.id)


def tokenizer():
    data = PreparedData.open("out")
    return Tokenizer.load(data.unit_type, data.vocab, data.spm_model)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def test_several_processes_prepare_what_one_does(monkeypatch):
    kaldi_folder(count=12)
    Path("my wavs/5.wav").write_bytes(b"no sound")
    assert prepare("kaldi") == 1
    alone = contents("out")
    assert b"u5" in alone[Path("out/left_out.txt")]
    for name, value in {"SHARE": 2, "UTTERANCES_A_WORKER": 1, "core_count": lambda: 2}.items():
        monkeypatch.setattr(survey, name, value)
    shutil.rmtree("out")
    assert prepare("kaldi") == 1
    assert contents("out") == alone


def test_an4_equals_what_paddlespeech_prepared(shared, reference_model):
    run_script("an4.sh", shared / "corpora/an4")
    theirs = reference_model / "data"
    assert Path("out/vocab.txt").read_text() == (theirs / "lang_word/vocab.txt").read_text()
    for name, ours in splits().items():
        rows = [
            sorted((u.id, u.source.resolve(), u.text, u.speaker, u.duration) for u in part)
            for part in (ours, read_manifest(theirs / f"manifest.{name}"))
        ]
        assert rows[0] == rows[1]
    cmvn, expected = read_cmvn("out/mean_std.json"), read_cmvn(theirs / "mean_std.json")
    np.testing.assert_allclose([cmvn.mean, cmvn.istd], [expected.mean, expected.istd], rtol=1e-3)


def test_an4_as_published_in_sphere_and_raw_files():
    record("an4/wav/c/s/a.sph", format="NIST")
    record("an4/wav/c/s/b.raw", subtype="PCM_16", endian="BIG")
    record("an4/wav/c/s/c.raw", subtype="PCM_16", endian="LITTLE")
    for n in range(101):
        Path(f"an4/wav/c/s/{n}.sph").symlink_to("a.sph")
    for split, ids in {"train": range(101), "test": "abc"}.items():
        write(f"an4/etc/an4_{split}.fileids", *(f"c/s/{id}" for id in ids))
        write(f"an4/etc/an4_{split}.transcription", *(f"<s> GO </s> ({id})" for id in ids))
    assert prepare("an4") == 0
    assert list(map(len, splits().values())) == [1, 100, 3]
    assert tokenizer().tokens == ["<blank>", "<unk>", "GO", "<eos>"]
    for utterance in splits()["test"]:
        np.testing.assert_array_equal(read_audio(utterance.source, 16000) * 32768, NOISE)


def test_librispeech_parts_are_joined():
    for speaker, part in enumerate(["train-clean-100", "train-other-500", "dev-clean", "test"]):
        record(f"libri/{part}/{speaker}/9/{speaker}-9-0.FLAC")
        write(f"libri/{part}/{speaker}/9/{speaker}-9.trans.txt", f"{speaker}-9-0 IT'S HERE")
    run_script("librispeech.sh", "libri")
    assert [[u.speaker for u in part] for part in splits().values()] == [["0", "1"], ["2"], ["3"]]
    pieces = tokenizer()
    assert (pieces.unit_type, pieces.decode(pieces.encode("IT'S HERE"))) == ("spm", "IT'S HERE")


def test_demo_covers_both_targets_and_can_be_moved():
    assert prepare("demo", output="demo") == 0
    Path("demo").rename("out")
    words = tokenizer()
    assert words.unit_type == "word"
    for each in splits()["train"]:
        assert each.source.is_file()
        assert words.decode(words.encode(each.translation)) == each.translation
        assert words.unk not in words.encode(each.text)


def test_one_kaldi_folder_is_split_by_speaker():
    kaldi_folder()
    assert prepare("kaldi") == 0
    assert [len({each.speaker for each in part}) for part in splits().values()] == [1, 1, 1]
    assert [(each.text, each.duration) for each in everything()] == [("one two", 0.5)] * 6
    assert tokenizer().tokens == ["<blank>", "<unk>", "<space>", *"enotw", "<eos>"]


def test_kaldi_s_copies_of_train_are_not_joined_and_test_words_stay_unknown(capsys):
    for folder in ["train", "train_sp", "dev", "test"]:
        kaldi_folder(f"data/{folder}", 2)
    write("data/test/text", "u0 three", "u1 one")
    assert prepare("data", "--unit_type", "word") == 0
    assert list(map(len, splits().values())) == [2, 2, 2]
    assert "Not in the vocabulary: 1, in 1 places: three" in capsys.readouterr().out


def test_kaldi_segments():
    kaldi_folder(count=3)
    write("kaldi/wav.scp", "r my wavs/0.wav")
    write("kaldi/segments", "u0 r 0 0.1", "u1 r 0.1 0.3", "u2 r 0.25 -1")
    assert prepare("kaldi") == 0
    times = [(each.start, each.end, each.duration) for each in everything()]
    assert times == [(0, 0.1, 0.1), (0.1, 0.3, 0.2), (0.25, None, 0.25)]


def test_kaldi_features_give_their_own_cmvn():
    kaldi_folder()
    Path("kaldi/wav.scp").unlink()
    matrix = np.random.default_rng(0).normal(size=(29, 83))
    kaldiio.save_ark("f.ark", {f"u{n}": matrix for n in range(6)}, scp="kaldi/feats.scp")
    assert prepare("kaldi") == 0
    assert {each.duration for each in everything()} == {0.29}
    np.testing.assert_allclose(read_cmvn("out/mean_std.json").mean, matrix.mean(0), atol=1e-6)


def test_commands_run_only_on_request(capsys):
    kaldi_folder()
    write("kaldi/wav.scp", *(f"u{n} touch ran; cat 'my wavs/{n}.wav' |" for n in range(6)))
    assert prepare("kaldi") == 2
    assert "wav.scp:1: this is a command" in capsys.readouterr().err
    assert not Path("ran").exists()
    Path("my wavs/5.wav").unlink()
    assert prepare("kaldi", "--run_commands") == 1
    assert "wav.scp:11: the command failed" in capsys.readouterr().err
    assert [each.duration for each in everything()] == [0.5] * 5


@pytest.mark.parametrize(
    ("name", "lines", "message"),
    [
        ("text", ["u0 a", "u0 b"], "text:3: the id 'u0' is also at kaldi/text:1"),
        ("text", ["u9 a"], "text:1: 'u9' has no line in wav.scp"),
        ("text", ["u0", "u2", "u4"], "every training transcript is empty"),
        ("segments", ["u0 u0 2 1"], "segments:1: expected"),
        ("segments", ["u0 u0 0 1"], "text:3: 'u1' has no line in segments"),
    ],
)
def test_kaldi_mistakes_are_named_and_leave_nothing(capsys, name, lines, message):
    kaldi_folder()
    write(f"kaldi/{name}", *lines)
    assert prepare("kaldi") == 2
    assert message in capsys.readouterr().err
    assert not Path("out").exists()


def test_manifests_in_a_folder_or_alone():
    kaldi_folder(count=12)
    assert prepare("kaldi", output="first") == 0
    Path("first/manifest.dev").rename("first/manifest.dev.raw")
    assert prepare("first") == 0
    assert splits()["dev"] == read_manifest("first/manifest.dev.raw")
    assert prepare("first/manifest.train", "--overwrite") == 0
    assert set(everything()) == set(read_manifest("first/manifest.train"))


def test_bad_recordings_are_named_and_the_rest_is_done(capsys):
    kaldi_folder(count=12)
    Path("my wavs/0.wav").unlink()
    Path("my wavs/2.wav").write_text("not audio")
    Path("my wavs/4.wav").write_bytes(Path("my wavs/4.wav").read_bytes()[:9000])
    soundfile.write("my wavs/6.wav", NOISE[:99], 16000)
    assert prepare("kaldi") == 1
    report, log = capsys.readouterr()
    assert all(f"left out 'u{n}'" in log and f"/{n}.wav" in log for n in (0, 2, 4, 6))
    assert "Left out: 4, listed in out/left_out.txt" in report
    assert "1  No such file or directory" in report
    assert Path("out/left_out.txt").read_text() == log
    assert len(everything()) == 8


def test_repeating_gives_the_same_and_spares_other_files():
    kaldi_folder()
    assert prepare("kaldi") == 0
    write("out/notes.txt", "mine")
    before = contents("out")
    assert prepare("kaldi", "--unit_type", "spm") == 0
    assert prepare("kaldi") == 0
    assert contents("out") == before


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError("No space left on device")])
def test_a_failed_run_leaves_the_old_result_and_can_be_repeated(monkeypatch, failure):
    def fail(*_):
        raise failure

    kaldi_folder()
    write("kaldi/wav.scp", *(f"u{n} cat 'my wavs/{n}.wav' |" for n in range(6)))
    for _ in ("into a new folder", "over a result"):
        before = contents("out")
        with monkeypatch.context() as patch:
            patch.setattr(Tokenizer, "save", fail)
            assert prepare("kaldi", "--run_commands", "--unit_type", "word") in (2, 130)
        assert contents("out") == before
        assert prepare("kaldi", "--run_commands") == 0


@pytest.mark.parametrize(
    ("source", "output", "message"),
    [
        ("out", "out", "holds the source"),
        ("out/manifest.train", "out/.", "holds the source"),
        ("kaldi", "my wavs", "not made by prepare"),
        ("kaldi", "my wavs/0.wav", "not made by prepare"),
        ("kaldi", "foreign", "not ours"),
        ("my wavs", "new", "no data in a known layout"),
        ("kaldi/text", "out", "add --overwrite"),
        ("nowhere", "new", "does not exist"),
    ],
)
def test_refusals_change_nothing(capsys, source, output, message):
    kaldi_folder()
    write("foreign/dataset.json", "[]")
    assert prepare("kaldi") == 0
    before = contents(".")
    assert prepare(source, output=output) == 2
    assert message in capsys.readouterr().err
    assert contents(".") == before


def test_a_newer_format_is_refused():
    write("out/dataset.json", json.dumps({"format_version": 2}))
    with pytest.raises(UserError, match="format_version 2"):
        PreparedData.open("out")
