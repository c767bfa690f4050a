"""Our searches, on the model that PaddleSpeech trained, against what PaddleSpeech wrote."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

from paddle_u2.audio.reading import read_audio
from paddle_u2.data.manifest import read_manifest
from paddle_u2.engines.loading import load_model
from paddle_u2.evaluation.evaluate import evaluate
from paddle_u2.search.recognize import recognize


@pytest.fixture(scope="module")
def model(reference_model):
    return load_model(reference_model, num_threads=1)


@pytest.fixture(scope="module")
def utterances(reference_model):
    return read_manifest(reference_model / "data" / "manifest.test")


def test_every_expected_file_is_reproduced(model, utterances, reference_model):
    files = sorted((reference_model / "expected").glob("*.jsonl"))
    assert len(files) == 8
    settings = []
    for path in files:
        method, chunk, left = re.fullmatch(r"(\w+)\.chunk(.+)\.left(.+)", path.stem).groups()
        settings.append(
            model.bundle.decode_settings(
                decoding_method=method,
                decoding_chunk_size=int(chunk),
                num_decoding_left_chunks=int(left),
                simulate_streaming=left != "-1",
                decode_batch_size=16,
            )
        )
    bundle = model.bundle
    evaluations = evaluate(model.engine, bundle.features, bundle.tokenizer, utterances, settings)
    for path, evaluation in zip(files, evaluations, strict=True):
        rows = map(json.loads, path.read_text().splitlines())
        expected = {row["utt"]: row["hyps_tokenid"][0] for row in rows}
        found = {each.utterance.id: each.tokens for each in evaluation.transcripts}
        assert found == expected, path.name

    by_name = dict(zip((path.stem for path in files), evaluations, strict=True))
    rescored = by_name["attention_rescoring.chunk16.left-1"].transcripts
    first_pass = by_name["ctc_prefix_beam_search.chunk16.left-1"].transcripts
    assert [each.first_pass for each in rescored] == [each.text for each in first_pass]


@pytest.mark.parametrize("method", ["attention", "attention_rescoring"])
def test_neither_batch_mates_nor_digital_silence_change_the_words(model, utterances, method):
    settings = replace(model.bundle.decode_settings(), decoding_method=method)
    extract, silence = model.bundle.features, np.zeros(32000, np.float32)
    recordings = [read_audio(each.source, 16000) for each in utterances[:4]]
    alone = [recognize(model.engine, [extract(each)], settings)[0] for each in recordings]
    assert all(alone)
    padded = [extract(np.concatenate([silence, each, silence])) for each in recordings]
    assert recognize(model.engine, [*padded, extract(silence)], settings) == [*alone, []]
