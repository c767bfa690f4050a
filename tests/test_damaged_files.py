"""Each reader gives a result or a UserError, within the memory that `tests/damage.py` allows."""

import json
import subprocess
import sys

import pytest

from paddle_u2.errors import UserError
from paddle_u2.export.description import Description
from tests.conftest import ROOT
from tests.format_1 import unpack


@pytest.mark.parametrize(
    "reader", ["config", "pdparams", "torch", "export", "epoch_record", "cmvn", "arpa"]
)
def test_damaged_files(tmp_path, reader):
    command = [sys.executable, "-m", "tests.damage", reader, unpack(tmp_path), "500"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_an_exports_description_with_another_number_is_refused(tmp_path):
    folder = unpack(tmp_path) / "onnx"
    (made := Description.read(folder)).write(folder)
    assert Description.read(folder) == made
    fields = json.loads((folder / "export.json").read_text())
    fields["spec"]["front_end"]["stride"] = 6
    (folder / "export.json").write_text(json.dumps(fields))
    with pytest.raises(UserError, match=r"export\.json is damaged"):
        Description.read(folder)
