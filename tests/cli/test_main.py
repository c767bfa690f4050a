import os
import re
import subprocess
import sys
from importlib.metadata import version

import pytest

from paddle_u2.cli.main import COMMANDS, main
from tests.format_1 import unpack

HEAVY = {"numpy", "paddle", "onnxruntime", "numba", "rich", "fastapi"}


def run(*words, folder=None):
    command = [sys.executable, *words]
    return subprocess.run(command, capture_output=True, text=True, check=True, cwd=folder)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_shows_an_example_and_imports_nothing_heavy(command):
    done = run("-X", "importtime", "-m", "paddle_u2", command, "--help")
    assert f"paddle-u2 {command} " in done.stdout.partition("\n\n")[2]  # after the usage
    assert not HEAVY & {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


@pytest.mark.parametrize(
    ("command", "printed", "logged"),
    [
        (
            "train --config tiny.yaml --data data --output new --opts n_epoch 1",
            "",
            ["epoch", "Rescoring", "Wrote"],
        ),
        (
            "export --model exp --format onnx --precision int8 --export_path new",
            "new\n",
            ["Calibrating"],
        ),
    ],
)
def test_only_our_own_lines_are_printed(tmp_path, command, printed, logged):
    done = run("-m", "paddle_u2", *command.split(), folder=unpack(tmp_path))
    assert done.stdout == printed
    assert [line.split()[0] for line in done.stderr.splitlines()] == logged


def test_version_and_the_first_example():
    assert run("-m", "paddle_u2", "--version").stdout == f"paddle-u2 {version('paddle_u2')}\n"
    assert "paddle-u2 prepare demo" in run("-m", "paddle_u2", "--help").stdout


def test_a_pipe_gets_utf_8_whatever_the_locale(tmp_path):
    command = [sys.executable, "-m", "paddle_u2", "prepare", "data", "--output", "李"]
    env = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert "Wrote 李".encode() in subprocess.check_output(command, cwd=unpack(tmp_path), env=env)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("average --ckpt_dir nope --num 1", "there is no folder nope"),
        (
            "train --config demo --data data --output new --opts encoder_conf.input_layer linear",
            "add --opts encoder_conf.input_layer_conf '{}'",
        ),
    ],
)
def test_a_mistake_gets_its_own_cause(tmp_path, monkeypatch, capsys, command, message):
    monkeypatch.chdir(unpack(tmp_path))
    assert main(command.split()) == 2
    assert message in capsys.readouterr().err


def test_a_project_can_be_moved_whole_or_in_part(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(unpack(tmp_path / "project"))
    assert main(["prepare", "data", "--output", "mine"]) == 0
    train = "train --config tiny.yaml --data mine --output new --opts n_epoch"
    decode = ["decode", "--engine", "eager", "--result_file", "test.jsonl", "--model"]
    assert main(f"{train} 1".split()) == 0
    said = capsys.readouterr().err
    assert re.search(r"val_error_rate [\d.]+% .* a copy of checkpoint 0\.$", said, re.S)
    monkeypatch.chdir(project := (tmp_path / "project").rename(tmp_path / "moved"))
    assert main([*decode, "new"]) == 0
    assert main(f"{train} 2".split()) == 0
    assert main([*decode, str((project / "new").rename(tmp_path / "alone"))]) == 0
    (project / "mine/manifest.test").unlink()
    monkeypatch.delattr("paddle_u2.cli.decode.load_model_from")
    assert main([*decode, "../alone"]) == 2
    assert "is gone; give --manifest" in capsys.readouterr().err


def test_an_export_to_a_folder_is_quiet_and_stays_inside_it(tmp_path):
    done = run(
        "-m",
        "paddle_u2",
        *["export", "--model", "exp", "--export_path", "new/"],
        folder=unpack(tmp_path),
    )
    assert (done.stdout, done.stderr) == ("new/model\n", "")
    assert list(tmp_path.glob("new/model.*")) and not list(tmp_path.glob("new.*"))


HOST = """
import logging, os, threading, time, paddle_u2
loading = threading.Thread(target=paddle_u2.StreamingASR.from_pretrained, args=["exp"])
loading.start()
ticks = 0
while loading.is_alive():
    ticks += os.write(1, b".") and os.write(2, b".")
    time.sleep(0.01)
print(ticks, logging.root.level, logging.root.handlers)
"""


def test_a_host_keeps_its_logging_and_its_output_during_a_conversion(tmp_path, monkeypatch):
    monkeypatch.setenv("PADDLE_U2_CACHE", str(tmp_path / "cache"))
    done = run("-c", HOST, folder=unpack(tmp_path))
    assert list(tmp_path.glob("cache/onnx/*/export.json"))
    ticks = done.stdout.count(".")
    assert (done.stdout, done.stderr) == (f"{'.' * ticks}{ticks} 30 []\n", "." * ticks)


PLUGIN = """
from paddle import nn
from paddle_u2.nn.front_ends import FRONT_ENDS, FrontEnd

@FRONT_ENDS.register("normed")
class Normed(FrontEnd):
    def __init__(self, input_size, width):
        super().__init__()
        self.conv, self.norm = nn.Conv1D(input_size, width, 4, 4), nn.BatchNorm1D(width)

    def forward(self, x):
        return self.norm(self.conv(x.transpose([0, 2, 1]))).transpose([0, 2, 1])
"""


def test_a_plugin_s_batch_norm_trains_quietly(tmp_path):
    (unpack(tmp_path) / "mine.py").write_text(PLUGIN)
    command = "train --plugin mine.py --config tiny.yaml --data data --output new --opts n_epoch 1"
    command += " --opts encoder_conf.input_layer normed --opts encoder_conf.input_layer_conf {}"
    assert "Warning" not in run("-m", "paddle_u2", *command.split(), folder=tmp_path).stderr
