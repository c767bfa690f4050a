"""Picks the subcommand, and turns a user's mistake into one line and exit status 2."""

import argparse
import importlib
import io
import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from paddle_u2.errors import UserError

# Each is a module beside this one, with `add_arguments(parser)` and `run(args) -> int | None`.
# Heavy imports go inside `run`, so that --help is instant.
COMMANDS = {
    "prepare": "turn a corpus into manifests, a vocabulary and CMVN",
    "train": "train a model from a yaml file",
    "average": "average checkpoints",
    "decode": "decode a manifest and score the result",
    "compare": "say whether two result files differ by more than chance",
    "transcribe": "print the text of recordings or live audio",
    "translate": "print the translation of recordings or live audio",
    "align": "time each word of a known text in a recording",
    "serve": "serve a model over WebSocket and HTTP, with a microphone page",
    "export": "write a model for another runtime",
    "info": "show a model's size, receptive field and latency",
}


ABOUT = """Streaming speech recognition and translation. Each command has its own --help.

  paddle-u2 prepare demo --output data/demo
  paddle-u2 train --config demo --data data/demo --output exp/demo
  paddle-u2 transcribe --model exp/demo talk.wav
"""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see {self.prog} --help)")

    def parse_command(self, words: Sequence[str]) -> argparse.Namespace:
        """Parse, taking hyphens and underscores in flags as the same."""
        flags = {flag.replace("_", "-"): flag for flag in self._option_string_actions}
        respelt: list[str] = []
        for word in words:
            flag, equals, value = word.partition("=")
            respelt.append(flags.get(flag.replace("_", "-"), flag) + equals + value)
        return self.parse_args(respelt)


class _Messages(logging.StreamHandler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time: a progress bar swaps it, to put lines above itself.
        self.stream = sys.stderr
        super().emit(record)


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # files and pipes get UTF-8, whatever the locale
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    log = logging.getLogger("paddle_u2")
    log.handlers = [_Messages()]
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        return _run(list(sys.argv[1:] if argv is None else argv)) or 0
    except BrokenPipeError:
        return 141
    except (UserError, OSError) as error:
        print(f"paddle-u2: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    finally:
        log.handlers, log.propagate = [], True


def _run(words: list[str]) -> int | None:
    top = Parser("paddle-u2", None, ABOUT, formatter_class=argparse.RawDescriptionHelpFormatter)
    top.add_argument("--version", action="store_true", help="show the version and exit")
    if words == ["--version"]:
        from importlib.metadata import version  # too slow for every start

        print("paddle-u2", version("paddle_u2"))
        return 0
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    name = top.parse_args(words[:1]).command

    command = importlib.import_module(f"paddle_u2.cli.{name}")
    parser = Parser(
        prog=f"paddle-u2 {name}",
        description=command.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    command.add_arguments(parser)
    parser.add_argument(
        "--plugin",
        action="append",
        default=[],
        metavar="MODULE",
        help="import this module or .py file first, so that it can register its own layers",
    )
    args = parser.parse_command(words[1:])
    args.words = words  # for the workers that a command may start
    for plugin in args.plugin:
        _import_plugin(plugin)
    return command.run(args)


def _import_plugin(name: str) -> None:
    """A module by its name, or a .py file."""
    path = Path(name)
    folder, module = (path.parent, path.stem) if path.suffix == ".py" else (Path(), name)
    sys.path.append(str(folder.absolute()))
    try:
        importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(f"--plugin {name}: {error}") from None
