"""Reads recordings: is each whole, how long is it, and what are their statistics."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from paddle_u2.audio.decoders import open_file
from paddle_u2.audio.fbank import Fbank
from paddle_u2.audio.features import FeatureExtractor
from paddle_u2.data.features import load_features, load_samples
from paddle_u2.data.utterance import MAX_SECONDS, STORED_FRAMES_A_SECOND, TOO_LONG, Utterance
from paddle_u2.errors import UserError
from paddle_u2.machine import core_count
from paddle_u2.parallel import map_in_processes

FBANK = Fbank()
SHARE = 64  # utterances that are handed out at a time
MAX_WORKERS, UTTERANCES_A_WORKER = 16, 256  # fewer would not pay for its start
MAX_CMVN_UTTERANCES = 5000

Rates = Counter[int | None]  # utterances by sample rate; None for stored features


class Finding(NamedTuple):
    problem: str
    seconds: float = 0.0
    rate: int | None = None
    bins: int = 0


@dataclass(frozen=True)
class Survey:
    kept: list[Utterance] = field(default_factory=list)  # with their true durations
    left_out: list[Utterance] = field(default_factory=list)  # each with its problem
    rates: Rates = field(default_factory=Rates)


def survey(utterances: Sequence[Utterance], on_progress: Callable[[int], object]) -> Survey:
    found, usual_bins = Survey(), 0
    workers = min(core_count(), MAX_WORKERS, len(utterances) // UTTERANCES_A_WORKER)
    shares = (utterances[at : at + SHARE] for at in range(0, len(utterances), SHARE))
    findings = chain.from_iterable(map_in_processes(_examine_all, shares, workers))
    for number, (each, finding) in enumerate(zip(utterances, findings, strict=True)):
        if number % SHARE == 0:
            on_progress(number)
        problem, seconds, rate, bins = finding
        usual_bins = usual_bins or bins
        if bins not in (0, usual_bins):
            problem = f"it has {bins} bins, and others {usual_bins}"
        if problem:
            found.left_out.append(replace(each, problem=problem))
        else:
            found.kept.append(replace(each, duration=seconds))
            found.rates[rate] += 1
    return found


def cmvn_stats(utterances: Sequence[Utterance], fbank: Fbank = FBANK) -> dict[str, Any]:
    """Of some utterances, evenly spread. More would change nothing that a model can tell."""
    sums, frames = np.zeros((2, 1)), 0
    for each in utterances[:: len(utterances) // MAX_CMVN_UTTERANCES + 1]:
        with suppress(UserError):  # whoever needs the utterance will name it
            extractor = FeatureExtractor(None if each.has_stored_features else fbank, None)
            values = load_features(each, extractor).astype(np.float64)
            sums = sums + np.stack([values.sum(0), np.square(values).sum(0)])
            frames += len(values)
    if not frames:
        raise UserError(f"{utterances[0].origin}: neither this recording nor others can be read")
    return {"mean_stat": sums[0].tolist(), "var_stat": sums[1].tolist(), "frame_num": frames}


def _examine_all(utterances: Sequence[Utterance]) -> list[Finding]:
    return list(map(_examine, utterances))


def _examine(each: Utterance) -> Finding:
    if each.problem:
        return Finding(each.problem)
    try:
        if each.has_stored_features:
            frames, bins = load_features(each, FeatureExtractor(None, None)).shape
            rate, seconds = None, frames / STORED_FRAMES_A_SECOND
        else:
            (rate, seconds), bins = _read_header(each), FBANK.n_mels
            if seconds <= MAX_SECONDS:
                seconds = len(load_samples(each, rate)) / rate
        if seconds > MAX_SECONDS:
            raise UserError(TOO_LONG)
        if seconds < FBANK.win_length / FBANK.fs:
            raise UserError(f"{each.source} is shorter than one frame")
    except UserError as error:
        return Finding(str(error))
    return Finding("", seconds, rate, bins)


def _read_header(each: Utterance) -> tuple[int, float]:
    """The rate and the seconds, as far as it says. Reading the samples will name any fault."""
    with suppress(UserError, OSError), open_file(each.source, member=each.member) as sound:
        return sound.rate, min(sound.duration or 0, each.end or np.inf) - (each.start or 0)
    return FBANK.fs, 0
