import json
import shutil

import numpy as np
import pytest
import soundfile

from paddle_u2.cli.main import main
from paddle_u2.search import hotwords


def read_rows(path):
    return {row["utt"]: row for row in map(json.loads, path.read_text().splitlines())}


@pytest.fixture
def decode(reference_model, tmp_path):
    def run(*flags, result_file=tmp_path / "out.jsonl"):
        common = ["--model", reference_model, "--result_file", result_file, "--num_threads", 1]
        return main(["decode", *map(str, [*common, *flags])])

    return run


@pytest.fixture
def manifest(shared, tmp_path):
    """Two copies of a recording, and one that is shorter than a frame."""
    shutil.copy(shared / "corpora/an4/wav/an4_clstk/fash/an251-fash-b.flac", tmp_path / "a.flac")
    shutil.copy(tmp_path / "a.flac", tmp_path / "b.flac")
    soundfile.write(tmp_path / "c.flac", np.zeros(100), 16000)
    texts = {"a": "YES", "b": "YES INDEED", "c": ""}
    rows = [{"key": key, "wav": f"{key}.flac", "txt": text} for key, text in texts.items()]
    path = tmp_path / "data.list"
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


@pytest.mark.parametrize("threads", [1, 3])
def test_the_models_own_settings_give_paddlespeechs_files(
    decode, reference_model, tmp_path, threads
):
    assert decode("--decode_batch_size", 16, "--num_threads", threads) == 0
    expected = reference_model / "expected" / "attention_rescoring.chunk16.left-1.jsonl"
    found, wanted = read_rows(tmp_path / "out.jsonl"), read_rows(expected)
    assert found.keys() == wanted.keys()
    for name, row in wanted.items():
        if "<unk>" in row["refs"][0]:  # where we keep the true word
            assert "<unk>" not in found[name].pop("refs")[0]
            del row["refs"]
        assert found[name] == row
    ours = json.loads((tmp_path / "out.err").read_text())
    theirs = json.loads(expected.with_suffix(".err").read_text())
    for key in theirs.keys() - {"rtf", "process_hour", "dataset_hour"}:
        assert ours[key] == pytest.approx(theirs[key]), key
    # PaddleSpeech adds up feature frames, which fall 20 ms short of each of these recordings.
    assert 3600 * (ours["dataset_hour"] - theirs["dataset_hour"]) == pytest.approx(130 * 0.02)
    assert ours["rtf"] == pytest.approx(ours["process_hour"] / ours["dataset_hour"])


def test_a_list_of_chunk_sizes_gives_one_table(decode, manifest, tmp_path, capsys):
    assert decode("--manifest", manifest, "--decoding_chunk_size", "-1,16,full,4") == 0
    rows = [line.split()[:6] for line in capsys.readouterr().out.splitlines()[2:]]
    assert rows == [
        ["full", "-", "33.33", "0", "0", "1"],
        ["16", "685", "33.33", "0", "0", "1"],
        ["4", "205", "33.33", "0", "0", "1"],
    ]
    for label in "full", "chunk16", "chunk4":
        results = read_rows(tmp_path / f"out.{label}.jsonl")
        assert [row["hyps"] for row in results.values()] == [["YES"], ["YES"], [""]]
        assert results["b"]["refs"] == ["YES INDEED"]  # not in the vocabulary


def test_a_bad_recording_is_named_and_counted(decode, manifest, tmp_path, capsys):
    (tmp_path / "b.flac").write_text("not audio")
    assert decode("--manifest", manifest) == 1
    assert "b.flac" in capsys.readouterr().err
    assert read_rows(tmp_path / "out.jsonl")["a"]["hyps"] == ["YES"]
    summary = json.loads((tmp_path / "out.err").read_text())
    assert (summary["deletions"], summary["failed"]) == (2, ["b"])


def test_opts_set_what_flags_do_not(decode, manifest, tmp_path):
    method = ["--opts", "decode.decoding_method", "ctc_greedy_search"]
    kind = ["--opts", "decode.error_rate_type", "cer"]
    assert decode("--manifest", manifest, *method, *kind, "--decoding-method", "attention") == 0
    summary = json.loads((tmp_path / "out.err").read_text())
    assert (summary["decode_method"], summary["ref_len"]) == ("attention", 13)
    assert "cer" in summary


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--decoding_chunk_size", "16,0"], "cannot be 0"),
        (["--decoding_chunk_size", "16,x"], "--decoding_chunk_size"),
        (["--opts", "decode.beam", "3"], "decode.beam_size"),
        (["--opts", "decode.beam_size", "wide"], "beam_size"),
    ],
)
def test_a_bad_flag_is_one_line(decode, flags, message, capsys):
    assert decode(*flags) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]


def test_the_manifest_is_never_overwritten(decode, manifest, tmp_path):
    before = manifest.read_text()
    (tmp_path / "out.err").symlink_to(manifest)
    assert decode("--manifest", manifest) == 2
    assert decode("--manifest", manifest, result_file=manifest) == 2
    assert manifest.read_text() == before


@pytest.mark.parametrize("flag", ["--result_file", "--report"])
def test_nothing_is_replaced_but_earlier_outputs(decode, manifest, tmp_path, flag, capsys):
    (tmp_path / "decode.yaml").write_text("beam_size: 3\n")
    (tmp_path / "log.jsonl").write_text('{"step": 1}\n')
    (tmp_path / "notes.html").write_text("<!doctype html><p>mine")
    for name in "decode.yaml", "log.jsonl", "notes.html", "a.flac":
        before = (tmp_path / name).read_bytes()
        assert decode("--manifest", manifest, flag, tmp_path / name) == 2
        assert f"{name} exists" in capsys.readouterr().err
        assert (tmp_path / name).read_bytes() == before


def test_a_second_run_replaces_the_first(decode, manifest, tmp_path):
    flags = "--manifest", manifest, "--report", tmp_path / "out.html"
    assert decode(*flags) == decode(*flags, "--error_rate_type", "cer") == 0
    assert "cer" in json.loads((tmp_path / "out.err").read_text())
    assert '"metric": "CER"' in (tmp_path / "out.html").read_text()
    assert decode("--manifest", manifest, "--report", tmp_path / "out.jsonl") == 2


def test_case_and_punctuation_count_only_on_request(decode, manifest, tmp_path, capsys):
    manifest.write_text(json.dumps({"key": "a", "wav": "a.flac", "txt": "Yes!"}))
    for flags, said, ignored, errors in (
        ([], "ignoring letter case, punctuation", ["letter case", "punctuation"], 0),
        (["--exact_scoring"], "exact text", [], 1),
    ):
        assert decode("--manifest", manifest, *flags) == 0
        assert said in capsys.readouterr().out
        summary = json.loads((tmp_path / "out.err").read_text())
        assert (summary["ignored"], summary["err_sum"]) == (ignored, errors)
        assert read_rows(tmp_path / "out.jsonl")["a"]["refs"] == ["Yes!"]


def test_hotwords_are_read_once_and_steer_every_chunk_size(decode, manifest, tmp_path, monkeypatch):
    reads, read = [], hotwords.read_hotwords
    monkeypatch.setattr(hotwords, "read_hotwords", lambda path: reads.append(path) or read(path))
    (tmp_path / "hot.txt").write_text("S\n")
    flags = "--hotwords", tmp_path / "hot.txt", "--hotword_weight", 20, "--chunk-size", "full,4"
    assert decode("--manifest", manifest, *flags) == 0
    assert len(reads) == 1
    for label in "full", "chunk4":
        assert "S" in read_rows(tmp_path / f"out.{label}.jsonl")["a"]["hyps"][0].split()


def test_a_spreadsheets_missing_recording_counts_as_errors(decode, manifest, tmp_path, capsys):
    (tmp_path / "list.csv").write_text('path,sentence\na.flac,Yes.\ngone.flac,"No, thanks."\n')
    assert decode("--manifest", tmp_path / "list.csv") == 1
    assert "gone.flac" in capsys.readouterr().err
    summary = json.loads((tmp_path / "out.err").read_text())
    assert (summary["err_sum"], summary["ref_len"], len(summary["failed"])) == (2, 3, 1)
