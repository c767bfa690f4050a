import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddle_u2.errors import UserError
from paddle_u2.models import archives
from tests.models.publishing import files_of, packed

SUFFIXES = [".tar.gz", ".zip"]


def unpacked(home, data, suffix=".tar.gz"):
    (archive := home / f"a{suffix}").write_bytes(data)
    (folder := home / "deep" / "out").mkdir(parents=True)
    archives.unpack(archive, folder)
    return files_of(folder)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("name", ["../x", "a/../../x", "{home}/x", "../out2/x"])
def test_no_member_is_written_outside(tmp_path, suffix, name):
    with pytest.raises(UserError, match="leads out of its folder"):
        unpacked(tmp_path, packed({name.format(home=tmp_path): b"x"}, suffix), suffix)
    assert list(files_of(tmp_path)) == [f"a{suffix}"]


def test_links_become_copies_of_members_or_nothing(tmp_path):
    (tmp_path / "secret").write_text("secret")
    members = {
        "d/file": b"x",
        "d/soft": (tarfile.SYMTYPE, "file"),
        "hard": (tarfile.LNKTYPE, "d/file"),
        "soft_out": (tarfile.SYMTYPE, str(tmp_path / "secret")),
        "hard_out": (tarfile.LNKTYPE, "../../secret"),
        "door": (tarfile.SYMTYPE, str(tmp_path)),
        "door/secret": b"y",
        "pipe": (tarfile.FIFOTYPE, ""),
    }
    expected = {"d/file": b"x", "d/soft": b"x", "hard": b"x", "door/secret": b"y"}
    assert unpacked(tmp_path, packed(members)) == expected
    assert (tmp_path / "secret").read_text() == "secret"
    assert all(p.is_dir() or p.is_file() for p in tmp_path.rglob("*"))
    assert not any(p.is_symlink() for p in tmp_path.rglob("*"))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_bomb_stops_at_the_limit(tmp_path, suffix):
    with pytest.raises(UserError, match=r"unpacks to more than \d+ MB"):
        unpacked(tmp_path, packed({"zeros": bytes(64 << 20)}, suffix), suffix)
    assert (tmp_path / "deep/out/zeros").stat().st_size < 48 << 20


def test_too_many_files(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_FILES", 3)
    with pytest.raises(UserError, match="more than 3 files"):
        unpacked(tmp_path, packed(dict.fromkeys("abcd", b"")))


@given(st.sampled_from(SUFFIXES), st.floats(0, 0.999), st.integers(0, 255))
def test_a_damaged_archive_never_gives_other_content(tmp_path_factory, suffix, place, flip):
    content = bytes(n * n % 251 for n in range(3000))
    data = bytearray(packed({"a": content}, suffix))
    at = int(place * len(data))
    data[at] ^= flip
    try:
        files = unpacked(tmp_path_factory.mktemp("damaged"), data if flip else data[:at], suffix)
    except UserError as error:
        assert "\n" not in str(error)
    else:
        assert list(files.values()) == [content]
