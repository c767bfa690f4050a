"""Makes up for the differences between sherpa-onnx's fbank and the one a model was trained on."""

import numpy as np
import paddle
from paddle import Tensor, nn

from paddle_u2.audio.cmvn import Cmvn
from paddle_u2.audio.fbank import LOWEST_HZ, mel
from paddle_u2.audio.features import FeatureExtractor
from paddle_u2.errors import UserError

# sherpa-onnx's fbank. Most of its language bindings can change none of these.
WINDOW_MS, SHIFT_MS = 25, 10
HZ_BELOW_NYQUIST = 400


class SherpaFeatures(nn.Layer):
    """From sherpa-onnx's fbank to what the model was trained on.

    Its mel filters end lower than ours, so each lies elsewhere. A spline through them gives ours.
    """

    def __init__(self, extractor: FeatureExtractor) -> None:
        super().__init__()
        fbank = extractor.fbank
        if fbank is None:
            raise UserError("sherpa-onnx takes audio, and this model has no fbank_kaldi step")
        needed = fbank.fs * WINDOW_MS // 1000, fbank.fs * SHIFT_MS // 1000
        if (fbank.win_length, fbank.n_shift) != needed:
            raise UserError(
                f"sherpa-onnx needs win_length {needed[0]} and n_shift {needed[1]}, "
                f"not {fbank.win_length} and {fbank.n_shift}; use --format onnx"
            )
        ours, theirs = (
            np.linspace(mel(LOWEST_HZ), mel(top), fbank.n_mels + 2)[1:-1]
            for top in (fbank.fs / 2, fbank.fs / 2 - HZ_BELOW_NYQUIST)
        )
        self._to_ours, self._to_theirs = _resampling(theirs, ours), _resampling(ours, theirs)
        self._cmvn = extractor.cmvn or Cmvn(np.zeros(fbank.n_mels), np.ones(fbank.n_mels))

    def forward(self, x: Tensor) -> Tensor:
        # With three axes this is no weight to the quantiser, and stays in float.
        x = paddle.matmul(x, paddle.assign(self._to_ours[None]))
        return (x - paddle.assign(self._cmvn.mean)) * paddle.assign(self._cmvn.istd)

    def imitate(self, features: np.ndarray) -> np.ndarray:
        """About what sherpa-onnx computes from the audio of these features of ours."""
        return (features / self._cmvn.istd + self._cmvn.mean) @ self._to_theirs


def _resampling(known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The matrix from values at some points to those at others, held level past the ends."""
    count = len(known)
    knots, places = np.arange(count), np.interp(wanted, known, np.arange(count))

    def basis(x: np.ndarray) -> np.ndarray:  # of the natural cubic splines
        return np.column_stack([np.abs(x[:, None] - knots) ** 3, np.ones_like(x), x])

    straight_past_ends = np.pad(basis(knots)[:, count:].T, ((0, 0), (0, 2)))
    weights = np.linalg.solve(
        np.vstack([basis(knots), straight_past_ends]), np.eye(count + 2, count)
    )
    return (basis(places) @ weights).T.astype(np.float32, order="C")
