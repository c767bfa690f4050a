import gzip
import math
import re
from contextlib import suppress

import arpa
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddle_u2.config.decoding import DecodeSettings
from paddle_u2.errors import UserError
from paddle_u2.search import arpa as reader
from paddle_u2.search.bias import Bias
from paddle_u2.search.passes import second_pass
from tests.fake_engine import FakeEngine
from tests.search.biased import (
    arpa_text,
    bias_for,
    every_sentence,
    heard,
    noisy,
    random_arpa,
    score_of,
    searched,
    spoken,
    vocabulary,
)

LN10 = math.log(10)
LETTERS = vocabulary("char", "a b <space>")
PIECES = vocabulary("spm", "▁a ▁b b")
GOOD = arpa_text(
    ["-1\t<s>\t-0.5", "-1\t</s>", "-0.7\taa\t-0.2", "-0.9\tb\t-0.1"], ["-0.1\t<s> aa", "-0.3\taa b"]
)
seeds = st.integers(0, 9999)


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    path = tmp_path_factory.mktemp("lm") / "model.arpa"

    def save(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def sentence_score(model, words):
    """By the arpa package, with a power of ten for each byte of an unknown word."""
    known = [word if word in model else "<unk>" for word in words]
    line = ("<s>", *known, "</s>")
    total = sum(model.log_p_raw(line[: n + 1][-model.order() :]) for n in range(1, len(line)))
    return total - sum(len(word.encode()) for word in words if word not in model)


@pytest.mark.parametrize(
    ("tokenizer", "words", "over_tokens"),
    [
        (vocabulary("word", "a bb c"), "a bb d", False),
        (LETTERS, "a ab bab bb", False),
        (PIECES, "a ab abb b", False),
        (LETTERS, "a b <space>", True),
        (PIECES, "▁a ▁b b", True),
        (vocabulary("char", "北 京 大"), "北 京 学", True),
    ],
)
@given(seed=seeds, order=st.integers(1, 6), frames=st.integers(0, 5))
def test_a_wide_beam_equals_brute_force_with_an_independent_scorer(
    save, tokenizer, words, over_tokens, seed, order, frames
):
    text = random_arpa(seed, words.split(), order)
    [model], log_probs = arpa.loads(text), noisy(seed, frames, tokenizer)
    bias = bias_for(tokenizer, lm=save(text), lm_weight=0.7, word_bonus=0.4)
    found = searched(log_probs, bias, beam_size=400, cuts=[2]).hypotheses()
    assert {tuple(x.tokens): x.score for x in found} == pytest.approx(every_sentence(log_probs))
    for each in found:
        units = tokenizer.decode(each.tokens).split()
        units = [tokenizer.tokens[token] for token in each.tokens] if over_tokens else units
        expected = 0.7 * LN10 * sentence_score(model, units) + 0.4 * len(units)
        assert each.lm_score == pytest.approx(expected, abs=1e-4)


@given(seeds, st.lists(st.sampled_from(["北", "京", "大"]), min_size=1, max_size=7))
def test_chinese_is_cut_into_the_likeliest_words(save, seed, characters):
    words = ["北", "京", "大", "北京", "京大", "北京大"]
    tokenizer, text = vocabulary("char", "北 京 大"), random_arpa(seed, words, 2)
    text = re.sub(r"\n\S+(\t(\S+ )?<unk>)", r"\n-50\1", text)

    def cuts(rest):
        starts = [word for word in words if rest.startswith(word)]
        return [[word, *more] for word in starts for more in cuts(rest[len(word) :])] or [[]]

    [model], bias = arpa.loads(text), bias_for(tokenizer, lm=save(text), lm_weight=1, word_bonus=0)
    expected = max(sentence_score(model, each) for each in cuts("".join(characters)))
    assert score_of(tokenizer, " ".join(characters), bias) == pytest.approx(
        LN10 * expected, abs=1e-4
    )


def test_look_ahead_keeps_a_known_word_in_a_narrow_beam(save):
    bias = bias_for(LETTERS, lm=save(arpa_text(["-1 abab", "-1 </s>"])))
    assert heard(LETTERS, "b/a a/b b/a a/b", bias, beam_size=1) == "abab"


def test_the_end_of_the_sentence_counts_only_at_the_end(save):
    words = vocabulary("word", "to two")
    text = arpa_text(["-1 to", "-1 two", "-1 </s>"], ["-5 to </s>"])
    bias = bias_for(words, lm=save(text))
    assert heard(words, "to/two", bias) == "two"
    assert heard(words, "to/two two", bias) == "to two"


@pytest.mark.parametrize("method", ["ctc_prefix_beam_search", "attention_rescoring"])
def test_a_hotword_that_the_language_model_lacks_can_still_win(save, method):
    path = save(arpa_text(["-1 abababab", "-1 </s>", "-2 <unk>"]))
    log_probs = spoken(LETTERS, "a b a b a b a/b b/a")
    for hotwords, expected in [([], "abababab"), (["abababba"], "abababba")]:
        settings = DecodeSettings(method, lm=path, hotwords=hotwords)
        search = searched(log_probs, Bias.from_settings(settings, LETTERS))
        assert LETTERS.decode(second_pass(FakeEngine(), search, log_probs, settings)) == expected


def test_the_language_model_counts_in_rescoring(save):
    words = vocabulary("word", "to two")
    log_probs, engine = spoken(words, "to/two"), FakeEngine(scorer=lambda tokens, _: tokens == [1])
    bias = bias_for(words, lm=save(arpa_text(["-5 to", "-1 two"])))
    assert second_pass(engine, searched(log_probs, None), log_probs, DecodeSettings()) == [1]
    assert second_pass(engine, searched(log_probs, bias), log_probs, DecodeSettings()) == [2]


def test_an4s_own_model(shared):
    words = vocabulary("word", "yes april")
    bias = bias_for(words, lm=shared / "corpora/an4/etc/an4.lm", lm_weight=1, word_bonus=0)
    assert score_of(words, "yes april", bias) == pytest.approx(3 * -2.0253 * LN10)


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(GOOD.encode()),
        "\ufeff" + GOOD.replace("\n", "\r\n"),
        "Made by a tool.\nIt starts at \\data\\\n\\1-grams:\n\n" + GOOD.replace("\t", "  ").strip(),
        GOOD.replace("=", "=    ").replace("\n", " \n\n").replace("-0.1\t<s>", "-1e-1\t<s>"),
        GOOD.replace("aa", "AA").replace("b", "B"),
    ],
)
def test_other_forms_of_a_file_give_the_same_scores(save, monkeypatch, content):
    monkeypatch.setattr(reader, "BLOCK_BYTES", 100)
    bias = bias_for(LETTERS, lm=save(content), lm_weight=1, word_bonus=0)
    assert score_of(LETTERS, "a a <space> b", bias) == pytest.approx(LN10 * (-0.1 - 0.3 - 0.1 - 1))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "ends before"),
        (b"mmap lm http://kheafield.com/code format version 5\n\0", "KenLM binary"),
        (GOOD[:-7], "ends before"),
        (gzip.compress(GOOD.encode())[:-20], "cannot read"),
        (GOOD.replace("2=2", "2=3"), ":15: the header promises 3 2-grams, and there are 2"),
        (GOOD.replace("2=2", "2=99999999999"), "from 1 to 500000000 n-grams"),
        (GOOD.replace("aa b", "aa c"), ":13: 'c' is not among the 1-grams"),
        (GOOD.replace("aa b", "aa"), ":13: expected a log10 probability, 2 word"),
        (GOOD.replace("-0.7", "nan"), ":8: expected"),
        (GOOD.replace("-0.7", "-0,7"), ":8: expected"),
        (GOOD.replace("-0.7", "7"), ":8: expected"),
        (GOOD.replace("\\2-grams", "\\3-grams"), ":11: expected .2-grams"),
        (GOOD.replace("aa", "да").replace("b", "нет"), "cannot write.*нет"),
        (GOOD.replace("aa", "▁aa"), "cannot write"),
        (GOOD[:-7] + "x" * 3_000_000, "a line of over"),
        (
            gzip.compress(GOOD[:-7].encode()) + 999 * gzip.compress(b"-1 aa b\n" * 10**6),
            "grows over",
        ),
    ],
    ids=range(16),
)
def test_a_bad_file_is_named_with_its_line_and_fault(save, content, message):
    with pytest.raises(UserError, match=rf"(?=.*model\.arpa).*{message}"):
        bias_for(LETTERS, lm=save(content))


@given(
    st.lists(
        st.tuples(st.integers(0, len(GOOD)), st.integers(0, 9), st.binary(max_size=3)), max_size=3
    ),
    st.booleans(),
)
def test_a_damaged_file_decodes_or_is_refused(save, edits, packed):
    content = gzip.compress(GOOD.encode(), mtime=0) if packed else GOOD.encode()
    for place, lost, gained in edits:
        content = content[:place] + gained + content[place + lost :]
    with suppress(UserError):
        found = searched(noisy(0, 9, LETTERS), bias_for(LETTERS, lm=save(content))).hypotheses()
        assert np.isfinite([each.lm_score for each in found]).all()


def test_the_cache_serves_a_file_until_it_changes(save, monkeypatch, tmp_path):
    monkeypatch.setenv("PADDLE_U2_CACHE", str(tmp_path))
    monkeypatch.setattr(reader, "MIN_CACHED_BYTES", 0)
    words, nodes = reader.load_arpa(path := save(GOOD))
    with monkeypatch.context() as patch:
        patch.delattr(reader, "_read")
        cached_words, cached_nodes = reader.load_arpa(path)
    assert (cached_words, cached_nodes.tobytes()) == (words, nodes.tobytes())
    assert "abba" in reader.load_arpa(save(GOOD.replace("aa", "abba")))[0]
    [entry] = (tmp_path / "lm").iterdir()
    entry.write_bytes(entry.read_bytes()[:-3])
    assert reader.load_arpa(path)[0] == ["<s>", "</s>", "abba", "b"]
