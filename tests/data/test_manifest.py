import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddle_u2.data.manifest import read_manifest, write_manifest
from paddle_u2.data.utterance import Utterance
from paddle_u2.errors import UserError

RAW = {"utt": "a", "feat": "/a.wav", "feat_shape": [1.5], "text": "one"}
FORMATTED = {
    "utt": "a",
    "utt2spk": "s",
    "input": [{"name": "input1", "feat": "/f.ark:12", "shape": [250, 83]}],
    "output": [{"name": "target1", "text": "eins"}, {"name": "target2", "text": "one"}],
}


def write(path, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def touch(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    return path


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (RAW, Utterance("a", Path("/a.wav"), "one", duration=1.5)),
        (
            RAW | {"text": ["eins", "one"]},
            Utterance("a", Path("/a.wav"), "one", duration=1.5, translation="eins"),
        ),
        (FORMATTED, Utterance("a", Path("/f.ark:12"), "one", "s", 2.5, translation="eins")),
        (
            {"audio_filepath": "/x/a.wav", "text": "one", "duration": 2, "offset": 1.5},
            Utterance("x/a-1.5", Path("/x/a.wav"), "one", None, 2, 1.5, 3.5),
        ),
        (
            {"audio_filepath": "/a.wav", "text": "one", "duration": 2, "speaker": 3},
            Utterance("a", Path("/a.wav"), "one", "3", 2),
        ),
        (
            {"File_Name": "/a.wav", "audio": {}, "transcription": "one", "translation": "eins"},
            Utterance("a", Path("/a.wav"), "one", translation="eins"),
        ),
        ({"key": 7, "wav": "/a.wav", "txt": "e\u0301  a"}, Utterance("7", Path("/a.wav"), "é a")),
        (
            {"key": "a", "wav": "/a.wav", "txt": "", "start": 1, "end": 3},
            Utterance("a", Path("/a.wav"), "", None, 2, 1, 3),
        ),
    ],
)
def test_each_form_is_read_and_survives_writing(tmp_path, row, expected):
    assert read_manifest(write(tmp_path / "m", row)) == [expected]
    write_manifest(tmp_path / "m", [expected])
    assert read_manifest(tmp_path / "m") == [expected]


def test_paddlespeech_s_own_manifests(reference_model):
    formatted = read_manifest(reference_model / "data/manifest.test")
    assert formatted == read_manifest(reference_model / "data/manifest.test.raw")
    assert len(formatted) == 130
    assert all(each.source.is_file() for each in formatted)


def test_a_bom_crlf_and_blank_rows_change_nothing_but_line_numbers(tmp_path):
    (tmp_path / "m").write_bytes(f"\r\n {json.dumps(RAW)} \r\n\r\n".encode("utf-8-sig"))
    [utterance] = read_manifest(tmp_path / "m")
    assert [utterance] == read_manifest(write(tmp_path / "clean", RAW))
    assert utterance.origin == f"{tmp_path}/m:2"


@pytest.mark.parametrize("base", ["recipe/data", "recipe", "elsewhere"])
@pytest.mark.parametrize(("name", "offset"), [("x/b.wav", ""), ("x/b.ark", ":5")])
def test_all_relative_paths_take_the_base_of_the_first_that_exists(
    tmp_path, monkeypatch, base, name, offset
):
    monkeypatch.chdir(touch(tmp_path / "elsewhere/file").parent)
    touch(tmp_path / base / name)
    rows = RAW | {"feat": "gone.wav"}, RAW | {"utt": "b", "feat": name + offset}
    sources = [each.source for each in read_manifest(write(tmp_path / "recipe/data/m", *rows))]
    assert sources == [tmp_path / base / "gone.wav", tmp_path / base / (name + offset)]


def test_two_outside_bases_are_ambiguous_but_the_manifest_s_folder_wins(tmp_path, monkeypatch):
    manifest = write(tmp_path / "recipe/data/m", RAW | {"feat": "a.wav"})
    monkeypatch.chdir(touch(tmp_path / "recipe/a.wav").parent)
    assert read_manifest(manifest)[0].source == tmp_path / "recipe/a.wav"
    monkeypatch.chdir(touch(tmp_path / "elsewhere/a.wav").parent)
    with pytest.raises(UserError, match=r"m:1: a\.wav could be"):
        read_manifest(manifest)
    own = touch(tmp_path / "recipe/data/a.wav")
    assert read_manifest(manifest)[0].source == own


def test_a_written_folder_can_be_moved(tmp_path):
    inside, outside = touch(tmp_path / "old/audio/a.wav"), touch(tmp_path / "older/b.wav")
    write_manifest(tmp_path / "old/m", [Utterance("a", inside), Utterance("b", outside)])
    moved = (tmp_path / "old").rename(tmp_path / "older/new")
    sources = [each.source for each in read_manifest(moved / "m")]
    assert sources == [moved / "audio/a.wav", outside]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (json.dumps(RAW), "'a' is also at .*m:1"),
        ('{"utt": "b", "feat": "b.wav"}', "'text' is missing"),
        ('{"feat": "a.wav", "text": ""}', "'a' is also at .*m:1"),
        ('{"utt": "b", "text": ""}', "names no recording"),
        ('{"utt": "b", "feat": "b.wav", "te', "not JSON"),
        ("[" * 100000, "not JSON"),
        (json.dumps(RAW | {"feat_shape": [float("nan")]}), "must be a number"),
        (json.dumps(RAW | {"start": 2, "end": 1}), "after 'start'"),
        (json.dumps(RAW | {"filetype": "hdf5"}), "hdf5"),
        (json.dumps(RAW | {"text": "\ud800"}), "Unicode"),
    ],
    ids=range(10),
)
def test_mistakes_name_the_file_and_line(tmp_path, line, message):
    (tmp_path / "m").write_text(f"{json.dumps(RAW)}\n{line}\n")
    with pytest.raises(UserError, match=f"m:2: .*{message}"):
        read_manifest(tmp_path / "m")


keys = st.sampled_from([*RAW, *FORMATTED, "start", "end", "shape", "filetype"])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=4,
)


@given(row=st.sampled_from([RAW, FORMATTED]), key=keys, value=values)
def test_any_value_gives_a_result_or_one_line(tmp_path_factory, row, key, value):
    path = write(tmp_path_factory.getbasetemp() / "damaged", row | {key: value})
    try:
        assert len(read_manifest(path)) == 1
    except UserError as error:
        assert str(error).startswith((f"{path}:1: ", f"{path} has no transcripts"))
        assert "\n" not in str(error)
