"""The front end in docs/extending.md, run as a user would run it."""

import re
import subprocess
import sys

import numpy as np

from tests.conftest import ROOT

EXAMPLE = re.search(
    r"```python\n(# my_layers.*?)```", (ROOT / "docs/extending.md").read_text(), re.S
)[1]
MAKE_MODEL = """
import pathlib, my_layers
from tests.random_models import BINS, make_config, save_model
save_model(make_config(input_layer="strided", input_layer_conf={"kernel": 9}), pathlib.Path("m"))
from paddle_u2.cli.main import main
main("info --plugin my_layers --model m".split())
flags = "--plugin my_layers --model m --manifest list --chunk-size 3 --result_file"
for way in ("eager.jsonl --engine eager", "streamed.jsonl --simulate_streaming"):
    main(f"decode {flags} {way}".split())
"""


def run_with(layers, folder):
    (folder / "my_layers.py").write_text(layers)
    np.save(folder / "x.npy", np.random.default_rng(0).standard_normal((90, 20), np.float32))
    (folder / "list").write_text('{"key": "x", "wav": "x.npy", "txt": "a"}')
    code = f"import sys; sys.path.append({str(ROOT)!r})\n{MAKE_MODEL}"
    return subprocess.run(
        [sys.executable, "-c", code], cwd=folder, capture_output=True, text=True, check=True
    )


def test_a_new_front_end_streams_with_no_constant(tmp_path):
    said = run_with(EXAMPLE, tmp_path).stdout
    assert re.search(r"subsampling_rate +4\nright_context +8", said)
    assert (tmp_path / "streamed.jsonl").read_text() == (tmp_path / "eager.jsonl").read_text()


def test_a_layer_that_cannot_be_converted_gets_a_message(tmp_path):
    layers = re.sub(r"\.transpose\(.*?\)", "", EXAMPLE).replace(
        "stride=4", 'stride=4, data_format="NLC"'
    )
    assert "use --engine eager" in run_with(layers, tmp_path).stderr
    assert (tmp_path / "eager.jsonl").exists()
