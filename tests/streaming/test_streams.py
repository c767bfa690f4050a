"""Streams over a fake network, whose samples spell out the token of each 40 ms frame."""

import gc
import itertools
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from paddle_u2 import DynChunkTrainConfig, StreamingASR, UserError
from paddle_u2.config.decoding import DecodeSettings
from paddle_u2.filter_analysis import FilterProperties
from paddle_u2.search.recognize import recognize
from paddle_u2.streaming.endpoints import EndpointRules
from paddle_u2.streaming.results import StreamResult, final_increments
from paddle_u2.streaming.stream import Segment
from paddle_u2.text.tokenizer import Tokenizer
from tests.fake_engine import VOCABULARY, FakeEngine

RATE, FRAME = 1000, 40  # samples a second, and an encoder frame
PIECES = ["<blank>", "<unk>", "▁A", "▁B", "C", "▁D", "E", "<eos>"]
ZEROS = -1  # a frame of digital silence
SHORT_RULES = EndpointRules(pause_ms=400, max_segment_ms=2000, idle_ms=800, lead_in_ms=120)


class Extractor:
    """A sample's tenths are its token. In digital silence the network hears token 5."""

    sample_rate = RATE
    cmvn = None

    def get_filter_properties(self):
        return FilterProperties(window_size=25, stride=10)

    def __call__(self, samples):
        levels = samples[::10][: self.get_filter_properties().output_length(len(samples)), None]
        tokens = np.where(levels == 0, 5, np.floor(10 * levels))
        return (12 * (tokens == np.arange(VOCABULARY)) + levels).astype(np.float32)


class QuietPauses(Extractor):
    def __call__(self, samples):
        features = super().__call__(samples)
        return features - 10 * (features.argmax(1) == 0)[:, None].astype(np.float32)


class Doubtful(QuietPauses):
    """Every A might have been a B."""

    def __call__(self, samples):
        features = super().__call__(samples)
        features[:, 3] = np.maximum(features[:, 3], features[:, 2] - 0.5)
        return features


def speak(frames):
    """45 more samples follow, for the front end's look-ahead."""
    tokens = np.r_[np.repeat(frames, FRAME), frames[-1:] * 45].astype(float)
    samples = tokens / 10 + np.random.default_rng(0).uniform(0.01, 0.09, len(tokens))
    return np.where(tokens == ZEROS, 0, samples).astype(np.float32)


def collapse(frames):
    return [token for token, _ in itertools.groupby(frames) if token > 0]


def make_asr(engine=None, rules=None, pieces=PIECES, extractor=Extractor, unit="spm", **settings):
    bundle = SimpleNamespace(tokenizer=Tokenizer(unit, pieces), features=extractor())
    model = SimpleNamespace(bundle=bundle, engine=engine or FakeEngine())
    return StreamingASR(model, DecodeSettings(**settings), rules)


def run(asr, pieces, chunk_size=4):
    stream = asr.stream(DynChunkTrainConfig(chunk_size, 2))
    return [result for piece in pieces for result in stream.accept(piece)] + stream.finish()


def finals(results):
    return [result for result in results if result.is_final]


def scripts(*more_kinds):
    tokens = st.tuples(st.integers(2, 6), st.integers(1, 5))
    runs = st.one_of(tokens, tokens, st.tuples(st.just(0), st.integers(1, 30)), *more_kinds)
    return st.lists(runs, min_size=1, max_size=40).map(
        lambda runs: [token for token, length in runs for _ in range(length)]
    )


any_scripts = scripts(st.tuples(st.just(ZEROS), st.integers(1, 30)))
chunk_sizes = st.sampled_from([1, 3, 16, 60])


@given(any_scripts, chunk_sizes, st.lists(st.floats(0, 1), max_size=30))
def test_results_do_not_depend_on_how_the_samples_are_cut(script, chunk_size, shares):
    asr, samples = make_asr(FakeEngine(tilt=6), SHORT_RULES), speak(script)
    pieces = np.split(samples, sorted(int(share * len(samples)) for share in shares))
    assert run(asr, pieces, chunk_size) == run(asr, [samples], chunk_size)


@given(any_scripts, chunk_sizes)
def test_samples_that_are_called_idle_complete_no_chunk(script, chunk_size):
    asr, samples = make_asr(FakeEngine(tilt=6), SHORT_RULES), speak(script)
    stream = asr.stream(DynChunkTrainConfig(chunk_size, 2))
    stream.accept(samples[:1])
    assert stream.segmenter.idle_samples() >= (chunk_size - 1) * FRAME
    while len(samples):
        idle, more, samples = np.split(samples, stream.segmenter.idle_samples() + np.array([0, 7]))
        stream.push(idle)
        assert not stream.ready()
        stream.accept(more)


@given(st.lists(st.tuples(any_scripts, chunk_sizes, st.integers(0, 5)), min_size=2, max_size=3))
def test_streams_that_start_and_end_apart_get_what_they_get_alone(plans):
    asr = make_asr(FakeEngine(tilt=6), SHORT_RULES)
    streams = [asr.stream(DynChunkTrainConfig(size, 2)) for _, size, _ in plans]
    packets = [
        [np.empty(0)] * delay + np.array_split(speak(script), 4) for script, _, delay in plans
    ]
    together = [[] for _ in plans]
    for tick in range(max(map(len, packets))):
        for stream, own in zip(streams, packets, strict=True):
            if tick < len(own):
                stream.push(own[tick])
            if tick == len(own) - 1:
                stream.end()
        for results, new in zip(together, asr.advance(streams), strict=True):
            results += new
    assert together == [run(asr, [speak(script)], size) for script, size, _ in plans]


@given(scripts(), chunk_sizes)
def test_no_token_is_lost_or_doubled_at_any_cut_or_at_the_tail(script, chunk_size):
    asr = make_asr(rules=SHORT_RULES)
    segments = finals(run(asr, [speak(script)], chunk_size))
    assert [token for each in segments for token in each.tokens] == collapse(script)
    assert all(one.end <= other.start for one, other in itertools.pairwise(segments))

    context = asr.make_streaming_context(DynChunkTrainConfig(chunk_size))
    [encoded] = asr.encode_chunk(context, speak(script)[None], final=True)
    assert encoded.log_probs.argmax(axis=1).tolist() == script
    text = "".join(final_increments(segments))
    assert asr.decode_chunk(context, [encoded]) == ([text], [collapse(script)])


@given(scripts(), chunk_sizes)
def test_a_final_equals_decoding_its_segment(script, chunk_size):
    engine = FakeEngine(tilt=6, scorer=lambda tokens, reverse: -float(sum(tokens) % 5))
    asr, samples = make_asr(engine, SHORT_RULES), speak(script)
    for final in finals(run(asr, [samples], chunk_size)):
        # The last frame reads 45 samples past the segment's end.
        segment = samples[round(final.start * RATE) : round(final.end * RATE) + 45]
        assert recognize(engine, [Extractor()(segment)], asr.settings) == [final.tokens]


def test_a_pause_ends_a_segment_after_real_milliseconds():
    stream = make_asr().stream(DynChunkTrainConfig(1))
    samples = speak([0] * 5 + [2, 4] + [0] * 17 + [3] + [0] * 30)
    heard = [(at, r) for at in range(0, len(samples), 5) for r in stream.accept(samples[at:][:5])]
    assert [(result.text, result.is_final) for _, result in heard] == [
        ("A", False),
        ("AC", False),
        ("AC B", False),  # 680 ms was no pause
        ("AC B", True),
    ]
    assert heard[-1][0] + 5 == 25 * FRAME + 720 + 45
    assert stream.finish() == []


@pytest.mark.parametrize("chunk_size", [1, 16])
def test_speech_with_no_pause_is_cut_at_the_best_blank(chunk_size):
    engine = FakeEngine()
    script = [2, 2, 2, 3, 3, 3] * 300
    segments = finals(run(make_asr(engine), [speak(script)], chunk_size))
    assert [token for each in segments for token in each.tokens] == collapse(script)
    assert engine.highest_offset <= 20_000 / FRAME + chunk_size + 2

    script[485] = 0
    first = finals(run(make_asr(), [speak(script)], chunk_size))[0]
    assert first.end == pytest.approx(486 * FRAME / RATE)


@pytest.mark.parametrize("chunk_size", [1, 4, 16, 60])
def test_digital_silence_ends_a_segment_and_never_reaches_the_network(chunk_size):
    engine, gap = FakeEngine(), [ZEROS] * 500
    script = [*gap, 0, 0, 2, 0, 0, *gap, 0, 0, 3, 0, 0, *gap]
    segments = finals(run(make_asr(engine), [speak(script)], chunk_size))
    assert [(each.text, round(each.start, 1)) for each in segments] == [("A", 20), ("B", 40.2)]
    assert engine.frames_encoded <= 10


@pytest.mark.parametrize("frames", range(1, 18))
def test_zeros_flush_the_tail_wherever_in_a_chunk_it_ends(frames):
    stream = make_asr().stream(DynChunkTrainConfig(16))
    results = stream.accept(speak([0] * frames + [2, 2])) + stream.accept(np.zeros(700))
    assert [each.text for each in finals(results)] == ["A"]


@pytest.mark.parametrize("samples", [np.empty(0), speak([2])[:84], np.zeros(300), np.zeros(9000)])
def test_no_speech_gives_no_result(samples):
    assert run(make_asr(), [samples]) == []


def test_the_second_pass_can_run_later_and_corrects_the_first():
    engine = FakeEngine(scorer=lambda tokens, reverse: 99.0 * (len(tokens) == 2))
    asr = make_asr(engine)
    stream = asr.stream()
    stream.push(speak([2] + [0] * 40 + [3] * 20))
    found = []
    while stream.ready():
        found += filter(None, asr.first_pass([stream]))
    assert [type(each) for each in found] == [StreamResult, Segment, StreamResult]
    assert (found[0].text, engine.scored) == ("A", [])
    final = asr.second_pass(found[1])
    assert (len(final.tokens), final.is_final) == (2, True)


@pytest.mark.parametrize(
    "script", [[2, 0, 3] * 20, [2] + [0] * 59, [0] * 60, [ZEROS] * 60, [2] * 60]
)
def test_memory_stays_flat(script):
    engine = FakeEngine()
    stream, samples = make_asr(engine, SHORT_RULES).stream(), speak(script)

    def held_after(repeats):
        for _ in range(repeats):
            stream.accept(samples)
        engine.scored.clear()
        engine.batch_sizes.clear()
        gc.collect()  # empties the interpreter's free lists
        return tracemalloc.get_traced_memory()[0]

    stream.accept(samples)
    tracemalloc.start()
    try:
        early, late = held_after(20), held_after(200)
    finally:
        tracemalloc.stop()
    assert late - early < 50_000  # the features alone of that stretch are 1.5 MB


def test_increments_join_with_the_right_spaces_in_every_row():
    asr = make_asr()
    config = DynChunkTrainConfig(2, 1)
    context, size = asr.make_streaming_context(config), asr.get_chunk_size_frames(config)
    rows = np.stack([speak([2, 0, 4, 3, 6] + [0] * 30 + [5]), speak([3] + [0] * 34 + [2])])
    assert size == 2 * FRAME
    steps = [asr.transcribe_chunk(context, rows[:, at:][:, :size]) for at in range(0, 1480, size)]
    steps.append(asr.transcribe_chunk(context, np.zeros((2, RATE))))  # as SpeechBrain flushes
    assert [list(filter(None, row)) for row in zip(*steps, strict=True)] == [
        ["A", "C B", "E", " D"],
        ["B", " A"],
    ]


def test_chunk_len_leaves_out_a_rows_padding():
    asr, samples = make_asr(), speak([2, 0, 0, 0, 0, 0, 3])
    context = asr.make_streaming_context()
    texts = asr.transcribe_chunk(context, np.stack([samples] * 2), [1, 0.5], final=True)
    assert texts == ["A B", "A"]


def test_chinese_segments_join_without_a_space():
    asr = make_asr(pieces=["<blank>", "<unk>", *"你好吗世界", "<eos>"])
    results = run(asr, [speak([2] + [0] * 30 + [3])])
    assert list(final_increments(results)) == ["你", "好"]


def test_a_model_that_cannot_stream_is_refused_but_transcribes_long_files(tmp_path):
    engine = FakeEngine(streaming_obstacle="causal is false")
    asr = make_asr(engine, extractor=QuietPauses)
    for refused in asr.stream, asr.make_streaming_context:
        with pytest.raises(UserError, match="cannot stream: causal is false"):
            refused(DynChunkTrainConfig(16))
    soundfile.write(tmp_path / "long.wav", speak([2, 2, 4, 0, 0, 3, 3] * 300), RATE)
    assert asr.transcribe_file(tmp_path / "long.wav") == " ".join(["AC B"] * 300)
    assert engine.highest_offset <= 500 and not engine.batch_sizes


def test_mistakes_are_named_and_leave_the_stream_usable():
    asr = make_asr()
    stream, context = asr.stream(), asr.make_streaming_context()
    for bad, message in [(np.zeros((2, 9)), "mono"), ([np.nan], "nan"), ([1, 2], "int16")]:
        with pytest.raises(UserError, match=message):
            stream.accept(bad)
    stream.accept(speak([2, 2]))
    assert [result.text for result in stream.finish()] == ["A"]
    assert stream.finish() == []
    with pytest.raises(UserError, match="has ended"):
        stream.accept(np.zeros(9))
    asr.transcribe_chunk(context, np.zeros((2, 9)))
    with pytest.raises(UserError, match=r"shape \[2, n\]"):
        asr.transcribe_chunk(context, np.zeros((3, 9)))
    with pytest.raises(UserError, match="shorten it"):
        asr.stream(DynChunkTrainConfig(10**9))


def test_each_stream_has_its_own_hotwords_and_recordings_take_them_too():
    asr = make_asr(FakeEngine(), extractor=Doubtful)
    samples = speak([0, 0, 2, 0, 0, 0, 0, 0])
    streams = [asr.stream(hotwords=each) for each in ([], [("B", 5)], ["D"])]
    for stream in streams:
        stream.push(samples)
        stream.end()
    assert [results[-1].text for results in asr.advance(streams)] == ["A", "B", "A"]
    [result] = asr.decode_blocks([samples], hotwords=[("B", 5)])
    assert [each.word for each in result.words] == ["B"] and result.words[0].confidence < 0.5
    with pytest.raises(UserError, match="'Z'"):
        asr.stream(hotwords=["Z"])
    with pytest.raises(UserError, match="takes no hotwords"):
        make_asr(hotwords=["B"]).make_streaming_context()
