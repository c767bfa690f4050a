"""The export for PaddleSpeech's C++ runtime. It runs under Paddle 3, and under 2.6 for .pdmodel."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import paddle
from paddle import Tensor, nn
from paddle.static import InputSpec

from paddle_u2.engines.eager import EagerEngine
from paddle_u2.engines.paddle_static import PaddleStaticEngine
from paddle_u2.engines.protocol import NetworkSpec
from paddle_u2.errors import UserError
from paddle_u2.export import paddle_files
from paddle_u2.export.description import Description
from paddle_u2.export.destination import replace_all, workshop
from paddle_u2.export.interruption import ctrl_c_held
from paddle_u2.export.paddle_files import export_files
from paddle_u2.export.quiet import quiet_paddle
from paddle_u2.export.verification import verify
from paddle_u2.models.bundle import Bundle
from paddle_u2.models.graphs import DecoderGraph, MemoryGraph
from paddle_u2.models.networks import make_network
from paddle_u2.models.sources import ASSETS_SUFFIX
from paddle_u2.models.u2 import U2Model
from paddle_u2.nn import ops
from paddle_u2.nn.encoder import Encoder
from paddle_u2.nn.packed_caches import encode_chunk

log = logging.getLogger(__name__)

exported_property = paddle.jit.to_static(property=True, full_graph=True)


def export_paddle(bundle: Bundle, prefix: Path) -> None:
    """Write PREFIX.* and PREFIX.assets/, once they have been reloaded and found right."""
    prefix = prefix.absolute()
    paddle_files.check_destination(prefix)
    model = make_network(bundle)
    spec = _exported_spec(model)
    with workshop(prefix) as work:
        saved, draft = work / "saved", work / "draft"
        _save(model, saved / "model")
        paddle_files.gather(saved, draft, spec)
        assets = Path(f"{draft}{ASSETS_SUFFIX}")
        bundle.save(assets)
        Description("paddle", "fp32", spec).write(assets)
        verify(PaddleStaticEngine(draft, spec, num_threads=1), EagerEngine(model))
        moves = zip(export_files(draft, spec), export_files(prefix, spec), strict=True)
        replace_all(reversed(export_files(prefix)), dict(moves), work)


def _exported_spec(model: U2Model) -> NetworkSpec:
    """The runtime has no attention mask, so it can limit attention only by streaming."""
    spec = model.spec()
    if spec.translates and not paddle.framework.use_pir_api():
        raise UserError("the .pdmodel format is for PaddleSpeech's runtime, which cannot translate")
    if (obstacle := spec.streaming_obstacle) is None:
        return spec
    if spec.static_chunk_size:
        raise UserError(
            f"this format would have to stream the model's static chunks, but {obstacle}; "
            "use --format onnx"
        )
    if not paddle.framework.use_pir_api():  # its oneDNN miscomputes centred convolutions
        raise UserError(f"the .pdmodel format is for models that stream, but {obstacle}")
    log.warning("This model cannot stream: %s. Pass each utterance as one chunk.", obstacle)
    return replace(spec, chunking_obstacle=spec.chunking_obstacle or obstacle)


class _Contract(nn.Layer):
    """What the runtime looks up by name.

    Paddle 2 drops inputs that a model does not use, so those count as a term times 0.
    """

    def __init__(self, model: U2Model) -> None:
        super().__init__()
        self.model = model
        on_paddle_3 = paddle.framework.use_pir_api()
        self.encode_chunk = encode_chunk if on_paddle_3 else _encode_chunk_on_paddle_2
        decoder = model.trained_decoders().get("translation")
        self.graphs = [MemoryGraph(decoder), DecoderGraph(decoder)] if decoder else []

    def forward_encoder_chunk(
        self, xs: Tensor, offset: Tensor, att_cache: Tensor, cnn_cache: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        offset = offset + 0 * paddle.shape(cnn_cache)[0].astype("int32")
        return _trace(self.encode_chunk, self.model.encoder, xs, offset, att_cache, cnn_cache)

    def ctc_activation(self, xs: Tensor) -> Tensor:
        return _trace(self.model.ctc_activation, xs)

    def forward_attention_decoder(
        self, hyps: Tensor, hyps_lens: Tensor, encoder_out: Tensor
    ) -> tuple[Tensor, Tensor]:
        hyps = hyps + 0 * hyps_lens.unsqueeze(1)
        return _trace(self.model.forward_attention_decoder, hyps, hyps_lens, encoder_out)

    def translation_memory(self, inputs: list[Tensor]) -> list[Tensor]:
        return _trace(self.graphs[0].forward, inputs)

    def translation_decoder(self, inputs: list[Tensor]) -> list[Tensor]:
        return _trace(self.graphs[1].forward, inputs)

    @exported_property
    def subsampling_rate(self) -> int:
        return self.model.subsampling_rate()

    @exported_property
    def right_context(self) -> int:
        return self.model.right_context()

    @exported_property
    def sos_symbol(self) -> int:
        return self.model.sos_symbol()

    @exported_property
    def eos_symbol(self) -> int:
        return self.model.eos_symbol()

    @exported_property
    def is_bidirectional_decoder(self) -> int:
        return int(self.model.is_bidirectional_decoder())


@paddle.jit.not_to_static
def _trace(function: Callable[..., Any], *inputs: Any) -> Any:
    """Call it as it is. Rewriting its source would be slow, and could add branches."""
    return function(*inputs)


def _encode_chunk_on_paddle_2(
    encoder: Encoder, xs: Tensor, offset: Tensor, att_cache: Tensor, cnn_cache: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Paddle 2 runs float32 in oneDNN, which aborts on empty caches.

    So they are first filled in float64: one with a masked frame, the other to its full size.
    """
    blocks, heads = encoder.design.num_blocks, encoder.design.attention_heads
    cached, size = paddle.shape(att_cache)[2], 2 * encoder.width // heads
    att_cache = att_cache.astype("float64").reshape([blocks, heads, cached, size])
    spare = paddle.zeros([blocks, heads, 1, size], "float64")
    att_cache = paddle.concat([spare, att_cache], axis=2).astype("float32")
    keys = 1 + cached + encoder.front_end.output_length(paddle.shape(xs)[1])
    mask = ops.as_mask(paddle.arange(keys.astype("int64"), dtype="int64") > 0)
    if full := blocks * encoder.width * encoder.convolution_history:
        parts = [cnn_cache.astype("float64").flatten(), paddle.zeros([full], "float64")]
        cnn_cache = paddle.concat(parts)[:full].astype("float32")
    hidden, att_cache, cnn_cache = encode_chunk(
        encoder, xs, offset, att_cache, cnn_cache, mask.reshape([1, 1, 1, -1])
    )
    return hidden, att_cache[:, :, 1:], cnn_cache


@ctrl_c_held()
def _save(model: U2Model, prefix: Path) -> None:
    features, hidden = ([1, None, size] for size in (model.feature_size, model.encoder.width))
    contract = _Contract(model)
    contract.eval()
    cache = [None] * 4
    signatures: dict[str, list[Any]] = {
        "forward_encoder_chunk": [
            InputSpec(features),
            InputSpec([1], "int32"),
            InputSpec(cache),
            InputSpec(cache),
        ],
        "ctc_activation": [InputSpec(hidden)],
        "forward_attention_decoder": [
            InputSpec([None, None], "int64"),
            InputSpec([None], "int64"),
            InputSpec(hidden),
        ],
    }
    for name, graph in zip(paddle_files.TRANSLATING, contract.graphs, strict=False):
        signatures[name] = [[InputSpec(*each) for each in graph.inputs.values()]]
    for name in paddle_files.functions(model.spec()):
        traced = paddle.jit.to_static(getattr(contract, name), signatures[name], full_graph=True)
        setattr(contract, name, traced)
    # The graphs must name just the weights that are saved: Paddle 3 saves unused ones, 2 does not.
    options = {"skip_prune_program": paddle.framework.use_pir_api()}
    with quiet_paddle():
        paddle.jit.save(contract, str(prefix), combine_params=True, skip_forward=True, **options)
