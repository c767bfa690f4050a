"""What steers a search besides the network: hotwords and an n-gram language model."""

from collections.abc import Sequence
from dataclasses import dataclass

from paddle_u2.config.decoding import DecodeSettings
from paddle_u2.errors import UserError
from paddle_u2.text.tokenizer import Tokenizer


@dataclass(frozen=True)
class Bias:
    """Read-only, so any number of searches and threads may share one."""

    @classmethod
    def from_settings(cls, settings: DecodeSettings, tokenizer: Tokenizer) -> "Bias | None":
        """None if the settings name neither hotwords nor a language model."""
        if settings.hotwords or settings.lm:
            raise UserError("hotwords and language models are not built yet")
        return None


def with_hotwords(
    bias: Bias | None,
    phrases: Sequence[str | tuple[str, float]],
    settings: DecodeSettings,
    tokenizer: Tokenizer,
) -> Bias | None:
    """`bias` with a stream's own phrases added."""
    if phrases:
        raise UserError("hotwords are not built yet")
    return bias
