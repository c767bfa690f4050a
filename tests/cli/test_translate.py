"""`translate`, and `decode` on translations, with tiny random models."""

import html
import json
import subprocess
import sys

import kaldiio
import numpy as np
import pytest
import soundfile

from paddle_u2 import StreamingST
from paddle_u2.cli.main import main
from paddle_u2.data.corpora.demo import SAMPLE_RATE, demo_clips
from tests.random_models import BINS, make_config, noise, save_model

WORDS_FROM_AUDIO = {
    "unit_type": "word",
    "preprocess_config": {"process": [{"type": "fbank_kaldi", "n_mels": BINS}]},
}
PADDLESPEECH_DECODE_YAML = """
batch_size: 1
error_rate_type: char-bleu
decoding_method: fullsentence
word_reward: 0.7
maxlenratio: 0.3
decoding_chunk_size: -1
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("translate")
    joint = {"decoder": "transformer", "loss": {"asr_weight": 0.5}, "num_blocks": 1}
    save_model(make_config(**joint) | WORDS_FROM_AUDIO, folder / "joint")
    save_model(make_config(**joint, causal=False) | WORDS_FROM_AUDIO, folder / "offline")
    save_model(make_config() | WORDS_FROM_AUDIO, folder / "recogniser")
    soundfile.write(folder / "a.wav", next(iter(demo_clips("dev")))[:SAMPLE_RATE], SAMPLE_RATE)

    matrices = {f"u{n}": noise(90 - 9 * n, BINS) for n in range(5)}
    kaldiio.save_ark(str(folder / "feats.ark"), matrices, scp=str(folder / "feats.scp"))
    with (folder / "manifest").open("w") as file:
        for name, place in map(str.split, (folder / "feats.scp").read_text().splitlines()):
            source = {"name": "input1", "feat": place, "shape": matrices[name].shape}
            targets = [
                {"name": "target1", "text": "a b c d e f g h i"},
                {"name": "target2", "text": "e"},
            ]
            print(json.dumps({"utt": name, "input": [source], "output": targets}), file=file)
    return folder


@pytest.fixture
def run(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, *flags, model="joint"):
        if command == "decode":
            flags = ["--manifest", folder / "manifest", "--result_file", "out.jsonl", *flags]
        common = ["--model", folder / model, "--engine", "eager", "--num_threads", 1]
        return main([command, *map(str, [*common, "--beam_size", 2, *flags])])

    return run


def read_rows(path):
    return list(map(json.loads, path.read_text().splitlines()))


def test_paddlespeechs_settings_and_ark_manifest_give_its_files(run, tmp_path, capsys):
    (tmp_path / "decode.yaml").write_text(PADDLESPEECH_DECODE_YAML)
    assert run("decode", "--decode_cfg", "decode.yaml") == 0
    rows, [summary] = read_rows(tmp_path / "out.jsonl"), read_rows(tmp_path / "out.bleu")
    assert [list(row) for row in rows] == [["utt", "ref", "hyp"]] * 5
    assert rows[0]["ref"] == "a b c d e f g h i"
    assert [len(row["hyp"].split()) for row in rows] == [6, 5, 5, 5, 5]
    assert summary["bleu_type"] == "char-bleu"
    assert summary["BLEU"] == summary["scores"]["char-bleu"] > 0
    assert (summary["decode_method"], summary["num_examples"]) == ("fullsentence", 5)
    assert summary["laal_ms"] == pytest.approx(720)
    assert summary["signatures"]["chrf"] in capsys.readouterr().out

    assert run("decode", "--decode_cfg", "decode.yaml", "--decoding_method", "attention") == 0
    assert read_rows(tmp_path / "out.jsonl")[0]["refs"] == ["e"]
    assert "wer" in read_rows(tmp_path / "out.err")[0]


def test_chunk_sizes_give_a_table_and_a_plot(run, tmp_path, capsys):
    simultaneous = ["--decoding_method", "simultaneous", "--agreement", 1]
    assert (
        run("decode", *simultaneous, "--chunk-size", "full,4", "--error_rate_type", "char-bleu")
        == 0
    )
    full, chunked = (line.split() for line in capsys.readouterr().out.splitlines()[2:4])
    assert full[:2] == ["full", "720"] and chunked[0] == "4" and float(chunked[1]) < 400
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")
    assert run("decode", *simultaneous) == 0
    assert capsys.readouterr().out.splitlines()[2].split()[0] == "16"


def test_workers_write_one_file_with_each_utterance_once(run, folder, tmp_path):
    manifest = tmp_path / "manifest"
    missing = json.dumps({"utt": "gone", "feat": "gone.npy", "text": ["a", "b"]})
    manifest.write_text((folder / "manifest").read_text().replace("\n", f"\n{missing}\n", 1))
    assert run("decode", "--manifest", manifest) == 1
    flags = f"--model {folder}/joint --manifest {manifest} --result_file two.jsonl --engine eager"
    command = [sys.executable, "-m", "paddle_u2", "decode", *flags.split(), "--beam_size", "2"]
    done = subprocess.run([*command, "--nproc", "2"], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout.count("6 utterances")) == (1, 1), done.stderr
    assert done.stderr.count("gone is not decoded") == 1
    assert read_rows(tmp_path / "two.jsonl") == read_rows(tmp_path / "out.jsonl")
    assert read_rows(tmp_path / "two.bleu")[0]["failed"] == ["gone"]


def test_a_file_gives_its_translation_beside_its_transcript(run, folder, capsys):
    model = StreamingST.from_pretrained(
        folder / "joint", engine="eager", beam_size=2, num_threads=1
    )
    [result] = model.decode_file(folder / "a.wav")
    assert result.text and result.transcript
    assert run("translate", folder / "a.wav") == 0
    assert capsys.readouterr().out == f"{result.text}\t{result.transcript}\n"

    assert run("translate", folder / "a.wav", "--format", "vtt") == 0
    header, *cues = capsys.readouterr().out.strip().split("\n\n")
    shown = " ".join(line for cue in cues for line in cue.split("\n")[1:])
    assert (header, html.unescape(shown)) == ("WEBVTT", result.text)

    assert run("translate", "--no-transcript", "missing.wav", folder / "a.wav") == 1
    printed = capsys.readouterr()
    assert printed.out == f"{folder / 'a.wav'}\t{result.text}\n" and "missing.wav" in printed.err


def test_standard_input_is_simultaneous(run, folder, tmp_path, monkeypatch, capsys):
    (tmp_path / "small.yaml").write_text("{decoding_chunk_size: 2, agreement: 1}")
    flags = ["--decode_cfg", "small.yaml", "--no_transcript"]
    assert run("translate", folder / "a.wav", *flags) == 0
    assert run("translate", folder / "a.wav", *flags, "--decoding_method", "simultaneous") == 0
    with (folder / "a.wav").open("rb") as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert run("translate", "-", *flags) == 0
    full, simultaneous, live = capsys.readouterr().out.splitlines()
    assert live == simultaneous != full


def test_silence_gives_an_empty_line(run, capsys):
    soundfile.write("silence.wav", np.zeros(SAMPLE_RATE), SAMPLE_RATE)
    assert run("translate", "silence.wav", model="offline") == 0
    assert capsys.readouterr().out == "\n"


@pytest.mark.parametrize(
    ("model", "words", "message"),
    [
        ("recogniser", "translate a.wav", "cannot translate"),
        ("recogniser", "decode --decoding_method fullsentence", "cannot translate"),
        ("offline", "translate a.wav --decoding_method simultaneous", "causal is false"),
        ("offline", "decode --decoding_method simultaneous", "causal is false"),
        ("joint", "decode --manifest plain", "plain:2: no translation"),
        ("joint", "decode --result_file out.bleu", "suffix of its summary"),
        ("joint", "decode --word_reward nan", "word_reward"),
        ("joint", "decode --maxlenratio 0", "maxlenratio"),
        ("joint", "translate a.wav --agreement 0", "agreement"),
    ],
)
def test_a_refusal_is_one_line_with_the_reason(run, tmp_path, capsys, model, words, message):
    rows = [
        {"utt": "a", "feat": "a.wav", "text": ["a", "b"]},
        {"utt": "b", "feat": "b.wav", "text": "b"},
    ]
    (tmp_path / "plain").write_text("\n".join(map(json.dumps, rows)))
    assert run(*words.split(), model=model) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
