"""The U2 model: one encoder, a CTC head for the first pass, attention decoders for the second."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import paddle
from paddle import Tensor, nn

from paddle_u2.audio.cmvn import Cmvn
from paddle_u2.config.decoding import DecodeSettings, settings_for
from paddle_u2.config.loading import load_config, make_config
from paddle_u2.config.options import build
from paddle_u2.config.schema import translates
from paddle_u2.engines.protocol import Decoder, NetworkSpec
from paddle_u2.errors import UserError
from paddle_u2.models.bundle import Bundle
from paddle_u2.models.sources import open_checkpoint
from paddle_u2.nn import ops, packed_caches
from paddle_u2.nn.decoder import DECODERS, DecoderDesign, TransformerDecoder, reverse_tokens
from paddle_u2.nn.encoder import Encoder
from paddle_u2.nn.encoder_designs import ENCODERS
from paddle_u2.nn.initialisation import InitType, initialise
from paddle_u2.nn.losses import CtcHead, GradNormType, smoothed_loss
from paddle_u2.nn.positions import indices
from paddle_u2.search.bias import Bias
from paddle_u2.search.recognize import recognize
from paddle_u2.text.tokenizer import Tokenizer

Model = TypeVar("Model", bound="U2Model")


@dataclass(frozen=True)
class Objective:
    """The keys of `model_conf`."""

    ctc_weight: float = 0.5
    reverse_weight: float = 0.0
    lsm_weight: float = 0.0
    length_normalized_loss: bool = False
    ctc_dropout_rate: float = 0.0
    ctc_grad_norm_type: GradNormType | None = None
    init_type: InitType | None = None

    def __post_init__(self) -> None:
        for name in ("ctc_weight", "reverse_weight", "lsm_weight"):
            if not 0 <= getattr(self, name) <= 1:
                raise UserError(f"model_conf: {name} must be from 0 to 1")


class Losses(NamedTuple):
    """Means over the utterances of a batch. A part that has no weight is None."""

    loss: Tensor
    attention: Tensor | None
    ctc: Tensor | None
    accuracy: Tensor | None  # of the left-to-right decoder's next token


class U2Model(nn.Layer):
    objective_type: type[Objective] = Objective

    def __init__(self, config: Mapping[str, Any], cmvn: Cmvn | None = None) -> None:
        """`config` is complete, as `from_config` makes it; `cmvn` goes inside the encoder."""
        super().__init__()
        if translates(config) != (self.objective_type is not Objective):
            has, kind = ("an", "U2STModel") if translates(config) else ("no", "U2Model")
            raise UserError(f"model_conf has {has} asr_weight, so load this model as a {kind}")
        self.config = config
        self.tokenizer: Tokenizer | None = None
        self.feature_size, self.vocab_size = config["input_dim"], config["output_dim"]
        self.eos = config["eos_id"] % self.vocab_size
        self.objective = build(self.objective_type, config["model_conf"], "model_conf")
        design = build(ENCODERS[config["encoder"]], config["encoder_conf"], "encoder_conf")
        self.encoder = Encoder(design, self.feature_size, cmvn)
        self.ctc: nn.Layer = None
        self.decoder: nn.Layer = None
        decoder_design = build(DecoderDesign, config["decoder_conf"], "decoder_conf")
        self._add_heads(config["decoder"], decoder_design)
        initialise(self, self.objective.init_type)

    def _add_heads(self, decoder: str, design: DecoderDesign) -> None:
        width, objective = self.encoder.width, self.objective
        self.decoder = DECODERS[decoder](design, self.vocab_size, width)
        self.ctc = CtcHead(
            width, self.vocab_size, objective.ctc_dropout_rate, objective.ctc_grad_norm_type
        )
        if self.is_bidirectional_decoder() and not 0 < objective.reverse_weight < 1:
            raise UserError("decoder 'bitransformer' needs a reverse_weight between 0 and 1")

    @classmethod
    def from_config(cls: type[Model], config: Mapping[str, Any] | str | Path) -> Model:
        """Fresh weights, from a yaml or its values. With no vocabulary, set both `_dim` keys."""
        if isinstance(config, Mapping) and config.get("input_dim") and config.get("output_dim"):
            checked = make_config({**config, "preprocess_config": None})
            return cls(checked, Bundle.inner_cmvn_of(checked))
        return cls.from_bundle(Bundle.from_config(load_config(config)))

    @classmethod
    def from_pretrained(
        cls: type[Model], source: str | Path, config: str | Path | None = None
    ) -> Model:
        """Load whatever `--model` takes, or a checkpoint with its `config`, in evaluation mode."""
        return cls.from_bundle(open_checkpoint(source, config))

    @classmethod
    def from_bundle(cls: type[Model], bundle: Bundle) -> Model:
        model = cls(bundle.config, bundle.inner_cmvn)
        model.tokenizer = bundle.tokenizer
        if bundle.weights is not None:
            model.load_weights(bundle.read_weights(), bundle.weights)
            model.eval()
        return model

    def weights(self) -> dict[str, np.ndarray]:
        return {name: tensor.numpy() for name, tensor in self.state_dict().items()}

    def load_weights(self, weights: Mapping[str, np.ndarray], origin: object = "weights") -> None:
        """Unlike `set_state_dict`, refuse weights that do not fit exactly."""
        own = self.state_dict()
        # PaddleSpeech stores the layers of concat_after even when it does not use them.
        extra = [name for name in weights if name not in own and "concat_linear" not in name]
        faults = [f"it has {name}, which the model lacks" for name in extra]
        for name, tensor in own.items():
            if name not in weights:
                faults.append(f"it lacks {name}")
            elif list(weights[name].shape) != list(tensor.shape):
                faults.append(f"{name} is {list(weights[name].shape)}, not {list(tensor.shape)}")
            elif not np.isfinite(weights[name]).all():
                raise UserError(f"{origin} is damaged, or training diverged: {name} is not finite")
        if faults:
            more = f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""
            raise UserError(f"{origin} does not fit the config and vocabulary: {faults[0]}{more}")
        for name, tensor in own.items():
            tensor.set_value(np.ascontiguousarray(weights[name], dtype="float32"))

    def forward(self, speech: Tensor, speech_lengths: Tensor, *texts: Any, **named: Any) -> Any:
        """The `losses` of padded features [batch, frames, bins], given that method's texts."""
        return self.losses(*self.encoder(speech, speech_lengths), *texts, **named)

    def losses(self, hidden: Tensor, lengths: Tensor, text: Tensor, text_lengths: Tensor) -> Losses:
        """The joint loss of the encoder's outputs and padded tokens [batch, length]."""
        weight = self.objective.ctc_weight
        total, attention, ctc, accuracy = 0.0, None, None, None
        if weight > 0:
            targets = self._padded_with_eos(text, text_lengths)
            ctc = self.ctc.loss(hidden, lengths, targets, text_lengths) / text.shape[0]
            total = total + weight * ctc
        if weight < 1:
            attention, accuracy = self._attention_loss(
                self.decoder, hidden, lengths, text, text_lengths
            )
            total = total + (1 - weight) * attention
        return Losses(total, attention, ctc, accuracy)

    def _padded_with_eos(self, text: Tensor, text_lengths: Tensor) -> Tensor:
        """One more column holds the eos of the longest text."""
        text = paddle.concat([text, paddle.zeros([text.shape[0], 1], text.dtype)], axis=1)
        return paddle.where(indices(text) < text_lengths[:, None], text, self.eos)

    def _attention_loss(
        self, decoder: nn.Layer, hidden: Tensor, lengths: Tensor, text: Tensor, text_lengths: Tensor
    ) -> tuple[Tensor, Tensor]:
        objective = self.objective
        targets = self._padded_with_eos(text, text_lengths)
        memory_mask = ops.as_mask(indices(hidden) < lengths[:, None]).unsqueeze([1, 2])
        valid = (indices(targets) <= text_lengths[:, None]).astype("float32")
        # sos and eos are one token, so rolling the targets gives the inputs, and back.
        inputs = targets.roll(1, axis=1)
        left, *right = decoder.directions()
        logits = left(inputs, hidden, memory_mask)
        loss = smoothed_loss(logits, targets, valid, objective.lsm_weight)
        accuracy = ((logits.argmax(-1) == targets).astype("float32") * valid).sum() / valid.sum()
        if right:
            inputs = reverse_tokens(inputs, text_lengths + 1)
            logits = right[0](inputs, hidden, memory_mask)
            reverse = smoothed_loss(logits, inputs.roll(-1, axis=1), valid, objective.lsm_weight)
            loss = (1 - objective.reverse_weight) * loss + objective.reverse_weight * reverse
        return loss / (valid.sum() if objective.length_normalized_loss else len(targets)), accuracy

    def decode(
        self,
        feats: Tensor,
        feats_lengths: Tensor,
        text_feature: Tokenizer | None = None,
        decoding_method: str | None = None,
        beam_size: int | None = None,
        **settings: Any,
    ) -> tuple[list[str], list[list[int]]]:
        """The texts and tokens of padded features [batch, frames, bins].

        `settings` are more keys of a decode.yaml. What is not given is the model's own.
        """
        if (tokenizer := text_feature or self.tokenizer) is None:
            raise UserError("this model was built without a vocabulary; pass a Tokenizer")
        settings |= {"decoding_method": decoding_method, "beam_size": beam_size}
        chosen = settings_for(self.config, **settings)
        tokens = self._search(feats, feats_lengths, chosen, Bias.from_settings(chosen, tokenizer))
        return [tokenizer.decode(each) for each in tokens], tokens

    def _search(
        self, speech: Tensor, lengths: Tensor, settings: DecodeSettings, bias: Bias | None = None
    ) -> list[list[int]]:
        from paddle_u2.engines.eager import EagerEngine  # it imports this module

        shape = list(speech.shape)
        if len(shape) != 3 or shape[::2] != [len(lengths), self.feature_size]:
            raise UserError(
                f"expected features [{len(lengths)}, frames, {self.feature_size}], not {shape}"
            )
        rows = zip(np.asarray(speech, np.float32), lengths.tolist(), strict=True)
        features = [row[:length] for row, length in rows]
        modes = [(layer, layer.training) for layer in self.sublayers(include_self=True)]
        try:
            return recognize(EagerEngine(self), features, settings, bias)
        finally:
            for layer, training in modes:
                layer.training = training

    def trained_decoders(self) -> dict[Decoder, TransformerDecoder]:
        if self.decoder is None or self.objective.ctc_weight == 1:
            return {}
        names: list[Decoder] = ["forward", "reverse"]
        return dict(zip(names, self.decoder.directions(), strict=False))

    def subsampling_rate(self) -> int:
        return self.encoder.front_end.stride

    def right_context(self) -> int:
        return self.encoder.front_end.right_context

    def sos_symbol(self) -> int:
        return self.eos

    def eos_symbol(self) -> int:
        return self.eos

    def is_bidirectional_decoder(self) -> bool:
        return self.decoder is not None and len(self.decoder.directions()) == 2

    def forward_encoder_chunk(
        self,
        xs: Tensor,
        offset: int | Tensor,
        required_cache_size: int,
        att_cache: Tensor | None = None,
        cnn_cache: Tensor | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Encode the next features [1, frames, bins] of a stream, after `offset` outputs.

        Returns the outputs [1, time, width] and both caches, whose shapes `packed_caches` gives.
        The attention cache keeps `required_cache_size` frames, or all if that is negative.
        """
        if obstacle := self.encoder.streaming_obstacle():
            raise UserError(f"this model cannot stream: {obstacle}")
        self.encoder.require_an_output(xs)
        empty = paddle.zeros([0, 0, 0, 0])
        hidden, att_cache, cnn_cache = packed_caches.encode_chunk(
            self.encoder,
            xs,
            paddle.to_tensor(offset),
            empty if att_cache is None else att_cache,
            empty if cnn_cache is None else cnn_cache,
        )
        if required_cache_size >= 0:
            att_cache = att_cache[:, :, max(att_cache.shape[2] - required_cache_size, 0) :]
        return hidden, att_cache, cnn_cache

    def ctc_activation(self, xs: Tensor) -> Tensor:
        """Encoder outputs [batch, time, width] to log-probabilities [batch, time, vocab]."""
        if self.ctc is None:  # every frame is blank
            return xs[:, :, :1] * 0.0
        return ops.active.log_softmax(self.ctc(xs))

    def forward_attention_decoder(
        self,
        hyps: Tensor,
        hyps_lens: Tensor,
        encoder_out: Tensor,
        reverse_weight: float | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Log-probabilities [hypotheses, length, vocab] from each decoder, for one utterance.

        `hyps` start with sos, which `hyps_lens` counts, and are padded with eos. The second result
        is for the reversed hypotheses; it is [0.] with no reverse decoder or `reverse_weight` 0.
        """
        if self.decoder is None:
            raise UserError("this model has no recognition decoder: its asr_weight is 0")
        left, *right = self.decoder.directions()
        if reverse_weight and not right:
            raise UserError("reverse_weight above 0 needs the decoder 'bitransformer'")
        no_mask = paddle.zeros([1, 1, 1, 1])
        forward = ops.active.log_softmax(left(hyps, encoder_out, no_mask))
        if not right or reverse_weight == 0:
            return forward, paddle.zeros([1])
        backward = right[0](reverse_tokens(hyps, hyps_lens), encoder_out, no_mask)
        return forward, ops.active.log_softmax(backward)

    def spec(self) -> NetworkSpec:
        encoder, design, decoders = self.encoder, self.encoder.design, self.trained_decoders()
        return NetworkSpec(
            front_end=encoder.front_end,
            feature_size=self.feature_size,
            width=encoder.width,
            heads=design.attention_heads,
            blocks=design.num_blocks,
            convolution_history=encoder.convolution_history,
            has_key_bias=encoder.has_key_bias,
            vocab_size=self.vocab_size,
            sos=self.eos,
            eos=self.eos,
            parameter_count=sum(int(np.prod(each.shape)) for each in self.parameters()),
            has_ctc=self.ctc is not None and self.objective.ctc_weight > 0,
            has_decoder="forward" in decoders,
            has_reverse_decoder="reverse" in decoders,
            translates="translation" in decoders,
            static_chunk_size=0 if design.use_dynamic_chunk else max(design.static_chunk_size, 0),
            chunking_obstacle=encoder.chunking_obstacle(),
            streaming_obstacle=encoder.streaming_obstacle(),
        )
