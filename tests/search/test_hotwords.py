import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddle_u2.config.decoding import DecodeSettings, settings_for
from paddle_u2.config.loading import make_config
from paddle_u2.errors import UserError
from paddle_u2.search.bias import with_hotwords
from paddle_u2.search.hotwords import MAX_PHRASES, read_hotwords
from paddle_u2.search.recognize import recognize
from tests.fake_engine import FakeEngine
from tests.search.biased import (
    bias_for,
    every_sentence,
    heard,
    noisy,
    score_of,
    searched,
    spoken,
    vocabulary,
)

WORDS = vocabulary("word", "NEW YORK CITY WORK KNEW PITY")
PIECES = vocabulary("spm", "▁ ▁c ▁cat ▁cut a t s é , '")
HAN = vocabulary("char", "北 京 背 景 大 学 A I")
TINY = [
    vocabulary(*each) for each in [("word", "a b ab"), ("char", "a b <space>"), ("spm", "▁a b a▁")]
]
phrases = st.lists(st.sampled_from(["a", "b", "ab"]), min_size=1, max_size=3).map(" ".join)
lists = st.dictionaries(phrases, st.integers(-3, 6), min_size=1, max_size=5)


def counted_bonus(text, weights, unit_type):
    def length(phrase):
        return 0.75 * len(phrase.split()) if unit_type == "word" else (len(phrase) + 1) / 3

    return sum(
        weight * length(phrase) * f" {text} ".startswith(f" {phrase} ", start)
        for phrase, weight in weights.items()
        for start in range(len(text))
    )


@given(st.sampled_from(TINY), lists, lists, st.integers(0, 999), st.integers(0, 5))
def test_a_wide_beam_equals_brute_force(tokenizer, models, streams, seed, frames):
    bias = bias_for(tokenizer, hotwords=list(models.items()))
    bias = with_hotwords(bias, list(streams.items()), DecodeSettings(), tokenizer)
    log_probs = noisy(seed, frames, tokenizer)
    found = searched(log_probs, bias, beam_size=400).hypotheses()
    assert {tuple(x.tokens): x.score for x in found} == pytest.approx(every_sentence(log_probs))
    expected = [
        counted_bonus(tokenizer.decode(x.tokens), models | streams, tokenizer.unit_type)
        for x in found
    ]
    assert [x.hotword_bonus for x in found] == pytest.approx(expected, abs=1e-5)
    assert (np.diff([x.score + x.hotword_bonus for x in found]) <= 1e-12).all()


@given(st.sampled_from(TINY), lists, st.integers(1, 6), st.lists(st.integers(0, 40)))
def test_a_narrow_beam_does_not_depend_on_the_chunks(tokenizer, weights, beam_size, cuts):
    bias, log_probs = bias_for(tokenizer, hotwords=list(weights.items())), noisy(0, 40, tokenizer)
    whole, pieces = (searched(log_probs, bias, beam_size, each).hypotheses() for each in ((), cuts))
    assert [(x.tokens, x.hotword_bonus) for x in pieces] == [
        (x.tokens, x.hotword_bonus) for x in whole
    ]


def test_overlapping_phrases_are_each_found():
    said = "KNEW/NEW WORK/YORK PITY/CITY"
    assert heard(WORDS, said, bias_for(WORDS, hotwords=["new york"])) == "NEW YORK PITY"
    assert heard(WORDS, said, bias_for(WORDS, hotwords=["york city"])) == "KNEW YORK CITY"
    assert (
        heard(WORDS, said, bias_for(WORDS, hotwords=["new york", "york city"])) == "NEW YORK CITY"
    )


@pytest.mark.parametrize("said", ["KNEW/NEW WORK/YORK", "KNEW/NEW WORK/YORK PITY"])
def test_half_a_phrase_gains_nothing_in_partial_or_final_results(said):
    search = searched(spoken(WORDS, said), bias_for(WORDS, hotwords=["new york city"]))
    assert WORDS.decode(search.best()).startswith("KNEW WORK")
    assert search.best(ended=True) == search.best()
    assert {each.hotword_bonus for each in search.hypotheses()} == {0}


def test_half_a_phrase_gains_no_place_in_the_second_pass():
    bias = bias_for(WORDS, hotwords=[("new york", 9)])
    found = searched(spoken(WORDS, "KNEW/WORK/PITY/NEW"), bias, beam_size=3).hypotheses()
    assert [WORDS.decode(each.tokens) for each in found] == ["KNEW", "WORK"]


def test_an_unfinished_phrase_survives_a_narrow_beam():
    bias = bias_for(WORDS, hotwords=["new york city"])
    assert heard(WORDS, "KNEW/NEW WORK/YORK PITY/CITY", bias, beam_size=1) == "NEW YORK CITY"


@pytest.mark.parametrize(
    ("said", "matches"),
    [
        ("▁cat", 1),
        ("▁c a t", 1),
        ("▁cat , ▁ ▁cat", 2),
        ("▁cat s", 0),
        ("▁ s ▁c a", 0),
        ("▁cat ' t", 0),
    ],
)
def test_a_phrase_matches_whole_words_however_they_are_cut(said, matches):
    assert score_of(PIECES, said, bias_for(PIECES, hotwords=[("CAT", 0.75), ("at", 9)])) == matches


def test_chinese_matches_anywhere_and_spaces_mean_nothing():
    bias = bias_for(HAN, hotwords=["北京", "a i"])
    assert heard(HAN, "大 背/北 景/京 学", bias) == "大北京学"
    assert score_of(HAN, "大 A I A", bias) > 0


def test_byte_pieces_spell_what_the_vocabulary_lacks():
    tokenizer = vocabulary("spm", "▁a 京 " + " ".join(f"<0x{byte:02X}>" for byte in range(256)))
    bias = bias_for(tokenizer, hotwords=[("北京", 1)])
    assert score_of(tokenizer, "▁a <0xE5> <0x8C> <0x97> 京", bias) == 2


def test_a_vocabulary_with_both_cases_keeps_the_case_that_was_typed():
    tokenizer = vocabulary("word", "bill Bill Paris")
    bias = bias_for(tokenizer, hotwords=["Bill", "PARIS"])
    assert heard(tokenizer, "bill/Bill bill/Paris", bias) == "Bill Paris"


def test_a_negative_weight_holds_a_phrase_back():
    assert heard(WORDS, "PITY/CITY", bias_for(WORDS, hotwords=[("pity", -3)])) == "CITY"


def test_the_largest_weights_do_not_overflow():
    bias = bias_for(WORDS, hotwords=[("new york city " * 10, 100), ("work", -100)])
    found = searched(noisy(0, 2000, WORDS), bias).hypotheses()
    assert "NEW YORK CITY " * 10 in WORDS.decode(found[0].tokens)
    assert np.isfinite([each.score + each.hotword_bonus for each in found]).all()


def test_the_second_pass_is_biased_too():
    york, work = ([WORDS.tokens.index(each)] for each in ("YORK", "WORK"))
    engine = FakeEngine(scorer=lambda tokens, reverse: 2.0 * (tokens == work))
    features = np.repeat(spoken(WORDS, "YORK/WORK").clip(-50), 6, axis=0)
    assert recognize(engine, [features], DecodeSettings()) == [work]
    bias = bias_for(WORDS, hotwords=["york"])
    assert recognize(engine, [features], DecodeSettings(), bias) == [york]


def test_a_phrase_that_cannot_be_spelt_is_named(tmp_path, caplog):
    (path := tmp_path / "names.txt").write_text("cat\ncöt\n", encoding="utf-8")
    bias = bias_for(PIECES, hotwords=path)
    assert "names.txt:2: 'cöt' cannot be spelt, since the vocabulary has no 'ö'" in caplog.text
    assert heard(PIECES, "▁cut/▁cat", bias) == "cat"
    with pytest.raises(UserError, match=r"'new jersey'.*no 'jersey'"):
        with_hotwords(None, ["york", "new jersey"], DecodeSettings(), WORDS)
    with pytest.raises(UserError, match=r"names\.txt:1: 'cat'"):
        bias_for(HAN, hotwords=path)


@pytest.mark.parametrize(
    "text",
    [
        "route 66\t2.5\ncat\n",
        "\ufeffroute 66,2.5\r\n\r\n,\r\ncat,\r\n",
        "My list\nPhrase;Weight\nroute 66;2,5\ncat;",
        "# roads\n  route 66 : 2.5 \n\ncat",
        '"route 66","2.5"\n"cat",""\n',
        "route 66：2.5\rcat",
    ],
)
def test_lists_as_people_save_them(tmp_path, text):
    (path := tmp_path / "list").write_bytes(text.encode())
    assert [each[:2] for each in read_hotwords(path)] == [("route 66", 2.5), ("cat", None)]


def test_a_number_can_end_a_phrase(tmp_path):
    phrases = ["route 66", "at 10:30", "1,000", "7"]
    (path := tmp_path / "list").write_text("\n".join(phrases))
    assert [each[:2] for each in read_hotwords(path)] == [(each, None) for each in phrases]
    path.write_text("route 66,2\ncat,3\n")
    assert [each[:2] for each in read_hotwords(path)] == [("route 66", 2), ("cat", 3)]


def test_decomposed_accents_are_composed():
    bias = bias_for(PIECES, hotwords=[unicodedata.normalize("NFD", "CÉ")])
    assert heard(PIECES, "▁c a/é", bias) == "cé"


@pytest.mark.parametrize(
    ("hotwords", "message"),
    [
        ("absent.txt", "cannot read absent.txt"),
        ({"new": 2}, "a list of phrases"),
        ([3], "phrase, weight"),
        ([("new", float("nan"))], "weight of 'new'"),
        (["new " * 99], "over 200 characters"),
        ([""] * (MAX_PHRASES + 1), "over 100000 phrases"),
    ],
    ids=range(6),
)
def test_bad_lists_are_refused(hotwords, message):
    with pytest.raises(UserError, match=message):
        bias_for(WORDS, hotwords=hotwords)


@pytest.mark.parametrize("method", ["ctc_greedy_search", "attention", "fullsentence"])
def test_a_method_that_would_ignore_them_is_refused(method):
    with pytest.raises(UserError, match=f"{method} cannot use hotwords"):
        bias_for(WORDS, decoding_method=method, hotwords=["new"])
    with pytest.raises(UserError, match=f"{method} cannot use hotwords"):
        with_hotwords(None, ["new"], DecodeSettings(method), WORDS)


def test_a_call_that_has_not_loaded_them_does_not_ignore_them():
    with pytest.raises(UserError, match="as `bias`"):
        recognize(FakeEngine(), [], DecodeSettings(hotwords=["new"]))


@pytest.mark.parametrize("key", ["hotwords", "lm"])
def test_a_models_own_yaml_cannot_name_a_file_to_read(key):
    with pytest.raises(UserError, match=f"own yaml cannot set {key}"):
        settings_for(make_config({"decode": {key: "private.txt"}}))
    assert getattr(settings_for(make_config({}), {key: "mine.txt"}), key) == "mine.txt"
