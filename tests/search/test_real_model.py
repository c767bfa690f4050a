"""Search on recorded speech, with the model that PaddleSpeech trained on AN4."""

from dataclasses import replace

import pytest

from paddle_u2 import StreamingASR
from paddle_u2.audio.reading import read_audio
from paddle_u2.data.features import load_features
from paddle_u2.data.manifest import read_manifest
from paddle_u2.engines.loading import load_model
from paddle_u2.search.bias import Bias
from paddle_u2.search.recognize import recognize
from tests.search.biased import random_arpa


@pytest.fixture(scope="module")
def model(reference_model):
    return load_model(reference_model, num_threads=1)


@pytest.fixture(scope="module")
def names(reference_model):
    """Utterances that spell something out."""
    dev = read_manifest(reference_model / "data" / "manifest.dev")
    return [each for each in dev if {len(word) for word in each.text.split()} == {1}][:16]


@pytest.mark.parametrize(
    "method", ["ctc_greedy_search", "attention", "attention_rescoring", "biased"]
)
def test_the_same_recording_twice_and_in_a_padded_batch_gives_the_same(
    model, names, method, tmp_path
):
    tokenizer, settings = (
        model.bundle.tokenizer,
        model.bundle.decode_settings(simulate_streaming=False),
    )
    if method == "biased":
        (lm := tmp_path / "lm").write_text(random_arpa(0, tokenizer.tokens[2:-1], 3))
        settings = replace(settings, hotwords=[each.text for each in names], lm=lm)
    else:
        settings = replace(settings, decoding_method=method)
    bias = Bias.from_settings(settings, tokenizer)
    features = [load_features(each, model.bundle.features) for each in names[:4] * 2]
    alone = [recognize(model.engine, [each], settings, bias)[0] for each in features]
    assert all(alone)
    assert alone[:4] == alone[4:]
    assert recognize(model.engine, features, settings, bias) == alone


def test_hotwords_mend_spelt_names_and_belong_to_their_stream(reference_model, model, names):
    recordings = [read_audio(each.source, 16000) for each in names]
    phrases = [each.text.lower() for each in names]

    def texts(asr, **options):
        streams = ((asr.stream(**options), samples) for samples in recordings)
        results = (stream.accept(samples) + stream.finish() for stream, samples in streams)
        return [" ".join(each.text for each in row if each.is_final) for row in results]

    def misses(heard):
        return sum(each.text not in text for each, text in zip(names, heard, strict=True))

    asr = StreamingASR(model)
    plain, biased = texts(asr), texts(asr, hotwords=phrases)
    assert misses(biased) < 2 / 3 * misses(plain)
    assert texts(asr) == plain
    assert (
        texts(StreamingASR.from_pretrained(reference_model, hotwords=phrases, num_threads=1))
        == biased
    )
