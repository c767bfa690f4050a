import kaldiio
import numpy as np
import pytest
import soundfile

from paddle_u2.audio.cmvn import Cmvn
from paddle_u2.audio.fbank import Fbank
from paddle_u2.audio.features import FeatureExtractor
from paddle_u2.data.features import load_features
from paddle_u2.data.utterance import Utterance
from paddle_u2.errors import UserError

MATRIX = np.random.default_rng(0).normal(size=(20, 3)).astype(np.float32)
STORED = FeatureExtractor(None, Cmvn(np.ones(3), np.full(3, 2)))


def test_a_segment_of_audio(tmp_path):
    samples = np.random.default_rng(0).integers(-999, 999, 16000, np.int16)
    soundfile.write(tmp_path / "a.wav", samples, 16000)
    utterance = Utterance("a", tmp_path / "a.wav", start=0.25, end=0.5)
    features = load_features(utterance, FeatureExtractor(Fbank(), None))
    np.testing.assert_array_equal(features, Fbank()(samples[4000:8000]))


@pytest.mark.parametrize(("compression", "error"), [(None, 0), (2, 0.1)])
def test_ark_matrices_are_normalised(tmp_path, compression, error):
    ark, scp = tmp_path / "f.ark", tmp_path / "f.scp"
    matrices = {"a": -MATRIX, "b": MATRIX}
    kaldiio.save_ark(str(ark), matrices, scp=str(scp), compression_method=compression)
    features = load_features(Utterance("b", tmp_path / scp.read_text().split()[-1]), STORED)
    np.testing.assert_allclose(features, 2 * (MATRIX - 1), atol=error)


def test_npy_matrices_become_float32(tmp_path):
    np.save(tmp_path / "a.npy", MATRIX.astype(np.float64))
    features = load_features(Utterance("a", tmp_path / "a.npy"), FeatureExtractor(None, None))
    np.testing.assert_array_equal(features, MATRIX, strict=True)


@pytest.mark.parametrize("matrix", [MATRIX.T, MATRIX[0], MATRIX * np.nan, MATRIX.astype(object)])
def test_unfit_matrices_are_named(tmp_path, matrix):
    np.save(tmp_path / "a.npy", matrix)
    with pytest.raises(UserError, match=r"a\.npy"):
        load_features(Utterance("a", tmp_path / "a.npy"), STORED)


@pytest.mark.parametrize("name", ["pickled.ark:2", "cut.ark:2", "cut.ark:9999", "gone.ark:2"])
def test_unfit_archives_are_named(tmp_path, name):
    kaldiio.save_ark(str(tmp_path / "pickled.ark"), {"a": MATRIX}, write_function="pickle")
    kaldiio.save_ark(str(cut := tmp_path / "cut.ark"), {"a": MATRIX})
    cut.write_bytes(cut.read_bytes()[:-12])
    with pytest.raises(UserError, match=name.split(":")[0]):
        load_features(Utterance("a", tmp_path / name), STORED)


def test_an_array_with_a_damaged_header_is_a_users_error(tmp_path):
    np.save(path := tmp_path / "a.npy", np.ones((5, 80), np.float32))
    path.write_bytes(path.read_bytes().replace(b"80)", b"80("))
    with pytest.raises(UserError, match="not an array"):
        load_features(Utterance("a", path), FeatureExtractor(None, None))
