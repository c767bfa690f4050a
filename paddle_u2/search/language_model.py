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
    of_pieces = 20 * sum(word[0] == WORD_START and len(word) > 1 for word in ids) > len(ids)
    of_characters = sum(len(word) == 1 or word == SPACE for word in ids) >= MOSTLY * len(ids)
    if of_pieces:
        fits = len(ids.keys() & names) >= MOSTLY * len(ids)
    else:
        written = (word for word in ids if not speller.words(word)[1])
        fits = any(islice(written, min(len(ids), len(names)) // 10, None))
    if not fits:
        raise UserError(
            f"{path} has words that this model cannot write, such as {list(ids)[-3:]!r:.80}; "
            "build it from UTF-8 text in the model's language, or in the model's own pieces"
        )
    if of_tokens := of_pieces or (of_characters and tokenizer.unit_type == "char"):
        space = next((name for name in SPACE_NAMES if name in ids), "")
        names = [space if name in (SPACE, WORD_START) else name for name in names]
        tokens = Spellings.of([f"{name} ".encode() for name in names])
    else:
        tokens = speller.spellings(lower=not cased)

    spelt = sorted(
        (word for word in ids if len(word) <= MAX_WORD_LENGTH), key=lambda word: len(word.encode())
    )
    trie, numbers = (
        Trie.from_strings([word.encode() for word in spelt]),
        [ids[word] for word in spelt],
    )
    lexicon = trie.nodes
    lexicon["link"], lexicon["score"] = NONE, trie.best_below(unigrams[numbers], NEVER)
    lexicon["link"][trie.ends] = numbers
    lexicon["score"][trie.ends] = np.maximum(lexicon["score"][trie.ends], unigrams[numbers])

    # A closed vocabulary often lists <unk> as impossible, which would make its words deletions.
    if unknown != NONE and unigrams[unknown] <= NEVER:
        unknown = NONE
    weight = settings.lm_weight * math.log(10)
    context = ROOT if start == NONE else 1 + start
    unknown_score = UNKNOWN_WORD if unknown == NONE else float(unigrams[unknown])
    weights = unknown_score, weight, float(settings.word_bonus)
    model = LanguageModel(ngrams, sealed(lexicon), tokens, context, end, unknown, *weights)

    def spelling_cost(word: str) -> float:
        return (
            0
            if of_tokens or fold(word) in ids
            else -weight * UNKNOWN_BYTE * len(word.encode(errors="replace"))
        )

    return model, spelling_cost


@functools.cache
def no_language_model() -> LanguageModel:
    """Of the same types as a real one, so that numba compiles one search for both."""
    empty = sealed(Trie.from_strings([]).nodes)
    return LanguageModel(empty, empty, Spellings.of([]), ROOT, NONE, NONE, 0.0, 0.0, 0.0)
