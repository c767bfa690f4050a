"""Train a model. The same command resumes a run that was stopped.

example: paddle-u2 train --data data/mine --output exp/mine
"""

import argparse
from pathlib import Path

from paddle_u2.cli.flags import add_device_flags, device_from, positive
from paddle_u2.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", help="a yaml file, or a shipped one's name (default: cpu, gpu or finetune)")
    add("--data", type=Path, metavar="DIR", help="a folder from `prepare`, in place of the yaml's")
    add("--output", type=Path, required=True, metavar="DIR", help="the experiment folder")
    start = parser.add_mutually_exclusive_group().add_argument
    start("--init_model", metavar="MODEL", help="start from this model's weights")
    start("--checkpoint_path", metavar="PREFIX", help="the same, for weights of this very --config")
    add("--seed", type=int, default=0, help="decides all that is random (default: 0)")
    add(
        "--opts",
        nargs=2,
        action="append",
        default=[],
        metavar=("KEY", "VALUE"),
        help="override a key of the yaml, such as optim_conf.lr 0.002",
    )
    add_device_flags(parser)
    add("--nproc", type=positive, metavar="N", help="CPU workers, each with batches of its own")


def run(args: argparse.Namespace) -> int | None:
    from paddle_u2.machine import worker_count
    from paddle_u2.models.sources import open_checkpoint
    from paddle_u2.training.recipe import read_recipe

    if not 0 <= args.seed < 2**31:
        raise UserError(f"--seed must be from 0 to {2**31 - 1}")
    device, local_workers = device_from(args), args.nproc or args.ngpu or 1
    source = None
    if args.init_model or args.checkpoint_path:
        own_yaml = args.config if args.checkpoint_path else None
        source = open_checkpoint(args.init_model or args.checkpoint_path, own_yaml)
    default = "finetune" if source else "cpu" if device == "cpu" else "gpu"
    bundle = read_recipe(args.config or default, args.opts, args.data, source)

    if local_workers > 1 and worker_count() == 1:
        from paddle_u2.cli.local_workers import run_in_workers
        from paddle_u2.nn.device import select_device

        select_device(device, 1)
        return run_in_workers(args.words, local_workers, device != "cpu")

    from paddle_u2.training.trainer import train

    train(bundle, args.output, args.seed, device, args.num_threads, source)
    return None
