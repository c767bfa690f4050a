"""Translation over the fake network, into a language that moves E before the word ahead of it."""

import itertools
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from paddle_u2 import DynChunkTrainConfig, StreamingASR, StreamingST, UserError
from paddle_u2.config.decoding import DecodeSettings
from paddle_u2.engines.protocol import Encoded
from paddle_u2.search.recognize import decode_batch
from paddle_u2.streaming.results import Increments
from paddle_u2.text.tokenizer import Tokenizer
from tests.fake_engine import VOCABULARY, FakeEngine
from tests.streaming.test_streams import FRAME, PIECES, RATE, QuietPauses, collapse, finals, speak

A, B, C, D, E, EOS = range(2, 8)
WORDS = [piece.lstrip("▁") for piece in PIECES]
CHUNKS = DynChunkTrainConfig(4, 2)


def translation_of(heard):
    tokens = []
    for token in heard:
        tokens.insert(max(len(tokens) - (token == E), 0), token)
    return tokens


class Translator(FakeEngine):
    def __init__(self, **facts):
        super().__init__(**{"translates": True, "has_reverse_decoder": False} | facts)

    def _run(self, features, offset):
        encoded = super()._run(features, offset)
        return encoded if self.spec.has_ctc else Encoded(encoded.hidden, 0 * encoded.hidden[:, :1])

    def start_decoder(self, hidden, decoder):
        heard = [collapse(each.argmax(1).tolist()) for each in hidden]
        wanted = [translation_of(each) if decoder == "translation" else each for each in heard]
        steps = itertools.count()

        def step(parents, tokens):
            at = next(steps)
            log_probs = np.full((*tokens.shape, VOCABULARY), -9, np.float32)
            for row, each in enumerate(wanted):
                log_probs[row, :, each[at] if at < len(each) else EOS] = 0
            return log_probs

        return SimpleNamespace(step=step)


def make(kind=StreamingST, unit="word", agreement=2, **facts):
    tokenizer = Tokenizer(unit, WORDS if unit == "word" else PIECES)
    bundle = SimpleNamespace(tokenizer=tokenizer, features=QuietPauses())
    model = SimpleNamespace(bundle=bundle, engine=Translator(**facts))
    return kind(model, DecodeSettings("fullsentence", agreement=agreement))


def say(*tokens):
    """A chunk each."""
    return [frame for token in tokens for frame in (0, token, token, token)]


def run(model, samples, size=10**9, **options):
    stream = model.stream(CHUNKS, **options)
    pieces = (samples[start : start + size] for start in range(0, len(samples), size))
    return [result for piece in pieces for result in stream.accept(piece)] + stream.finish()


sentences = st.lists(st.sampled_from([0, A, B, C, D, E, E]), min_size=1, max_size=12).filter(any)


def test_agreement_waits_for_the_word_order_that_haste_gets_wrong():
    samples = speak(say(A, B, E, D, C))
    patient = run(make(agreement=2), samples)
    assert [each.text for each in patient] == ["", "A", "A", "A E B", "A E B D", "A E B D C"]
    assert patient[2].transcript == "A B E"
    assert run(make(agreement=1), samples)[-1].text == "A B B D C"
    assert {each.text for each in run(make(), samples, simultaneous=False)} == {"", "A E B D C"}


@given(sentences, st.integers(1, 3), st.integers(20, 900))
def test_words_are_never_taken_back_however_the_samples_arrive(tokens, agreement, size):
    model, samples = make(unit="spm", agreement=agreement), speak(say(*tokens))
    results = run(model, samples, size)
    assert results == run(model, samples)
    for earlier, later in itertools.pairwise(results):
        if not earlier.is_final:
            words = earlier.text.split()
            assert later.text.split()[: len(words)] == words


@given(sentences, st.integers(1, 3))
def test_decode_fixes_each_token_when_a_stream_does(tokens, agreement):
    model, samples = make(agreement=agreement), speak([*say(A, *tokens, B), 0])
    if len(finals(results := run(model, samples))) > 1:
        return  # decode does not cut at pauses
    settings = DecodeSettings("simultaneous", decoding_chunk_size=4, agreement=agreement)
    features = model.features(samples)
    [decoded] = decode_batch(model.engine, [features], settings)
    assert decoded.tokens == results[-1].tokens

    stream, read_by = model.stream(CHUNKS), []
    stream.push(samples[:15])
    for frames in range(1, len(features) + 1):
        for result in stream.accept(samples[5 + 10 * frames : 15 + 10 * frames]):
            read_by += [frames] * (len(result.tokens) - len(read_by))
    assert [len(features) - each for each in decoded.frames_unread] == read_by


@pytest.mark.parametrize(
    ("facts", "transcript"),
    [
        ({}, "A B E"),
        ({"has_ctc": False}, "A B E"),
        ({"has_ctc": False, "has_decoder": False}, None),
    ],
)
def test_long_audio_is_translated_sentence_by_sentence(facts, transcript, tmp_path):
    model, path = make(**facts), tmp_path / "long.wav"
    period = [0] * 90 + say(A, B, E)
    soundfile.write(path, speak(period * 12), RATE, "FLOAT")
    for results in (finals(model.stream_file(path, CHUNKS)), list(model.decode_file(path))):
        assert [(each.text, each.transcript) for each in results] == [("A E B", transcript)] * 12
        for number, each in enumerate(results, 1):
            spoken_until = number * len(period) * FRAME / RATE
            assert (
                spoken_until - 1.6
                < each.start
                < spoken_until - 0.4
                < spoken_until
                <= each.end + 1e-6
            )
    whole = " ".join(["A E B"] * 12)
    assert model.translate_file(path) == model.translate_file(path, CHUNKS) == whole


@pytest.mark.parametrize("has_ctc", [True, False])
def test_speech_without_pauses_takes_bounded_memory(has_ctc):
    model = make(has_ctc=has_ctc, has_decoder=False)
    stream, samples = (
        model.stream(DynChunkTrainConfig(64, 1)),
        speak([0, *[A] * 29, 0, *[B] * 29] * 8)[:-45],
    )
    sizes = []
    tracemalloc.start()
    for _ in range(12):
        assert stream.accept(samples)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert model.engine.highest_offset <= 500 + 64
    assert max(sizes[6:]) < max(sizes[:6]) + 50_000


def test_noise_and_silence_are_not_translated():
    for has_ctc in (True, False):
        for samples in (speak([0] * 200), np.zeros(5000, np.float32), np.zeros(0, np.float32)):
            assert run(make(has_ctc=has_ctc), samples) == []


def test_a_batch_of_rows_gives_each_rows_own_text():
    model = make()
    rows = np.stack([speak(say(A, B, E, *[0] * 9, D)), speak(say(*[0] * 9, C, D, E, A))])
    context, texts = model.make_streaming_context(CHUNKS), ["", ""]
    for start in range(0, rows.shape[1], 170):
        final = start + 170 >= rows.shape[1]
        news = model.translate_chunk(context, rows[:, start : start + 170], final=final)
        texts = [old + new for old, new in zip(texts, news, strict=True)]
    assert texts == ["A E B D", "C E D A"]
    assert texts == ["".join(map(Increments(), run(model, row))) for row in rows]


def test_a_translation_model_also_transcribes():
    assert run(make(StreamingASR), speak(say(A, B, E)))[-1].text == "A B E"


def test_refusals():
    with pytest.raises(UserError, match="cannot translate"):
        make(translates=False)
    with pytest.raises(UserError, match="only translates"):
        make(StreamingASR, has_ctc=False, has_decoder=False)
    with pytest.raises(UserError, match="cannot stream: causal is false"):
        make(streaming_obstacle="causal is false").stream()
