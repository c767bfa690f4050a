import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddle_u2 import DynChunkTrainConfig, UserError
from paddle_u2.cli.main import main
from paddle_u2.config.options import Registry
from paddle_u2.engines import conversion_cache
from paddle_u2.engines.chunk_runtime import runtime
from paddle_u2.engines.loading import load_model
from paddle_u2.export.onnx_folder import export_onnx
from paddle_u2.models.checkpoints import read_weights, write_weights
from paddle_u2.models.sources import open_model
from paddle_u2.search.recognize import encode_as_streams
from tests.random_models import (
    BINS,
    DESIGNS,
    STREAMING,
    encode_whole,
    make_config,
    noise,
    save_model,
)

needs_vnni = pytest.mark.skipif(not runtime.is_supported(), reason="needs AVX-512 VNNI")
# Wide enough for int8 to apply, and no size is a multiple of a tile's.
WIDE = make_config(output_size=40, linear_units=70, input_layer_conf={"channels": 6})


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    @cache
    def export(design, precision="fp32"):
        folder = tmp_path_factory.mktemp(design)
        model = save_model(DESIGNS.get(design, WIDE), folder / "model")
        np.save(folder / "x.npy", noise(900, BINS))
        (folder / "speech").write_text('{"key": "x", "wav": "x.npy", "txt": "a"}')
        calibration = folder / "speech" if precision == "int8" else None
        export_onnx(open_model(folder / "model"), folder / "onnx", precision, calibration)
        return model, folder / "onnx"

    return export


@pytest.fixture(scope="module")
def engines(exported):
    @cache
    def open_engine(design, precision="fp32", chunk_runtime=True):
        engine = load_model(exported(design, precision)[1], num_threads=2).engine
        if not chunk_runtime:
            engine._chunk_runtime = None
        return engine

    return open_engine


@pytest.mark.parametrize("design", DESIGNS)
def test_whole_utterances_equal_the_paddle_model(exported, engines, design):
    features = noise(131, BINS)
    [encoded] = engines(design).encode([features])
    np.testing.assert_allclose(
        encoded.hidden, encode_whole(exported(design)[0], features), atol=1e-4
    )


@pytest.mark.parametrize("chunk_runtime", [pytest.param(True, marks=needs_vnni), False])
@pytest.mark.parametrize("design", [*STREAMING, "wide"])
@settings(max_examples=6)
@given(size=st.integers(1, 19), left=st.none() | st.integers(0, 5), frames=st.integers(15, 200))
def test_streams_equal_the_masked_paddle_model(
    exported, engines, design, chunk_runtime, size, left, frames
):
    engine, chunking = engines(design, "fp32", chunk_runtime), DynChunkTrainConfig(size, left)
    assert (engine._chunk_runtime is not None) == chunk_runtime
    utterances = [noise(frames, BINS), noise(frames + 23, BINS)]
    for features, got in zip(
        utterances, encode_as_streams(engine, utterances, chunking), strict=True
    ):
        wanted = encode_whole(exported(design)[0], features, chunking)
        np.testing.assert_allclose(got.hidden, wanted, atol=1e-4)
        np.testing.assert_allclose(np.exp(got.log_probs).sum(1), 1, atol=1e-5)


@pytest.mark.parametrize("chunk_runtime", [pytest.param(True, marks=needs_vnni), False])
def test_int8_is_close_to_fp32_and_ignores_batch_mates(exported, engines, chunk_runtime):
    engine, chunking = engines("wide", "int8", chunk_runtime), DynChunkTrainConfig(5, 2)
    features = noise(150, BINS)
    [alone] = encode_as_streams(engine, [features], chunking)
    wanted = encode_whole(exported("wide")[0], features, chunking)
    assert 1e-3 < np.linalg.norm(alone.hidden - wanted) / np.linalg.norm(wanted) < 0.1
    mates = [30 * noise(90, BINS), features, noise(200, BINS)]
    np.testing.assert_array_equal(
        encode_as_streams(engine, mates, chunking)[1].hidden, alone.hidden
    )


def test_threads_can_share_an_engine(engines):
    def encode(seed):
        features = noise(400, BINS, seed=seed)
        return encode_as_streams(engines("wide"), [features], DynChunkTrainConfig(4, 2))[0].hidden

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(list(pool.map(encode, range(8))), list(map(encode, range(8))))


def test_an_operator_without_a_kernel_leaves_streams_to_onnx_runtime(tmp_path):
    model = save_model(make_config(activation_type="tanh"), tmp_path / "model")
    engine, chunking = load_model(tmp_path / "model").engine, DynChunkTrainConfig(4, 1)
    [got] = encode_as_streams(engine, [features := noise(60, BINS)], chunking)
    assert engine._chunk_runtime is None
    np.testing.assert_allclose(got.hidden, encode_whole(model, features, chunking), atol=1e-4)


def test_an_export_runs_without_paddle(exported, tmp_path):
    folder, features = exported("conformer")[1], noise(40, BINS)
    np.save(tmp_path / "in.npy", features)
    code = (
        "import sys, numpy; from paddle_u2.engines.loading import load_model;"
        "(encoded,) = load_model(sys.argv[1]).engine.encode([numpy.load('in.npy')]);"
        "numpy.save('out.npy', encoded.log_probs);"
        "sys.exit('paddle' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, folder], check=True, cwd=tmp_path)
    (expected,) = load_model(folder.with_name("model"), engine="eager").engine.encode([features])
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected.log_probs, atol=1e-4)


def test_an_export_refuses_to_pass_for_another(exported):
    with pytest.raises(UserError, match="is an export"):
        load_model(exported("conformer")[1], precision="int8")


def test_export_spares_a_folder_that_holds_something_else(tmp_path, capsys):
    save_model(make_config(), folder := tmp_path / "model")
    command = ["export", "--model", str(folder), "--format", "onnx", "--export_path"]
    assert main([*command, str(folder)]) == 2
    assert "model.pdparams" in capsys.readouterr().err
    assert (folder / "model.pdparams").exists()
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "vocab.txt").touch()
    assert main([*command, str(tmp_path / "mine")]) == 2


def test_the_cache_follows_weights_config_and_code(tmp_path, monkeypatch):
    monkeypatch.setattr(Registry, "has_plugins", False)
    monkeypatch.setenv("PADDLE_U2_CACHE", str(tmp_path / "cache"))
    save_model(make_config(), folder := tmp_path / "model")

    def output():
        return load_model(folder).engine.encode([noise(30, BINS)])[0].log_probs

    def digest():
        return conversion_cache._digest(open_model(folder), "fp32", None)

    first = output()
    np.testing.assert_array_equal(output(), first)
    assert len(list((tmp_path / "cache" / "onnx").iterdir())) == 1
    weights = read_weights(folder / "model.pdparams")
    bias = weights["ctc.ctc_lo.bias"]
    weights["ctc.ctc_lo.bias"] = bias + (np.arange(len(bias)) == 0)
    write_weights(folder / "model.pdparams", weights)
    assert not np.allclose(output(), first)

    digests = [digest()]
    config = folder / "model.yaml"
    config.write_text(config.read_text().replace("causal: true", "causal: false"))
    digests.append(digest())
    (layer := tmp_path / "package" / "nn" / "layer.py").parent.mkdir(parents=True)
    monkeypatch.setattr("paddle_u2.__file__", str(tmp_path / "package" / "__init__.py"))
    for code in ("x = 1", "x = 2"):
        layer.write_text(code)
        digests.append(digest())
    assert len(set(digests)) == 4
