"""A model with its optimiser: one update, or one validation, across all workers."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import paddle
from paddle import nn

from paddle_u2.config.options import build
from paddle_u2.data.training_set import Batch
from paddle_u2.errors import UserError
from paddle_u2.models.bundle import Bundle
from paddle_u2.models.networks import make_network
from paddle_u2.nn.workers import Workers
from paddle_u2.search.greedy import GreedySearch
from paddle_u2.text.error_rates import count_errors
from paddle_u2.training.finetuning import freeze
from paddle_u2.training.optimizers import clip_gradients, make_optimizer
from paddle_u2.training.schedules import SCHEDULES, Moment

log = logging.getLogger(__name__)

MAX_BAD_STEPS_IN_A_ROW = 10
Sums = dict[str, float]


class Learner:
    def __init__(self, bundle: Bundle, workers: Workers) -> None:
        config = bundle.config
        self.bundle, self.workers = bundle, workers
        self.error_rate_type = bundle.decode_settings().error_rate_type
        self.model = make_network(bundle)
        freeze(self.model, config.frozen_parts)
        self.parameters = {name: p for name, p in self.model.named_parameters() if p.trainable}
        self.optimizer = make_optimizer(config.optim, config.optim_conf, self.parameters)
        self.schedule = build(SCHEDULES[config.scheduler], config.scheduler_conf, "scheduler_conf")
        on_gpu = paddle.get_device().startswith("gpu")
        # bfloat16 has the range of float32, so the loss needs no scaling.
        self.mixed_precision = config.use_amp and on_gpu and paddle.amp.is_bfloat16_supported()
        self.lr, self.bad_steps = 0.0, 0

    def start_training(self) -> None:
        self.model.train()
        for layer in self.model.sublayers():
            if isinstance(layer, nn.BatchNorm1D) and not layer.weight.trainable:
                layer.eval()

    def accumulate(self, batches: Sequence[Batch], batches_in_step: int, step: int) -> Sums:
        """Add this worker's share of a step's gradient. Returns what to sum over the workers."""
        if self.model.ctc is not None and (steps := self.bundle.config.flat_start_steps) > 0:
            self.model.ctc.flat_start_weight = max(1 - step / steps, 0.0)
        sums: Sums = defaultdict(float)
        for batch in batches:
            paddle.seed(batch.seed)  # so dropout is the same on any worker, and after resuming
            with paddle.amp.auto_cast(self.mixed_precision, dtype="bfloat16"):
                losses = self.model(*map(paddle.to_tensor, batch.arrays))
            (losses.loss / batches_in_step).backward()
            _add(sums, losses._asdict(), 1, "train_")
            sums["frames"] += int(batch.arrays[1].sum())
        return sums

    def update(self, loss: float, now: Moment, ids: Iterable[str]) -> bool:
        """Apply the gradient, or skip it and say so if it is not finite."""
        self.workers.sum_gradients(list(self.parameters.values()))
        norm = clip_gradients(self.parameters, self.bundle.config.global_grad_clip)
        if finite := math.isfinite(loss + norm):
            factor = self.schedule(now)
            self.optimizer.step(factor)
            self.lr, self.bad_steps = self.optimizer.lr * factor, 0
        else:
            self.bad_steps += 1
            log.warning("Skipping a step whose loss or gradient is not finite: %s", ", ".join(ids))
            if self.bad_steps >= MAX_BAD_STEPS_IN_A_ROW:
                raise UserError(
                    f"{self.bad_steps} steps in a row were not finite; lower optim_conf.lr"
                )
        for parameter in self.parameters.values():
            parameter.clear_gradient(False)
        return finite

    @paddle.no_grad()
    def validate(self, batches: Iterable[Batch], workers: Workers) -> dict[str, float]:
        """Mean losses, and the error rate of greedy CTC search, with full context."""
        self.model.eval()
        model, has_ctc = self.model, self.model.spec().has_ctc
        sums: Sums = defaultdict(float)
        for batch in batches:
            speech, speech_lengths, *texts = map(paddle.to_tensor, batch.arrays)
            hidden, lengths = model.encoder(speech, speech_lengths)
            _add(sums, model.losses(hidden, lengths, *texts)._asdict(), len(batch.texts), "val_")
            if has_ctc:
                self._count_errors(sums, model.ctc(hidden).numpy(), lengths.tolist(), batch.texts)
        sums = total(workers.gather(sums))
        if "errors" in sums:
            rate = sums.pop("errors") / max(sums.pop("length"), 1)
            return means(sums) | {"val_error_rate": rate}
        return means(sums)

    def _count_errors(
        self, sums: Sums, logits: np.ndarray, lengths: list[int], texts: Sequence[str]
    ) -> None:
        for row, length, text in zip(logits, lengths, texts, strict=True):
            search = GreedySearch(self.model.eos, self.model.eos)
            search.advance(row[:length])
            heard = self.bundle.tokenizer.decode(search.best())
            counts = count_errors(text, heard, self.error_rate_type)
            sums["errors"] += counts.errors
            sums["length"] += counts.reference_length


def _add(sums: Sums, losses: dict[str, paddle.Tensor | None], weight: int, prefix: str) -> None:
    sums["count"] += weight
    for name, value in losses.items():
        if value is not None:
            sums[prefix + name] += value.item() * weight


def total(parts: Iterable[Sums]) -> Sums:
    sums: Sums = defaultdict(float)
    for part in parts:
        for name, value in part.items():
            sums[name] += value
    return sums


def means(sums: Sums) -> dict[str, float]:
    losses = (name for name in sums if name.startswith(("train_", "val_")))
    return {name: sums[name] / sums["count"] for name in losses}
