"""Traces a Paddle graph and converts it to ONNX."""

import multiprocessing
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import paddle
import paddle2onnx
from paddle import Tensor, nn

from paddle_u2.errors import UserError
from paddle_u2.export.destination import workshop
from paddle_u2.export.interruption import ctrl_c_held
from paddle_u2.export.quiet import quiet_paddle
from paddle_u2.models.graphs import Graph
from paddle_u2.nn import ops

OPSET = 17  # the first with LayerNormalization


class OnnxOperators(ops.Operators):
    """The forms that ONNX Runtime runs fastest."""

    def log_softmax(self, x: Tensor) -> Tensor:
        return nn.functional.log_softmax(x)

    def depthwise_conv(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        # In two dimensions, the transposes merge into the runtime's own changes of layout.
        x = x.unsqueeze(1).transpose([0, 3, 1, 2])
        y = nn.functional.conv2d(x, weight.unsqueeze(2), bias, groups=weight.shape[0])
        return y.transpose([0, 2, 3, 1]).squeeze(1)


class _Traced(nn.Layer):
    """Hides the graph from `to_static`'s source rewriting, which is slow and has nothing to do."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph = graph

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        return _call(self.graph, inputs)


@paddle.jit.not_to_static
def _call(graph: Graph, inputs: list[Tensor]) -> list[Tensor]:
    with ops.using(OnnxOperators()):
        return graph(inputs)


@ctrl_c_held()
def convert(graph: Graph, output_names: Sequence[str] = ()) -> onnx.ModelProto:
    """Standard ONNX, with all arithmetic on weights already done."""
    graph.eval()
    specs = [paddle.static.InputSpec(*form, name) for name, form in graph.inputs.items()]
    with workshop(Path(tempfile.gettempdir(), "paddle_u2")) as folder:
        prefix = f"{folder}/graph"
        with quiet_paddle():
            traced = paddle.jit.to_static(_Traced(graph), [specs], full_graph=True)
            # Pruning would refuse an input that this design has no use for.
            paddle.jit.save(traced.eval(), prefix, skip_prune_program=True)
        # In a process of its own, because paddle2onnx aborts at an operator that it lacks.
        files = f"{prefix}.json", f"{prefix}.pdiparams", f"{prefix}.onnx"
        start: Any = multiprocessing.get_context("fork" if hasattr(os, "fork") else "spawn")
        child = start.Process(target=_run_paddle2onnx, args=(files, folder / "log"))
        child.start()
        child.join()
        if child.exitcode:
            said = " ".join((folder / "log").read_text(errors="replace").split())[-400:]
            raise UserError(f"paddle2onnx cannot convert this model; use --engine eager: {said}")
        model = _fold_constants(files[2], folder)
    _rename_outputs(model, output_names)
    return model


def _run_paddle2onnx(files: Sequence[str], log: Path) -> None:
    """All that this process prints goes to `log`. The parent's output is the host's."""
    with log.open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
    paddle2onnx.export(*files, OPSET, auto_upgrade_opset=False, optimize_tool=None)


def _fold_constants(path: str, folder: Path) -> onnx.ModelProto:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folder / "folded.onnx")
    options.log_severity_level = 3  # errors only
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.disable_prepacking", "1")
    onnxruntime.InferenceSession(path, options, disabled_optimizers=["MatMulAddFusion"])
    model = onnx.load(options.optimized_model_filepath)
    standard = [each for each in model.opset_import if each.domain == ""]
    del model.opset_import[:]
    model.opset_import.extend(standard)
    return model


def _rename_outputs(model: onnx.ModelProto, names: Sequence[str]) -> None:
    renamed = {each.name: name for each, name in zip(model.graph.output, names, strict=False)}
    for each in model.graph.output:
        each.name = renamed.get(each.name, each.name)
    for node in model.graph.node:
        for ports in (node.input, node.output):
            ports[:] = [renamed.get(name, name) for name in ports]
