"""A network whose input says what it should hear, for tests of search and streaming."""

from dataclasses import dataclass, replace

import numpy as np

from paddle_u2.engines.protocol import Encoded, NetworkSpec
from paddle_u2.filter_analysis import FilterProperties
from tests.softmax import log_softmax

VOCABULARY = 8
SPEC = NetworkSpec(
    front_end=FilterProperties(window_size=7, stride=4),
    feature_size=VOCABULARY,
    width=VOCABULARY,
    heads=1,
    blocks=1,
    convolution_history=0,
    has_key_bias=False,
    vocab_size=VOCABULARY,
    sos=VOCABULARY - 1,
    eos=VOCABULARY - 1,
    parameter_count=0,
    has_ctc=True,
    has_decoder=True,
    has_reverse_decoder=True,
    translates=False,
    static_chunk_size=0,
    chunking_obstacle=None,
    streaming_obstacle=None,
)


@dataclass
class FakeStream:
    chunk_size: int
    offset: int = 0


class FakeEngine:
    """An output's logits are the first feature frame of its window, tilted by its position."""

    concurrency = 1

    def __init__(self, tilt=0.0, scorer=lambda tokens, reverse: 0.0, **facts):
        self.spec = replace(SPEC, **facts)
        self.tilt, self.scorer = tilt, scorer
        self.batch_sizes, self.scored = [], []
        self.frames_encoded = self.highest_offset = 0

    def _run(self, features, offset):
        count = self.spec.front_end.output_length(len(features))
        assert count > 0
        self.frames_encoded += count
        self.highest_offset = max(self.highest_offset, offset + count)
        phases = np.outer(offset + np.arange(count), np.arange(VOCABULARY))
        logits = (features[::4][:count] + self.tilt * np.sin(phases)).astype(np.float32)
        return Encoded(logits, log_softmax(logits, axis=1))

    def encode(self, features, chunking=None):
        return [self._run(each, 0) for each in features]

    def start_stream(self, chunking):
        return FakeStream(chunking.chunk_size)

    def encode_chunks(self, streams, windows):
        self.batch_sizes.append(len(streams))
        results = []
        for stream, window in zip(streams, windows, strict=True):
            assert stream.offset % stream.chunk_size == 0, "a short window must be the last"
            assert len(window) <= self.spec.front_end.input_length(stream.chunk_size)
            results.append(self._run(window, stream.offset))
            stream.offset += len(results[-1].hidden)
        return results

    def score(self, hidden, hypotheses, reverse=False):
        self.scored.append(hypotheses)
        return np.array([self.scorer(tokens, reverse) for tokens in hypotheses], np.float32)
