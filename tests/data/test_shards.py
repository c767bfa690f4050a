import gzip
import io
import json
import lzma
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
import soundfile

from paddle_u2.audio.reading import read_audio
from paddle_u2.cli.main import main
from paddle_u2.data.features import load_samples
from paddle_u2.data.manifest import read_manifest
from paddle_u2.errors import UserError
from tests.audio.test_reading import RATE, recording
from tests.cli.test_prepare import contents, everything, in_empty_folder, prepare, write

__all__ = ["in_empty_folder"]


def wav(samples=8000):
    file = io.BytesIO()
    soundfile.write(file, np.arange(samples, dtype=np.int16), RATE, format="WAV")
    return file.getvalue()


def shard(name, members):
    Path(name).parent.mkdir(exist_ok=True)
    with tarfile.open(name, "w") as tar:
        for member, data in members:
            info = tarfile.TarInfo(member)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    return Path(name)


def pair(key, samples=8000):
    return [(f"{key}.txt", b"one two"), (f"{key}.wav", wav(samples))]


def corpus(count=23):
    soundfile.write("talk.flac", np.random.default_rng(0).normal(0, 0.1, RATE * count), RATE)
    common = {"feat": "talk.flac", "text": ["zwölf", "twelve"]}
    rows = (
        {"utt": f"é.{n:02}", "utt2spk": f"s{n // 2}", "start": n, "end": n + 0.3 + n / 50, **common}
        for n in range(count)
    )
    write("corpus.jsonl", *map(json.dumps, rows))


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "sph", "mp3", "m4a"])
def test_a_member_sounds_like_its_file(tmp_path, suffix):
    path = recording(tmp_path, suffix)
    members = [*pair("a"), ("b.txt", b"b"), (f"b.{suffix}", path.read_bytes()), *pair("c")]
    _, utterance, _ = read_manifest(shard("a.tar", members))
    np.testing.assert_array_equal(load_samples(utterance, RATE), read_audio(path, RATE))
    assert utterance.duration == pytest.approx(3, abs=0.1)


def test_a_list_and_tars_as_users_make_them(monkeypatch):
    long = "speaker/" + "ü" * 120 + ".1"
    shard("data/my 0.TAR", [("./b.WAV", wav(4000)), *pair(long), ("./._b.wav", b"junk")])
    with tarfile.open("data/my 0.TAR", "a") as tar:
        write("b.txt", "three  four")
        tar.add("b.txt")
        tar.add(".", "folder.wav", recursive=False)
    shard("data/1.tar", [("README", b""), *pair("c"), ("c.json", b"{}")])
    shard("data/2.tar", [])
    write("data/data.list", "my 0.TAR", Path("data/1.tar").absolute(), "2.tar")
    before = contents(".")
    monkeypatch.delattr(soundfile.SoundFile, "read")
    found = [(each.id, each.text, each.duration) for each in read_manifest("data/data.list")]
    assert found == [("b", "three four", 0.25), (long, "one two", 0.5), ("c", "one two", 0.5)]
    assert contents(".") == before


@pytest.mark.parametrize(
    ("members", "change", "message"),
    [
        (pair("b"), gzip.compress, "is compressed"),
        (pair("b"), lzma.compress, "is compressed"),
        (pair("b"), lambda data: data[:5000], "cut off"),
        (pair("b") + pair("c"), lambda data: data[: data.index(b"c.txt")], "cut off"),
        (pair("b") + pair("c"), lambda data: data.replace(b"c.txt", b"d.txt"), "damaged"),
        ([], lambda data: b"", "not a tar"),
        (pair("b")[:1], bytes, "no b.wav"),
        (pair("b")[1:], bytes, "no b.txt"),
        (pair("b") * 2, bytes, "'b'; rename one"),
        (pair("a"), bytes, "'a' is also at data.list:1"),
        ([("b.txt", b"\xff"), ("b.wav", wav())], bytes, "b.txt is not UTF-8"),
    ],
)
def test_a_bad_shard_is_refused_with_its_line(members, change, message):
    shard("0.tar", pair("a"))
    Path("1.tar").write_bytes(change(shard("1.tar", members).read_bytes()))
    Path("data.list").write_text("0.tar\n1.tar\n")
    with pytest.raises(UserError, match=f"data.list:2: .*{message}"):
        read_manifest("data.list")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("gone.tar", "No such file"),
        ("s3://bucket/0.tar", "must be a file"),
        ('{"utt": "a", "feat": "a.tar", "text": "", "member": [5, -1]}', "offset, size"),
    ],
)
def test_a_bad_line_is_refused(line, message):
    write("data.list", line)
    with pytest.raises(UserError, match=f"data.list:1: .*{message}"):
        read_manifest("data.list")


def test_prepare_indexes_shards_in_place_and_leaves_out_a_cut_off_member(capsys):
    shard("0.tar", [("bad.txt", b"one"), ("bad.wav", wav()[:3000]), *pair("a", 1000)])
    shard("1.tar", [member for n in range(20) for member in pair(f"b{n:02}", 1001 + n)])
    write("data.list", "0.tar", "1.tar")
    assert prepare("data.list") == 1
    assert "left out 'bad'" in capsys.readouterr().err
    assert [len(load_samples(each, RATE)) for each in everything()] == list(range(1000, 1021))
    assert not Path("out/shards").exists()


def test_prepare_packs_the_same_corpus_in_shards():
    def facts(utterances):
        ordered = sorted(utterances, key=lambda each: each.id)
        return [(u.id, u.text, u.translation, u.duration, load_samples(u, RATE)) for u in ordered]

    corpus()
    assert prepare("corpus.jsonl") == 0
    expected, speakers = facts(everything()), [each.speaker for each in everything()]
    for size in ("2", "8"):
        assert prepare("corpus.jsonl", "--shard_size", size) == 0
    tars = sorted(Path("out/shards").glob("train*.tar"))
    assert [len(read_manifest(each)) for each in tars] == [8, 8, 3]
    assert len({each.speaker for each in read_manifest("out/manifest.train")[:8]}) > 4
    listed = [each for path in Path("out/shards").glob("*.list") for each in read_manifest(path)]
    np.testing.assert_equal(facts(listed), expected)

    Path("talk.flac").unlink()
    Path("moved").mkdir()
    Path("out").rename("moved/out")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir("moved")
        np.testing.assert_equal(facts(everything()), expected)
        assert [each.speaker for each in everything()] == speakers


def test_stored_features_cannot_be_packed(capsys):
    write("rows", json.dumps({"utt": "a", "feat": "a.npy", "text": "a"}))
    assert prepare("rows", "--shard_size", "5") == 2
    assert "drop --shard_size" in capsys.readouterr().err


def test_a_list_trains_and_decodes_as_the_manifest_of_loose_files_does():
    corpus(8)
    assert prepare("corpus.jsonl", "--shard_size", "3") == 0
    opts = {"n_epoch": 1, "encoder_conf.num_blocks": 1, "train_manifest": "out/shards/train.list"}
    flags = [word for key, value in opts.items() for word in ("--opts", key, str(value))]
    assert main(["train", "--config", "demo", "--data", "out", "--output", "exp", *flags]) == 0
    write("all.list", *Path("out/shards").glob("*.tar"))
    rows = (f"{u.id};talk.flac;{u.start};{u.end};twelve" for u in read_manifest("corpus.jsonl"))
    write("sheet.csv", "ID;File;Start;End;Text", *rows)
    results = []
    for manifest in ("all.list", "corpus.jsonl", "sheet.csv"):
        flags = ["--manifest", manifest, "--result_file", "result.jsonl", "--engine", "eager"]
        assert main(["decode", "--model", "exp", *flags]) == 0
        results.append(sorted(Path("result.jsonl").read_text().splitlines()))
    assert results[0] == results[1] == results[2]
    assert len(results[0]) == 8


def test_paddlespeech_reads_our_shards(paddlespeech_python):
    corpus(8)
    assert prepare("corpus.jsonl", "--shard_size", "9") == 0
    script = """
import zlib, json
from paddlespeech.audio.streamdata.tariterators import tar_file_and_group_iterator as read
rows = read(open("out/shards/train-000000.tar", "rb"))
print(json.dumps([[row["fname"], row["txt"], row["wav"].shape[1]] for row in rows]))
"""
    done = subprocess.run([paddlespeech_python, "-c", script], stdout=subprocess.PIPE, check=True)
    ours = [[u.id, u.text, round(u.duration * RATE)] for u in read_manifest("out/manifest.train")]
    assert json.loads(done.stdout.splitlines()[-1]) == ours
