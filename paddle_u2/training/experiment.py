"""The experiment folder: a model's files, its checkpoints, and what resuming needs."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from paddle_u2.config.loading import load_config
from paddle_u2.config.yaml_files import read_yaml
from paddle_u2.errors import UserError
from paddle_u2.files import write_text
from paddle_u2.models.averaging import write_average
from paddle_u2.models.bundle import CONFIG_FILE, Bundle
from paddle_u2.models.checkpoints import (
    Checkpoint,
    Weights,
    best_first,
    list_checkpoints,
    read_weights,
    write_weights,
)
from paddle_u2.models.sources import FINAL_WEIGHTS

log = logging.getLogger(__name__)

ORIGIN_NAMES = {"seed": "--seed", "texts": "training set"}
FIXED_KEYS = ["encoder", "encoder_conf", "decoder", "decoder_conf", "model_conf", "optim"]
FIXED_KEYS += ["frozen_parts"]
# These may change on resuming, such as to lower the rate, but a finished run is not theirs.
RECIPE_KEYS = ["optim_conf", "scheduler", "scheduler_conf", "accum_grad", "global_grad_clip"]
RECIPE_KEYS += ["batch_size", "batch_frames_in", "maxlen_in", "maxlen_out", "sortagrad"]
RECIPE_KEYS += ["speed_perturb", "join_probability", "flat_start_steps"]


@dataclass(frozen=True)
class Retention:
    """The keys of the yaml's `checkpoint`."""

    kbest_n: int = 10  # how many to keep, or -1 for all
    latest_n: int = 10
    average_n: int = 10
    save_minutes: float = 10  # between saves of the state to resume from, within an epoch


@dataclass
class Progress:
    epoch: int = 0
    batch: int = 0  # how many of this epoch's are done
    step: int = 0


class Experiment:
    def __init__(self, folder: Path, retention: Retention) -> None:
        self.folder, self.retention = folder, retention
        self.checkpoint_folder = folder / "checkpoints"
        self.marker = folder / "experiment.json"
        self.final_weights = folder / FINAL_WEIGHTS
        self.state_file = self.checkpoint_folder / "resume.state"

    @contextmanager
    def open(self, bundle: Bundle, origin: dict[str, int]) -> Iterator[None]:
        """Start the folder, or take up one that holds the same run, and keep other runs out.

        `origin` is what else the result depends on, under the keys of `ORIGIN_NAMES`.
        """
        folder = self.folder
        if not self.marker.is_file():
            if folder.is_file() or any(folder.glob("[!.]*")):
                raise UserError(f"{folder} is in use, and is no experiment; choose a new --output")
            write_text(self.marker, "{}\n")
        try:
            lock = FileLock(folder / ".lock").acquire(blocking=False)
        except Timeout:
            raise UserError(f"another run is training in {folder}") from None
        with lock:
            if self.state_file.exists() or self.final_weights.exists():
                self._check_unchanged(bundle, origin)
            if not self.is_finished(bundle.config.n_epoch):
                self._begin(bundle, origin)
            yield

    def _begin(self, bundle: Bundle, origin: dict[str, int]) -> None:
        has_model = self.final_weights.exists()
        if (has_model or self._epochs_done() > 1) and not self.state_file.exists():
            raise UserError(
                f"{self.folder} holds a model, but no {self.state_file.name} to go on from; "
                "choose a new --output, and pass this one as --init_model"
            )
        write_text(self.marker, json.dumps(origin | {"unfinished": True}) + "\n")
        if not has_model:  # that of a shorter run stays as it is, until `finish` replaces it
            bundle.save(self.folder, with_manifests=True)

    def finish(self, bundle: Bundle, weights: Weights, chosen: list[Checkpoint], mode: str) -> None:
        write_average(weights, chosen, self.final_weights, mode)
        bundle.save(self.folder, with_manifests=True)
        write_text(self.marker, json.dumps(self._marks() | {"unfinished": False}) + "\n")

    def checkpoints(self) -> list[Checkpoint]:
        return list_checkpoints(self.checkpoint_folder)

    def is_finished(self, epochs: int = 0) -> bool:
        is_whole = self.final_weights.exists() and not self._marks().get("unfinished")
        return is_whole and self._epochs_done() >= epochs

    def means_to_try(self, epochs: int) -> dict[str, list[Checkpoint]]:
        """The checkpoints with the lowest dev loss, and the latest if they are others.

        On little data the loss rises again while the errors still fall. At most a fifth of the run
        is taken, since early weights harm.
        """
        count, kept = max(min(self.retention.average_n, epochs // 5), 1), self.checkpoints()
        if not kept:
            raise UserError(f"{self.checkpoint_folder} has lost its checkpoints; raise n_epoch")
        best = best_first(kept)[:count]
        latest = [each for each in kept if each.epoch > kept[-1].epoch - count]
        return {"val_best": best} | ({} if set(latest) == set(best) else {"latest": latest})

    def save_state(self, weights: Weights, optimizer: Weights, progress: Progress) -> None:
        """One file, so that its parts always belong together."""
        counters = {name: np.array(value) for name, value in asdict(progress).items()}
        parts = enumerate([weights, optimizer, counters])
        write_weights(
            self.state_file, {f"{n}/{k}": v for n, part in parts for k, v in part.items()}
        )

    def read_state(self) -> tuple[Weights, Weights, Progress]:
        parts: dict[str, Weights] = {"0/": {}, "1/": {}, "2/": {}}
        stored = read_weights(self.state_file)
        try:
            for name, array in stored.items():
                parts[name[:2]][name[2:]] = array
            weights, optimizer, counters = parts.values()
            progress = Progress(*(int(counters[each.name]) for each in fields(Progress)))
        except (KeyError, TypeError, ValueError):
            raise UserError(
                f"{self.state_file} is damaged; train a new --output, with this one as --init_model"
            ) from None
        return weights, optimizer, progress

    def save_checkpoint(self, weights: Weights, facts: dict[str, Any]) -> None:
        stem = self.checkpoint_folder / str(facts["epoch"])
        write_weights(stem.with_suffix(".pdparams"), weights)
        write_text(stem.with_suffix(".json"), json.dumps(facts) + "\n")
        self._prune()

    def _prune(self) -> None:
        """Weights go, but the small records stay."""
        everything = self.checkpoints()
        best, latest = self.retention.kbest_n, self.retention.latest_n
        kept = {
            "best": best_first(everything)[: None if best < 0 else max(best, 1)],
            "latest": everything[::-1][: None if latest < 0 else max(latest, 1)],
        }
        for name, chosen in kept.items():
            lines = "".join(f"model_checkpoint_path:{each.epoch}\n" for each in chosen[::-1])
            write_text(self.checkpoint_folder / f"checkpoint_{name}", lines)
        for each in everything:
            if each not in kept["best"] + kept["latest"]:
                each.weights.unlink()
        for draft in self.checkpoint_folder.glob(".????????.*"):  # left by a killed run
            draft.unlink()

    def _epochs_done(self) -> int:
        return max((each.epoch + 1 for each in self.checkpoints()), default=0)

    def _marks(self) -> dict[str, Any]:
        return read_yaml(self.marker)  # JSON is yaml

    def _check_unchanged(self, bundle: Bundle, origin: dict[str, int]) -> None:
        stored = Bundle.from_config(load_config(self.folder / CONFIG_FILE))
        changed = [key for key in FIXED_KEYS if stored.config[key] != bundle.config[key]]
        if stored.tokenizer.tokens != bundle.tokenizer.tokens:
            changed.append("vocabulary")
        if (stored.features, stored.inner_cmvn) != (bundle.features, bundle.inner_cmvn):
            changed.append("fbank or CMVN")
        recipe = [key for key in RECIPE_KEYS if stored.config[key] != bundle.config[key]]
        before = origin | self._marks()
        recipe += [ORIGIN_NAMES[key] for key, value in origin.items() if before[key] != value]
        if _augmentation(stored) != _augmentation(bundle):
            recipe.append("augmentation")
        if self.is_finished():
            changed += recipe
        elif recipe and not changed:
            log.warning("Going on with another %s.", ", ".join(recipe))
        if changed:
            raise UserError(
                f"{self.folder} was trained with another {', '.join(changed)}; "
                "restore that to resume, or choose a new --output"
            )


def _augmentation(bundle: Bundle) -> list[dict[str, Any]]:
    steps = bundle.config.preprocess_config.process
    return [step for step in steps if step["type"] not in ("fbank_kaldi", "cmvn_json")]
