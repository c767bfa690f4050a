"""Write a model for another runtime. It is reloaded and compared with the original first.

example: paddle-u2 export --model exp/demo --format onnx --precision int8 --export_path demo-int8
"""

import argparse
import os
from pathlib import Path

from paddle_u2.cli.flags import add_precision_flags, add_source_flags
from paddle_u2.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source_flags(parser)
    parser.add_argument(
        "--export_path",
        required=True,
        metavar="PATH",
        help="a folder; for the paddle format a file prefix, where DIR/ means DIR/model",
    )
    parser.add_argument(
        "--format",
        choices=["paddle", "onnx", "sherpa-onnx"],
        default="paddle",
        help="the runtime that will load it (default: paddle)",
    )
    add_precision_flags(parser)
    parser.add_argument("--ngpu", help=argparse.SUPPRESS)  # PaddleSpeech's scripts pass it


def run(args: argparse.Namespace) -> None:
    from paddle_u2.export.description import check_calibration
    from paddle_u2.models.sources import open_checkpoint

    is_folder = args.export_path.endswith(("/", os.sep))
    path = Path(args.export_path, "model" if is_folder and args.format == "paddle" else "")
    precision = args.precision or "fp32"
    check_calibration(precision, args.calibration)
    bundle = open_checkpoint(args.model, args.config)
    if args.format == "onnx":
        from paddle_u2.export.onnx_folder import export_onnx

        export_onnx(bundle, path, precision, args.calibration)
    elif args.format == "sherpa-onnx":
        from paddle_u2.export.sherpa_onnx import export_sherpa_onnx

        export_sherpa_onnx(bundle, path, precision, args.calibration)
    elif precision == "int8":
        raise UserError("--format paddle is fp32 only; for int8, use onnx or sherpa-onnx")
    else:
        from paddle_u2.export.paddle_static import export_paddle

        export_paddle(bundle, path)
    print(path)
