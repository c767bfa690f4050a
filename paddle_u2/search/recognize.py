"""From the features of whole utterances to their tokens, by any decoding method."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from paddle_u2.config.decoding import DecodeSettings, DynChunkTrainConfig
from paddle_u2.engines.protocol import Encoded, Engine
from paddle_u2.errors import UserError
from paddle_u2.search.attention_beam import search_decoder
from paddle_u2.search.bias import Bias
from paddle_u2.search.passes import check_settings, second_pass, start_first_pass
from paddle_u2.search.silence import sounding
from paddle_u2.search.simultaneous import simulate


@dataclass(frozen=True)
class Decoded:
    tokens: list[int]
    # For the first tokens, which `simultaneous` fixed early: the feature frames still to come.
    frames_unread: list[int]
    first_pass: list[int] = field(default_factory=list)  # CTC's best, before any rescoring


def recognize(
    engine: Engine,
    features: Sequence[np.ndarray],
    settings: DecodeSettings,
    bias: Bias | None = None,
) -> list[list[int]]:
    """Decode one batch. An utterance that is silent, or too short for one frame, has no tokens."""
    return [each.tokens for each in decode_batch(engine, features, settings, bias)]


def decode_batch(
    engine: Engine,
    features: Sequence[np.ndarray],
    settings: DecodeSettings,
    bias: Bias | None = None,
) -> list[Decoded]:
    check_settings(engine.spec, settings)
    if bias is None and (settings.hotwords or settings.lm):
        raise UserError("the settings name hotwords or an lm; pass Bias.from_settings as `bias`")
    front_end, chunking = engine.spec.front_end, settings.chunking
    results = [Decoded([], []) for _ in features]
    kept = {
        row: frames
        for row, frames in enumerate(map(sounding, features))
        if front_end.output_length(len(frames)) > 0
    }
    if not kept:
        return results
    audible = [features[row][frames] for row, frames in kept.items()]
    simultaneous = settings.decoding_method == "simultaneous"
    if chunking and (settings.simulate_streaming or simultaneous):
        encoded = encode_as_streams(engine, audible, chunking)
    else:
        encoded = engine.encode(audible, chunking)
    if chunking and simultaneous:
        tokens, fixed_at = simulate(engine, encoded, chunking.chunk_size, settings)
        for (row, frames), found, counts in zip(kept.items(), tokens, fixed_at, strict=True):
            last_read = frames[[front_end.input_length(count) - 1 for count in counts]]
            results[row] = Decoded(found, (len(features[row]) - 1 - last_read).tolist())
    else:
        for row, decoded in zip(kept, search(engine, encoded, settings, bias), strict=True):
            results[row] = decoded
    return results


def search(
    engine: Engine, encoded: Sequence[Encoded], settings: DecodeSettings, bias: Bias | None
) -> list[Decoded]:
    spec = engine.spec
    if settings.decoding_method == "attention" or settings.translates:
        found = search_decoder(engine, [each.hidden for each in encoded], settings)
        return [Decoded(tokens, []) for tokens in found]
    results = []
    for each in encoded:
        first_pass = start_first_pass(spec, settings, bias)
        first_pass.advance(each.log_probs)
        tokens = second_pass(engine, first_pass, each.hidden, settings)
        results.append(Decoded(tokens, [], first_pass.best(ended=True)))
    return results


def encode_as_streams(
    engine: Engine, features: Sequence[np.ndarray], chunking: DynChunkTrainConfig
) -> list[Encoded]:
    """Encode chunk by chunk with caches, the utterances side by side."""
    front_end = engine.spec.front_end
    window = front_end.input_length(chunking.chunk_size)
    streams = [engine.start_stream(chunking) for _ in features]
    chunks: list[list[Encoded]] = [[] for _ in features]
    lengths = [front_end.output_length(len(frames)) for frames in features]
    for offset in range(0, max(lengths), chunking.chunk_size):
        rows = [row for row, length in enumerate(lengths) if offset < length]
        start = offset * front_end.stride
        windows = [features[row][start : start + window] for row in rows]
        encoded = engine.encode_chunks([streams[row] for row in rows], windows)
        for row, chunk in zip(rows, encoded, strict=True):
            chunks[row].append(chunk)
    return [join_chunks(each) for each in chunks]


def join_chunks(chunks: Sequence[Encoded]) -> Encoded:
    if len(chunks) == 1:
        return chunks[0]
    return Encoded(
        np.concatenate([each.hidden for each in chunks]),
        np.concatenate([each.log_probs for each in chunks]),
    )
