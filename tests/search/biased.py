"""Small vocabularies, made-up posteriors and generated ARPA files, for the tests of bias."""

import itertools

import numpy as np

from paddle_u2.config.decoding import DecodeSettings
from paddle_u2.search.bias import Bias
from paddle_u2.search.prefix_beam import PrefixBeamSearch
from paddle_u2.text.tokenizer import Tokenizer
from tests.softmax import log_softmax


def vocabulary(unit_type, tokens):
    return Tokenizer(unit_type, ["<blank>", *tokens.split(), "<eos>"])


def bias_for(tokenizer, **settings):
    return Bias.from_settings(DecodeSettings(**settings), tokenizer)


def searched(log_probs, bias, beam_size=10, cuts=()):
    eos = log_probs.shape[1] - 1
    search = PrefixBeamSearch(beam_size, eos, eos, bias)
    for piece in np.split(log_probs, sorted(cuts)):
        search.advance(piece)
    return search


def spoken(tokenizer, text):
    """A frame for each token, then a blank. In `a/b`, b is e times less likely than a."""
    logits = np.full((2 * len(text.split()), len(tokenizer)), -np.inf)
    logits[1::2, 0] = 0
    for frame, choices in enumerate(text.split()):
        for rank, token in enumerate(choices.split("/")):
            logits[2 * frame, tokenizer.tokens.index(token)] = -rank
    return log_softmax(logits, axis=1).astype(np.float32)


def heard(tokenizer, text, bias, beam_size=10):
    return tokenizer.decode(searched(spoken(tokenizer, text), bias, beam_size).best(ended=True))


def score_of(tokenizer, text, bias):
    [hypothesis] = searched(spoken(tokenizer, text), bias).hypotheses()
    return hypothesis.hotword_bonus + hypothesis.lm_score


def noisy(seed, frames, tokenizer):
    logits = 2 * np.random.default_rng(seed).normal(size=(frames, len(tokenizer)))
    return log_softmax(logits, axis=1).astype(np.float32)


def every_sentence(log_probs):
    """The CTC score of each sequence of tokens, as a sum over all paths."""
    scores = {}
    for path in itertools.product(range(log_probs.shape[1] - 1), repeat=len(log_probs)):
        tokens = tuple(token for token, _ in itertools.groupby(path) if token)
        score = log_probs[range(len(path)), list(path)].sum(dtype=float)
        scores[tokens] = np.logaddexp(scores.get(tokens, -np.inf), score)
    return scores


def arpa_text(*orders):
    """Each order is a list of its lines."""
    counts = "".join(f"ngram {n}={len(lines)}\n" for n, lines in enumerate(orders, 1))
    sections = (
        f"\n\\{n}-grams:\n" + "".join(f"{x}\n" for x in lines) for n, lines in enumerate(orders, 1)
    )
    return f"\\data\\\n{counts}{''.join(sections)}\n\\end\\\n"


def random_arpa(seed, words, order):
    """Unsorted, and pruned at random: an n-gram's prefix or suffix may be missing."""
    rng, words, orders = np.random.default_rng(seed), [*words, "<s>", "</s>", "<unk>"], []
    for n in range(1, order + 1):
        drawn = (" ".join(rng.choice(words, n)) for _ in range(20 * n))
        orders.append(
            [
                f"{-3 * rng.random():.4f}\t{gram}"
                + f"\t{rng.uniform(-1, 0.3):.4f}" * (n < order and rng.random() < 0.8)
                for gram in (words if n == 1 else dict.fromkeys(drawn))
            ]
        )
    return arpa_text(*orders)
