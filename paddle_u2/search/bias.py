"""What steers a search besides the network: hotwords and an n-gram language model."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from paddle_u2.config.decoding import DecodeSettings, Phrase
from paddle_u2.errors import UserError
from paddle_u2.search import hotwords
from paddle_u2.search.bias_kernel import Tables
from paddle_u2.search.language_model import load_language_model, no_language_model
from paddle_u2.search.spelling import speller_for
from paddle_u2.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)

BIASED_METHODS = ("ctc_prefix_beam_search", "attention_rescoring")
MAX_NAMED = 20  # phrases that cannot be spelt; the rest are counted
# The most log10 probability that a token is expected to win back from the look-ahead.
LM_REACH = 4.0


@dataclass(frozen=True, eq=False)
class Bias:
    """Read-only, so any number of searches and threads may share one."""

    tables: Tables
    bonuses: dict[bytes, float] = field(default_factory=dict)  # of the settings' hotwords
    spelling_cost: Callable[[str], float] = lambda word: 0.0

    @classmethod
    def from_settings(cls, settings: DecodeSettings, tokenizer: Tokenizer) -> "Bias | None":
        """None if the settings name neither hotwords nor a language model."""
        if not (settings.hotwords or settings.lm):
            return None
        _check_method(settings)
        bias = _neutral(tokenizer)
        if settings.lm:
            lm, spelling_cost = load_language_model(Path(settings.lm), settings, tokenizer)
            reach = lm.weight * LM_REACH + abs(lm.word_bonus)
            bias = cls(bias.tables._replace(lm=lm, reach=reach), {}, spelling_cost)
        if isinstance(settings.hotwords, str | Path):
            entries = hotwords.read_hotwords(Path(settings.hotwords))
        else:
            entries = hotwords.given_hotwords(settings.hotwords or [])
        bonuses, unspelt = bias._spell(entries, settings, tokenizer)
        if unspelt and not bonuses:
            raise UserError(unspelt[0])
        for message in unspelt[:MAX_NAMED]:
            log.warning("%s", message)
        if len(unspelt) > MAX_NAMED:
            log.warning("%d more hotwords cannot be spelt", len(unspelt) - MAX_NAMED)
        return replace(bias._with_list(0, bonuses), bonuses=bonuses)

    def _spell(
        self, entries: Iterator[hotwords.Entry], settings: DecodeSettings, tokenizer: Tokenizer
    ) -> tuple[dict[bytes, float], list[str]]:
        """The bonus of each phrase's pattern, and a message for each phrase that has none."""
        speller, bonuses, unspelt = speller_for(tokenizer), {}, []
        for phrase, weight, origin in hotwords.checked(entries, settings.hotword_weight):
            words, missing = speller.words(phrase)
            if missing or not words:
                unspelt.append(
                    f"{origin}: {phrase!r} cannot be spelt, since the vocabulary has no "
                    f"{', '.join(map(repr, dict.fromkeys(missing)))}; write it as the model would"
                )
                continue
            # Hotwords are often names that the language model lacks, and the list spells them.
            refund = sum(map(self.spelling_cost, words)) if weight > 0 else 0
            bonus = weight * hotwords.length(words, speller.by_words)
            bonuses[f" {' '.join(words)} ".encode(errors="replace")] = bonus + refund
        return bonuses, unspelt

    def _with_list(self, place: int, bonuses: dict[bytes, float]) -> "Bias":
        tables, lists = self.tables, list(self.tables.hotwords)
        lists[place] = hotwords.compile_hotwords(bonuses)
        rate = max((abs(bonus) / (len(each) - 1) for each, bonus in bonuses.items()), default=0)
        reach = tables.reach + rate * float(np.diff(tables.tokens.starts).max())
        return replace(self, tables=tables._replace(hotwords=tuple(lists), reach=reach))


def with_hotwords(
    bias: Bias | None, phrases: Sequence[Phrase], settings: DecodeSettings, tokenizer: Tokenizer
) -> Bias | None:
    """`bias`, which is `from_settings`'s, with a stream's own phrases. Only those are compiled."""
    if not phrases:
        return bias
    _check_method(settings)
    bias = bias or _neutral(tokenizer)
    bonuses, unspelt = bias._spell(hotwords.given_hotwords(phrases), settings, tokenizer)
    if unspelt:  # a stream's client would never see a warning
        raise UserError(unspelt[0] + f" ({len(unspelt) - 1} more cannot)" * (len(unspelt) > 1))
    # A phrase in both lists gets the stream's weight.
    return bias._with_list(1, {k: v - bias.bonuses.get(k, 0) for k, v in bonuses.items()})


def _neutral(tokenizer: Tokenizer) -> Bias:
    empty = hotwords.compile_hotwords({})
    return Bias(Tables(speller_for(tokenizer).tokens, (empty, empty), no_language_model(), 0.0))


def _check_method(settings: DecodeSettings) -> None:
    if settings.decoding_method not in BIASED_METHODS:
        raise UserError(
            f"{settings.decoding_method} cannot use hotwords or a language model; leave them out, "
            f"or use --decoding_method {' or '.join(BIASED_METHODS)}"
        )
