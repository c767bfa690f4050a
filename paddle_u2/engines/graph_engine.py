"""The engine over the graphs of `models.graphs`, whatever runs them."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from paddle_u2.arrays import as_mask
from paddle_u2.config.decoding import DynChunkTrainConfig
from paddle_u2.engines.decoder_tree import Runner, TreeSession, score_hypotheses
from paddle_u2.engines.protocol import Decoder, DecoderSession, Encoded, NetworkSpec
from paddle_u2.engines.stream_caches import StreamCaches

# More streams in one call gain nothing on a CPU, and push the activations out of its cache.
STREAMS_A_CALL = 16


class GraphEngine:
    concurrency = 1

    def __init__(self, spec: NetworkSpec, run: Runner) -> None:
        self.spec, self.run = spec, run

    def encode(
        self, features: Sequence[np.ndarray], chunking: DynChunkTrainConfig | None = None
    ) -> list[Encoded]:
        # One at a time: an utterance already fills a CPU, and padding would only waste it.
        return [self._encode_one(each, self.spec.as_trained(chunking)) for each in features]

    def _encode_one(self, features: np.ndarray, chunking: DynChunkTrainConfig | None) -> Encoded:
        positions = np.arange(self.spec.front_end.output_length(len(features)))[None]
        mask = np.zeros((1, 1, 1, 1), np.float32)
        if chunking is not None:
            mask = as_mask(chunking.visible(positions))
        caches = [block for kind in self.spec.empty_caches(0).values() for block in kind]
        hidden, log_probs, *_ = self.run("encoder", [features[None], positions, mask, *caches])
        return Encoded(hidden[0], log_probs[0])

    def start_stream(self, chunking: DynChunkTrainConfig) -> StreamCaches:
        return StreamCaches(self.spec, chunking)

    def encode_chunks(
        self, streams: Sequence[StreamCaches], windows: Sequence[np.ndarray]
    ) -> list[Encoded]:
        # Only equal shapes share a call, so no stream's arithmetic is changed by another's.
        groups = defaultdict(list)
        for number, stream in enumerate(streams):
            groups[stream.chunk_size, stream.capacity].append(number)
        encoded: dict[int, Encoded] = {}
        for group in groups.values():
            for start in range(0, len(group), STREAMS_A_CALL):
                rows = group[start : start + STREAMS_A_CALL]
                results = self._encode_alike([streams[n] for n in rows], [windows[n] for n in rows])
                encoded.update(zip(rows, results, strict=True))
        return [encoded[number] for number in range(len(streams))]

    def _encode_alike(
        self, streams: list[StreamCaches], windows: list[np.ndarray]
    ) -> list[Encoded]:
        inputs = list(map(_join, zip(*map(StreamCaches.inputs, streams, windows), strict=True)))
        for kind in zip(*(stream.caches.values() for stream in streams), strict=True):
            inputs += map(_join, zip(*kind, strict=True))
        outputs = self.run("encoder", inputs)
        return [each.take(outputs, row, windows[row]) for row, each in enumerate(streams)]

    def score(
        self, hidden: np.ndarray, hypotheses: Sequence[Sequence[int]], reverse: bool = False
    ) -> np.ndarray:
        return score_hypotheses(self.run, hidden, hypotheses, reverse, self.spec.eos)

    def start_decoder(
        self, hidden: Sequence[np.ndarray], decoder: Decoder = "forward"
    ) -> DecoderSession:
        return TreeSession(self.run, hidden, decoder)


def _join(rows: Sequence[np.ndarray]) -> np.ndarray:
    return rows[0] if len(rows) == 1 else np.concatenate(rows)
