from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddle_u2.data import splitting
from paddle_u2.data.utterance import Utterance
from paddle_u2.errors import UserError


def complete_splits(given):
    return splitting.complete_splits(given)[0]


def corpus(sizes):
    return [
        Utterance(f"{speaker}-{n}", Path(f"{speaker}-{n}.wav"), speaker=str(speaker))
        for speaker, size in enumerate(sizes)
        for n in range(size)
    ]


@given(st.lists(st.integers(1, 40), min_size=3, max_size=20))
def test_each_speaker_is_in_one_split_whatever_the_order(sizes):
    utterances = corpus(sizes)
    splits = complete_splits({"train": utterances})
    assert all(splits.values())
    assert sum(map(len, splits.values())) == len(utterances)
    assert sum(len({each.speaker for each in part}) for part in splits.values()) == len(sizes)
    assert complete_splits({"train": utterances[::-1]})["dev"] == splits["dev"][::-1]


@pytest.mark.parametrize("sizes", [[5] * 20, [100]])
def test_a_tenth_is_held_out_for_each_also_with_one_speaker(sizes):
    assert list(map(len, complete_splits({"train": corpus(sizes)}).values())) == [80, 10, 10]


def test_a_speaker_of_one_utterance_is_not_a_whole_split():
    splits = complete_splits({"train": corpus([1, 1, 50, 50, 50, 50])})
    assert list(map(len, splits.values())) == [102, 50, 50]


def test_a_given_split_is_kept():
    utterances = corpus([1] * 12)
    splits = complete_splits({"test": utterances[:2], "train": utterances[2:]})
    assert (splits["test"], len(splits["dev"]), len(splits["train"])) == (utterances[:2], 1, 9)


def test_too_few_utterances():
    with pytest.raises(UserError, match="too few"):
        complete_splits({"train": corpus([2])})


@given(st.lists(st.integers(1, 9), min_size=3, max_size=30), st.data())
def test_a_growing_corpus_never_moves_an_utterance(sizes, data):
    whole = data.draw(st.permutations(corpus(sizes)))
    first = complete_splits({"train": whole[: data.draw(st.integers(3, len(whole)))]})
    second, note = splitting.complete_splits({"train": whole}, first.get)
    assert all(set(first[split]) <= set(second[split]) for split in first)
    assert "could not be kept" not in note
    assert splitting.complete_splits({"train": whole}, second.get)[0] == second


def test_a_split_that_lost_its_speakers_is_filled_and_the_note_warns():
    first = complete_splits({"train": corpus([5] * 10)})
    second, note = splitting.complete_splits({"train": first["train"] + first["test"]}, first.get)
    assert second["dev"] and second["test"] == first["test"]
    assert "could not be kept" in note
