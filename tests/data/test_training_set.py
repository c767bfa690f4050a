import json
from collections import Counter

import numpy as np
import pytest
import soundfile

from paddle_u2.audio.features import FeatureExtractor
from paddle_u2.config.loading import make_config
from paddle_u2.data import training_set
from paddle_u2.data.training_set import TrainingSet
from paddle_u2.errors import UserError
from paddle_u2.filter_analysis import FilterProperties
from paddle_u2.text.tokenizer import Tokenizer

PROCESS = [{"type": "fbank_kaldi"}, {"type": "time_mask"}, {"type": "freq_mask"}]
TOKENIZER = Tokenizer.from_texts("char", ["ab c"])
CONV2D = FilterProperties(7, 4)
VARIED = {"speed_perturb": [0.9, 1.0, 1.1], "join_probability": 0.5, "batch_frames_in": 300}


@pytest.fixture
def row(tmp_path):
    def make(id, seconds=0.5, text="ab c", **fields):
        noise = np.random.default_rng(0).normal(0, 0.1, round(16000 * seconds))
        soundfile.write(tmp_path / f"{id}.wav", noise, 16000)
        return {"utt": id, "feat": f"{id}.wav", "feat_shape": [seconds], "text": text, **fields}

    return make


@pytest.fixture
def load(tmp_path):
    def make(rows, seed=0, tokenizer=TOKENIZER, **keys):
        manifest = tmp_path / "manifest"
        manifest.write_text("".join(json.dumps(each) + "\n" for each in rows))
        config = make_config({"preprocess_config": {"process": PROCESS}, "input_dim": 80, **keys})
        extractor = FeatureExtractor.from_config(PROCESS)
        return TrainingSet(manifest, config, tokenizer, extractor, CONV2D, seed)

    return make


@pytest.fixture
def rows(row):
    return [row(f"u{n}", 0.4 + 0.05 * n, "abc"[n % 3] + " a" * (n // 3)) for n in range(12)]


def epoch_of(data, epoch=0, numbers=None):
    plan = data.plan(epoch)
    return list(data.batches(plan, numbers or range(len(plan)), epoch))


def texts(data, epoch=0):
    return sorted(text for batch in epoch_of(data, epoch) if batch for text in batch.texts)


def test_each_utterance_is_heard_once_an_epoch_in_another_order(load, rows):
    data = load(rows, **VARIED)
    orders = [[id for batch in data.plan(epoch) for id in data.ids(batch)] for epoch in range(3)]
    assert all(sorted(order) == sorted(each["utt"] for each in rows) for order in orders)
    assert orders[0] != orders[1] != orders[2]
    heard = texts(data)
    assert len(heard) < len(rows)
    assert Counter(" ".join(heard)) == Counter(" ".join(each["text"] for each in rows))


def test_the_batches_of_a_step_are_of_like_length(load, row):
    data = load([row(f"u{n}", 0.4 * 1.2**n) for n in range(7)], batch_size=1)
    order = [int(id[1:]) for batch in data.plan(0, batches_a_step=2) for id in data.ids(batch)]
    steps = [order[n : n + 2] for n in range(0, 7, 2)]
    assert sorted(steps[:3]) == [[0, 1], [2, 3], [4, 5]]
    assert steps[3] == [6]


def test_a_batch_depends_on_neither_the_cache_nor_what_was_loaded_before(load, rows, monkeypatch):
    data = load(rows, **VARIED)
    epoch_of(data, 0)
    expected = epoch_of(data, 1)
    np.testing.assert_equal(epoch_of(data, 1), expected)
    for size in (0, 50_000):
        monkeypatch.setattr(training_set, "CACHE_BYTES", size)
        np.testing.assert_equal(epoch_of(load(rows, **VARIED), 1), expected)
    np.testing.assert_equal(epoch_of(load(rows, **VARIED), 1, [3, 1]), [expected[3], expected[1]])
    assert load(rows, seed=1, **VARIED).plan(1) != data.plan(1)


def test_validation_gets_plain_features_and_tokens(load, row, tmp_path):
    (batch,) = epoch_of(load([row("a"), row("b", 0.8, "c")], seed=None, **VARIED))
    features, frames, tokens, counts = batch.arrays
    samples, _ = soundfile.read(tmp_path / "a.wav", dtype="float32")
    np.testing.assert_array_equal(features[1, :48], FeatureExtractor.from_config(PROCESS)(samples))
    assert (frames.tolist(), counts.tolist(), batch.texts) == ([78, 48], [1, 4], ["c", "ab c"])
    assert TOKENIZER.decode(tokens[1]) == "ab c"


@pytest.mark.parametrize(("sortagrad", "expected"), [(0, [0, 0]), (1, [1, 0]), (-1, [1, 1])])
def test_sortagrad_starts_with_short_batches(load, row, sortagrad, expected):
    data = load([row(f"{n}", 0.3 * 1.2**n) for n in range(8)], batch_size=1, sortagrad=sortagrad)
    orders = [[data.ids(batch) for batch in data.plan(epoch)] for epoch in (0, 1)]
    assert [order == sorted(order) for order in orders] == expected


def test_a_transcript_too_long_for_its_audio_is_named_and_counted(load, row, caplog):
    # 0.5 s is 11 encoder frames, and a repeated token needs a blank.
    rows = [row("fits", text="a" * 6), row("long", text="a" * 7), row("lies", 0.1, feat_shape=[9])]
    data = load(rows)
    assert texts(data) == texts(data, 1) == ["a" * 6]
    assert data.left_out == {1, 2}
    assert caplog.text.count("manifest:2: left out 'long': 0.50 s of audio is too short") == 1
    assert len(texts(load(rows[:2], model_conf={"ctc_weight": 0}))) == 2
    with pytest.raises(UserError, match="no usable utterance"):
        load(rows[1:2])


def test_a_recording_too_long_for_attention_is_named_and_counted(load, row, caplog):
    data = load([row("fits"), row("talk", feat_shape=[3600])])
    assert (len(texts(data)), data.left_out) == (1, {1})
    assert "manifest:2: left out 'talk': it lasts over 200 s" in caplog.text


def test_neither_speed_nor_joining_loses_an_utterance_that_only_just_fits(load, row):
    rows = [row(id, 0.485, "abcabcabcab") for id in "wxyz"]  # 47 frames, 11 for the encoder
    data = load(rows, speed_perturb=[1.2], join_probability=1.0)
    assert " ".join(texts(data)).split() == ["abcabcabcab"] * 4
    assert not data.left_out


def test_text_without_spaces_is_joined_without_one(load, row):
    chinese = Tokenizer.from_texts("char", ["你好"])
    data = load([row(id, text="你好") for id in "ab"], tokenizer=chinese, join_probability=1.0)
    assert texts(data) == ["你好你好"]


@pytest.mark.parametrize("length", [[0.5], None])
def test_unreadable_audio_is_named_and_counted(load, row, tmp_path, caplog, length):
    rows = [row(id, text=id, feat_shape=length) for id in "abc"]
    (tmp_path / "a.wav").unlink()
    (tmp_path / "b.wav").write_bytes((tmp_path / "b.wav").read_bytes()[:5000])
    data = load(rows, batch_size=1)
    assert texts(data) == ["c"]
    assert data.left_out == {0, 1}
    assert "manifest:1: left out 'a': cannot read" in caplog.text
    assert "b.wav: it is cut off" in caplog.text


def test_without_durations_only_headers_are_read_at_the_start(load, rows, monkeypatch):
    expected = load(rows, **VARIED).plan(0)
    wenet = [{"key": each["utt"], "wav": each["feat"], "txt": each["text"]} for each in rows]
    monkeypatch.delattr(soundfile.SoundFile, "read")
    assert load(wenet, **VARIED).plan(0) == expected
    assert load([wenet[0] | {"start": 0.1}]).frames == [30]


def test_stored_features_need_no_length_but_the_right_bins(load, tmp_path):
    for id, bins in [("a", 80), ("b", 83)]:
        np.save(tmp_path / f"{id}.npy", np.ones((50, bins), np.float32))
    rows = [{"utt": id, "feat": f"{id}.npy", "text": id} for id in "ab"]
    assert texts(load(rows)) == ["a"]
    with pytest.raises(UserError, match="speed_perturb needs audio"):
        load(rows, speed_perturb=[0.9])


def test_translation_needs_both_texts_and_names_the_line(load, row):
    good = row("a", text=["b", "c c"])
    (batch,) = epoch_of(load([good], model_conf={"asr_weight": 0.5}))
    assert [TOKENIZER.decode(batch.arrays[n][0]) for n in (2, 4)] == ["b", "c c"]
    with pytest.raises(UserError, match="manifest:2: no translation"):
        load([good, row("b")], model_conf={"asr_weight": 0.5})
    silent = [good, row("b", text=["b", ""])]
    with pytest.raises(UserError, match="manifest:2: no transcript"):
        load(silent, model_conf={"asr_weight": 0.5})
    assert len(epoch_of(load(silent, model_conf={"asr_weight": 0}))[0].arrays) == 4


def test_another_letter_case_than_the_vocabulary_is_refused(load, row):
    with pytest.raises(UserError, match="letter case"):
        load([row("a", text="ABC")])


def test_shards_are_shuffled_and_read_a_few_at_a_time(load, monkeypatch):
    monkeypatch.setattr(training_set, "MIN_WINDOW_UTTERANCES", 20)
    sizes = np.random.default_rng(0).integers(1, 40, 21)
    common = {"member": [512, 9], "text": "a"}
    rows = [
        {"utt": f"{shard}-{n}", "feat": f"{shard}.tar", "feat_shape": [1 + n], **common}
        for shard, size in enumerate(sizes)
        for n in range(size)
    ]
    data, starts = load(rows, batch_size=4, join_probability=0.3), set()
    for epoch in range(3):
        ids = [id for batch in data.plan(epoch) for id in data.ids(batch)]
        assert sorted(ids) == sorted(each["utt"] for each in rows)
        shards = [id.partition("-")[0] for id in ids]
        in_use = [len(set(shards[:n]) & set(shards[n:])) for n in range(len(shards))]
        assert 4 <= max(in_use) <= 5
        starts.add(frozenset(shards[:20]))
    assert len(starts) == 3
