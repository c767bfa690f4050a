"""An n-gram model fitted to a vocabulary, as the tables that prefix search reads."""

import functools
import math
import unicodedata
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import numpy as np

from paddle_u2.config.decoding import DecodeSettings
from paddle_u2.errors import UserError
from paddle_u2.search.arpa import NEVER, load_arpa
from paddle_u2.search.bias_kernel import UNKNOWN_BYTE, UNKNOWN_WORD, LanguageModel
from paddle_u2.search.spelling import Spellings, has_both_cases, speller_for
from paddle_u2.search.trie import NONE, ROOT, Trie, sealed
from paddle_u2.text.tokenizer import WORD_START, Tokenizer
from paddle_u2.text.vocabulary import SPACE

MAX_WORD_LENGTH = 100  # longer ones are taken as unknown
MOSTLY = 0.9
STRAY_PIECES = 20  # words with sentencepiece's mark that a model of words may have
SPACE_NAMES = (SPACE, WORD_START, "|", "_", "#")  # in models of characters


def load_language_model(
    path: Path, settings: DecodeSettings, tokenizer: Tokenizer
) -> tuple[LanguageModel, Callable[[str], float]]:
    """The tables, and a function that tells what a word pays for its bytes if it is unknown."""
    words, ngrams = load_arpa(path)
    unigrams, speller = ngrams["score"][1 : 1 + len(words)], speller_for(tokenizer)
    cased = speller.has_both_cases and has_both_cases("".join(w for w in words if w[0] != "<"))

    def fold(word: str) -> str:
        return unicodedata.normalize("NFC", word if cased and word[0] != "<" else word.lower())

    # Of words that differ only in case, the likeliest comes last and wins.
    ids = {fold(words[id]): id for id in unigrams.argsort(kind="stable").tolist()}
    start, end, unknown = (ids.pop(each, NONE) for each in ("<s>", "</s>", "<unk>"))
    names = [fold(token) for token in tokenizer.tokens]
    if of_tokens := _is_of_tokens(list(ids), names, tokenizer, path):
        space = next((name for name in SPACE_NAMES if name in ids), "")
        names = [space if name in (SPACE, WORD_START) else name for name in names]
        tokens = Spellings.of([f"{name} ".encode() for name in names])
    else:
        tokens = speller.spellings(lower=not cased)

    # A closed vocabulary often lists <unk> as impossible, which would make its words deletions.
    if unknown != NONE and unigrams[unknown] <= NEVER:
        unknown = NONE
    weight = settings.lm_weight * math.log(10)
    context = ROOT if start == NONE else 1 + start
    unknown_score = UNKNOWN_WORD if unknown == NONE else float(unigrams[unknown])
    weights = unknown_score, weight, float(settings.word_bonus)
    model = LanguageModel(ngrams, _lexicon(ids, unigrams), tokens, context, end, unknown, *weights)

    def spelling_cost(word: str) -> float:
        is_spelt_out = not of_tokens and fold(word) not in ids
        return -weight * UNKNOWN_BYTE * len(word.encode(errors="replace")) * is_spelt_out

    return model, spelling_cost


def _is_of_tokens(words: list[str], tokens: list[str], tokenizer: Tokenizer, path: Path) -> bool:
    """Whether the model's words are the vocabulary's tokens. Refuses one that cannot fit."""
    starts = sum(word[0] == WORD_START and len(word) > 1 for word in words)
    if of_pieces := starts > min(len(words) / 20, STRAY_PIECES):
        fits = len(set(words) & set(tokens)) >= MOSTLY * len(words)
    else:
        written = (word for word in words if not speller_for(tokenizer).words(word)[1])
        fits = any(islice(written, min(len(words), len(tokens)) // 10, None))
    if not fits:
        examples = [word for word in words[:100] if word not in tokens][-3:]
        raise UserError(
            f"{path} has words that this model cannot write, such as {examples!r:.80}; "
            "build it from UTF-8 text in the model's language, or in the model's own pieces"
        )
    of_characters = sum(len(word) == 1 or word == SPACE for word in words) >= MOSTLY * len(words)
    return of_pieces or (of_characters and tokenizer.unit_type == "char")


def _lexicon(ids: dict[str, int], unigrams: np.ndarray) -> np.ndarray:
    spelt = sorted((word.encode() for word in ids if len(word) <= MAX_WORD_LENGTH), key=len)
    trie, numbers = Trie.from_strings(spelt), [ids[word.decode()] for word in spelt]
    nodes, scores = trie.nodes, unigrams[numbers]
    nodes["link"], nodes["score"] = NONE, trie.best_below(scores, NEVER)
    nodes["link"][trie.ends] = numbers
    nodes["score"][trie.ends] = np.maximum(nodes["score"][trie.ends], scores)
    return sealed(nodes)


@functools.cache
def no_language_model() -> LanguageModel:
    """Of the same types as a real one, so that numba compiles one search for both."""
    empty = sealed(Trie.from_strings([]).nodes)
    return LanguageModel(empty, empty, Spellings.of([]), ROOT, NONE, NONE, 0.0, 0.0, 0.0)
