"""PyTorch's .pt files, read without PyTorch and without running code from the file.

Such a file is a zip archive: a pickle that describes the tensors, and a raw member a storage.
"""

from functools import cache
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from zipfile import ZipFile, is_zipfile

import numpy as np

from paddle_u2.models.checkpoints import Weights
from paddle_u2.models.pickles import as_name, naming_damage, read_pickle, spend

_BFLOAT16 = np.dtype("<u2")


class _View(NamedTuple):
    """Where a tensor lies in a storage, counted in elements."""

    dtype: np.dtype
    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def rebuild(cls, storage: Any, offset: Any, shape: Any, strides: Any, *_: Any) -> "_View":
        return cls(storage[1], as_name(storage[2]), offset, shape, strides)

    def of(self, data: bytes) -> np.ndarray:
        size = self.dtype.itemsize
        strides = [int(stride) * size for stride in self.strides]
        # Unlike as_strided, this checks the bounds.
        array = np.ndarray(self.shape, self.dtype, data, abs(self.offset) * size, strides)
        if self.offset < 0 or array.nbytes > len(data):
            raise ValueError("a tensor does not fit its storage")
        return array


_STAND_INS = {
    "torch._utils._rebuild_tensor_v2": _View.rebuild,
    "torch._utils._rebuild_parameter": lambda view, *_: view,
    "torch.BFloat16Storage": _BFLOAT16,
    "torch.DoubleStorage": np.dtype("<f8"),
    "torch.FloatStorage": np.dtype("<f4"),
    "torch.HalfStorage": np.dtype("<f2"),
    "torch.IntStorage": np.dtype("<i4"),
    "torch.LongStorage": np.dtype("<i8"),
}


def read_tensors(path: Path, prefix: str = "") -> Weights:
    """The tensors of a saved state dict whose names start with `prefix`. Only those are read."""
    with naming_damage(path, "PyTorch") as room:
        if not is_zipfile(path):
            raise ValueError("it is cut off, or not a zip archive as from PyTorch 1.6 on")
        with ZipFile(path) as archive:
            spend(room, sum(member.file_size for member in archive.infolist()))
            return _tensors(archive, prefix, room)


def _tensors(archive: ZipFile, prefix: str, room: int) -> Weights:
    members = archive.namelist()
    root = PurePosixPath(members[0]).parts[0]
    if f"{root}/byteorder" in members and archive.read(f"{root}/byteorder") != b"little":
        raise ValueError("it was saved on a big-endian machine")
    views = read_pickle(BytesIO(archive.read(f"{root}/data.pkl")), _STAND_INS)
    storage = cache(lambda key: archive.read(f"{root}/data/{key}"))
    tensors = {}
    for name, view in views.items():
        if not isinstance(view, _View):
            raise ValueError(f"'{name}' is not a tensor; save the model's state_dict() alone")
        if name.startswith(prefix):
            array = view.of(storage(view.storage))
            room = spend(room, array.nbytes)
            is_half = array.dtype == _BFLOAT16  # the upper half of a float32
            tensors[name] = (array.astype(np.uint32) << 16).view(np.float32) if is_half else array
    return tensors
