"""Folders as people bring them, through `prepare`."""

import json
import re
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from paddle_u2.data.manifest import read_manifest
from paddle_u2.errors import UserError
from tests.cli.test_prepare import (
    NOISE,
    contents,
    everything,
    in_empty_folder,
    kaldi_folder,
    prepare,
    record,
    splits,
    write,
)

__all__ = ["in_empty_folder"]

PARTS = {"train": "train", "dev": "validation", "test": "test"}


def common_voice():
    for name in ("train", "dev", "test", "validated", "invalidated"):
        record(f"corpus/clips/{name}.mp3")
        write(
            f"corpus/{name}.tsv",
            "client_id\tpath\tsentence_id\tsentence",
            f"s\t{name}.mp3\t7\t{name}",
        )
    write("corpus/clip_durations.tsv", "clip\tduration[ms]")


def hugging_face_with_a_list_in_each_folder():
    for split, name in PARTS.items():
        record(f"corpus/data/{name}/a.wav")
        row = {"file_name": "a.wav", "transcription": split}
        write(f"corpus/data/{name}/metadata.jsonl", json.dumps(row))


def hugging_face_with_one_list():
    for name in PARTS.values():
        record(f"corpus/data/{name}/a.wav")
    rows = (f"data/{name}/a.wav,{split}" for split, name in PARTS.items())
    write("corpus/metadata.csv", "file_name,transcription", *rows)


def nemo():
    record("corpus/talk.wav")
    for n, split in enumerate(PARTS):
        row = {"audio_filepath": "talk.wav", "offset": n / 10, "duration": 0.1, "text": split}
        write(f"corpus/{split}_manifest.json", json.dumps(row))


def wenet():
    record("a.wav")
    for split in PARTS:
        write(f"corpus/{split}/data.list", json.dumps({"key": "a", "wav": "a.wav", "txt": split}))


def text_files():
    for split, name in PARTS.items():
        record(f"corpus/{name}/a.wav")
        write(f"corpus/{name}/a.txt", split)


@pytest.mark.parametrize(
    "corpus",
    [
        common_voice,
        hugging_face_with_a_list_in_each_folder,
        hugging_face_with_one_list,
        nemo,
        wenet,
        text_files,
    ],
)
def test_given_splits_are_kept(corpus):
    corpus()
    assert prepare("corpus") == 0
    assert [[each.text for each in part] for part in splits().values()] == [[n] for n in PARTS]
    with pytest.raises(UserError, match="holds train and dev and test; name one"):
        read_manifest("corpus")


def test_a_test_set_without_transcripts_is_replaced_and_the_report_says_so(capsys):
    for name in "abcd":
        record(f"corpus/{name}.wav")
    write("corpus/train.csv", "path,text", "a,so", "b,so", "c,so")
    write("corpus/train.xlsx", "PK")
    write("corpus/test.csv", "path,text", "d,")
    assert prepare("corpus") == 1
    assert "dev and test split off by recording (too few speakers" in capsys.readouterr().out


def test_a_vocabulary_too_small_is_refused_before_any_audio_is_read(capsys):
    write("sheet.csv", "path,text", "gone.wav,abcdefgh")
    assert prepare("sheet.csv", "--unit_type", "spm", "--vocab_size", "8") == 2
    assert "vocab_size must be at least 12" in capsys.readouterr().err


def speakers_folders():
    for speaker in ("Ana", "Dev", "李 明"):
        for name in ("cafe\u0301.WAV", "b.flac"):
            record(f"corpus/{speaker}/{name}")
        write(f"corpus/{speaker}/café.TXT", "Well, it\u2019s", "3.5% [so]!")
        write(f"corpus/{speaker}/b.flac.txt", "नमस्ते। 你好，世界")
        write(f"corpus/{speaker}/._b.flac", "litter")
    write("corpus/README.txt", "About")
    write("corpus/speakers.csv", "speaker,age", "Ana,30")


def test_text_files_are_split_by_their_folders_and_reported(capsys):
    speakers_folders()
    record("corpus/Ana/untold.wav")
    soundfile.write("corpus/Dev/b.flac", NOISE, 8000)
    soundfile.write("corpus/Dev/talk.flac", np.zeros(201_000), 1000)
    write("corpus/Dev/talk.txt", "on and on")
    assert prepare("corpus") == 1
    assert [len({each.speaker for each in part}) for part in splits().values()] == [1, 1, 1]
    assert (everything()[1].id, everything()[1].text) == ("Ana/café", "Well, it’s 3.5% [so]!")
    report = capsys.readouterr().out
    for fact in [
        "dev and test split off by speaker\n",
        "5 at 16000 Hz, 1 at 8000 Hz",
        "capitals and punctuation (! % , . [ ]",
        "1  it has no transcript",
        "1  it lasts over 200 s",
    ]:
        assert fact in report


def test_plain_text_keeps_words_whole_in_any_script():
    speakers_folders()
    assert prepare("corpus", "--plain_text") == 0
    assert {each.text for each in everything()} == {"well it's 3.5% so", "नमस्ते你好世界"}


@pytest.mark.parametrize("output", ["corpus/data", "corpus/train"])
def test_an_output_inside_the_source_is_not_read_as_more_data(output):
    speakers_folders()
    assert prepare("corpus", "--shard_size", "2", output=output) == 0
    before = contents("corpus")
    assert prepare("corpus", "--shard_size", "2", output=output) == 0
    assert contents("corpus") == before


@pytest.mark.parametrize(
    ("on_disk", "written"),
    [
        ("wavs/LJ001.wav", "LJ001"),
        ("Aufnahmen/Tag 1/a.flac", "a.flac"),
        ("Aufnahmen/1.2.flac", "1.2"),
        ("my audio/a.wav", "my audio\\a.wav"),
        ("e\u0301/a.wav", "é/a.wav"),
        ("é/a.wav", "e\u0301/a.wav"),
    ],
)
def test_recordings_are_found_as_the_disk_has_them(on_disk, written):
    record(f"corpus/{on_disk}")
    write("corpus/metadata.csv", "gone|so|so", f"{written}|so|so")
    assert read_manifest("corpus")[1].source == Path("corpus", on_disk).absolute()


def test_kaldi_is_read_for_decoding_too_but_never_runs_commands():
    kaldi_folder()
    assert len(read_manifest("kaldi")) == len(read_manifest("kaldi/wav.scp")) == 6
    write("kaldi/wav.scp", *(f"u{n} touch ran |" for n in range(6)))
    with pytest.raises(UserError, match=r"wav\.scp:1: this is a command"):
        read_manifest("kaldi")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.csv": "path,text\na.wav,so", "b.tsv": "a.wav\tso"}, "holds a.csv and b.tsv; name one"),
        ({"a.xlsx": "PK"}, "save its sheet as CSV"),
        ({"a.csv": "Datei,Satz\na.wav,so"}, "a.csv:1: found no column names"),
        ({"a.csv": "path,text\na.wav,so\nb.wav,so"}, "a.csv:2: cannot read"),
        ({"a.csv": "path,text\na.wav,so", "x/a.wav": "", "y/a.wav": ""}, "a.csv:2: a.wav could be"),
        ({"train.csv": "a.wav,so", "train.tsv": "a.wav\tso"}, "train.csv and train.tsv; keep one"),
    ],
)
def test_an_ambiguous_folder_gets_one_message(capsys, files, message):
    for name, text in files.items():
        write(f"corpus/{name}", text)
    assert prepare("corpus") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize("source", ["kaldi", "demo"])
def test_a_write_that_the_system_refuses_leaves_what_was_there(source):
    kaldi_folder()
    assert prepare("kaldi") == 0
    if source == "demo":
        shutil.rmtree("out")
    before = contents(".")
    done = subprocess.run(
        [sys.executable, "-B", "-m", "paddle_u2", "prepare", source, "--output", "out"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr
    assert contents(".") == before


def test_ctrl_c_while_the_files_are_swapped_leaves_a_whole_folder(monkeypatch):
    def interrupted(path, target):
        if target == Path("out/manifest.test").absolute():
            monkeypatch.setattr(Path, "replace", replace)
            raise KeyboardInterrupt
        return replace(path, target)

    kaldi_folder()
    assert prepare("kaldi") == 0
    before, replace = contents("out"), Path.replace
    monkeypatch.setattr(Path, "replace", interrupted)
    assert prepare("kaldi") == 130
    assert contents("out") == before


def pairs(*folders, count=2):
    for folder in folders:
        for n in range(count):
            record(f"corpus/{folder}/{n}.wav")
            write(f"corpus/{folder}/{n}.txt", "so")


def test_a_chance_word_in_a_name_drops_no_data(capsys):
    pairs("Interviews", "Reading", "Training session")
    assert prepare("corpus") == 0
    assert len(everything()) == 6
    pairs("Test run")
    assert prepare("corpus") == 2
    assert "Interviews is in no split" in capsys.readouterr().err
    write("corpus/main_study.csv", "path,text", "Reading/0.wav,so")
    write("corpus/training_trials.csv", "path,text", "Reading/1.wav,so")
    assert prepare("corpus") == 2
    assert "main_study.csv and training_trials.csv; name one" in capsys.readouterr().err


def test_data_beside_given_splits_is_named_but_not_common_voice_s_other_lists(capsys):
    common_voice()
    write("corpus/train_5k.tsv", "path\ttext", "train.mp3\tso")
    write("corpus/extra.tsv", "path\ttext", "train.mp3\tso")
    assert prepare("corpus") == 0
    assert "splits: 2 (corpus/extra.tsv, corpus/train_5k.tsv)" in capsys.readouterr().err


def test_a_folder_s_loose_ends_are_named(capsys):
    pairs("Ana", "ana", "bo", "cy")
    write("corpus/bo/orphan.txt", "lost words")
    write("corpus/README.txt", "About")
    Path("corpus/speakers.csv").write_bytes("name,age\nJosé,3\n".encode("cp1252"))
    assert prepare("corpus") == 0
    assert {each.speaker for each in everything()} == {"Ana", "bo", "cy"}
    orphan, sheet = capsys.readouterr().err.splitlines()
    assert orphan == "Text files with no recording: 1 (corpus/bo/orphan.txt)"
    assert sheet.startswith("passing over corpus/speakers.csv:2: this is not UTF-8")


@pytest.mark.parametrize("source", ["corpus", "corpus/sheet.csv"])
def test_a_sheet_s_loose_ends_are_named(capsys, source):
    for name in "abc":
        record(f"corpus/{name}.wav")
    write("corpus/sheet.csv", "path,text,split", "a,so,train", "b,no,dev", "a,so,test")
    assert prepare(source) == 0
    unused, leak = capsys.readouterr().err.splitlines()
    assert re.fullmatch(r"Recordings that are not used: 1 \(.*corpus/c.wav\)", unused)
    assert re.fullmatch(r"In both train and test.*: 1 \(.*corpus/a.wav\)", leak)


@pytest.mark.parametrize("flags", [[], ["--shard_size", "4"]])
@pytest.mark.parametrize("speakers", [1, 6])
def test_more_data_leaves_the_earlier_in_its_splits(speakers, flags):
    def ids():
        return {(each.id, split) for split, part in splits().items() for each in part}

    pairs(*range(speakers), count=5)
    assert prepare("corpus", *flags) == 0
    before = ids()
    pairs(*range(speakers + 12), count=8)
    assert prepare("corpus", *flags) == 0
    assert before < ids()


def test_recordings_are_found_after_a_move_with_their_prepared_folder():
    pairs("ana", "bo", "cy")
    assert prepare("corpus") == 0
    Path("moved").mkdir()
    for name in ("corpus", "out"):
        Path(name).rename(f"moved/{name}")
    assert all(each.source.is_file() for each in read_manifest("moved/out/manifest.test"))
    assert prepare("moved/corpus", output="moved/out") == 0
