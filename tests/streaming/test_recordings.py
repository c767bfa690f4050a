"""Cuts, word times and alignment: on the fake network, where the truth is exact, and on AN4."""

import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddle_u2 import StreamingASR, UserError
from paddle_u2.audio.reading import read_audio
from paddle_u2.data.manifest import read_manifest
from paddle_u2.streaming import forced_alignment
from paddle_u2.streaming.endpoints import EndpointRules
from paddle_u2.streaming.pauses import cut_at_pauses
from paddle_u2.streaming.results import StreamResult
from paddle_u2.streaming.subtitles import make_cues
from paddle_u2.text.words import WORD
from tests.fake_engine import FakeEngine
from tests.streaming.test_streams import (
    SHORT_RULES,
    ZEROS,
    QuietPauses,
    any_scripts,
    make_asr,
    speak,
)
from tools import measure_recordings as measure

CHINESE = ["<blank>", "<unk>", "你好", "吗", "世界人", "▁OK", "。", "<eos>"]


def fake(**options):
    return make_asr(extractor=QuietPauses, **options)


def spans(words, error=0.03):
    return [(each.word, pytest.approx((each.start, each.end), abs=error)) for each in words]


@given(any_scripts, st.lists(st.floats(0, 1), max_size=9))
def test_a_recording_does_not_depend_on_how_it_is_read(script, shares):
    asr, samples = fake(rules=SHORT_RULES), speak(script * 3)
    blocks = np.split(samples, sorted(int(share * len(samples)) for share in shares))
    assert list(asr.decode_blocks(blocks)) == list(asr.decode_blocks([samples]))


@given(any_scripts, st.booleans(), st.booleans())
def test_words_spell_the_text_and_follow_each_other(script, is_live, is_chinese):
    asr = fake(rules=SHORT_RULES, **({"pieces": CHINESE} if is_chinese else {}))
    blocks = [speak(script * 3)]
    results = list(asr.stream().follow(blocks) if is_live else asr.decode_blocks(blocks))
    finals = [each for each in results if each.is_final]
    assert all([w.word for w in each.words] == WORD.findall(each.text) for each in finals)
    words = measure.words_of(finals)
    times = [0, *(time for each in words for time in (each.start, each.end)), len(blocks[0]) / 1000]
    assert times == sorted(times)
    assert all(each.start < each.end and 0 <= each.confidence <= 1 for each in words)


@pytest.mark.parametrize("pause", [0, ZEROS])
def test_words_are_where_they_are_spoken_and_long_silences_are_not_encoded(pause):
    engine = FakeEngine()
    script = [pause] * 2500 + [2] * 5 + [4] * 5 + [0] * 10 + [3] * 5 + [pause] * 2500 + [6] * 10
    asr = fake(engine=engine)
    wanted = [("AC", (100.0, 100.4)), ("B", (100.8, 101.0)), ("E", (201.0, 201.43))]
    assert wanted == spans(measure.words_of(asr.decode_blocks([speak(script)])))
    assert engine.frames_encoded < 70
    # A stream's last frame before digital silence lacks its 45 ms of look-ahead.
    assert wanted == spans(measure.words_of(asr.stream().follow([speak(script)])), 0.03 + 0.045)


def test_the_characters_of_one_piece_share_its_time():
    [result] = fake(pieces=CHINESE).decode_blocks([speak([0] * 20 + [4] * 15 + [0] * 20)])
    assert spans(result.words) == [("世", (0.8, 1.0)), ("界", (1.0, 1.2)), ("人", (1.2, 1.4))]


def test_memory_does_not_grow_with_the_recording():
    engine, samples = FakeEngine(), speak([2, 2, 0, 3, 3] * 20 + [0] * 30)
    asr = fake(engine=engine, decoding_method="ctc_greedy_search")

    def peak(repeats):
        tracemalloc.start()
        count = sum(1 for _ in asr.decode_blocks(itertools.repeat(samples, repeats)))
        highest = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert count == repeats
        return highest

    peak(1)
    assert peak(500) < 1.2 * peak(50)


def test_alignment_keeps_the_written_words_and_places_those_it_cannot_spell():
    asr = fake(pieces=["<blank>", "<unk>", "A", "B", "C", "D", "E", "<eos>"], unit="word")
    script = [frame for token in (2, 2, 6, 3) for frame in [token] * 5 + [0] * 10]
    words = asr.align_blocks([speak(script)], "« A, a\r\n 1999 — b! »")
    assert spans(words) == [
        ("« A,", (0, 0.2)),
        ("a", (0.6, 0.8)),
        ("1999 —", (1.2, 1.4)),
        ("b! »", (1.8, 2.0)),
    ]
    assert [each.confidence > 0.9 for each in words] == [True, True, False, True]


def test_a_hyphen_or_full_stop_that_the_model_lacks_parts_words():
    asr = fake(pieces=["<blank>", "<unk>", "A", "B", "C", "D", "E", "<eos>"], unit="word")
    samples = speak([2] * 5 + [3] * 5 + [0] * 9)
    [word] = asr.align_blocks([samples], "a-B.")
    assert word.confidence > 0.9
    assert [each.text for each in asr.decode_blocks([samples], hotwords=["a-B."])] == ["A B"]
    with pytest.raises(UserError, match="mono blocks"):
        list(asr.decode_blocks(samples))


def test_chinese_is_aligned_by_character():
    asr = fake(pieces=["<blank>", "<unk>", *"你好吗世界", "<eos>"], unit="char")
    words = asr.align_blocks(
        [speak([2] * 5 + [3] * 5 + [0] * 20 + [5] * 5 + [0] * 9)], "你好：“世。”"
    )
    assert [each.word for each in words] == ["你", "好：", "“世。”"]
    assert spans(words)[2] == ("“世。”", (1.2, 1.4))
    result = StreamResult("你好：“世。”", True, 0, 2, [], words=words)
    assert [cue.lines for cue in make_cues([result])] == [["你好：“世。”"]]


def test_alignment_refuses_what_cannot_belong_together(monkeypatch):
    asr = fake(pieces=["<blank>", "<unk>", "A", "B", "C", "D", "E", "<eos>"], unit="word")
    samples = speak([2, 2, 0, 0, 3, 3, 0] * 20)
    monkeypatch.setattr(forced_alignment, "MAX_CELLS", 1000)
    for blocks, text, message in [
        ([samples], " ... ", "no words"),
        ([], "A", "no speech"),
        ([samples], "D E", "hears none of the text"),
        ([samples], "D E " * 20, "long passage from 'D E"),
    ]:
        with pytest.raises(UserError, match=message):
            asr.align_blocks(blocks, text)


@pytest.fixture(scope="module")
def asr(reference_model):
    return StreamingASR.from_pretrained(reference_model, num_threads=1)


@pytest.fixture(scope="module")
def dev(reference_model):
    utterances = read_manifest(reference_model / "data" / "manifest.dev")
    return [each.text for each in utterances], [read_audio(x.source, 16000) for x in utterances]


def test_a_long_file_is_as_accurate_as_its_utterances(asr, dev):
    alone, joined, inside = measure.long_file(asr, *dev)
    assert joined <= alone + 1 and inside >= 98


def test_threads_change_no_result(asr, dev, reference_model):
    threaded = StreamingASR.from_pretrained(reference_model, num_threads=3, decode_batch_size=16)
    blocks, text = [measure.join(dev[1][:30], 1, 4)[0]], " ".join(dev[0][:30])
    assert list(threaded.decode_blocks(blocks)) == list(asr.decode_blocks(blocks)) != []
    assert threaded.align_blocks(blocks, text) == asr.align_blocks(blocks, text)


def test_threads_hold_no_result_back_for_more_audio(asr, dev, reference_model):
    def blocks_left_at_each_result(model):
        blocks = np.array_split(measure.join(dev[1][:40], 1, 4)[0], 100)
        left = iter(blocks)
        return [left.__length_hint__() for _ in model.decode_blocks(left)]

    alone = blocks_left_at_each_result(asr)
    threaded = StreamingASR.from_pretrained(reference_model, num_threads=3)
    assert blocks_left_at_each_result(threaded) == alone and len(set(alone)) > 1


def test_word_boundaries_and_confidence_on_real_speech(asr, dev):
    def transcribe(samples, text):
        return measure.words_of(asr.decode_blocks([samples]))

    errors, total = measure.boundary_errors(transcribe, *dev, (0.2, 1))
    assert len(errors) > total / 2 and np.median(errors) <= 80
    assert measure.confidence_area(transcribe, *dev)[0] >= 0.8


@pytest.mark.parametrize("noise", ["white", "hum"])
def test_speech_as_loud_as_the_noise_is_not_left_out(asr, dev, noise):
    clips = [measure.trim(clip) for clip in dev[1][:40]]
    samples, places = measure.join([clip / clip.std() / 100 for clip in clips], 2, 4)
    if noise == "white":
        samples += np.random.default_rng(0).normal(0, 0.01, len(samples))
    else:
        samples += 0.1 * np.sin(2 * np.pi * 50 * np.arange(len(samples)) / 16000)
    kept, spoken = np.zeros((2, len(samples) // 160), bool)
    for cut in itertools.chain(*cut_at_pauses([samples], asr.features, EndpointRules())):
        kept[round(100 * cut.start) : round(100 * cut.end)] = True
    for start, end in places:
        spoken[round(100 * start) : round(100 * end)] = True
    assert kept[spoken].mean() > 0.99 and kept[~spoken].mean() < 0.4


def test_alignment_recovers_from_passages_that_one_side_lacks(asr, dev):
    texts, clips = dev
    spoken = [row for row in range(100) if not 30 <= row < 33]
    written = [row for row in range(100) if not 60 <= row < 70]
    samples, places = measure.join([clips[row] for row in spoken], 0.5, 2)
    words = asr.align_blocks([samples], "\n".join(texts[row].lower() + "." for row in written))
    owners = [row for row in written for _ in texts[row].split()]
    inside = [
        places[spoken.index(row)][0] <= word.start < word.end <= places[spoken.index(row)][1]
        for row, word in zip(owners, words, strict=True)
        if row in spoken
    ]
    assert np.mean(inside) >= 0.98
    unspoken = [word for row, word in zip(owners, words, strict=True) if row not in spoken]
    assert {(word.end - word.start, word.confidence) for word in unspoken} == {(0, 0)}


def test_an_excerpt_is_found_and_a_long_preface_moves_nothing(asr, dev):
    texts, clips = dev
    samples, places = measure.join(clips[:30], 0.3, 0.6)
    excerpt = asr.align_blocks([samples], " ".join(texts[14:17]))
    assert places[14][0] <= excerpt[0].start and excerpt[-1].end <= places[16][1]
    plain = asr.align_blocks([samples], " ".join(texts[:30]))
    after_preface = asr.align_blocks([samples], "repeat june " * 2000 + " ".join(texts[:30]))
    assert after_preface[4000:] == plain


def test_a_click_makes_no_pause_of_the_speech_around_it(asr, dev):
    clips = [clip.copy() for clip in dev[1][:40]]
    for clip in clips:
        clip[len(clip) // 2 :][:320] = np.random.default_rng(0).uniform(-0.8, 0.8, 320)
    clean, clicked = (measure.join(each, 1, 2)[0] for each in (dev[1][:40], clips))
    counts = [len(list(asr.decode_blocks([each]))) for each in (clean, clicked)]
    assert counts[1] <= counts[0] + 2
