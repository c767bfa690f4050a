"""Generated and damaged files give a result or one line, in little memory."""

import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddle_u2.data.manifest import read_manifest
from paddle_u2.errors import UserError
from paddle_u2.text.vocabulary import BLANK, read_vocabulary

MEMORY_CAP = 64 << 20
ROWS = [
    {"utt": "a", "input": [{"feat": "f.ark:1", "shape": [9, 80]}], "output": [{"text": "é"}]},
    {"audio_filepath": "b.wav", "offset": 1, "duration": 2.5, "text": ["eins", "one"]},
]
CLEAN = {
    "rows.jsonl": "".join(json.dumps(row) + "\n" for row in ROWS),
    "sheet.csv": 'Title\npath,start,end,text\na.wav,0,0:00:01.5,"x, ""é"""\nb,1,2,y\n',
    "train.tsv": 'client_id\tpath\tsentence\ns\ta.mp3\t"x\ns\tb.mp3\ty"\n',
    "metadata.csv": "a|x 1|x one\nb|y|y\n",
    "wav.scp": "r a.wav\ns b.wav\n",
    "segments": "u r 0 1.5\nv s 2 -1\n",
    "text": "u x\nv é\n",
    "vocab.txt": "<blank> 0\n<unk> 1\né 2\n<eos> 3\n",
}
PIECES = [bytes([each]) for each in b'\0\xff\r\n\t ",;|{}[]:\\/.-9']
PIECES += [b"", b"null", b"1e999", b"\\ud800", b"\\u0000", b"\\n", b"\xc2\x85", b"x" * 5000]
edits = st.lists(
    st.tuples(st.integers(0, 200), st.integers(0, 6), st.sampled_from(PIECES)), max_size=4
)


def result_or_one_line(folder, name, data):
    for other, text in CLEAN.items():
        (folder / other).write_text(text)
    (path := folder / name).write_bytes(data)
    try:
        if name == "vocab.txt":
            assert read_vocabulary(path)[0] == BLANK
        else:
            found = read_manifest(path if path.suffix else folder)
            assert all(each.source.is_absolute() for each in found)
            assert len({each.id for each in found}) == len(found) > 0
    except UserError as error:
        assert str(error).startswith(str(folder))
        assert "\n" not in str(error)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged")


@pytest.mark.parametrize("name", CLEAN)
@given(edits=edits, noise=st.none() | st.none() | st.binary())
def test_damage(folder, name, edits, noise):
    data = bytearray(noise or CLEAN[name].encode())
    for at, length, piece in edits:
        at %= len(data) + 1
        data[at : at + length] = piece
    result_or_one_line(folder, name, data)


@pytest.mark.parametrize("name", ["rows.jsonl", "sheet.csv", "vocab.txt"])
@pytest.mark.parametrize("filler", [b'"', b",", b"[", b"_ ", b"a/", b"1:", b"\0"])
def test_a_huge_line(folder, name, filler):
    tracemalloc.start()
    try:
        for start in (b"", CLEAN[name].encode()):
            result_or_one_line(folder, name, start + filler * 100_000)
        assert tracemalloc.get_traced_memory()[1] < MEMORY_CAP
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("read", [read_manifest, read_vocabulary])
def test_a_huge_file_is_refused_unread(tmp_path, read):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(1 << 40)
    with pytest.raises(UserError, match="huge"):
        read(tmp_path / "huge")
