"""U2-ST: a translation decoder on U2's encoder, trained jointly with recognition."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import paddle
from paddle import Tensor

from paddle_u2.config.decoding import settings_for
from paddle_u2.engines.protocol import Decoder
from paddle_u2.errors import UserError
from paddle_u2.models.u2 import Objective, U2Model
from paddle_u2.nn.decoder import DecoderDesign, TransformerDecoder


@dataclass(frozen=True, kw_only=True)
class TranslationObjective(Objective):
    asr_weight: float  # at 0 the model has neither a CTC head nor a recognition decoder
    ctc_weight: float = 0.0  # as in PaddleSpeech, this default is not the recogniser's

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.asr_weight < 1:
            raise UserError("model_conf: asr_weight must be at least 0 and below 1")


class TranslationLosses(NamedTuple):
    loss: Tensor
    translation: Tensor
    attention: Tensor | None
    ctc: Tensor | None
    translation_accuracy: Tensor
    accuracy: Tensor | None


class U2STModel(U2Model):
    objective_type = TranslationObjective
    objective: TranslationObjective

    def _add_heads(self, decoder: str, design: DecoderDesign) -> None:
        self.st_decoder = TransformerDecoder(design, self.vocab_size, self.encoder.width)
        if self.objective.asr_weight > 0:
            super()._add_heads(decoder, design)

    def trained_decoders(self) -> dict[Decoder, TransformerDecoder]:
        return {**super().trained_decoders(), "translation": self.st_decoder}

    def losses(  # type: ignore[override]
        self,
        hidden: Tensor,
        lengths: Tensor,
        text: Tensor,
        text_lengths: Tensor,
        asr_text: Tensor | None = None,
        asr_text_lengths: Tensor | None = None,
    ) -> TranslationLosses:
        """As in PaddleSpeech, `text` is the translation and `asr_text` the transcript."""
        loss, accuracy = self._attention_loss(self.st_decoder, hidden, lengths, text, text_lengths)
        weight = self.objective.asr_weight
        if weight == 0:
            return TranslationLosses(loss, loss, None, None, accuracy, None)
        if asr_text is None:
            raise UserError("asr_weight is above 0, so the loss needs asr_text")
        asr = super().losses(hidden, lengths, asr_text, asr_text_lengths)
        total = weight * asr.loss + (1 - weight) * loss
        return TranslationLosses(total, loss, asr.attention, asr.ctc, accuracy, asr.accuracy)

    def translate(
        self, speech: Tensor, speech_lengths: Tensor, beam_size: int | None = None, **settings: Any
    ) -> Tensor:
        """Tokens [batch, longest + 1] for padded features, each row ended and padded by eos.

        `settings` are more keys of a decode.yaml. What is not given is the model's own.
        """
        settings = {"decoding_method": "fullsentence", "beam_size": beam_size} | settings
        rows = self._search(speech, speech_lengths, settings_for(self.config, **settings))
        width = 1 + max(map(len, rows), default=0)
        return paddle.to_tensor([row + [self.eos] * (width - len(row)) for row in rows], "int64")

    def decode(self, *arguments: Any, **settings: Any) -> list[str]:  # type: ignore[override]
        """Like `U2Model.decode`, but as in PaddleSpeech it returns the texts alone."""
        return super().decode(*arguments, **settings)[0]
