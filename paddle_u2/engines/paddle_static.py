"""Runs a Paddle export as PaddleSpeech's runtime does: the functions of the C++ `jit::Layer`."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import paddle
from paddle.jit.layer import Layer

from paddle_u2.arrays import pad
from paddle_u2.config.decoding import DynChunkTrainConfig
from paddle_u2.engines.decoder_tree import TreeSession
from paddle_u2.engines.protocol import Decoder, DecoderSession, Encoded, NetworkSpec
from paddle_u2.errors import UserError
from paddle_u2.export.paddle_files import check_source
from paddle_u2.export.quiet import quiet_paddle
from paddle_u2.nn.device import select_device
from paddle_u2.search.recognize import encode_as_streams

NO_CACHE = np.zeros((0, 0, 0, 0), np.float32)


@dataclass
class PackedStream:
    left_frames: int | None = None  # how much of the attention cache to keep, if not all
    offset: int = 0
    caches: Sequence[np.ndarray] = (NO_CACHE, NO_CACHE)


class PaddleStaticEngine:
    concurrency = 1

    def __init__(self, prefix: Path, spec: NetworkSpec, num_threads: int) -> None:
        prefix = prefix.absolute()  # Paddle crashes on a bare name
        check_source(prefix, spec)
        select_device("cpu", num_threads)
        # Otherwise Paddle hands the operators to threads of its own, beyond `num_threads`.
        paddle.set_flags({"FLAGS_enable_pir_in_executor_trace_run": True})
        self.spec = spec
        self._layer = Layer()
        self._lock = threading.Lock()  # each function has one set of buffers
        window = np.zeros((spec.front_end.input_length(2), spec.feature_size), np.float32)
        with quiet_paddle():  # Paddle logs while it loads, and on the first calls
            try:
                self._layer.load(str(prefix), paddle.CPUPlace())
                hidden = self._encode(PackedStream(), window).hidden
                if spec.has_decoder:
                    self._decode(hidden, [[]])
                if spec.translates:
                    start = np.zeros((1, 1), np.int64)
                    self.start_decoder([hidden], "translation").step(start, start + spec.sos)
            except (OSError, RuntimeError, ValueError) as error:
                reason = " ".join(str(error).split())[-200:]
                raise UserError(f"cannot run {prefix}; export it again: {reason}") from None

    def encode(
        self, features: Sequence[np.ndarray], chunking: DynChunkTrainConfig | None = None
    ) -> list[Encoded]:
        chunking = self.spec.as_trained(chunking)
        if chunking is None or not features:
            return [self._encode(PackedStream(), each) for each in features]
        return encode_as_streams(self, features, chunking)

    def start_stream(self, chunking: DynChunkTrainConfig) -> PackedStream:
        return PackedStream(chunking.left_context_size_frames())

    def encode_chunks(
        self, streams: Sequence[PackedStream], windows: Sequence[np.ndarray]
    ) -> list[Encoded]:
        return [self._encode(*pair) for pair in zip(streams, windows, strict=True)]

    def score(
        self, hidden: np.ndarray, hypotheses: Sequence[Sequence[int]], reverse: bool = False
    ) -> np.ndarray:
        scores = np.zeros(len(hypotheses))
        for row, log_probs in enumerate(self._decode(hidden, hypotheses)[reverse]):
            targets = [*hypotheses[row][:: -1 if reverse else 1], self.spec.eos]
            scores[row] = log_probs[np.arange(len(targets)), targets].sum(dtype=np.float64)
        return scores

    def start_decoder(
        self, hidden: Sequence[np.ndarray], decoder: Decoder = "forward"
    ) -> DecoderSession:
        if decoder == "translation":
            return TreeSession(lambda name, inputs: self._call(name, *inputs), hidden, decoder)
        return _UncachedSession(self._decode, hidden)

    def _encode(self, stream: PackedStream, window: np.ndarray) -> Encoded:
        inputs = window[None], np.array([stream.offset], np.int32), *stream.caches
        hidden, attention, convolution = self._call("forward_encoder_chunk", *inputs)
        if stream.left_frames is not None:
            attention = attention[:, :, max(attention.shape[2] - stream.left_frames, 0) :]
        stream.offset += hidden.shape[1]
        stream.caches = attention, convolution
        return Encoded(hidden[0], self._call("ctc_activation", hidden)[0][0])

    def _decode(self, hidden: np.ndarray, hypotheses: Sequence[Sequence[int]]) -> list[np.ndarray]:
        """Each decoder's log-probabilities [hypotheses, longest + 1, vocab], in its own order."""
        tokens, lengths = pad([np.array([self.spec.sos, *each], np.int64) for each in hypotheses])
        return self._call("forward_attention_decoder", tokens, lengths, hidden[None])

    def _call(self, function: str, *inputs: np.ndarray) -> list[np.ndarray]:
        tensors = list(map(paddle.to_tensor, inputs))
        with self._lock:  # the results are copied, because the next call overwrites them
            return [each.numpy() for each in self._layer.functions[function](*tensors)]


class _UncachedSession:
    """The exported recognition decoder has no cache, so each step decodes whole prefixes."""

    def __init__(
        self, decode: Callable[..., list[np.ndarray]], hidden: Sequence[np.ndarray]
    ) -> None:
        self.decode, self.hidden = decode, hidden
        self.prefixes = np.zeros((len(hidden), 1, 0), np.int64)  # [utterances, beams, length]

    def step(self, parents: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        earlier = np.take_along_axis(self.prefixes, parents[:, :, None], axis=1)
        self.prefixes = np.concatenate([earlier, tokens[:, :, None]], axis=2)
        utterances = zip(self.hidden, self.prefixes[:, :, 1:].tolist(), strict=True)
        return np.stack([self.decode(*each)[0][:, -1] for each in utterances])
