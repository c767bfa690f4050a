"""The optimisers that a yaml file may name. Their keyword arguments are its `optim_conf`."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import paddle
from paddle import Tensor, optimizer

from paddle_u2.config.options import Registry, build
from paddle_u2.errors import UserError
from paddle_u2.training.muon import Muon

Parameters = Mapping[str, Tensor]


class Optimizer:
    """Paddle's optimisers, with the rate set from outside and the state as plain arrays."""

    def __init__(self, lr: float, *parts: optimizer.Optimizer) -> None:
        self.lr, self.parts = lr, parts

    def step(self, factor: float) -> None:
        for part in self.parts:
            part.set_lr(self.lr * factor)
            part.step()

    def state(self) -> dict[str, np.ndarray]:
        states = (part.state_dict() for part in self.parts)
        return {name: each.numpy() for state in states for name, each in state.items()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        for part in self.parts:
            part.set_state_dict({name: paddle.to_tensor(each) for name, each in state.items()})


@paddle.no_grad()
def clip_gradients(parameters: Parameters, limit: float) -> float:
    """Scale the gradients down to a joint norm of `limit`, if it is above 0. Returns their norm."""
    gradients = [grad for each in parameters.values() if (grad := each.grad) is not None]
    if not gradients:
        raise UserError("frozen_parts: the loss depends on nothing that is left to train")
    squares = [flat.dot(flat) for flat in map(paddle.flatten, gradients)]
    norm = paddle.add_n(squares).sqrt().item()
    if 0 < limit < norm:
        for gradient in gradients:
            gradient.scale_(limit / norm)
    return norm


def make_optimizer(name: str, options: Mapping[str, Any], parameters: Parameters) -> Optimizer:
    for key, value in options.items():
        limit = 1 if key in ("beta1", "beta2", "momentum") else math.inf
        if isinstance(value, int | float) and not 0 <= value < limit:
            raise UserError(f"optim_conf: {key} must be at least 0 and below {limit}, not {value}")
    return build(OPTIMIZERS[name], options, "optim_conf", parameters=parameters)


def adaptive(
    kind: type[optimizer.Optimizer],
    parameters: Parameters,
    lr: float = 0.001,
    weight_decay: float = 0.0,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
) -> Optimizer:
    tensors, decay = list(parameters.values()), float(weight_decay)
    return Optimizer(lr, kind(float(lr), beta1, beta2, epsilon, tensors, weight_decay=decay))


def sgd(
    parameters: Parameters, lr: float = 0.001, weight_decay: float = 0.0, momentum: float = 0.0
) -> Optimizer:
    tensors, decay = list(parameters.values()), float(weight_decay)
    return Optimizer(lr, optimizer.Momentum(float(lr), momentum, tensors, weight_decay=decay))


def muon(
    parameters: Parameters, lr: float = 0.003, weight_decay: float = 0.01, momentum: float = 0.95
) -> Optimizer:
    """Muon for the hidden matrices, and AdamW for the rest."""
    hidden = {name: each for name, each in parameters.items() if _is_hidden_matrix(name, each)}
    rest = {name: each for name, each in parameters.items() if name not in hidden}
    adamw = adaptive(optimizer.AdamW, rest, lr, beta2=0.98).parts[0]
    return Optimizer(lr, Muon(hidden.values(), weight_decay, momentum), adamw)


def _is_hidden_matrix(name: str, parameter: Tensor) -> bool:
    at_an_end = any(part in name for part in ("embed.0.", "output_layer", "ctc_lo", "pos_bias"))
    return parameter.ndim >= 2 and parameter.shape[1] > 1 and not at_an_end


OPTIMIZERS: Registry[Optimizer] = Registry(
    "optim",
    adam=partial(adaptive, optimizer.Adam),
    adamw=partial(adaptive, optimizer.AdamW),
    noam=partial(adaptive, optimizer.Adam, beta2=0.98, epsilon=1e-9),
    sgd=sgd,
    momentum=partial(sgd, momentum=0.9),
    muon=muon,
)
