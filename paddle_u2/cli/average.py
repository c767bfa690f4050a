"""Average checkpoints. `train` already does this once, at its end.

example: paddle-u2 average --ckpt_dir exp/demo --num 5 --val_best
"""

import argparse
from pathlib import Path

from paddle_u2.cli.flags import positive
from paddle_u2.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--ckpt_dir", type=Path, required=True, metavar="DIR", help="an experiment's folder")
    add("--num", type=positive, required=True, metavar="N", help="how many checkpoints")
    add("--val_best", action="store_true", help="those of lowest dev loss, not the latest")
    add("--min_epoch", type=int, default=0, metavar="N", help="take none before this one")
    add("--max_epoch", type=int, default=10**9, metavar="N", help="take none after this one")
    add("--dst_model", type=Path, metavar="FILE", help="default: avg_N.pdparams beside them")


def run(args: argparse.Namespace) -> None:
    from paddle_u2.models.averaging import average, record_of, write_average
    from paddle_u2.models.checkpoints import best_first, list_checkpoints
    from paddle_u2.models.sources import FINAL_WEIGHTS

    if not args.ckpt_dir.is_dir():
        raise UserError(f"there is no folder {args.ckpt_dir}; give an experiment as --ckpt_dir")
    folder = args.ckpt_dir / "checkpoints"
    folder = folder if folder.is_dir() else args.ckpt_dir
    epochs = range(args.min_epoch, args.max_epoch + 1)
    found = [each for each in list_checkpoints(folder) if each.epoch in epochs]
    if len(found) < args.num:
        raise UserError(f"--num is {args.num}, but {folder} has {len(found)} such checkpoints")
    chosen = (best_first(found) if args.val_best else found[::-1])[: args.num]
    destination = args.dst_model or folder / f"avg_{args.num}.pdparams"
    if destination.suffix != ".pdparams":
        destination = Path(f"{destination}.pdparams")
    if destination.with_suffix(".json").exists():  # also after its weights were cleared away
        raise UserError(f"--dst_model {destination} is one of the checkpoints; choose another name")
    is_older_mean = record_of(destination).exists() and destination.name != FINAL_WEIGHTS
    if destination.exists() and not is_older_mean:
        raise UserError(f"--dst_model {destination} is a model already; choose another name")
    write_average(average(chosen), chosen, destination, "val_best" if args.val_best else "latest")
    print(destination)
