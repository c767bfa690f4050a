"""A full disk or Ctrl-C during train, average or export leaves the models that were there."""

import resource
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from paddle_u2.cli.main import main
from paddle_u2.training import trainer
from tests.format_1 import unpack

TRAIN = "train --config tiny.yaml --data data --output exp --opts n_epoch"
AVERAGE = "average --ckpt_dir exp --num 2 --dst_model mean"
EXPORTS = [
    "export --model exp --format onnx --export_path int8",
    "export --model exp --format paddle --export_path paddle/model",
]


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)  # Python would keep a cut-off .pyc
    monkeypatch.chdir(unpack(tmp_path))
    assert main([*AVERAGE.split(), "--num", "1"]) == 0


def files(pattern="**/*"):
    return {path: path.read_bytes() for path in Path().glob(pattern) if path.is_file()}


@contextmanager
def room_for(size):
    """A write past this size fails, in C++ and in child processes too, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("command", [AVERAGE, *EXPORTS])
def test_a_full_disk(command, monkeypatch, capsys):
    usage = shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=0))
    before = files()
    with room_for(20_000):
        assert main(command.split()) == 2
    assert ("mean.pdparams" if command == AVERAGE else "is full") in capsys.readouterr().err
    assert files() == before


@pytest.mark.parametrize("command", [AVERAGE, *EXPORTS])
def test_ctrl_c_as_the_files_take_their_place(command, monkeypatch):
    def rename(source, target, rename=Path.rename):
        rename(source, target)
        if source.name in ("new", "draft.meta"):  # the old files have left, and new ones are in
            raise KeyboardInterrupt

    before = files()
    monkeypatch.setattr(Path, "rename", rename)
    if command == AVERAGE:
        monkeypatch.setattr("os.fsync", interrupt)
    assert main(command.split()) == 130
    assert files() == before


def interrupt(*_):
    raise KeyboardInterrupt


def test_a_longer_run_keeps_the_finished_model_until_it_has_another(monkeypatch, capsys):
    before = files("exp/model.*")
    with monkeypatch.context() as patch:
        patch.setattr(trainer, "tune_rescoring", interrupt)
        assert main([*TRAIN.split(), "151"]) == 130
    state = files("exp/checkpoints/resume.state")
    with room_for(90_000):
        assert main([*TRAIN.split(), "152"]) == 2
    assert "resume.state" in capsys.readouterr().err
    assert (files("exp/model.*"), files("exp/checkpoints/resume.state")) == (before, state)
    assert main([*TRAIN.split(), "152"]) == 0
    assert "n_epoch: 152" in Path("exp/model.yaml").read_text()
