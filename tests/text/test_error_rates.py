import json
from functools import cache

import kaldialign
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddle_u2.text.error_rates import ErrorCounts, Scoring, count_errors, edits

words = st.lists(st.sampled_from(["a", "b", "ab"]), max_size=7).map(tuple)


@cache
def distance(a, b):
    if not (a and b):
        return len(a) + len(b)
    return min(
        distance(a[1:], b) + 1, distance(a, b[1:]) + 1, distance(a[1:], b[1:]) + (a[0] != b[0])
    )


@given(words, words)
def test_equals_the_definition(reference, hypothesis):
    texts = " ".join(reference), " ".join(hypothesis)
    for kind, (a, b) in {"wer": (reference, hypothesis), "cer": texts}.items():
        counts = count_errors(*texts, kind)
        assert (counts.errors, counts.reference_length) == (distance(a, b), len(a))
        assert counts.insertions - counts.deletions == len(b) - len(a)


def test_spacing_and_the_form_of_accents_are_not_errors():
    assert count_errors("é b", " e\u0301  b\n", "cer") == ErrorCounts(reference_length=3)


def test_an_empty_reference_has_a_rate():
    assert (count_errors("", "", "wer").rate, count_errors("", "a b", "wer").rate) == (0, 2)


def test_equals_paddlespeech_s_report(reference_model):
    results = reference_model / "expected/attention_rescoring.chunk16.left-1.jsonl"
    rows = map(json.loads, results.read_text().splitlines())
    total = sum((count_errors(r["refs"][0], r["hyps"][0], "wer") for r in rows), ErrorCounts())
    assert total.rate == pytest.approx(json.loads(results.with_suffix(".err").read_text())["wer"])


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("Hello, World!", "hello world"),
        ("“Well…” — she said (twice).", "well she said twice"),
        ("twenty-one and/or U.S.A.", "twenty one and or u s a"),
        ("We’re 'quoting' the dogs' 90's", "we're quoting the dogs 90's"),
        ("3.5, 1,000 or -5 at 12:30. 1-2 .5", "3.5 1,000 or -5 at 12:30 1 2 .5"),
        ("50% of AT&T, $5, C# and C++", "50% of at&t $5 c# and c++"),
        ("¿QUÉ? Straße İzmir ΟΔΟΣ οδος", "qué strasse izmir οδοσ οδοσ"),
        ("cafe\u0301's", "café's"),
        ("नमस्ते। مرحبا،", "नमस्ते مرحبا"),
        ("你好，世界。“好”～", "你好世界好"),
        ("hello，world", "hello world"),
        ("<UNK>, a<unk>b", "<unk> a<unk>b"),
        ("?!", ""),
    ],
)
def test_what_is_left_of_a_text(written, words):
    assert Scoring("wer").units(written) == words.split()


def test_spaces_are_characters_only_between_spaced_words():
    assert Scoring("cer").units("我 用 iPhone X，很好。") == list("我用iphone x很好")
    assert Scoring("cer", exact=True).units("我 用，X") == list("我 用，X")


def test_an_unknown_token_is_one_wrong_character():
    assert count_errors("你好吗", "你<unk>吗", "cer") == ErrorCounts(1, 0, 0, 3)


def test_exact_scoring_counts_case_and_punctuation():
    texts = "Yes, it is.", "yes it is"
    assert (Scoring().count(*texts).errors, Scoring(exact=True).count(*texts).errors) == (0, 2)


@given(st.text("aB1 .,'-你。<unk>\n"), st.text("ab1 .'你好"), st.sampled_from(["wer", "cer"]))
def test_edits_are_as_few_as_kaldis_and_lead_to_the_hypothesis(reference, hypothesis, kind):
    scoring = Scoring(kind)
    wanted, heard = scoring.units(reference), scoring.units(hypothesis)
    found, errors = edits(wanted, heard), scoring.count(reference, hypothesis).errors
    assert len(found) == errors == kaldialign.edit_distance(wanted, heard)["total"]
    for at, old, new in reversed(found):
        wanted[at : at + bool(old)] = [new] * bool(new)
    assert wanted == heard
