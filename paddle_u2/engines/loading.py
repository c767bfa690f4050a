"""Turns `--model` into a running engine. Each implementation is imported only when it is used."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from paddle_u2.config.options import Registry
from paddle_u2.engines.protocol import Engine
from paddle_u2.errors import UserError, suggest
from paddle_u2.export.description import Description, check_calibration
from paddle_u2.machine import default_threads
from paddle_u2.models.bundle import Bundle
from paddle_u2.models.sources import ASSETS_SUFFIX, open_model

ENGINES = ("onnx", "eager")
PRECISIONS = ("fp32", "int8")


@dataclass(frozen=True)
class LoadedModel:
    bundle: Bundle
    engine: Engine


def load_model(
    source: str | Path,
    *,
    config: str | Path | None = None,
    engine: str | None = None,
    precision: str | None = None,
    num_threads: int | None = None,
    device: str = "cpu",
    calibration: str | Path | None = None,
) -> LoadedModel:
    """An export runs as it was made. A checkpoint runs in fp32, on a CPU in the ONNX engine."""
    for name, value, choices in (("engine", engine, ENGINES), ("precision", precision, PRECISIONS)):
        if value is not None and value not in choices:
            raise UserError(f"unknown {name} '{value}'; {suggest(value, choices)}")
    check_calibration(precision, calibration)
    bundle = open_model(source, config)
    threads = num_threads or default_threads()
    on_cpu = device.lower() == "cpu"
    if bundle.export is not None:
        made = Description.read(bundle.export)
        fits = engine in (None, made.format) and precision in (None, made.precision)
        if not (fits and on_cpu and calibration is None):
            raise UserError(
                f"{source} is an export ({made.format}, {made.precision}, for CPUs); for another "
                "engine, precision, calibration or device, give the model that it was made from"
            )
        return LoadedModel(bundle, _open_export(bundle.export, threads))
    if engine == "eager" or not on_cpu:
        if engine == "onnx" or precision == "int8":
            raise UserError("int8 needs the onnx engine, and that engine needs --device cpu")
        return LoadedModel(bundle, _open_eager(bundle, device, threads))
    manifest = None if calibration is None else Path(calibration)
    return LoadedModel(bundle, _convert_and_open(bundle, precision or "fp32", manifest, threads))


def _open_export(folder: Path, threads: int) -> Engine:
    made = Description.read(folder)
    if made.format == "onnx":
        from paddle_u2.engines.onnx import OnnxEngine

        return OnnxEngine(folder, made.spec, threads)
    from paddle_u2.engines.paddle_static import PaddleStaticEngine

    prefix = folder.with_name(folder.name.removesuffix(ASSETS_SUFFIX))
    return PaddleStaticEngine(prefix, made.spec, threads)


def _open_eager(bundle: Bundle, device: str, threads: int) -> Engine:
    from paddle_u2.engines.eager import EagerEngine
    from paddle_u2.models.networks import make_network
    from paddle_u2.nn.device import select_device

    select_device(device, threads)
    return EagerEngine(make_network(bundle))


def _convert_and_open(
    bundle: Bundle, precision: str, calibration: Path | None, threads: int
) -> Engine:
    if not Registry.has_plugins:
        from paddle_u2.engines.conversion_cache import cached_export

        return _open_export(cached_export(bundle, precision, calibration), threads)
    # There is no telling which files a user's layer depends on, so nothing is cached.
    from paddle_u2.export.onnx_folder import export_onnx

    with tempfile.TemporaryDirectory() as scratch:
        export_onnx(bundle, Path(scratch) / "model", precision, calibration)
        return _open_export(Path(scratch) / "model", threads)
