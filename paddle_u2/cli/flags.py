"""Flags that several commands share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from paddle_u2.errors import UserError

if TYPE_CHECKING:
    from paddle_u2.engines.loading import LoadedModel


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def add_source_flags(parser: argparse.ArgumentParser, required: bool = True) -> None:
    parser.add_argument(
        "--model",
        "--model-source",
        "--checkpoint_path",
        required=required,
        help="an experiment folder, an export, a checkpoint, a PaddleSpeech or WeNet folder or "
        "archive, a tag that `paddle-u2 info` lists, or a Hugging Face repository",
    )
    parser.add_argument("--config", help="the checkpoint's yaml, if no model.yaml lies near it")


def add_precision_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--precision", choices=["fp32", "int8"], help="default: fp32")
    parser.add_argument(
        "--calibration",
        type=Path,
        metavar="MANIFEST",
        help="speech for int8's ranges (default: the model's dev set, else the demo corpus)",
    )


def add_device_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu (the default), gpu or gpu:N")
    parser.add_argument("--ngpu", type=int, help="how many GPUs; 0 means --device cpu")
    parser.add_argument("--num_threads", type=positive, metavar="N", help="CPU threads")


def device_from(args: argparse.Namespace) -> str:
    if (args.ngpu or 0) < 0:
        raise UserError("--ngpu cannot be negative")
    if args.ngpu and getattr(args, "nproc", None):
        raise UserError("--nproc is for CPUs, and --ngpu starts one worker a GPU; pass one of them")
    return (args.device or ("gpu" if args.ngpu else "cpu")).lower()


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    """For commands that run a model."""
    add_source_flags(parser)
    parser.add_argument(
        "--engine",
        choices=["onnx", "eager"],
        help="onnx, the default on a CPU, converts the model once; eager runs it in Paddle",
    )
    add_precision_flags(parser)
    add_device_flags(parser)


def load_model_from(args: argparse.Namespace) -> "LoadedModel":
    from paddle_u2.engines.loading import load_model

    return load_model(
        args.model,
        config=args.config,
        engine=args.engine,
        precision=args.precision,
        num_threads=args.num_threads,
        device=device_from(args),
        calibration=args.calibration,
    )
