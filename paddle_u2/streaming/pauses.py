"""Cuts a recording at its pauses, by loudness, and leaves out its long silences.

It needs no network, so each segment is encoded once, by any kind of model.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from paddle_u2.audio.chunker import StreamingFeatureWrapper
from paddle_u2.audio.features import FeatureExtractor
from paddle_u2.audio.samples import as_float
from paddle_u2.engines.protocol import Engine
from paddle_u2.errors import UserError
from paddle_u2.search.silence import sounding
from paddle_u2.streaming.endpoints import EASING_FROM, EndpointRules
from paddle_u2.streaming.loudness import Loudness, around, runs

SEGMENTS_A_LOOK = 4  # the audio that is held at once, in lengths of the longest segment
CONTEXT_MS = 3000  # how much must follow a frame before it is judged
SHORTEST_PAUSE_MS = 300


@dataclass(frozen=True)
class Cut:
    start: float  # in seconds
    end: float
    features: np.ndarray
    loudness: Loudness


def batches_of_cuts(
    blocks: Iterable[np.ndarray],
    engine: Engine,
    extractor: FeatureExtractor,
    rules: EndpointRules,
    batch_size: int,
) -> Iterator[list[list[Cut]]]:
    """The segments of each look at the audio, in enough batches to keep the engine busy."""
    for cuts in cut_at_pauses(blocks, extractor, rules, engine.spec.front_end.right_context):
        cuts = [cut for cut in cuts if engine.spec.front_end.output_length(len(cut.features))]
        size = min(batch_size, math.ceil(len(cuts) / engine.concurrency) or 1)
        yield [cuts[at : at + size] for at in range(0, len(cuts), size)]


def cut_at_pauses(
    blocks: Iterable[np.ndarray],
    extractor: FeatureExtractor,
    rules: EndpointRules,
    overlap: int = 0,
) -> Iterator[list[Cut]]:
    """Some segments at a time. They do not depend on how the samples are split into blocks.

    `overlap` is how many feature frames the network must see past a cut, to hear up to it.
    """
    fbank = extractor.get_filter_properties()
    hop = fbank.stride / extractor.sample_rate
    look = max(round(SEGMENTS_A_LOOK * rules.max_segment_ms / 1000 / hop), 1)
    origin, features = 0, None
    for more, ended in _features(blocks, StreamingFeatureWrapper(extractor, fbank), look):
        features = more if features is None else np.concatenate([features, more])
        if not len(features):
            return
        loudness = Loudness.of(features, extractor.cmvn, hop)
        audible = np.zeros(len(features), bool)
        audible[sounding(features)] = True
        spans, done = _segments(loudness, audible, ended, rules, 1000 * hop)
        yield [
            Cut(
                (origin + a) * hop,
                (origin + b) * hop,
                features[a : min(b + overlap, limit)],
                loudness[a:b],
            )
            for a, b, limit in spans
        ]
        origin, features = origin + done, features[done:]


def _features(
    blocks: Iterable[np.ndarray], chunker: StreamingFeatureWrapper, count: int
) -> Iterator[tuple[np.ndarray, bool]]:
    """`count` frames at a time, and whether they are the last."""
    context = chunker.make_streaming_context()
    waiting, size = [np.empty(0, np.float32)], 0
    for block in blocks:
        if np.ndim(block) != 1:
            raise UserError(f"expected mono blocks of shape [n], not {list(np.shape(block))}")
        waiting.append(as_float(np.asarray(block)))
        size += len(block)
        if size >= count * chunker.properties.stride:
            chunker.push(np.concatenate(waiting), context)
            waiting, size = waiting[:1], 0
            while chunker.available(context) >= count:
                yield chunker.pull(count, context), False
    chunker.push(np.concatenate(waiting), context)
    while chunker.available(context) >= count:
        yield chunker.pull(count, context), False
    context.ended = True
    yield chunker.pull(chunker.available(context), context), True


def _segments(
    loudness: Loudness, audible: np.ndarray, ended: bool, rules: EndpointRules, frame_ms: float
) -> tuple[list[tuple[int, int, int]], int]:
    """The spans to decode, each with the end of its sound, and how many frames are done with."""

    def within(ms: float, values: np.ndarray) -> np.ndarray:
        return around(values, round(ms / frame_ms))

    pauses = runs(~loudness.loud)
    # Where there is no pause, the cut is at the quietest frame of a quiet stretch.
    calm = within(SHORTEST_PAUSE_MS / 2, loudness.decibels).mean(axis=1) + loudness.decibels
    kept = audible & within(rules.lead_in_ms, loudness.heard & audible).any(axis=1)
    longest = max(round(rules.max_segment_ms / frame_ms), 1)

    spans: list[tuple[int, int, int]] = []
    done = 0
    for first, stop in runs(kept).tolist():
        while first < stop:
            if not ended and first + longest + CONTEXT_MS / frame_ms > len(audible):
                return spans, first
            inner = pauses[(pauses[:, 0] > first) & (pauses[:, 1] < min(stop, first + longest))]
            # Models are trained on short utterances, so ever shorter pauses will do.
            needed = rules.pause_ms * (1 - 2 * (inner[:, 1] - first) / longest)
            enough = np.diff(inner)[:, 0] * frame_ms >= np.maximum(needed, SHORTEST_PAUSE_MS)
            if enough.any():
                cut = int(inner[enough.argmax()].mean())
            elif stop - first > longest:
                earliest = first + max(int(EASING_FROM * longest), 1)
                cut = earliest + int(calm[earliest : first + longest + 1].argmin())
            else:
                cut = stop
            spans.append((first, cut, stop))
            first = done = cut
    return spans, max(done, len(audible) - round(CONTEXT_MS / frame_ms))
