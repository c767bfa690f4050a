"""What version 0.1.0 stored still opens, with the results that it gave then.

The archive holds a tiny model that knows three sentences of the synthetic demo corpus by heart:
its prepared data, experiment folder and exports, each one's log-probabilities, and the weights
after one more epoch. Never make it again with newer code.
"""

from pathlib import Path

import numpy as np
import pytest

from paddle_u2.cli.main import main
from paddle_u2.data.features import load_features
from paddle_u2.data.manifest import read_manifest
from paddle_u2.engines.loading import load_model
from paddle_u2.models.checkpoints import read_weights
from paddle_u2.search.recognize import recognize
from tests.format_1 import unpack


@pytest.fixture
def stored(tmp_path):
    return unpack(tmp_path)


@pytest.mark.parametrize(
    ("model", "engine", "tolerance"),
    [
        ("exp", "eager", 1e-3),
        ("onnx", None, 1e-3),
        ("paddle/model", None, 1e-3),
        ("int8", None, 0.5),  # another processor may round an activation the other way
    ],
)
def test_models_give_the_same_results(stored, model, engine, tolerance):
    loaded = load_model(stored / model, engine=engine, num_threads=1)
    bundle, utterances = loaded.bundle, read_manifest(stored / "data" / "manifest.test")
    features = [load_features(each, bundle.features) for each in utterances]
    wanted = np.load(stored / "log_probs.npz")[Path(model).parts[0]]
    np.testing.assert_allclose(loaded.engine.encode(features)[0].log_probs, wanted, atol=tolerance)
    for way in ({}, {"decoding_chunk_size": 16, "simulate_streaming": True}):
        heard = recognize(loaded.engine, features, bundle.decode_settings(**way))
        assert list(map(bundle.tokenizer.decode, heard)) == [each.text for each in utterances]


def test_training_goes_on_from_the_stored_optimiser_and_data(stored):
    output = stored / "exp"
    words = ["train", "--config", stored / "tiny.yaml", "--data", stored / "data"]
    assert main(list(map(str, [*words, "--output", output, "--opts", "n_epoch", 151]))) == 0
    weights = read_weights(output / "checkpoints" / "150.pdparams")
    for name, wanted in read_weights(stored / "next_epoch.pdparams").items():
        if not name.endswith("linear_k.bias"):  # Adam scales up its gradient of mere noise
            np.testing.assert_allclose(weights[name], wanted, atol=1e-3, err_msg=name)
