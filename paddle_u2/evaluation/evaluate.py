"""Decodes utterances and counts the errors."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from paddle_u2.audio.features import FeatureExtractor
from paddle_u2.config.decoding import DecodeSettings
from paddle_u2.data.utterance import STORED_FRAMES_A_SECOND, Utterance, require_translations
from paddle_u2.engines.protocol import Engine, NetworkSpec
from paddle_u2.evaluation.batches import read_batches
from paddle_u2.evaluation.latency import chunk_latency_ms
from paddle_u2.parallel import map_in_threads
from paddle_u2.search.bias import Bias
from paddle_u2.search.passes import check_settings, start_first_pass
from paddle_u2.search.recognize import Decoded, decode_batch
from paddle_u2.text.error_rates import ErrorCounts, Scoring
from paddle_u2.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from paddle_u2.nn.workers import Workers


@dataclass(frozen=True, slots=True)
class Transcript:
    """Or a translation, if the method translates."""

    utterance: Utterance
    tokens: list[int]
    text: str
    reference: str
    counts: ErrorCounts
    seconds: float
    delays: list[float]  # for the first tokens, which were fixed early: the seconds read by then
    first_pass: str = ""  # CTC's best text, before any rescoring


@dataclass(frozen=True)
class Evaluation:
    settings: DecodeSettings
    transcripts: list[Transcript]  # in the order of the utterances
    failed: list[Utterance]  # not decoded: their transcripts are empty, and count as deletions
    audio_seconds: float
    compute_seconds: float  # reading, features, network and search, added over the workers
    scoring: Scoring = field(default_factory=Scoring)
    latency_ms: float | None = None

    @cached_property
    def counts(self) -> ErrorCounts:
        return sum((each.counts for each in self.transcripts), ErrorCounts())

    @property
    def real_time_factor(self) -> float | None:
        return self.compute_seconds / self.audio_seconds if self.audio_seconds else None

    @property
    def chunk_label(self) -> str:
        return str(self.settings.decoding_chunk_size) if self.settings.chunking else "full"

    @property
    def title(self) -> str:
        method, count = self.settings.decoding_method, len(self.transcripts)
        if not self.settings.translates:
            return f"{method}: {self.scoring.describe(count, self.counts.reference_length)}"
        policy = f", agreement {self.settings.agreement}" if method == "simultaneous" else ""
        return f"{method}{policy}: {count} utterances"


@dataclass
class _Work:
    """What was decoded, by row of the manifest. The lists have an entry for each settings."""

    seconds: dict[int, float] = field(default_factory=dict)
    decoded: dict[int, Sequence[Decoded]] = field(default_factory=dict)
    compute_seconds: list[float] = field(default_factory=list)


def evaluate(
    engine: Engine,
    extractor: FeatureExtractor,
    tokenizer: Tokenizer,
    utterances: Sequence[Utterance],
    settings: Sequence[DecodeSettings],
    on_progress: Callable[[int], object] = lambda utterances_done: None,
    workers: "Workers | None" = None,
    exact_scoring: bool = False,
) -> list[Evaluation]:
    """Score `utterances` under each of `settings`, reading every recording once.

    Each of several `workers` decodes its share, and all of them return the whole.
    """
    biases = check_and_load_biases(engine.spec, tokenizer, utterances, settings)
    for each, bias in zip(settings, biases, strict=True):
        if not each.translates:  # loads the compiled search before the clock starts
            start_first_pass(engine.spec, each, bias).advance(np.empty((0, engine.spec.vocab_size)))

    rows = sorted(range(len(utterances)), key=lambda row: utterances[row].duration or 0.0)
    if workers:
        rows = rows[workers.rank :: workers.count]
    fbank = extractor.fbank
    frame_rate = fbank.fs / fbank.n_shift if fbank else STORED_FRAMES_A_SECOND
    own, started = _Work(), time.perf_counter()
    search_seconds, reading_seconds = np.zeros(len(settings)), 0.0

    def read() -> Iterator[dict[int, np.ndarray]]:
        nonlocal reading_seconds
        size = min(settings[0].decode_batch_size, math.ceil(len(rows) / engine.concurrency))
        before = time.perf_counter()
        for batch in read_batches(utterances, rows, extractor, engine.spec, size):
            for row, features in batch.items():
                own.seconds[row] = utterances[row].duration or len(features) / frame_rate
            reading_seconds += time.perf_counter() - before
            yield batch
            before = time.perf_counter()

    decode = partial(_decode_each_way, engine, list(zip(settings, biases, strict=True)))
    for found, spent in map_in_threads(decode, read(), engine.concurrency):
        own.decoded |= found
        search_seconds += spent
        on_progress(len(own.decoded) * (workers.count if workers else 1))
    # Threads overlap, so their seconds are scaled down to the clock's.
    worked = reading_seconds + search_seconds.sum()
    scale = (time.perf_counter() - started) / worked if worked else 0.0
    own.compute_seconds = (scale * (reading_seconds + search_seconds)).tolist()

    shares = workers.gather(own) if workers else [own]
    durations = {row: each for share in shares for row, each in share.seconds.items()}
    results = {row: each for share in shares for row, each in share.decoded.items()}
    failed = [each for row, each in enumerate(utterances) if row not in results]
    spell = cache(tokenizer.decode)  # passes and chunk sizes mostly agree

    def scored(run: int, each: DecodeSettings) -> Evaluation:
        scoring, transcripts = Scoring(each.error_rate_type, exact_scoring), []
        for row, utterance in enumerate(utterances):
            decoded = results[row][run] if row in results else Decoded([], [])
            text, first = spell(tuple(decoded.tokens)), spell(tuple(decoded.first_pass))
            wanted = (utterance.translation or "") if each.translates else utterance.text
            counts, seconds = scoring.count(wanted, text), durations.get(row, 0.0)
            delays = [seconds - frames / frame_rate for frames in decoded.frames_unread]
            transcripts.append(
                Transcript(utterance, decoded.tokens, text, wanted, counts, seconds, delays, first)
            )
        heard, computed = sum(durations.values()), sum(x.compute_seconds[run] for x in shares)
        latency = chunk_latency_ms(extractor, engine.spec, each.decoding_chunk_size)
        return Evaluation(each, transcripts, failed, heard, computed, scoring, latency)

    return [scored(run, each) for run, each in enumerate(settings)]


def _decode_each_way(
    engine: Engine, ways: Sequence[tuple[DecodeSettings, Bias | None]], batch: dict[int, np.ndarray]
) -> tuple[dict[int, Sequence[Decoded]], np.ndarray]:
    """Each row's results, and the seconds that each way took."""
    found, times = [], [time.perf_counter()]
    for settings, bias in ways:
        found.append(decode_batch(engine, list(batch.values()), settings, bias))
        times.append(time.perf_counter())
    return dict(zip(batch, zip(*found, strict=True), strict=True)), np.diff(times)


def check_and_load_biases(
    spec: NetworkSpec,
    tokenizer: Tokenizer,
    utterances: Sequence[Utterance],
    settings: Sequence[DecodeSettings],
) -> list[Bias | None]:
    """Refuse what cannot be decoded. Settings that differ only in chunk size share one bias."""
    for each in settings:
        check_settings(spec, each)
        if each.translates:
            require_translations(utterances)
    unchunked = [replace(each, decoding_chunk_size=-1) for each in settings]
    firsts = [unchunked.index(each) for each in unchunked]
    loaded = {run: Bias.from_settings(settings[run], tokenizer) for run in set(firsts)}
    return [loaded[run] for run in firsts]
