"""The encoder. Whole utterances and chunks with caches run through the same `encode`."""

from collections.abc import Sequence

import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F

from paddle_u2.audio.cmvn import Cmvn
from paddle_u2.config.decoding import DynChunkTrainConfig
from paddle_u2.config.options import UnknownKey, build
from paddle_u2.errors import UserError
from paddle_u2.nn import ops
from paddle_u2.nn.blocks import BlockState, Context
from paddle_u2.nn.encoder_designs import EncoderDesign
from paddle_u2.nn.front_ends import FRONT_ENDS, FrontEnd
from paddle_u2.nn.positions import indices, sinusoids


class GlobalCmvn(nn.Layer):
    def __init__(self, cmvn: Cmvn) -> None:
        super().__init__()
        self.register_buffer("mean", paddle.to_tensor(cmvn.mean, "float32"))
        self.register_buffer("istd", paddle.to_tensor(cmvn.istd, "float32"))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) * self.istd


class Encoder(nn.Layer):
    def __init__(self, design: EncoderDesign, input_size: int, cmvn: Cmvn | None = None) -> None:
        super().__init__()
        self.design = design
        self.width = design.output_size
        self.global_cmvn = nn.Identity() if cmvn is None else GlobalCmvn(cmvn)
        try:
            self.embed = build(
                FRONT_ENDS[design.input_layer],
                design.input_layer_conf,
                "input_layer_conf",
                input_size=input_size,
                width=self.width,
                dropout_rate=design.dropout_rate,
                layer_norm_eps=design.layer_norm_eps,
            )
        except UnknownKey as error:
            raise UserError(
                f"{error} (if the yaml's keys are for another layer than '{design.input_layer}', "
                "add --opts encoder_conf.input_layer_conf '{}')"
            ) from None
        self.front_end = self.embed.get_filter_properties()
        is_ours = type(self.embed).__module__ == FrontEnd.__module__
        self.is_local = is_ours or self.embed.keeps_to_its_window(input_size, self.width)
        self.positional_dropout = ops.Dropout(design.positional_dropout_rate)
        self.encoders = nn.LayerList([design.make_block() for _ in range(design.num_blocks)])
        self.after_norm = ops.LayerNorm(self.width, design.layer_norm_eps)

    def forward(
        self, features: Tensor, lengths: Tensor, chunking: DynChunkTrainConfig | None = None
    ) -> tuple[Tensor, Tensor]:
        """Padded [batch, frames, bins] to [batch, time, width], and the lengths of its rows.

        With no `chunking`, attention is limited as the yaml says: at random while training.
        """
        return self.encode_padded(self._subsample_batch(features, lengths), lengths, chunking)

    def encode_padded(
        self, x: Tensor, feature_lengths: Tensor, chunking: DynChunkTrainConfig | None = None
    ) -> tuple[Tensor, Tensor]:
        """The rest of `forward`, on frames that are already subsampled."""
        lengths, positions = self.front_end.output_length(feature_lengths), indices(x)
        valid = (positions < lengths.unsqueeze(1)).astype("float32")
        mask = ops.as_mask(valid).unsqueeze([1, 2])
        if chunking := chunking or self._own_chunking(x.shape[1]):
            mask = mask + ops.as_mask(chunking.visible(positions)).unsqueeze(1)
        return self.encode(x, positions, mask, valid.unsqueeze(-1))[0], lengths

    def subsample(self, features: Tensor) -> Tensor:
        return self.embed(self.global_cmvn(features))

    def encode(
        self,
        x: Tensor,
        positions: Tensor,
        mask: Tensor,
        valid: Tensor | None = None,
        past: Sequence[BlockState] | None = None,
    ) -> tuple[Tensor, list[BlockState]]:
        """Run the blocks on subsampled frames at integer `positions` [batch or 1, time]."""
        table = sinusoids(positions, self.width)
        if self.design.pos_enc_layer_type != "no_pos":
            x = x * self.width**0.5
            if self.design.pos_enc_layer_type == "abs_pos":
                x = x + table
            x, table = self.positional_dropout(x), self.positional_dropout(table)
        context = Context(table, mask, valid)
        states = []
        for number, block in enumerate(self.encoders):
            x, state = block(x, context, BlockState() if past is None else past[number])
            states.append(state)
        return self.after_norm(x) if self.design.normalize_before else x, states

    @property
    def convolution_history(self) -> int:
        block = self.design.block_filter()
        return block.left_padding if block.causal else 0

    @property
    def has_key_bias(self) -> bool:
        return self.encoders[0].self_attn.key_bias(paddle.zeros([1, 1, self.width])) is not None

    def chunking_obstacle(self) -> str | None:
        if self.design.use_dynamic_chunk or self.design.static_chunk_size > 0:
            return None
        return "it was not trained on chunks (use_dynamic_chunk is false, static_chunk_size is 0)"

    def streaming_obstacle(self) -> str | None:
        if self.design.block_filter().right_context > 0:
            return "its convolutions look ahead (causal is false)"
        if not self.is_local:
            habit = "pads along time" if self.front_end.is_padded else "reads beyond its window"
            return f"its input_layer '{self.design.input_layer}' {habit}"
        return self.chunking_obstacle()

    def require_an_output(self, features: Tensor) -> None:
        if self.front_end.output_length(features.shape[1]) == 0:
            raise UserError(f"{features.shape[1]} feature frames are too few for one output")

    def _subsample_batch(self, features: Tensor, lengths: Tensor) -> Tensor:
        self.require_an_output(features)
        if self.is_local:
            return self.subsample(features)
        # Such a front end would read the batch's padding.
        time = self.front_end.output_length(features.shape[1])
        rows = [self.subsample(features[i : i + 1, :n]) for i, n in enumerate(lengths.tolist())]
        return paddle.concat([F.pad(row, [0, 0, 0, time - row.shape[1], 0, 0]) for row in rows])

    def _own_chunking(self, time: int) -> DynChunkTrainConfig | None:
        design = self.design
        if not design.use_dynamic_chunk:
            static = design.static_chunk_size
            return DynChunkTrainConfig(static) if static > 0 else None
        if not self.training or paddle.rand([]).item() < design.full_context_rate:
            return None
        size = paddle.randint(1, max(time // 2, 1) + 1).item() % design.max_chunk_size + 1
        if not design.use_dynamic_left_chunk:
            return DynChunkTrainConfig(size)
        return DynChunkTrainConfig(size, paddle.randint(0, max((time - 1) // size, 1)).item())
