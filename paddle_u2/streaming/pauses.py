"""Cuts a recording at its pauses, by loudness, and leaves out its long silences.

It needs no network, so each segment is encoded once, by any kind of model.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from paddle_u2.audio.chunker import StreamingFeatureWrapper
from paddle_u2.audio.features import FeatureExtractor
from paddle_u2.audio.samples import as_float
from paddle_u2.engines.protocol import Engine
from paddle_u2.search.silence import sounding
from paddle_u2.streaming.endpoints import EASING_FROM, EndpointRules
from paddle_u2.streaming.loudness import loudness, runs
from paddle_u2.streaming.segmenter import Piece

SEGMENTS_A_LOOK = 3  # the background is judged over this many of the longest segment
# Only what is this close to the background is ever left out.
SILENT_DB = 4
# A pause is less than this share of the way from the background to the loudest sound nearby.
PAUSE_SHARE, NEARBY_MS = 0.3, 1500
SMOOTHING_MS = 50
SHORTEST_PAUSE_MS = 300


def encode_recording(
    blocks: Iterable[np.ndarray],
    engine: Engine,
    extractor: FeatureExtractor,
    rules: EndpointRules,
    batch_size: int,
) -> Iterator[list[Piece]]:
    """Batches of whole segments, encoded with full context."""
    hop = extractor.get_filter_properties().stride / extractor.sample_rate
    for segments in cut_at_pauses(blocks, extractor, rules):
        usable = [each for each in segments if engine.spec.front_end.output_length(len(each[1]))]
        for at in range(0, len(usable), batch_size):
            batch = usable[at : at + batch_size]
            encoded = engine.encode([features for _, features in batch])
            yield [
                Piece(frames, features, first * hop, (first + len(features)) * hop, True)
                for (first, features), frames in zip(batch, encoded, strict=True)
            ]


def cut_at_pauses(
    blocks: Iterable[np.ndarray], extractor: FeatureExtractor, rules: EndpointRules
) -> Iterator[list[tuple[int, np.ndarray]]]:
    """Lists of segments, each its first feature frame and its features, however the samples are split."""
    fbank = extractor.get_filter_properties()
    frame_ms = 1000 * fbank.stride / extractor.sample_rate
    look = max(round(SEGMENTS_A_LOOK * rules.max_segment_ms / frame_ms), 2)
    origin, features = 0, None
    for more, ended in _features(blocks, StreamingFeatureWrapper(extractor, fbank), look):
        features = more if features is None else np.concatenate([features, more])
        if not len(features):
            return
        levels = loudness(features, extractor.cmvn)
        audible = np.zeros(len(features), bool)
        audible[sounding(features)] = True
        spans, done = _segments(levels, audible, ended, rules, frame_ms)
        yield [(origin + first, features[first:stop]) for first, stop in spans]
        origin, features = origin + done, features[done:]


def _features(
    blocks: Iterable[np.ndarray], chunker: StreamingFeatureWrapper, count: int
) -> Iterator[tuple[np.ndarray, bool]]:
    """`count` frames at a time, and whether they are the last."""
    context = chunker.make_streaming_context()
    waiting, size = [np.empty(0, np.float32)], 0
    for block in blocks:
        waiting.append(as_float(block))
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
    levels: np.ndarray, audible: np.ndarray, ended: bool, rules: EndpointRules, frame_ms: float
) -> tuple[list[tuple[int, int]], int]:
    """The spans to decode, and how many frames are done with."""

    def around(values: np.ndarray, ms: float) -> np.ndarray:
        reach = round(ms / frame_ms / 2)
        return sliding_window_view(np.pad(values, reach, "edge"), 2 * reach + 1)

    levels = around(np.maximum(levels, 0), SMOOTHING_MS).mean(axis=1)
    heard = audible & (levels > SILENT_DB)
    pauses = runs(~heard | (levels < PAUSE_SHARE * around(levels, 2 * NEARBY_MS).max(axis=1)))
    calm = around(levels, SHORTEST_PAUSE_MS).mean(axis=1)
    kept = audible & around(heard, 2 * rules.lead_in_ms).any(axis=1)
    longest = max(round(rules.max_segment_ms / frame_ms), 1)

    spans, done = [], 0
    for first, stop in runs(kept).tolist():
        while first < stop:
            if not ended and first + longest + 2 * NEARBY_MS / frame_ms > len(levels):
                return spans, first
            inner = pauses[(pauses[:, 0] > first) & (pauses[:, 1] < min(stop, first + longest))]
            needed = [rules.pause_needed_ms((end - first) * frame_ms) for end in inner[:, 1]]
            enough = np.diff(inner)[:, 0] * frame_ms >= np.maximum(needed, SHORTEST_PAUSE_MS)
            if enough.any():
                cut = int(inner[enough.argmax()].mean())
            elif stop - first > longest:
                earliest = first + max(int(EASING_FROM * longest), 1)
                cut = earliest + int(calm[earliest : first + longest + 1].argmin())
            else:
                cut = stop
            spans.append((first, cut))
            first = done = cut
    return spans, max(done, len(levels) - round(2 * NEARBY_MS / frame_ms))
