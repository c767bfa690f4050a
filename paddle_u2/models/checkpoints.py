"""Paddle's .pdparams files, read without Paddle and without running code from the file."""

import json
import pickle
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from paddle_u2.errors import UserError
from paddle_u2.files import atomic, read_text
from paddle_u2.models.pickles import Stateful, as_name, naming_damage, read_pickle, spend

Weights = dict[str, np.ndarray]

# Stand-ins for what numpy and `paddle.save` name in a pickle.
_STAND_INS = {
    "_codecs.encode": lambda text, _: text,
    "builtins.tuple": lambda items: items,
    "__builtin__.tuple": lambda items: items,
    "numpy.dtype": Stateful,
    "numpy.ndarray": None,
    "numpy.core.multiarray._reconstruct": Stateful,
    "numpy._core.multiarray._reconstruct": Stateful,
    "numpy.core.numeric._frombuffer": Stateful,
    "numpy._core.numeric._frombuffer": Stateful,
}


def read_weights(path: Path) -> Weights:
    """The arrays are read-only."""
    if path.suffix == ".pdopt":
        raise UserError(f"{path} holds an optimiser; give the .pdparams file beside it")
    with path.open("rb") as file, naming_damage(path, "Paddle") as room:
        return _arrays(read_pickle(file, _STAND_INS), room)


def _arrays(stored: dict[str, Any], room: int) -> Weights:
    stored.pop("StructuredToParameterName@@", None)
    in_pieces = stored.pop("UnpackBigParamInfor@@", {})
    arrays = {}
    for name, each in stored.items():
        arrays[name] = _array(name, each[1] if isinstance(each, tuple) else each)
        room = spend(room, arrays[name].nbytes)
    for name, parts in in_pieces.items():
        pieces = [arrays.pop(as_name(piece)) for piece in parts["slices"]]
        arrays[name] = np.concatenate(pieces).reshape(parts["OriginShape"])
    return arrays


def _array(name: str, stored: Any) -> np.ndarray:
    if not isinstance(stored, Stateful):
        raise ValueError(f"{name} is not an array of numbers")
    if stored.state is None:  # protocol 5
        data, dtype, shape, order = stored.arguments
    else:
        _, shape, dtype, is_fortran, data = stored.state
        order = "F" if is_fortran else "C"
    code = as_name(dtype.state[1]) + as_name(dtype.arguments[0])
    if not re.fullmatch(r"[<>|][fiu]\d", code):
        raise ValueError(f"{name} is not an array of numbers")
    data = data.encode("latin1") if isinstance(data, str) else data
    return np.frombuffer(data, code).reshape(shape, order=order)


def write_weights(path: Path, weights: Mapping[str, np.ndarray]) -> None:
    with atomic(path) as draft, draft.open("wb") as file:
        pickle.dump(dict(weights), file, protocol=4)


@dataclass(frozen=True)
class Checkpoint:
    """The weights after an epoch. The .json beside them is written last, and vouches for them."""

    weights: Path
    epoch: int
    step: int
    val_loss: float


def list_checkpoints(folder: Path) -> list[Checkpoint]:
    """The checkpoints in a folder of ours or of PaddleSpeech's, oldest first."""
    found = []
    for record in folder.glob("[0-9]*.json"):
        weights = record.with_suffix(".pdparams")
        if not weights.exists():
            continue
        try:
            facts = json.loads(read_text(record))
            loss = np.nan_to_num(float(facts["val_loss"]), nan=np.inf, posinf=np.inf)
            found.append(Checkpoint(weights, int(facts["epoch"]), int(facts["step"]), float(loss)))
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
            raise UserError(f"{record} needs epoch, step and val_loss: {error}") from None
    return sorted(found, key=lambda checkpoint: checkpoint.epoch)


def best_first(checkpoints: list[Checkpoint]) -> list[Checkpoint]:
    return sorted(checkpoints, key=lambda each: (each.val_loss, -each.epoch))
