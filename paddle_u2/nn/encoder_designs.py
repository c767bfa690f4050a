"""The encoders that a yaml file may name. The fields of a design are its `encoder_conf`."""

from dataclasses import dataclass, field
from typing import Any, Literal

from paddle import nn

from paddle_u2.config.options import Registry
from paddle_u2.filter_analysis import FilterProperties
from paddle_u2.nn.attention import Attention, RelativeAttention, RotaryAttention
from paddle_u2.nn.blocks import ConformerBlock, StackDesign, TransformerBlock
from paddle_u2.nn.convolution import ConvolutionModule
from paddle_u2.nn.feed_forward import FeedForward

PositionType = Literal["abs_pos", "rel_pos", "rope_pos", "no_pos"]


@dataclass(frozen=True)
class EncoderDesign(StackDesign):
    section = "encoder_conf"
    output_size: int = 256
    attention_dropout_rate: float = 0.0
    input_layer: str = "conv2d"
    input_layer_conf: dict[str, Any] = field(default_factory=dict)
    pos_enc_layer_type: PositionType = "abs_pos"
    static_chunk_size: int = 0
    use_dynamic_chunk: bool = False
    use_dynamic_left_chunk: bool = False
    full_context_rate: float = 0.5  # of the batches, when chunks are dynamic
    max_chunk_size: int = 25  # in the others

    def make_block(self) -> nn.Layer:
        """A layer with a `self_attn`, called like those in `blocks`."""
        raise NotImplementedError

    def block_filter(self) -> FilterProperties:
        """What a block reads along time, attention aside."""
        return FilterProperties.pointwise_filter()


ENCODERS: Registry[EncoderDesign] = Registry("encoder")


@ENCODERS.register("transformer")
@dataclass(frozen=True)
class Transformer(EncoderDesign):
    def make_block(self) -> nn.Layer:
        # As in PaddleSpeech, these blocks use no positions of their own, whatever the type.
        return TransformerBlock(
            self,
            Attention(self.attention_heads, self.output_size, self.attention_dropout_rate),
            FeedForward(self.output_size, self.linear_units, self.dropout_rate),
        )


@ENCODERS.register("conformer")
@dataclass(frozen=True)
class Conformer(EncoderDesign):
    pos_enc_layer_type: PositionType = "rel_pos"
    macaron_style: bool = True
    activation_type: str = "swish"
    use_cnn_module: bool = True
    cnn_module_kernel: int = 15
    cnn_module_norm: Literal["batch_norm", "layer_norm"] = "batch_norm"
    causal: bool = False

    def make_block(self) -> nn.Layer:
        attentions = {"rel_pos": RelativeAttention, "rope_pos": RotaryAttention}
        attention = attentions.get(self.pos_enc_layer_type, Attention)
        return ConformerBlock(
            self,
            self.make_feed_forward() if self.macaron_style else None,
            attention(self.attention_heads, self.output_size, self.attention_dropout_rate),
            self.make_convolution() if self.use_cnn_module else None,
            self.make_feed_forward(),
        )

    def make_feed_forward(self) -> FeedForward:
        scale = 0.5 if self.macaron_style else 1.0
        return FeedForward(
            self.output_size, self.linear_units, self.dropout_rate, self.activation_type, scale
        )

    def make_convolution(self) -> ConvolutionModule:
        return ConvolutionModule(
            self.output_size,
            self.cnn_module_kernel,
            self.activation_type,
            self.cnn_module_norm,
            self.causal,
        )

    def block_filter(self) -> FilterProperties:
        if not self.use_cnn_module:
            return super().block_filter()
        if self.causal:
            return FilterProperties(self.cnn_module_kernel, causal=True)
        half = (self.cnn_module_kernel - 1) // 2
        return FilterProperties(self.cnn_module_kernel, left_padding=half, right_padding=half)
