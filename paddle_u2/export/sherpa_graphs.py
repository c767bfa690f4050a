"""The model behind the inputs and outputs that sherpa-onnx binds, in its order."""

from collections.abc import Callable, Iterator

import numpy as np
import paddle
from paddle import Tensor, nn

from paddle_u2.config.decoding import DynChunkTrainConfig
from paddle_u2.export.quantization import Feed
from paddle_u2.export.sherpa_features import SherpaFeatures
from paddle_u2.models.graphs import Graph
from paddle_u2.models.u2 import U2Model
from paddle_u2.nn import ops, packed_caches

Run = Callable[[Feed], list[np.ndarray]]


class SherpaGraph(Graph):
    outputs: tuple[str, ...]
    chunking: DynChunkTrainConfig | None = None  # the one that `play` uses

    def __init__(self, model: U2Model, features: SherpaFeatures) -> None:
        super().__init__()
        self.model, self.features, self.spec = model, features, model.spec()

    def play(self, run: Run, x: np.ndarray) -> Iterator[tuple[Feed, np.ndarray]]:
        """Call the graph on x [frames, bins] as sherpa-onnx does: each feed and its log_probs."""
        raise NotImplementedError


class OfflineGraph(SherpaGraph):
    outputs = ("log_probs", "log_probs_lens")

    def __init__(self, model: U2Model, features: SherpaFeatures) -> None:
        super().__init__(model, features)
        self.inputs = {
            "x": ([None, None, self.spec.feature_size], "float32"),
            "x_lens": ([None], "int64"),
        }

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        x, lengths = inputs
        encoder = self.model.encoder
        # sherpa-onnx passes audio of any length, and a convolution fails on too few frames.
        fewest = encoder.front_end.input_length(1)
        frames = paddle.shape(x)[1].clip(min=fewest)
        x = nn.functional.pad(self.features(x), [0, 0, 0, fewest, 0, 0])[:, :frames]
        hidden, lengths = encoder.encode_padded(encoder.subsample(x), lengths)
        return [self.model.ctc_activation(hidden), lengths]

    def play(self, run: Run, x: np.ndarray) -> Iterator[tuple[Feed, np.ndarray]]:
        feed = {"x": x[None], "x_lens": np.array([len(x)], np.int64)}
        log_probs, lengths = run(feed)
        yield feed, log_probs[0, : lengths[0]]


class StreamingGraph(SherpaGraph):
    outputs = ("log_probs", "next_att_cache", "next_conv_cache")
    chunking: DynChunkTrainConfig = DynChunkTrainConfig(16, 4)  # its default; any other works too

    def __init__(self, model: U2Model, features: SherpaFeatures) -> None:
        super().__init__(model, features)
        spec = self.spec
        self.history = spec.convolution_history or 1  # with no convolution, a dummy goes round
        self.inputs = {
            "x": ([1, None, spec.feature_size], "float32"),
            "offset": ([1], "int64"),
            "required_cache_size": ([1], "int64"),
            "attn_cache": (self._attention_shape(None), "float32"),
            "conv_cache": ([spec.blocks, 1, spec.width, self.history], "float32"),
            "attn_mask": ([1, 1, None], "bool"),
        }

    def _attention_shape(self, frames: int | None) -> list[int | None]:
        return [self.spec.blocks, self.spec.heads, frames, 2 * self.spec.width // self.spec.heads]

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        x, offset, cache_size, att_cache, conv_cache, visible = inputs
        offset = offset - cache_size  # sherpa-onnx counts its first, masked cache as frames
        # The offset must stay an input even for a model that has no use for positions.
        mask = ops.as_mask(visible).unsqueeze(1) + 0 * offset.astype("float32")
        hidden, att_cache, new_conv_cache = packed_caches.encode_chunk(
            self.model.encoder, self.features(x), offset, att_cache, conv_cache, mask
        )
        if not self.spec.convolution_history:
            new_conv_cache = -conv_cache
        oldest = paddle.shape(hidden)[1]
        return [self.model.ctc_activation(hidden), att_cache[:, :, oldest:], new_conv_cache]

    def play(self, run: Run, x: np.ndarray) -> Iterator[tuple[Feed, np.ndarray]]:
        front_end, size = self.spec.front_end, self.chunking.chunk_size
        cached = self.chunking.left_context_size_frames() or 0
        shapes = self._attention_shape(cached), self.inputs["conv_cache"][0]
        caches = [np.zeros(np.array(shape), np.float32) for shape in shapes]
        for done in range(0, front_end.output_length(len(x)), size):
            window = x[done * front_end.stride :][: front_end.input_length(size)]
            visible = np.arange(-cached, front_end.output_length(len(window))) >= -done
            counts = np.array([[cached + done], [cached]], np.int64)
            values = window[None], *counts, *caches, visible[None, None]
            feed = dict(zip(self.inputs, values, strict=True))
            log_probs, *caches = run(feed)
            yield feed, log_probs[0]
