"""Settings of a decoding run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, get_args

from paddle_u2.config.options import build
from paddle_u2.config.schema import translates
from paddle_u2.errors import UserError

RecognitionMethod = Literal[
    "ctc_greedy_search", "ctc_prefix_beam_search", "attention", "attention_rescoring"
]
TranslationMethod = Literal["fullsentence", "simultaneous"]
DecodingMethod = Literal[RecognitionMethod, TranslationMethod]
BleuType = Literal["bleu", "char-bleu"]
Phrase = str | tuple[str, float]  # a hotword, alone or with its own weight

MAX_BEAM_SIZE = 1000
MAX_CHUNK_SIZE = 1000
MAX_LENGTH_RATIO = 10
MAX_WORD_REWARD = 100
MAX_HOTWORD_WEIGHT = 100
MAX_LM_WEIGHT = 10
STREAMING_CHUNK_SIZE = 16


@dataclass(frozen=True)
class DynChunkTrainConfig:
    """A chunk size in encoder frames, and how many earlier chunks it sees (None: all)."""

    chunk_size: int
    left_context_size: int | None = None

    def __post_init__(self) -> None:
        if self.chunk_size < 1:
            raise UserError(f"the chunk size must be at least 1, not {self.chunk_size}")
        if self.left_context_size is not None and self.left_context_size < 0:
            raise UserError("left_context_size cannot be negative; None means unlimited")

    def is_infinite_left_context(self) -> bool:
        return self.left_context_size is None

    def left_context_size_frames(self) -> int | None:
        if self.left_context_size is None:
            return None
        return self.chunk_size * self.left_context_size

    def visible(self, positions: Any) -> Any:
        """Which keys each query may see: an array or tensor [1, time] to [1, queries, keys]."""
        chunk = positions // self.chunk_size
        age = chunk[:, :, None] - chunk[:, None, :]
        if self.left_context_size is None:
            return age >= 0
        return (age >= 0) & (age <= self.left_context_size)


@dataclass(frozen=True)
class DecodeSettings:
    """The keys of a decode.yaml, under PaddleSpeech's names."""

    decoding_method: DecodingMethod = "attention_rescoring"
    beam_size: int = 10
    ctc_weight: float = 0.5
    reverse_weight: float = 0.0
    decoding_chunk_size: int = -1  # negative: full context
    num_decoding_left_chunks: int = -1  # negative: all of them
    simulate_streaming: bool = False
    decode_batch_size: int = 16
    error_rate_type: Literal["wer", "cer"] = "wer"
    bleu_type: BleuType = "bleu"  # PaddleSpeech gives this as error_rate_type too
    word_reward: float = 0.0  # for each token of a translation
    maxlenratio: float = 1.0  # a translation's most tokens for each encoder frame
    agreement: int = 4  # how many chunks in a row must give a word before it is shown
    hotwords: str | Path | Sequence[Phrase] | None = None  # a file, or the phrases themselves
    hotword_weight: float = 2.0  # for each Han character, or three letters
    lm: str | Path | None = None  # an ARPA file
    lm_weight: float = 0.4
    word_bonus: float = 1.0  # for each word or token that the language model scores

    def __post_init__(self) -> None:
        if not 1 <= self.beam_size <= MAX_BEAM_SIZE:
            raise UserError(f"beam_size must be from 1 to {MAX_BEAM_SIZE}, not {self.beam_size}")
        if not 0 <= self.ctc_weight < float("inf"):
            raise UserError(f"ctc_weight must be 0 or more, not {self.ctc_weight}")
        if not 0 <= self.reverse_weight <= 1:
            raise UserError(f"reverse_weight must be from 0 to 1, not {self.reverse_weight}")
        if self.decoding_chunk_size == 0:
            raise UserError("decoding_chunk_size cannot be 0; use -1 for full context")
        if self.decoding_chunk_size > MAX_CHUNK_SIZE:
            raise UserError(
                f"decoding_chunk_size is over {MAX_CHUNK_SIZE}; use -1 for full context"
            )
        if self.decode_batch_size < 1:
            raise UserError(f"decode_batch_size must be at least 1, not {self.decode_batch_size}")
        if not abs(self.word_reward) <= MAX_WORD_REWARD:
            raise UserError(f"word_reward must be from -{MAX_WORD_REWARD} to {MAX_WORD_REWARD}")
        if not 0 < self.maxlenratio <= MAX_LENGTH_RATIO:
            raise UserError(f"maxlenratio must be above 0 and at most {MAX_LENGTH_RATIO}")
        if self.agreement < 1:
            raise UserError(f"agreement must be at least 1, not {self.agreement}")
        if not 0 <= self.hotword_weight <= MAX_HOTWORD_WEIGHT:
            raise UserError(f"hotword_weight must be from 0 to {MAX_HOTWORD_WEIGHT}")
        if not isinstance(self.lm, str | Path | None):
            raise UserError(f"lm must be the path of an ARPA file, not {self.lm!r:.80}")
        if not 0 <= self.lm_weight <= MAX_LM_WEIGHT:
            raise UserError(f"lm_weight must be from 0 to {MAX_LM_WEIGHT}, not {self.lm_weight}")
        if not abs(self.word_bonus) <= MAX_WORD_REWARD:
            raise UserError(f"word_bonus must be from -{MAX_WORD_REWARD} to {MAX_WORD_REWARD}")

    @property
    def translates(self) -> bool:
        return self.decoding_method in get_args(TranslationMethod)

    @property
    def chunking(self) -> DynChunkTrainConfig | None:
        """None means full context."""
        if self.decoding_chunk_size < 0:
            return None
        left = self.num_decoding_left_chunks
        return DynChunkTrainConfig(self.decoding_chunk_size, left if left >= 0 else None)


def settings_for(
    config: Mapping[str, Any], *files: Mapping[str, Any], **flags: Any
) -> DecodeSettings:
    """Each from the first of: a flag that is not None, the last of `files`, the model's config."""
    # A model may come from anyone, and messages about these files quote them.
    for key in ("hotwords", "lm"):
        if config["decode"].get(key):
            raise UserError(
                f"a model's own yaml cannot set {key}; remove it there, and pass --{key}"
            )
    objective = config["model_conf"]
    values: dict[str, Any] = {}
    if config["decoder"] == "bitransformer":
        values["reverse_weight"] = objective.get("reverse_weight", 0.0)
    if translates(config):
        values["decoding_method"] = "fullsentence"
    elif objective.get("ctc_weight") == 0:
        values["decoding_method"] = "attention"
    elif objective.get("ctc_weight") == 1:
        values["decoding_method"] = "ctc_prefix_beam_search"
    for each in (config["decode"], *files, flags):
        values |= under_our_names(each)
    settings = build(DecodeSettings, values, "decoding settings")
    unchunked = settings.chunking is None and flags.get("decoding_chunk_size") is None
    if settings.decoding_method == "simultaneous" and unchunked:
        static_size = max(config["encoder_conf"].get("static_chunk_size", 0), 0)
        return replace(settings, decoding_chunk_size=static_size or STREAMING_CHUNK_SIZE)
    return settings


def under_our_names(values: Mapping[str, Any]) -> dict[str, Any]:
    """The values that are set, with the keys of PaddleSpeech's translation recipes renamed."""
    values = {key: value for key, value in values.items() if value is not None}
    if "batch_size" in values:
        values.setdefault("decode_batch_size", values.pop("batch_size"))
    if values.get("error_rate_type") in get_args(BleuType):
        values["bleu_type"] = values.pop("error_rate_type")
    return values
