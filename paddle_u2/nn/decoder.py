"""Attention decoders: left to right, and U2++'s pair of one for each direction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import paddle
from paddle import Tensor, nn

from paddle_u2.config.options import Registry
from paddle_u2.errors import UserError
from paddle_u2.nn import ops
from paddle_u2.nn.attention import Attention, Keys
from paddle_u2.nn.blocks import ResidualBlock, StackDesign
from paddle_u2.nn.feed_forward import FeedForward
from paddle_u2.nn.positions import indices, sinusoids


@dataclass(frozen=True)
class DecoderDesign(StackDesign):
    section = "decoder_conf"
    r_num_blocks: int = 0
    self_attention_dropout_rate: float = 0.0
    src_attention_dropout_rate: float = 0.0
    input_layer: Literal["embed"] = "embed"
    use_output_layer: Literal[True] = True


class DecoderBlock(ResidualBlock):
    def __init__(self, design: DecoderDesign, width: int) -> None:
        super().__init__(design, width)
        heads = design.attention_heads
        self.self_attn = Attention(heads, width, design.self_attention_dropout_rate)
        self.src_attn = Attention(heads, width, design.src_attention_dropout_rate)
        self.feed_forward = FeedForward(width, design.linear_units, design.dropout_rate)
        self.norm1, self.norm2, self.norm3 = self.make_norm(), self.make_norm(), self.make_norm()
        self.concat_linear1, self.concat_linear2 = self.make_join(), self.make_join()

    def forward(
        self, x: Tensor, mask: Tensor, memory: Keys, memory_mask: Tensor, past: Keys | None
    ) -> tuple[Tensor, Keys]:
        y, keys = self.self_attn(self.branch(x, self.norm1), mask, past=past)
        x = self.merge(x, y, self.norm1, self.concat_linear1)
        y = self.src_attn.attend_to_memory(self.branch(x, self.norm2), memory, memory_mask)
        x = self.merge(x, y, self.norm2, self.concat_linear2)
        return self.feed(x, self.feed_forward, self.norm3), keys


class TransformerDecoder(nn.Layer):
    def __init__(
        self, design: DecoderDesign, vocab_size: int, width: int, blocks: int | None = None
    ) -> None:
        super().__init__()
        self.width, self.normalize_before = width, design.normalize_before
        self.embed = nn.Sequential(nn.Embedding(vocab_size, width))
        self.positional_dropout = ops.Dropout(design.positional_dropout_rate)
        self.decoders = nn.LayerList(
            [DecoderBlock(design, width) for _ in range(blocks or design.num_blocks)]
        )
        self.after_norm = ops.LayerNorm(width, design.layer_norm_eps)
        self.output_layer = ops.Linear(width, vocab_size)

    def directions(self) -> list["TransformerDecoder"]:
        return [self]

    def forward(self, tokens: Tensor, hidden: Tensor, memory_mask: Tensor) -> Tensor:
        """Logits [batch, length, vocab] of what follows each token of whole sequences."""
        positions = indices(tokens)
        mask = ops.as_mask(positions.unsqueeze(2) >= positions.unsqueeze(1)).unsqueeze(1)
        return self.decode(tokens, positions, mask, self.project_memory(hidden), memory_mask)[0]

    def project_memory(self, hidden: Tensor) -> list[Keys]:
        return [block.src_attn.project_memory(hidden) for block in self.decoders]

    def decode(
        self,
        tokens: Tensor,
        positions: Tensor,
        mask: Tensor,
        memory: Sequence[Keys],
        memory_mask: Tensor,
        past: Sequence[Keys] | None = None,
    ) -> tuple[Tensor, list[Keys]]:
        """Logits and keys of `tokens`. The mask alone says which tokens precede which, so they
        can be a tree of hypotheses that share their prefixes."""
        x = self.embed(tokens) * self.width**0.5 + sinusoids(positions, self.width)
        x = self.positional_dropout(x)
        new = []
        for number, block in enumerate(self.decoders):
            earlier = None if past is None else past[number]
            x, keys = block(x, mask, memory[number], memory_mask, earlier)
            new.append(keys)
        return self.output_layer(self.after_norm(x) if self.normalize_before else x), new


class BiTransformerDecoder(nn.Layer):
    def __init__(self, design: DecoderDesign, vocab_size: int, width: int) -> None:
        super().__init__()
        if design.r_num_blocks < 1:
            raise UserError("decoder 'bitransformer' needs decoder_conf.r_num_blocks above 0")
        self.left_decoder = TransformerDecoder(design, vocab_size, width)
        self.right_decoder = TransformerDecoder(design, vocab_size, width, design.r_num_blocks)

    def directions(self) -> list[TransformerDecoder]:
        return [self.left_decoder, self.right_decoder]


DECODERS: Registry[TransformerDecoder | BiTransformerDecoder] = Registry(
    "decoder", transformer=TransformerDecoder, bitransformer=BiTransformerDecoder
)


def reverse_tokens(tokens: Tensor, lengths: Tensor) -> Tensor:
    """Reverse what lies between each row's sos and its padding. `lengths` count the sos."""
    columns, lengths = indices(tokens), lengths.unsqueeze(1)
    inside = ((columns > 0) & (columns < lengths)).astype("int64")
    return paddle.index_sample(tokens, columns + inside * (lengths - 2 * columns))
