"""`--format sherpa-onnx`: the encoder and CTC head, as what sherpa-onnx calls a WeNet CTC model."""

import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import paddle

from paddle_u2.config.schema import FORMAT_VERSION
from paddle_u2.engines.eager import EagerEngine
from paddle_u2.engines.onnx import open_session
from paddle_u2.engines.protocol import BLANK
from paddle_u2.errors import UserError
from paddle_u2.export.calibration import calibration_features
from paddle_u2.export.destination import export_folder
from paddle_u2.export.onnx_conversion import convert
from paddle_u2.export.quantization import Feed, quantize
from paddle_u2.export.sherpa_features import SherpaFeatures
from paddle_u2.export.sherpa_graphs import OfflineGraph, SherpaGraph, StreamingGraph
from paddle_u2.export.verification import FP32_TOLERANCE, INT8_TOLERANCE, require_close
from paddle_u2.files import write_text
from paddle_u2.models.bundle import Bundle
from paddle_u2.models.networks import make_network
from paddle_u2.text.tokenizer import WORD_START, Tokenizer
from paddle_u2.text.vocabulary import SPACE

log = logging.getLogger(__name__)

OFFLINE_FILE, STREAMING_FILE, TOKENS_FILE = "model.onnx", "model-streaming.onnx", "tokens.txt"
MARK_FILE = ".paddle_u2"  # other models have files of the same names
CHECKED_FRAMES = 100  # of the encoder: enough to overflow the streaming cache


def export_sherpa_onnx(
    bundle: Bundle, folder: Path, precision: str = "fp32", calibration: Path | None = None
) -> None:
    with export_folder(
        folder, MARK_FILE, [MARK_FILE, OFFLINE_FILE, STREAMING_FILE, TOKENS_FILE]
    ) as draft:
        features = SherpaFeatures(bundle.features)
        model = make_network(bundle)
        spec = model.spec()
        if not spec.has_ctc:
            raise UserError(
                "sherpa-onnx decodes by CTC alone, which a ctc_weight of 0 leaves untrained"
            )
        graphs: dict[str, SherpaGraph] = {OFFLINE_FILE: OfflineGraph(model, features)}
        if spec.streaming_obstacle:
            log.warning("Not writing %s: %s.", STREAMING_FILE, spec.streaming_obstacle)
        else:
            graphs[STREAMING_FILE] = StreamingGraph(model, features)

        speech = []
        if precision == "int8":
            ours = calibration_features(bundle, spec.front_end, calibration)
            speech = list(map(features.imitate, ours))
        for name, graph in graphs.items():
            _write(draft / name, graph, speech, bundle.features.sample_rate)
        write_text(draft / MARK_FILE, f"format_version: {FORMAT_VERSION}\n")
        write_text(draft / TOKENS_FILE, _token_table(bundle.tokenizer))


def _write(path: Path, graph: SherpaGraph, speech: list[np.ndarray], sample_rate: int) -> None:
    """Given `speech` to calibrate on, in int8."""
    model = convert(graph, graph.outputs)
    onnx.helper.set_model_props(model, _metadata(graph, sample_rate))
    onnx.save(model, path)
    shape = graph.spec.front_end.input_length(CHECKED_FRAMES), graph.spec.feature_size
    noise = np.random.default_rng(0).standard_normal(shape, np.float32)
    _verify(path, graph, graph.features.imitate(noise), FP32_TOLERANCE)
    if speech:
        feeds = (feed for feed, _ in _play(path, graph, speech))
        onnx.save(quantize(model, feeds, whole_utterances=graph.chunking is None), path)
        _verify(path, graph, max(speech, key=len), INT8_TOLERANCE)


def _metadata(graph: SherpaGraph, sample_rate: int) -> dict[str, str]:
    spec = graph.spec
    facts = {
        "model_type": "wenet_ctc",
        "version": 1,
        "model_author": "paddle_u2",
        "sample_rate": sample_rate,
        "feature_dim": spec.feature_size,
        "vocab_size": spec.vocab_size,
        "subsampling_factor": spec.front_end.stride,
    }
    if isinstance(graph, StreamingGraph):
        facts |= {
            "chunk_size": graph.chunking.chunk_size,
            "left_chunks": graph.chunking.left_context_size,
            "head": spec.heads,
            "num_blocks": spec.blocks,
            "output_size": spec.width,
            "cnn_module_kernel": graph.history + 1,
            "right_context": spec.front_end.right_context,
        }
    return {key: str(value) for key, value in facts.items()}


def _play(
    path: Path, graph: SherpaGraph, utterances: list[np.ndarray]
) -> Iterator[tuple[Feed, np.ndarray]]:
    run = partial(open_session(path).run, None)
    for x in utterances:
        yield from graph.play(run, x)


def _verify(path: Path, graph: SherpaGraph, x: np.ndarray, tolerance: float) -> None:
    got = np.concatenate([log_probs for _, log_probs in _play(path, graph, [x])])
    features = graph.features(paddle.to_tensor(x[None])).numpy()
    [wanted] = EagerEngine(graph.model).encode(list(features), graph.chunking)
    require_close(f"CTC outputs in {path.name}", got, wanted.log_probs, tolerance)


def _token_table(tokenizer: Tokenizer) -> str:
    """sherpa-onnx joins tokens with nothing between them, and reads a leading ▁ as a space."""
    lines = []
    for id, token in enumerate(tokenizer.tokens):
        starts_word = tokenizer.unit_type == "word" and id != BLANK
        lines.append(f"{WORD_START * starts_word}{token.replace(SPACE, WORD_START)} {id}\n")
    return "".join(lines)
