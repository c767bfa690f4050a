"""The training loop. All that is random follows from the seed, so a resumed run is exact."""

import logging
import time
import warnings
import zlib
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import paddle
from threadpoolctl import threadpool_limits

from paddle_u2.config.options import build
from paddle_u2.config.schema import translates
from paddle_u2.data.training_set import TrainingSet
from paddle_u2.engines.eager import EagerEngine
from paddle_u2.errors import UserError
from paddle_u2.machine import default_threads
from paddle_u2.models.averaging import average
from paddle_u2.models.bundle import Bundle
from paddle_u2.models.checkpoints import Checkpoint
from paddle_u2.nn import ops
from paddle_u2.nn.device import select_device
from paddle_u2.nn.workers import Workers
from paddle_u2.progress import progress_bar
from paddle_u2.training.cpu_kernels import CpuOperators, reuse_freed_memory
from paddle_u2.training.experiment import Experiment, Progress, Retention
from paddle_u2.training.finetuning import load_matching_weights
from paddle_u2.training.interruption import deferred_stop
from paddle_u2.training.learner import Learner, Sums, means, total
from paddle_u2.training.monitor import Monitor
from paddle_u2.training.schedules import Moment
from paddle_u2.training.tuning import tune_rescoring

log = logging.getLogger(__name__)

MAX_TUNING_UTTERANCES = 1000
MIN_WIDTH_FOR_THREADS = 256
SHOWN = {
    "train_loss": ".4g",
    "val_loss": ".4g",
    "val_error_rate": ".2%",
    "val_translation_accuracy": ".2%",
    "seconds": ".4g",
}


def train(
    bundle: Bundle,
    output: Path,
    seed: int = 0,
    device: str = "cpu",
    num_threads: int | None = None,
    init_model: Bundle | None = None,
) -> Path:
    """Train, or go on training, in the folder `output`. Returns the path of the final weights."""
    first_weights = init_model.weights if init_model else None
    if first_weights and first_weights.resolve().is_relative_to(output.resolve()):
        raise UserError(f"the model to start from lies in {output}; choose a new --output")
    # On a CPU the threads go to numpy's matrix products. Paddle's would only compete with them.
    select_device(device, 1)
    workers = Workers.join(device)
    if not workers.is_first:
        logging.getLogger("paddle_u2.training").setLevel(logging.ERROR)
    if unused := bundle.config.unused_keys:
        log.warning("These keys have no effect in paddle_u2: %s", ", ".join(unused))
    warnings.filterwarnings("ignore", "When training, we now always track")  # Paddle's batch norm
    reuse_freed_memory()
    operators = CpuOperators() if device == "cpu" else ops.Operators()
    # Optimiser state is keyed by names that Paddle numbers from the start of the process.
    with (
        paddle.utils.unique_name.guard(),
        ops.using(operators),
        threadpool_limits(num_threads or _useful_threads(bundle, workers)),
        np.errstate(all="ignore"),  # a step that is not finite gets a message of its own
    ):
        return Trainer(bundle, output, seed, workers).run(init_model)


def _useful_threads(bundle: Bundle, workers: Workers) -> int:
    """Threads slow small products down, and the loader needs a core of its own."""
    width = bundle.config.encoder_conf.get("output_size", MIN_WIDTH_FOR_THREADS)
    is_small = isinstance(width, int) and width < MIN_WIDTH_FOR_THREADS
    return 1 if is_small else max(default_threads() // workers.count - 1, 1)


def _checksum(data: TrainingSet) -> int:
    """Of the transcripts, which unlike paths stay the same when the data is moved."""
    return sum(zlib.crc32(each.text.encode()) for each in data.utterances)


class Trainer:
    """Every worker makes the same plan and takes its share. The first one writes the files."""

    def __init__(self, bundle: Bundle, output: Path, seed: int, workers: Workers) -> None:
        self.bundle, self.config, self.workers = bundle, bundle.config, workers
        self.seed = seed
        paddle.seed(seed)
        self.learner = Learner(bundle, workers)
        self.model = self.learner.model
        self.train_set = self._read_set("train_manifest", seed)
        self.dev_set = self._read_set("dev_manifest", None)
        self.experiment = Experiment(output, build(Retention, self.config.checkpoint, "checkpoint"))
        self.progress = Progress()
        self.record: Callable[[dict[str, float]], None] = lambda values: None
        self.saved_at = time.monotonic()

    def _read_set(self, key: str, seed: int | None) -> TrainingSet:
        if not self.config[key]:
            raise UserError(f"the config has no {key}; set it, or pass --data")
        tokenizer, features = self.bundle.tokenizer, self.bundle.features
        front_end = self.model.encoder.front_end
        return TrainingSet(
            Path(self.config[key]), self.config, tokenizer, features, front_end, seed
        )

    def run(self, init_model: Bundle | None) -> Path:
        experiment, is_first = self.experiment, self.workers.is_first
        with ExitStack() as stack:
            if is_first:
                origin = {"seed": self.seed, "texts": _checksum(self.train_set)}
                stack.enter_context(experiment.open(self.bundle, origin))
            if self.workers.gather(is_first and experiment.is_finished(self.config.n_epoch))[0]:
                log.info("%s is already trained.", experiment.folder)
                return experiment.final_weights
            self._start(init_model)
            if is_first:
                monitor = Monitor(experiment.folder, self.progress.step)
                self.record = stack.enter_context(closing(monitor)).record
            with deferred_stop() as stop_asked:
                while self.progress.epoch < self.config.n_epoch:
                    self._run_epoch(stop_asked)
            for data in (self.train_set, self.dev_set):
                if count := len(set().union(*self.workers.gather(data.left_out))):
                    log.warning(
                        "Left out %d of %d in %s", count, len(data.utterances), data.manifest
                    )
            if is_first:
                self._finish()
        return experiment.final_weights

    def _start(self, init_model: Bundle | None) -> None:
        resumes = self.workers.gather(self.experiment.state_file.exists())
        if resumes[0] and not all(resumes):
            raise UserError(f"to resume, every machine needs {self.experiment.state_file}")
        if resumes[0]:
            weights, optimizer_state, self.progress = self.experiment.read_state()
            self.model.load_weights(weights, self.experiment.state_file)
            self.learner.optimizer.restore(optimizer_state)
            log.info("Resuming at step %d.", self.progress.step)
        elif init_model is not None:
            load_matching_weights(self.model, self.bundle.tokenizer, init_model)

    def _run_epoch(self, stop_asked: Callable[[], bool]) -> None:
        epoch, started = self.progress.epoch, time.perf_counter()
        title = f"epoch {epoch + 1}/{self.config.n_epoch}"
        with progress_bar(title, 1, self.workers.is_first) as on_progress:
            sums = self._train_batches(stop_asked, on_progress)
        facts = {"epoch": epoch, "step": self.progress.step, "lr": self.learner.lr, **means(sums)}
        facts |= self._validate(self.workers)
        if "val_loss" not in facts:
            raise UserError(f"{self.dev_set.manifest} has no usable utterance")
        facts["seconds"] = round(time.perf_counter() - started, 2)
        self.record(facts)
        shown = "  ".join(
            f"{key} {facts[key]:{form}}" for key, form in SHOWN.items() if key in facts
        )
        log.info("%s  %s", title, shown)
        if self.workers.is_first:
            self.experiment.save_checkpoint(self.model.weights(), facts)
        self.progress = Progress(epoch + 1, 0, self.progress.step)
        self._save_state()

    def _validate(self, workers: Workers) -> dict[str, float]:
        plan = self.dev_set.plan(0)
        batches = self.dev_set.batches(plan, range(workers.rank, len(plan), workers.count), 0)
        return self.learner.validate(filter(None, batches), workers)

    def _train_batches(
        self, stop_asked: Callable[[], bool], on_progress: Callable[[float], object]
    ) -> Sums:
        """The rest of the current epoch. Returns the sums of its losses."""
        progress, workers, config = self.progress, self.workers, self.config
        size = config.accum_grad * workers.count
        plan = self.train_set.plan(progress.epoch, size)
        mine = range(progress.batch + workers.rank, len(plan), workers.count)
        batches = self.train_set.batches(plan, mine, progress.epoch)
        self.learner.start_training()
        steps: list[Sums] = []
        for start in range(progress.batch, len(plan), size):
            on_progress(start / len(plan))
            began, group = time.perf_counter(), plan[start : start + size]
            own = [batch for batch in islice(batches, config.accum_grad) if batch]
            sums = self.learner.accumulate(own, len(group), progress.step)
            due = time.monotonic() - self.saved_at > 60 * self.experiment.retention.save_minutes
            sums = total(workers.gather({**sums, "stop": stop_asked(), "save": due}))
            done = (progress.epoch + start / len(plan)) / config.n_epoch
            now = Moment(progress.step + 1, done, self.model.encoder.width)
            ids = (id for examples in group for id in self.train_set.ids(examples))
            if sums["count"] and self.learner.update(sums["train_loss"], now, ids):
                progress.step += 1
                steps.append({**sums, "seconds": time.perf_counter() - began})
                if progress.step % config.log_interval == 0:
                    self._record_steps(total(steps[-config.log_interval :]))
            progress.batch = start + len(group)
            if sums["stop"] or sums["save"]:
                self._save_state()
            if sums["stop"]:
                log.info("Stopped at step %d. The same command goes on from here.", progress.step)
                raise KeyboardInterrupt
        if not progress.step:
            raise UserError(f"nothing in {self.train_set.manifest} could be trained on")
        return total(steps)

    def _record_steps(self, sums: Sums) -> None:
        throughput = sums["frames"] / self.train_set.frame_rate / sums["seconds"]
        step, lr = self.progress.step, self.learner.lr
        self.record({"step": step, "lr": lr, "throughput": throughput, **means(sums)})

    def _save_state(self) -> None:
        if self.workers.is_first:
            optimizer_state = self.learner.optimizer.state()
            self.experiment.save_state(self.model.weights(), optimizer_state, self.progress)
        self.saved_at = time.monotonic()

    def _finish(self) -> None:
        choices = self.experiment.means_to_try(self.config.n_epoch)
        mode, *others = choices
        if others:
            mode = min(choices, key=lambda mode: self._badness(choices[mode]))
        weights, config = average(choices[mode]), self.config.clone()
        self.model.load_weights(weights)
        engine = EagerEngine(self.model)
        if engine.spec.has_ctc and engine.spec.has_decoder:
            dev = self.dev_set.sample(MAX_TUNING_UTTERANCES)
            config.decode.update(tune_rescoring(engine, self.bundle, dev) | dict(config.decode))
        self.experiment.finish(replace(self.bundle, config=config), weights, choices[mode], mode)
        epochs = sorted(each.epoch for each in choices[mode])
        origin = "the mean of checkpoints" if len(epochs) > 1 else "a copy of checkpoint"
        log.info("Wrote %s, %s %s.", self.experiment.final_weights, origin, str(epochs)[1:-1])

    def _badness(self, checkpoints: list[Checkpoint]) -> tuple[float, float]:
        self.model.load_weights(average(checkpoints))
        facts = self._validate(Workers())
        return 0 if translates(self.config) else facts.get("val_error_rate", 0), facts["val_loss"]
