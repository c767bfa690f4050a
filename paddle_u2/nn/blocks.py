"""Transformer and conformer encoder blocks."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import paddle
from paddle import Tensor, nn

from paddle_u2.errors import UserError
from paddle_u2.nn import ops
from paddle_u2.nn.attention import Attention, Keys
from paddle_u2.nn.convolution import ConvolutionModule
from paddle_u2.nn.feed_forward import FeedForward

# The upper sizes are far above any published model. A mistyped one would take all memory.
RANGES = {
    "attention_heads": (1, 256),
    "cnn_module_kernel": (1, 1024),
    "layer_norm_eps": (0, 0.001),  # as Paddle demands
    "linear_units": (1, 65536),
    "max_chunk_size": (1, 100_000),
    "num_blocks": (1, 256),
    "output_size": (1, 8192),
    "r_num_blocks": (0, 256),
}


@dataclass(frozen=True)
class StackDesign:
    """The keys that `encoder_conf` and `decoder_conf` share."""

    section: ClassVar[str]
    attention_heads: int = 4
    linear_units: int = 2048
    num_blocks: int = 6
    dropout_rate: float = 0.1
    positional_dropout_rate: float = 0.1
    normalize_before: bool = True
    concat_after: bool = False
    layer_norm_eps: float = 1e-12

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            low, high = RANGES.get(name, (0, 1))
            if (name in RANGES or name.endswith("_rate")) and not low <= value <= high:
                raise UserError(f"{self.section}: {name} must be {low} to {high}, not {value}")


class Context(NamedTuple):
    """What every block knows about the frames that it is given."""

    table: Tensor  # their sinusoids, [batch or 1, time, width]
    mask: Tensor  # added to attention scores; broadcasts to [batch, 1, time, past + time]
    valid: Tensor | None  # [batch, time, 1]: 0 on padding, else 1


class BlockState(NamedTuple):
    """A block is given the keys of earlier frames, and returns those of the new frames alone."""

    attention: Keys | None = None
    history: Tensor | None = None  # the convolution's last inputs


class ResidualBlock(nn.Layer):
    """Adds branches to their input, normalising either before each branch or after each sum."""

    def __init__(self, design: StackDesign, width: int) -> None:
        super().__init__()
        self.design, self.width = design, width
        self.dropout = ops.Dropout(design.dropout_rate)

    def make_norm(self) -> nn.Layer:
        return ops.LayerNorm(self.width, self.design.layer_norm_eps)

    def make_join(self) -> nn.Layer | None:
        return ops.Linear(2 * self.width, self.width) if self.design.concat_after else None

    def branch(self, x: Tensor, norm: nn.Layer) -> Tensor:
        return norm(x) if self.design.normalize_before else x

    def merge(self, x: Tensor, y: Tensor, norm: nn.Layer, join: nn.Layer | None = None) -> Tensor:
        """`join` is the linear layer of `concat_after`, which also sees the branch's input."""
        if join is None:
            x = x + self.dropout(y)
        else:
            x = x + join(paddle.concat([self.branch(x, norm), y], axis=-1))
        return x if self.design.normalize_before else norm(x)

    def feed(self, x: Tensor, layer: nn.Layer, norm: nn.Layer) -> Tensor:
        return self.merge(x, layer(self.branch(x, norm)), norm)


class TransformerBlock(ResidualBlock):
    def __init__(self, design: StackDesign, attention: Attention, feed: FeedForward) -> None:
        super().__init__(design, attention.width)
        self.self_attn, self.norm1 = attention, self.make_norm()
        self.feed_forward, self.norm2 = feed, self.make_norm()
        self.concat_linear = self.make_join()

    def forward(self, x: Tensor, context: Context, past: BlockState) -> tuple[Tensor, BlockState]:
        y = self.branch(x, self.norm1)
        y, keys = self.self_attn(y, context.mask, context.table, past.attention)
        x = self.merge(x, y, self.norm1, self.concat_linear)
        return self.feed(x, self.feed_forward, self.norm2), BlockState(keys)


class ConformerBlock(ResidualBlock):
    def __init__(
        self,
        design: StackDesign,
        macaron: FeedForward | None,
        attention: Attention,
        convolution: ConvolutionModule | None,
        feed_forward: FeedForward,
    ) -> None:
        super().__init__(design, attention.width)
        self.feed_forward_macaron = macaron
        if macaron is not None:
            self.norm_ff_macaron = self.make_norm()
        self.self_attn, self.norm_mha = attention, self.make_norm()
        self.concat_linear = self.make_join()
        self.conv_module = convolution
        if convolution is not None:
            self.norm_conv, self.norm_final = self.make_norm(), self.make_norm()
        self.feed_forward, self.norm_ff = feed_forward, self.make_norm()

    def forward(self, x: Tensor, context: Context, past: BlockState) -> tuple[Tensor, BlockState]:
        if self.feed_forward_macaron is not None:
            x = self.feed(x, self.feed_forward_macaron, self.norm_ff_macaron)
        y = self.branch(x, self.norm_mha)
        y, keys = self.self_attn(y, context.mask, context.table, past.attention)
        x = self.merge(x, y, self.norm_mha, self.concat_linear)
        if self.conv_module is None:
            return self.feed(x, self.feed_forward, self.norm_ff), BlockState(keys)
        y, history = self.conv_module(self.branch(x, self.norm_conv), context.valid, past.history)
        x = self.feed(self.merge(x, y, self.norm_conv), self.feed_forward, self.norm_ff)
        return self.norm_final(x), BlockState(keys, history)
