"""Our exports, in the real sherpa-onnx package."""

import logging
from dataclasses import replace

import numpy as np
import paddle
import pytest
import sherpa_onnx

from paddle_u2.audio.cmvn import Cmvn
from paddle_u2.audio.fbank import Fbank
from paddle_u2.audio.features import FeatureExtractor
from paddle_u2.audio.reading import read_audio
from paddle_u2.config.decoding import DynChunkTrainConfig
from paddle_u2.config.loading import make_config
from paddle_u2.data.corpora.demo import demo_clips
from paddle_u2.data.manifest import read_manifest
from paddle_u2.engines.eager import EagerEngine
from paddle_u2.engines.onnx import open_session
from paddle_u2.errors import UserError
from paddle_u2.export import sherpa_graphs
from paddle_u2.export.sherpa_features import SherpaFeatures
from paddle_u2.export.sherpa_onnx import export_sherpa_onnx
from paddle_u2.models.bundle import Bundle
from paddle_u2.models.checkpoints import write_weights
from paddle_u2.models.sources import open_model
from paddle_u2.models.u2 import U2Model
from paddle_u2.text.error_rates import ErrorCounts, count_errors
from paddle_u2.text.tokenizer import Tokenizer

TEXTS = ["the quick brown fox jumps over the lazy dog", "pack my box with five dozen jugs"]


def streaming(folder, chunk_size=16, left_chunks=4):
    files = str(folder / "tokens.txt"), str(folder / "model-streaming.onnx")
    return sherpa_onnx.OnlineRecognizer.from_wenet_ctc(*files, chunk_size, left_chunks, 1)


def offline(folder):
    files = str(folder / "model.onnx"), str(folder / "tokens.txt")
    return sherpa_onnx.OfflineRecognizer.from_wenet_ctc(*files)


def hear_streaming(recognizer, samples):
    stream = recognizer.create_stream()
    stream.accept_waveform(16000, np.pad(samples, (0, 12800)))
    stream.input_finished()
    while recognizer.is_ready(stream):
        recognizer.decode_stream(stream)
    return recognizer.get_result(stream)


def hear_offline(recognizer, samples):
    stream = recognizer.create_stream()
    stream.accept_waveform(16000, samples)
    recognizer.decode_stream(stream)
    return stream.result.text


def greedy(log_probs):
    path = log_probs.argmax(-1)
    return [int(token) for token in path[np.diff(path, prepend=0) != 0] if token]


def random_bundle(folder, unit_type="char", encoder="conformer", ctc_weight=0.5, **options):
    Tokenizer.from_texts(unit_type, TEXTS).save(folder)
    sizes = {"linear_units": 32, "num_blocks": 1, "attention_heads": 2}
    if encoder == "conformer":
        options = {"causal": True, "cnn_module_kernel": 5} | options
    config = {
        "encoder": encoder,
        "encoder_conf": sizes | {"output_size": 32, "use_dynamic_chunk": True} | options,
        "decoder_conf": sizes,
        "model_conf": {"ctc_weight": ctc_weight},
        "unit_type": unit_type,
        "vocab_filepath": str(folder / "vocab.txt"),
        "preprocess_config": {"process": [{"type": "fbank_kaldi"}]},
    }
    features = FeatureExtractor(Fbank(), Cmvn(np.full(80, 12.0), np.full(80, 0.3)))
    bundle = replace(Bundle.from_config(make_config(config)), features=features)
    paddle.seed(0)
    weights = U2Model.from_bundle(bundle).weights()
    # A trained CTC head never says eos, and sherpa-onnx takes the < off a leading <unk>.
    weights["ctc.ctc_lo.bias"][[bundle.tokenizer.eos, bundle.tokenizer.unk]] = -20
    write_weights(folder / "model.pdparams", weights)
    return replace(bundle, weights=folder / "model.pdparams")


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_it_hears_an4_about_as_well_as_we_do(reference_model, tmp_path, precision):
    bundle = open_model(reference_model)
    export_sherpa_onnx(bundle, tmp_path, precision)
    utterances = read_manifest(reference_model / "data" / "manifest.dev")
    recordings = [read_audio(each.source, 16000) for each in utterances]

    def error_rate(texts):
        pairs = zip(utterances, texts, strict=True)
        return sum((count_errors(u.text, text, "wer") for u, text in pairs), ErrorCounts()).rate

    # Our own greedy search scores 19.6% here. On sherpa-onnx's fbank as it comes, it scores 23.9%.
    for hear, recognizer in (
        (hear_streaming, streaming(tmp_path)),
        (hear_offline, offline(tmp_path)),
    ):
        assert error_rate([hear(recognizer, each) for each in recordings]) < 0.22


@pytest.mark.parametrize(
    ("unit_type", "options"),
    [
        ("char", {"num_blocks": 2}),
        ("spm", {"pos_enc_layer_type": "rope_pos", "input_layer": "conv2d6"}),
        ("word", {"encoder": "transformer", "pos_enc_layer_type": "no_pos"}),
    ],
)
def test_on_the_same_features_streaming_gives_our_text(tmp_path, unit_type, options):
    bundle = random_bundle(tmp_path, unit_type, **options)
    export_sherpa_onnx(bundle, tmp_path / "out")
    engine = EagerEngine(U2Model.from_bundle(bundle))
    front_end, samples = engine.spec.front_end, next(demo_clips("dev"))
    for size, left in (16, 4), (4, 2), (3, 0):
        recognizer = streaming(tmp_path / "out", size, left)
        stream = recognizer.create_stream()
        stream.accept_waveform(16000, samples)
        chunks = (len(samples) // 160 - 20) // front_end.stride // size
        x = np.array(stream.get_frames(0, front_end.input_length(chunks * size)), np.float32)
        for _ in range(chunks):
            recognizer.decode_stream(stream)
        features = SherpaFeatures(bundle.features)(paddle.to_tensor(x.reshape(1, -1, 80))).numpy()
        [encoded] = engine.encode(list(features), DynChunkTrainConfig(size, left))
        tokens = greedy(encoded.log_probs)
        assert len(tokens) > 3
        assert recognizer.get_result(stream).split() == bundle.tokenizer.decode(tokens).split()


def test_the_spline_brings_its_fbank_close_to_ours():
    import kaldi_native_fbank as knf

    theirs, options = sherpa_onnx.FeatureExtractorConfig(), knf.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins = 0, 80
    options.mel_opts.low_freq, options.mel_opts.high_freq = theirs.low_freq, theirs.high_freq
    samples, fbank = next(demo_clips("dev")), knf.OnlineFbank(options)
    fbank.accept_waveform(16000, (samples * 32768).tolist())
    x = np.array([fbank.get_frame(n) for n in range(fbank.num_frames_ready)])
    mapped = SherpaFeatures(FeatureExtractor(Fbank(), None))(paddle.to_tensor(x[None])).numpy()[0]
    ours = Fbank()(samples)
    assert np.abs(mapped - ours).mean() < np.abs(x - ours).mean() / 2


def test_a_model_that_cannot_stream_is_offline_only_and_takes_any_length(tmp_path, caplog):
    bundle = random_bundle(tmp_path, causal=False, use_dynamic_chunk=False, static_chunk_size=4)
    folder = tmp_path / "out"
    with caplog.at_level(logging.WARNING):
        export_sherpa_onnx(bundle, folder)
    assert "causal is false" in caplog.text
    names = sorted(path.name for path in folder.iterdir())
    assert names == [".paddle_u2", "model.onnx", "tokens.txt"]
    assert hear_offline(offline(folder), next(demo_clips("dev"))[:500]) == ""

    run = open_session(folder / "model.onnx").run
    x = np.random.default_rng(0).normal(12, 3, (2, 90, 80)).astype(np.float32)
    both, lengths = run(None, {"x": x, "x_lens": np.array([90, 41])})
    alone, _ = run(None, {"x": x[1:, :41], "x_lens": np.array([41])})
    assert lengths.tolist() == [21, 9]
    np.testing.assert_allclose(both[1, :9], alone[0], atol=1e-4)


def test_a_wrong_graph_leaves_the_older_export(tmp_path, monkeypatch):
    older = tmp_path / "out" / "tokens.txt"
    older.parent.mkdir()
    older.write_text("older")
    with pytest.raises(UserError, match="no export of this format"):  # not yet marked as ours
        export_sherpa_onnx(random_bundle(tmp_path), older.parent)
    older.with_name(".paddle_u2").write_text("older")
    right = sherpa_graphs.packed_caches.encode_chunk

    def late(encoder, features, offset, *rest):
        return right(encoder, features, offset + 64, *rest)

    monkeypatch.setattr(sherpa_graphs.packed_caches, "encode_chunk", late)
    with pytest.raises(UserError, match=r"nothing was written.*model-streaming\.onnx"):
        export_sherpa_onnx(random_bundle(tmp_path, pos_enc_layer_type="abs_pos"), older.parent)
    assert [path.read_text() for path in older.parent.iterdir()] == ["older", "older"]


def test_what_sherpa_onnx_cannot_run_is_refused(tmp_path):
    bundle = random_bundle(tmp_path, ctc_weight=0.0)
    for fbank, cause in (Fbank(), "ctc_weight"), (Fbank(n_shift=128), "n_shift"), (None, "fbank"):
        with pytest.raises(UserError, match=cause):
            export_sherpa_onnx(
                replace(bundle, features=FeatureExtractor(fbank, None)), tmp_path / "out"
            )
    assert not (tmp_path / "out").exists()
