"""Global mean and variance normalisation, and the files that hold its statistics."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from paddle_u2.audio.kaldi_matrix import BINARY_MARK, read_kaldi_matrix
from paddle_u2.errors import UserError
from paddle_u2.files import read_text

VARIANCE_FLOOR = 1e-20
NPZ_EPSILON = 1e-14
MAX_NPZ_BYTES = 1 << 20
MAX_KEY_BYTES = 256  # an ark file has a key before its matrix


@dataclass(frozen=True, eq=False)
class Cmvn:
    mean: np.ndarray  # float32 [bins]
    istd: np.ndarray  # float32 [bins], one over the standard deviation

    def __post_init__(self) -> None:
        mean, istd = np.asarray(self.mean, np.float32), np.asarray(self.istd, np.float32)
        if mean.ndim != 1 or mean.shape != istd.shape or not np.isfinite([mean, istd]).all():
            raise UserError("CMVN needs one finite mean and one finite variance for each bin")
        vars(self).update(mean=mean, istd=istd)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Cmvn) and self.to_stats() == other.to_stats()

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return (features - self.mean) * self.istd

    @classmethod
    def from_stats(cls, stats: Mapping[str, Any]) -> "Cmvn":
        """From the sums of values (`mean_stat`) and of squares (`var_stat`) over `frame_num`."""
        try:
            sums = np.array([stats["mean_stat"], stats["var_stat"]], np.float64)
            count = float(stats["frame_num"])
        except (KeyError, TypeError, ValueError):
            raise UserError(
                "CMVN needs mean_stat and var_stat, lists of equal length, and frame_num"
            ) from None
        if not count > 0:
            raise UserError("CMVN needs a frame_num above 0")
        mean, squares = sums / count
        return cls(mean, np.maximum(squares - mean**2, VARIANCE_FLOOR) ** -0.5)

    def to_stats(self) -> dict[str, Any]:
        mean, istd = self.mean.astype(np.float64), self.istd.astype(np.float64)
        squares = istd**-2 + mean**2
        return {"mean_stat": mean.tolist(), "var_stat": squares.tolist(), "frame_num": 1}


@np.errstate(all="ignore")
def read_cmvn(path: str | Path) -> Cmvn:
    """Read JSON, Kaldi's text or binary statistics, or an npz file, told apart by content."""
    path = Path(path)
    try:
        with path.open("rb") as file:
            head = file.read(MAX_KEY_BYTES)
        if head.startswith(b"PK"):
            with np.load(path) as arrays:
                if sum(each.file_size for each in arrays.zip.infolist()) > MAX_NPZ_BYTES:
                    raise ValueError
                return Cmvn(arrays["mean"].ravel(), 1 / (arrays["std"].ravel() + NPZ_EPSILON))
        if BINARY_MARK in head:
            return _from_kaldi(read_kaldi_matrix(path, head.index(BINARY_MARK)))
        text = read_text(path)
        if text.lstrip().startswith("{"):
            return Cmvn.from_stats(json.loads(text))
        numbers = text[text.index("[") + 1 : text.index("]")].split()
        return _from_kaldi(np.array(numbers, np.float64).reshape(2, -1))
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except UserError as error:
        raise UserError(str(error) if str(path) in str(error) else f"{path}: {error}") from None
    except Exception:  # a damaged archive can raise nearly anything
        raise UserError(f"{path}: this is not CMVN in JSON, Kaldi or npz form") from None


def _from_kaldi(matrix: np.ndarray) -> Cmvn:
    sums, squares = matrix
    return Cmvn.from_stats(
        {"mean_stat": sums[:-1], "var_stat": squares[:-1], "frame_num": sums[-1]}
    )
