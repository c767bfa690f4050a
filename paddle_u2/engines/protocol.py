"""What search and streaming need from a network, on numpy arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np

from paddle_u2.config.decoding import DynChunkTrainConfig
from paddle_u2.filter_analysis import FilterProperties

BLANK = 0
Decoder = Literal["forward", "reverse", "translation"]


@dataclass(frozen=True)
class NetworkSpec:
    """Facts about a network that hold whichever engine runs it."""

    front_end: FilterProperties  # from feature frames to encoder frames
    feature_size: int
    width: int
    heads: int
    blocks: int
    convolution_history: int  # earlier frames that each block's convolution reads, if causal
    has_key_bias: bool  # whether attention caches a scalar beside each key
    vocab_size: int
    sos: int
    eos: int
    parameter_count: int
    has_ctc: bool  # False when its loss had no weight in training
    has_decoder: bool  # likewise
    has_reverse_decoder: bool
    translates: bool
    static_chunk_size: int  # above 0: "full context" means this chunk size, as in training
    chunking_obstacle: str | None  # why attention cannot be limited to chunks, if it cannot
    streaming_obstacle: str | None  # why chunks cannot be encoded one by one, if they cannot

    def decoders(self) -> list[Decoder]:
        present: dict[Decoder, bool] = {
            "forward": self.has_decoder,
            "reverse": self.has_reverse_decoder,
            "translation": self.translates,
        }
        return [name for name, has in present.items() if has]

    def as_trained(self, chunking: DynChunkTrainConfig | None) -> DynChunkTrainConfig | None:
        if chunking is None and self.static_chunk_size:
            return DynChunkTrainConfig(self.static_chunk_size)
        return chunking

    def cache_shapes(self, batch: Any, frames: Any) -> dict[str, list[Any]]:
        """The shape of each kind of cache that an encoder block has."""
        by_head = [batch, self.heads, frames, self.width // self.heads]
        shapes = {"keys": by_head, "values": by_head}
        if self.has_key_bias:
            shapes["bias"] = [batch, self.heads, frames, 1]
        if self.convolution_history:
            shapes["history"] = [batch, self.convolution_history, self.width]
        return shapes

    def empty_caches(self, frames: int) -> dict[str, np.ndarray]:
        """Zeros for one stream, stacked over the blocks."""
        shapes = self.cache_shapes(1, frames).items()
        return {kind: np.zeros((self.blocks, *shape), np.float32) for kind, shape in shapes}


@dataclass(frozen=True)
class Encoded:
    hidden: np.ndarray  # float32 [frames, width]
    log_probs: np.ndarray  # float32 [frames, vocab_size], from the CTC head, if there is one


class DecoderSession(Protocol):
    """A decoder, stepped over the beams of some utterances."""

    def step(self, parents: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """Log-probabilities [utterances, beams, vocab_size] of the token that comes next.

        Beam `[u, b]` is beam `[u, parents[u, b]]` of the last step, followed by `tokens[u, b]`.
        The first step passes sos and zeros. The number of beams may change between steps.
        """


class Engine(Protocol):
    """Runs the network. No result depends on what else is in the same call."""

    spec: NetworkSpec
    concurrency: int  # how many calls it takes at once, from as many threads, to use its cores

    def encode(
        self, features: Sequence[np.ndarray], chunking: DynChunkTrainConfig | None = None
    ) -> list[Encoded]:
        """Encode whole utterances [frames, feature_size], each long enough for one output."""

    def start_stream(self, chunking: DynChunkTrainConfig) -> Any:
        """The offset and the empty caches of a new stream, for `encode_chunks`."""

    def encode_chunks(self, streams: Sequence[Any], windows: Sequence[np.ndarray]) -> list[Encoded]:
        """Encode the next chunk of each stream, and advance the streams.

        A window has `spec.front_end.input_length(chunk_size)` feature frames, and the next
        starts `stride * chunk_size` frames later. A stream's last window may be shorter, down to
        `input_length(1)`. The streams may differ in age and in chunking.
        """

    def score(
        self, hidden: np.ndarray, hypotheses: Sequence[Sequence[int]], reverse: bool = False
    ) -> np.ndarray:
        """A decoder's log-probability of each hypothesis and its eos, given one utterance.

        Hypotheses hold neither sos nor eos, may be empty, and are in spoken order for both
        decoders. `reverse` asks the right-to-left one.
        """

    def start_decoder(
        self, hidden: Sequence[np.ndarray], decoder: Decoder = "forward"
    ) -> DecoderSession:
        """Begin a search over these utterances' encoder outputs."""
