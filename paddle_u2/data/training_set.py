"""A manifest as the batches of each epoch. The seed and the epoch decide all that is random."""

import logging
import math
import operator
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from yacs.config import CfgNode

from paddle_u2.arrays import pad
from paddle_u2.audio.features import FeatureExtractor
from paddle_u2.audio.reading import audio_duration
from paddle_u2.config.schema import translates
from paddle_u2.data.augment import steps_after_fbank
from paddle_u2.data.batching import Batching
from paddle_u2.data.features import load_features, load_samples
from paddle_u2.data.manifest import MAX_NAMED, read_manifest
from paddle_u2.data.utterance import (
    MAX_SECONDS,
    STORED_FRAMES_A_SECOND,
    TOO_LONG,
    Utterance,
    require_translations,
)
from paddle_u2.errors import UserError
from paddle_u2.filter_analysis import FilterProperties
from paddle_u2.text.tokenizer import WORD_START, Tokenizer
from paddle_u2.text.vocabulary import SPACE

log = logging.getLogger(__name__)

CACHE_BYTES = 2 << 30  # 18 hours of features; the rest is computed again in each epoch
BATCHES_AHEAD = 4
MAX_BATCHES_ALIKE = 8
# Batches are drawn from a few shards at a time, which the system's file cache can hold.
SHARDS_A_WINDOW = 4
MIN_WINDOW_UTTERANCES = 2000  # with fewer, the lengths in a batch would differ widely

# An example is one or more utterances in a row, each as its index and its speed.
Example = tuple[tuple[int, float], ...]


class Batch(NamedTuple):
    arrays: list[np.ndarray]  # features, then each target's tokens, each followed by its lengths
    texts: list[str]  # the transcripts
    seed: int  # for what is random inside the model


class TrainingSet:
    def __init__(
        self,
        manifest: Path,
        config: CfgNode,
        tokenizer: Tokenizer,
        extractor: FeatureExtractor,
        front_end: FilterProperties,
        seed: int | None,
    ) -> None:
        """With no `seed` nothing is random or augmented, as validation needs."""
        self.manifest, self.config, self.seed = manifest, config, seed
        self.extractor, self.front_end, self.tokenizer = extractor, front_end, tokenizer
        self.steps = steps_after_fbank(config.preprocess_config.process, extractor)
        self.batching = Batching(
            config.batch_size, config.maxlen_in, config.maxlen_out, config.batch_frames_in
        )
        self.utterances = read_manifest(manifest)
        stored = self.utterances[0].has_stored_features or extractor.fbank is None
        self.speeds = [1.0] if seed is None else config.speed_perturb
        if stored and self.speeds != [1.0]:
            raise UserError(f"speed_perturb needs audio, but {manifest} holds stored features")
        self.frame_rate = float(STORED_FRAMES_A_SECOND)
        if not stored:
            self.frame_rate = extractor.sample_rate / extractor.get_filter_properties().stride
        self.frames_a_unit = 1.0 if stored else self.frame_rate
        self.left_out: set[int] = set()
        self._cache: dict[tuple[int, float], np.ndarray] = {}
        self._cached_bytes = 0

        spaced = tokenizer.unit_type != "char" or {SPACE, WORD_START} & set(tokenizer.tokens)
        self.separator = " " if spaced else ""
        self.targets = _target_fields(config, self.utterances)
        self.uses_ctc = "text" in self.targets and config.model_conf.get("ctc_weight") != 0
        self.frames: list[int] = []
        self.token_counts: list[int] = []
        self.usable, unknown = [], 0
        for index in range(len(self.utterances)):
            tokens = self._encode([index])
            unknown += tokens.count(tokenizer.unk) if tokenizer.unk else 0
            self.token_counts.append(len(tokens))
            self.frames.append(self._expected_frames(index))
            if self._check_fit(index, tokens, self.frames[index]):
                self.usable.append(index)
        if not self.usable:
            raise UserError(f"{manifest} has no usable utterance")
        if 2 * unknown > sum(self.token_counts):
            raise UserError(f"most of {manifest} is not in the vocabulary; check its letter case")

    def plan(self, epoch: int, batches_a_step: int = 1) -> list[list[Example]]:
        """The examples of each batch, in training order."""
        rng = None if self.seed is None else np.random.default_rng([self.seed, epoch])
        # Batches of like length stay together, or workers would wait for the one with the longest.
        run = max(n for n in range(1, MAX_BATCHES_ALIKE + 1) if batches_a_step % n == 0)
        windows = (self._group(each, epoch, run, rng) for each in self._windows(rng))
        return [batch for window in windows for batch in window]

    def batches(
        self, plan: Sequence[list[Example]], numbers: Iterable[int], epoch: int
    ) -> Iterator[Batch | None]:
        """Some of the plan's batches, loaded ahead. None stands for one with nothing usable."""
        with ThreadPoolExecutor(1) as loader:
            ahead: deque[Future[Batch | None]] = deque()
            for number in numbers:
                ahead.append(loader.submit(self._load_batch, plan[number], epoch, number))
                if len(ahead) > BATCHES_AHEAD:
                    yield ahead.popleft().result()
            yield from (each.result() for each in ahead)

    def ids(self, examples: Iterable[Example]) -> list[str]:
        return [self.utterances[n].id for example in examples for n, _ in example]

    def sample(self, count: int) -> Iterator[tuple[np.ndarray, str]]:
        """The plain features and transcripts of up to `count` utterances, evenly spread."""
        for index in self.usable[:: math.ceil(len(self.usable) / count)]:
            if (features := self._load(index, 1.0)) is not None:
                yield self.extractor.normalize(features), self.utterances[index].text

    def _windows(self, rng: np.random.Generator | None) -> list[list[int]]:
        """Every usable utterance, in runs of whole shards. Those in no shard count as one."""
        by_shard = defaultdict(list)
        for n in self.usable:
            by_shard[self.utterances[n].member and self.utterances[n].source].append(n)
        shards = list(by_shard.values())
        if rng is not None:
            rng.shuffle(shards)
        count = min(len(shards) // SHARDS_A_WINDOW, len(self.usable) // MIN_WINDOW_UTTERANCES) or 1
        return [[n for shard in shards[first::count] for n in shard] for first in range(count)]

    def _group(
        self, window: list[int], epoch: int, run: int, rng: np.random.Generator | None
    ) -> list[list[Example]]:
        examples = [((n, 1.0),) for n in window] if rng is None else self._draw(window, rng)
        frames = np.array([sum(self.frames[n] / speed for n, speed in each) for each in examples])
        tokens = np.array([sum(self.token_counts[n] for n, _ in each) for each in examples])
        batches = self.batching.split(frames.astype(int) + 1, tokens, self.frames_a_unit, rng)
        if rng is not None and 0 <= self.config.sortagrad <= epoch:
            starts = [*rng.permutation(len(batches) // run), len(batches) // run]
            batches = [batch for n in starts for batch in batches[n * run : (n + 1) * run]]
        return [[examples[n] for n in batch.tolist()] for batch in batches]

    def _draw(self, window: list[int], rng: np.random.Generator) -> list[Example]:
        order = rng.permutation(window).tolist()
        parts = list(zip(order, rng.choice(self.speeds, len(order)).tolist(), strict=True))
        examples: list[Example] = []
        while parts:
            count = 2 if rng.random() < self.config.join_probability else 1
            examples.append(tuple(parts[-count:]))
            del parts[-count:]
        return examples

    def _load_batch(self, examples: list[Example], epoch: int, number: int) -> Batch | None:
        rng = np.random.default_rng([self.seed or 0, epoch, number])
        rows, texts = [], []
        for example in examples:
            parts = {n: x for n, speed in example if (x := self._load(n, speed)) is not None}
            frames = sum(map(len, parts.values()))
            # What fits apart may not fit joined, with a space or a blank between.
            joins = len(parts) > 1 and self._fits(self._encode(parts), frames)
            for row in [list(parts)] if joins else [[n] for n in parts]:
                features = np.concatenate([self._augment(parts[n], rng) for n in row])
                targets = (np.array(self._encode(row, field), np.int64) for field in self.targets)
                rows.append([features, *targets])
                texts.append(self._joined(row, "text"))
        arrays = [array for column in zip(*rows, strict=True) for array in pad(column)]
        return Batch(arrays, texts, int(rng.integers(2**31))) if rows else None

    def _joined(self, indices: Iterable[int], field: str) -> str:
        return self.separator.join(getattr(self.utterances[n], field) for n in indices)

    def _encode(self, indices: Iterable[int], field: str | None = None) -> list[int]:
        return self.tokenizer.encode(self._joined(indices, field or self.targets[-1]))

    def _augment(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.seed is None:
            return self.extractor.normalize(features)
        features = features.copy()
        for step in self.steps:
            features = step(features, rng)
        return features

    def _load(self, index: int, speed: float) -> np.ndarray | None:
        """Features before CMVN, or None for an utterance that must be left out."""
        if (index, speed) in self._cache:
            return self._cache[index, speed]
        try:
            features = self._compute(self.utterances[index], index, speed)
        except UserError as error:
            self._leave_out(index, str(error))
            return None
        tokens = self._encode([index])
        if speed != 1 and not self._fits(tokens, len(features)):
            return self._load(index, 1.0)
        if not self._check_fit(index, tokens, len(features)):
            return None
        if self._cached_bytes < CACHE_BYTES:
            self._cache[index, speed] = features
            self._cached_bytes += features.nbytes
        return features

    def _compute(self, utterance: Utterance, index: int, speed: float) -> np.ndarray:
        plain = replace(self.extractor, cmvn=None)
        if utterance.has_stored_features:
            features = load_features(utterance, plain)
            if features.shape[1] != self.config.input_dim:
                raise UserError(f"it has {features.shape[1]} bins, not {self.config.input_dim}")
            return features
        rate = plain.sample_rate
        samples = load_samples(utterance, rate)
        if speed != 1:
            samples = soxr.resample(samples, rate * speed, rate)
        # The dither is the same in each epoch, so the size of the cache changes no result.
        dither = None if self.seed is None else np.random.default_rng([self.seed, index])
        return plain(samples, dither)

    def _expected_frames(self, index: int) -> int:
        each = self.utterances[index]
        if each.duration is not None:
            return round(each.duration * self.frame_rate)
        try:
            if each.has_stored_features:
                return len(self._compute(each, index, 1.0))
            seconds = audio_duration(each.source, each.member) - (each.start or 0)
        except UserError as error:
            self._leave_out(index, str(error))
            return 0
        return round(max(seconds, 0) * self.frame_rate)

    def _fits(self, tokens: list[int], frames: int) -> bool:
        """CTC needs a frame for each token, and a blank between equal neighbours."""
        needed = len(tokens) + sum(map(operator.eq, tokens, tokens[1:])) if self.uses_ctc else 0
        is_short_enough = frames <= MAX_SECONDS * self.frame_rate
        return is_short_enough and self.front_end.output_length(frames) >= max(needed, 1)

    def _check_fit(self, index: int, tokens: list[int], frames: int) -> bool:
        if fits := self._fits(tokens, frames):
            return fits
        seconds = frames / self.frame_rate
        too_short = f"{seconds:.2f} s of audio is too short for its {len(tokens)} tokens"
        self._leave_out(index, TOO_LONG if seconds > MAX_SECONDS else too_short)
        return False

    def _leave_out(self, index: int, reason: str) -> None:
        if index not in self.left_out and len(self.left_out) < MAX_NAMED:
            log.warning("%s", replace(self.utterances[index], problem=reason).complaint)
        self.left_out.add(index)


def _target_fields(config: CfgNode, utterances: Sequence[Utterance]) -> list[str]:
    """The fields of `Utterance` that the model learns, in the order in which it takes them."""
    if not translates(config):
        return ["text"]
    fields = ["translation", "text"][: 2 if config.model_conf.asr_weight else 1]
    require_translations(utterances)
    for each in utterances:
        if "text" in fields and not each.text:
            raise UserError(f"{each.origin}: no transcript, which an asr_weight above 0 needs")
    return fields
