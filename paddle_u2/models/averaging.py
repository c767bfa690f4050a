"""The mean of several checkpoints, which is usually better than any of them."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from paddle_u2.errors import UserError
from paddle_u2.files import atomic
from paddle_u2.models.checkpoints import Checkpoint, Weights, read_weights, write_weights


def average(checkpoints: Sequence[Checkpoint]) -> Weights:
    first = checkpoints[0].weights
    sums = {name: array.astype(np.float64) for name, array in read_weights(first).items()}
    shapes = {name: array.shape for name, array in sums.items()}
    for checkpoint in checkpoints[1:]:
        weights = read_weights(checkpoint.weights)
        if {name: array.shape for name, array in weights.items()} != shapes:
            raise UserError(f"{checkpoint.weights} and {first} are of different models")
        for name, array in weights.items():
            sums[name] += array
    return {name: (total / len(checkpoints)).astype(np.float32) for name, total in sums.items()}


def write_average(
    mean: Weights, checkpoints: Sequence[Checkpoint], destination: Path, mode: str
) -> None:
    """Write the mean, and PaddleSpeech's record of what went into it."""
    losses = [each.val_loss for each in checkpoints]
    record = {
        "mode": mode,
        "avg_ckpt": destination.name,
        "val_loss_mean": float(np.mean(losses)),
        "ckpts": [each.weights.name for each in checkpoints],
        "epochs": [each.epoch for each in checkpoints],
        "val_losses": losses,
    }
    with atomic(record_of(destination)) as draft:  # so that a full disk changes neither
        draft.write_text(json.dumps(record) + "\n")
        write_weights(destination, mean)


def record_of(mean: Path) -> Path:
    return mean.with_suffix(".avg.json")
