import subprocess
import sys

import pytest

from paddle_u2.cli.main import COMMANDS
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
