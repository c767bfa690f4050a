"""Quality by sacrebleu, and delay as length-adaptive average lagging."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from paddle_u2.config.decoding import BleuType
from paddle_u2.evaluation.evaluate import Evaluation, Transcript
from paddle_u2.text.tokenizer import Tokenizer
from paddle_u2.text.words import whole_words

METRIC_TITLES = {"bleu": "BLEU", "char-bleu": "char-BLEU", "chrf": "chrF"}


@dataclass(frozen=True)
class TranslationScores:
    quality: dict[str, float]  # by the names of METRIC_TITLES, from 0 to 100
    signatures: dict[str, str]
    lagging_ms: float | None  # the mean over the translations that are not empty


ScoredTranslations = tuple[Evaluation, TranslationScores]


def score_translations(evaluation: Evaluation, tokenizer: Tokenizer) -> TranslationScores:
    from sacrebleu import BLEU, CHRF

    results, unit = evaluation.transcripts, evaluation.settings.bleu_type
    texts, references = [each.text for each in results], [each.reference for each in results]
    # `force`: the text is scored as it is, so sacrebleu need not warn that it looks tokenised.
    metrics = {
        "bleu": BLEU(force=True),
        "char-bleu": BLEU(force=True, tokenize="char"),
        "chrf": CHRF(),
    }
    quality = {name: each.corpus_score(texts, [references]).score for name, each in metrics.items()}
    signatures = {name: str(each.get_signature()) for name, each in metrics.items()}
    laggings = [
        average_lagging(_delays(each, tokenizer, unit), each.seconds, _length(each.reference, unit))
        for each in results
        if each.text
    ]
    return TranslationScores(quality, signatures, 1000 * fmean(laggings) if laggings else None)


def average_lagging(delays: Sequence[float], duration: float, reference_length: int) -> float:
    """SimulEval's LAAL: how far the words trail a translator who keeps an even pace.

    Of the words that had to wait for the whole source, only the first counts.
    """
    pace = duration / max(len(delays), reference_length)
    counted = delays[: sum(delay < duration for delay in delays) + 1]
    return fmean(delay - number * pace for number, delay in enumerate(counted))


def _delays(result: Transcript, tokenizer: Tokenizer, unit: BleuType) -> list[float]:
    """The seconds of audio that had been read when each word, or each character, was shown."""
    delays: list[float] = []
    for count, seconds in enumerate(result.delays, 1):
        shown = _length(whole_words(tokenizer, result.tokens[:count]), unit)
        delays += [seconds] * (shown - len(delays))
    return delays + [result.seconds] * (_length(result.text, unit) - len(delays))


def _length(text: str, unit: BleuType) -> int:
    return len(text.split() if unit == "bleu" else text.replace(" ", ""))
