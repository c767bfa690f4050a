"""Muon: momentum whose update is made orthogonal (Jordan et al., 2024)."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import paddle
from paddle import Tensor

from paddle_u2.nn import ops


class Muon:
    """The update is scaled to the size of Adam's, so that one learning rate serves both."""

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float, momentum: float) -> None:
        self.weight_decay, self.momentum, self.lr = weight_decay, momentum, 0.0
        self.groups: dict[str, list[Tensor]] = defaultdict(list)  # equal shapes step as one
        for parameter in parameters:
            self.groups[f"muon{list(parameter.shape)}"].append(parameter)
        self.velocities: dict[str, Tensor] = {}

    def set_lr(self, lr: float) -> None:
        self.lr = lr

    def state_dict(self) -> dict[str, Tensor]:
        return self.velocities

    def set_state_dict(self, state: Mapping[str, Any]) -> None:
        self.velocities = {name: state[name] for name in self.groups if name in state}

    @paddle.no_grad()
    def step(self) -> None:
        for name, group in self.groups.items():
            if used := [each for each in group if each.grad is not None]:
                self._step_group(name, used)

    def _step_group(self, name: str, group: Sequence[Tensor]) -> None:
        gradients = paddle.stack([each.grad for each in group]).flatten(2)
        velocity = self.velocities[name] = self.velocities.get(name, 0) * self.momentum + gradients
        updates = _orthogonalise(gradients + velocity * self.momentum)
        updates = updates * (0.2 * max(updates.shape[1:]) ** 0.5 * self.lr)
        for parameter, update in zip(group, updates.unbind(), strict=True):
            parameter.scale_(1 - self.lr * self.weight_decay)
            parameter.subtract_(update.reshape(parameter.shape))


def _orthogonalise(x: Tensor) -> Tensor:
    """Five Newton-Schulz steps bring the singular values of each matrix near 1."""
    if x.shape[1] > x.shape[2]:
        return _orthogonalise(x.transpose([0, 2, 1]).contiguous()).transpose([0, 2, 1]).contiguous()
    matmul = ops.active.matmul
    x = paddle.stack([each * (1 / (each.norm().item() + 1e-7)) for each in x.unbind()])
    for _ in range(5):
        gram = matmul(x, x, transpose_y=True)
        x = 3.4445 * x + matmul(2.0315 * matmul(gram, gram) - 4.775 * gram, x)
    return x
