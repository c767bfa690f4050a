"""How a token changes a prefix's bias, in the subset of Python that numba compiles.

A prefix's state is a row of numbers. Its score depends on its text alone, so paths that merge in
prefix search agree on it.
"""

from typing import NamedTuple

import numpy as np

from paddle_u2.search.spelling import GAP, SPACE, Spellings
from paddle_u2.search.trie import NONE, ROOT

# In log10. An unknown word pays for each of its bytes, or words would run together to pay once.
UNKNOWN_BYTE = -1.0
UNKNOWN_WORD = -7.0  # in a model that has no <unk>

# A state's columns: its score with loans and look-ahead, its finished hotwords' bonus, its node in
# each list, and then its parses. Text without spaces can be cut into words in several ways.
SCORE, BONUS, MATCH, FIRST_PARSE = 0, 1, 2, 4
# A parse's columns: its finished words' score and context, and its last word's node and bytes.
SETTLED, CONTEXT, SPELT, LENGTH = range(PARSE := 4)
COLUMNS = FIRST_PARSE + 6 * PARSE
UNUSED = -np.inf  # the score of a parse that is not there


class LanguageModel(NamedTuple):
    ngrams: np.ndarray  # as `load_arpa` gives them
    # A trie of the words' bytes. `link` is the word that ends at a node, and `score` the best
    # unigram of those that start so: what an unfinished word is charged in the meantime.
    lexicon: np.ndarray
    tokens: Spellings
    start: int  # the context of a sentence's first word
    end: int  # the word </s>, or NONE
    unknown: int  # the word <unk>, or NONE
    unknown_score: float  # its unigram
    weight: float  # of a log10 probability
    word_bonus: float


class Tables(NamedTuple):
    tokens: Spellings
    hotwords: tuple[np.ndarray, ...]  # the model's list and the stream's
    lm: LanguageModel
    reach: float  # the most that a token is expected to add to a score


def first_state(tables: Tables) -> np.ndarray:
    state = np.zeros(COLUMNS)
    state[MATCH:FIRST_PARSE] = [find_child(each, ROOT, SPACE) != NONE for each in tables.hotwords]
    state[FIRST_PARSE + PARSE :: PARSE], state[FIRST_PARSE + CONTEXT] = UNUSED, tables.lm.start
    return state


def find_child(trie: np.ndarray, node: int, symbol: int) -> int:
    low, high = int(trie[node]["first"]), int(trie[node + 1]["first"])
    if low + symbol < high and trie[low + symbol]["symbol"] == symbol:  # as all 1-grams are
        return low + symbol
    while low < high:
        middle = (low + high) // 2
        if trie[middle]["symbol"] == symbol:
            return middle
        low, high = (middle + 1, high) if trie[middle]["symbol"] < symbol else (low, middle)
    return NONE


def match(trie: np.ndarray, node: int, symbol: int) -> tuple[int, float]:
    """The next node of a list of hotwords, and the bonus of those that end there."""
    symbol = SPACE if symbol == GAP else symbol
    if symbol == SPACE == trie[node]["symbol"]:
        return node, 0.0
    while True:
        child = find_child(trie, node, symbol)
        if child != NONE:
            return child, trie[child]["score"]
        if node == ROOT:
            return ROOT, 0.0
        node = trie[node]["link"]


def ngram_score(ngrams: np.ndarray, context: int, word: int) -> tuple[float, int]:
    """The log10 probability of a word, and the context after it."""
    if word == NONE:
        return UNKNOWN_WORD, ROOT
    score, after = 0.0, NONE
    while True:
        child = find_child(ngrams, context, word)
        after = child if after == NONE else after
        if child != NONE and not np.isnan(ngrams[child]["score"]):
            return score + ngrams[child]["score"], after
        score, context = score + ngrams[context]["extra"], ngrams[context]["link"]


def end_word(lm: LanguageModel, state: np.ndarray, parse: int) -> tuple[float, int]:
    """The score and context of a parse, were its last word to end here."""
    settled, context = state[parse + SETTLED], int(state[parse + CONTEXT])
    if state[parse + LENGTH] == 0:
        return settled, context
    spelt, spelling = int(state[parse + SPELT]), 0.0
    word = NONE if spelt == NONE else lm.lexicon[spelt]["link"]
    if word == NONE:
        word, spelling = lm.unknown, UNKNOWN_BYTE * state[parse + LENGTH]
    score, context = ngram_score(lm.ngrams, context, word)
    return settled + lm.weight * (score + spelling) + lm.word_bonus, context


def outlook(lm: LanguageModel, state: np.ndarray, parse: int) -> float:
    """A parse's score, with its unfinished word taken as the likeliest that it can become."""
    if state[parse + LENGTH] == 0:
        return state[parse + SETTLED]
    best = lm.unknown_score + UNKNOWN_BYTE * state[parse + LENGTH]
    if state[parse + SPELT] != NONE:
        best = max(best, lm.lexicon[int(state[parse + SPELT])]["score"])
    return state[parse + SETTLED] + lm.weight * best + lm.word_bonus


def parse_symbol(lm: LanguageModel, state: np.ndarray, symbol: int) -> None:
    for parse in range(FIRST_PARSE, COLUMNS, PARSE):
        if state[parse + SETTLED] == UNUSED:
            continue
        spelt = int(state[parse + SPELT])
        if symbol != SPACE and symbol != GAP:
            state[parse + SPELT] = NONE if spelt == NONE else find_child(lm.lexicon, spelt, symbol)
            state[parse + LENGTH] += 1
        elif state[parse + LENGTH] > 0:
            score, context = end_word(lm, state, parse)
            can_go_on = (
                spelt != NONE and lm.lexicon[spelt]["first"] < lm.lexicon[spelt + 1]["first"]
            )
            if symbol == SPACE or not can_go_on:
                state[parse + SETTLED], state[parse + LENGTH] = UNUSED, 0
            # The ended word takes the place of a parse with the same future, or else of the worst.
            place = FIRST_PARSE
            for other in range(FIRST_PARSE, COLUMNS, PARSE):
                if state[other + LENGTH] == 0 and state[other + CONTEXT] == context:
                    place = other
                    break
                if outlook(lm, state, other) < outlook(lm, state, place):
                    place = other
            if score > outlook(lm, state, place):
                state[place + SETTLED], state[place + CONTEXT] = score, context
                state[place + SPELT], state[place + LENGTH] = ROOT, 0


def extend(tables: Tables, before: np.ndarray, token: int, state: np.ndarray) -> float:
    """Write the state that `token` leads to, and return its score."""
    for column in range(COLUMNS):
        state[column] = before[column]
    loans, lm = 0.0, tables.lm
    for number, trie in enumerate(tables.hotwords):
        node = int(state[MATCH + number])
        for place in range(tables.tokens.starts[token], tables.tokens.starts[token + 1]):
            node, bonus = match(trie, node, tables.tokens.symbols[place])
            state[BONUS] += bonus
        state[MATCH + number] = node
        loans += trie[node]["extra"]
    if len(lm.tokens.symbols):
        for place in range(lm.tokens.starts[token], lm.tokens.starts[token + 1]):
            parse_symbol(lm, state, lm.tokens.symbols[place])
    best = UNUSED
    for parse in range(FIRST_PARSE, COLUMNS, PARSE):
        best = max(best, outlook(lm, state, parse))
    state[SCORE] = state[BONUS] + loans + best
    return state[SCORE]


def settle(tables: Tables, state: np.ndarray) -> tuple[float, float, float]:
    """The hotwords' bonus without loans; the n-grams' score if the sentence goes on, or ends."""
    bonus, going_on, ending, lm = state[BONUS], UNUSED, UNUSED, tables.lm
    for number, trie in enumerate(tables.hotwords):
        bonus += match(trie, int(state[MATCH + number]), SPACE)[1]
    for parse in range(FIRST_PARSE, COLUMNS, PARSE):
        if state[parse + SETTLED] != UNUSED:
            score, context = end_word(lm, state, parse)
            if lm.end != NONE:
                score += lm.weight * ngram_score(lm.ngrams, context, lm.end)[0]
            going_on, ending = max(going_on, outlook(lm, state, parse)), max(ending, score)
    return bonus, going_on, ending


COMPILED = find_child, match, ngram_score, end_word, outlook, parse_symbol, extend, settle
