"""Reads the pickles of checkpoints as data: nothing that a file names is imported or called.

`pickle.Unpickler` can be held to harmless names, but a wrong byte still makes it fill gigabytes,
and a crafted array or key crashes it. So this follows the few instructions that checkpoints use.
"""

import pickletools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from paddle_u2.errors import UserError

MAX_INSTRUCTIONS = 1_000_000  # a tensor takes about 25
MAX_ARGUMENTS = 10
MAX_EXPANSION = 20  # the bytes of all tensors, over those of the file; tied weights are stored once

_VALUES = {"BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "NONE", "BYTEARRAY8"}
_VALUES |= {"BINUNICODE", "SHORT_BINUNICODE", "BINSTRING", "SHORT_BINSTRING"}
_VALUES |= {"BINBYTES", "SHORT_BINBYTES", "BINBYTES8"}
_COUNTS = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "APPEND": 1, "SETITEM": 2}


class Stateful:
    """Stands in for an object that is made from arguments, and then given a state."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments
        self.state: Any = None


def read_pickle(file: IO[bytes], stand_ins: Mapping[str, Any]) -> dict[str, Any]:
    """The dict in a pickle. `stand_ins` has what to use for each `module.name` in it."""
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[int, Any] = {}

    def find(name: str) -> Callable[..., Any]:
        if name == "collections.OrderedDict":
            return lambda: {}
        if name.startswith("__torch__"):
            raise ValueError("it is TorchScript; give the checkpoint (final.pt)")
        if name not in stand_ins:
            raise ValueError(f"it asks to run {name[:100]}")
        return stand_ins[name]

    def operands(instruction: str) -> list[Any]:
        start = len(stack) - _COUNTS[instruction] if instruction in _COUNTS else marks.pop()
        taken, stack[start:] = stack[start:], []
        return taken

    argument: Any
    for count, (opcode, argument, _) in enumerate(pickletools.genops(file)):
        if count > MAX_INSTRUCTIONS:
            raise ValueError(f"it has more than {MAX_INSTRUCTIONS} parts")
        match name := opcode.name:
            case _ if name in _VALUES:
                stack.append(argument)
            case "MEMOIZE" | "BINPUT" | "LONG_BINPUT":
                memo[len(memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "MARK":
                marks.append(len(stack))
            case "NEWTRUE" | "NEWFALSE":
                stack.append(name == "NEWTRUE")
            case "EMPTY_DICT" | "EMPTY_LIST":
                stack.append({} if name == "EMPTY_DICT" else [])
            case "EMPTY_TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3" | "TUPLE":
                stack.append(tuple(operands(name)))
            case "APPEND" | "APPENDS":
                items = operands(name)
                stack[-1].extend(items)
            case "SETITEM" | "SETITEMS":
                items = operands(name)
                stack[-1].update(zip(map(as_name, items[::2]), items[1::2], strict=True))
            case "GLOBAL":
                stack.append(find(argument.replace(" ", ".")))
            case "STACK_GLOBAL":
                stack[-2:] = [find(".".join(stack[-2:]))]
            case "REDUCE" if len(stack[-1]) <= MAX_ARGUMENTS:
                stack[-2:] = [stack[-2](*stack[-1])]
            case "BUILD":
                state = stack.pop()
                if isinstance(stack[-1], Stateful):  # an OrderedDict's is of no use
                    stack[-1].state = state
            case "PROTO" | "FRAME" | "STOP" | "BINPERSID":
                pass  # a persistent id stands for itself
            case _:
                raise ValueError(f"it holds a {name} instruction")
    if len(stack) != 1 or not isinstance(stack[0], dict):
        raise ValueError("it holds no dict of names and tensors")
    return stack[0]


@contextmanager
def naming_damage(path: Path, kind: str) -> Iterator[int]:
    """Yields how many bytes of tensors the file may give."""
    room = MAX_EXPANSION * path.stat().st_size
    try:
        yield room
    except Exception as error:  # a damaged pickle can raise nearly anything
        cause = " ".join(str(error).split())[:200] or "it is damaged"
        raise UserError(f"{path} is not a {kind} checkpoint of plain arrays: {cause}") from None


def spend(room: int, size: int) -> int:
    if size > room:
        raise ValueError(f"it unpacks to more than {MAX_EXPANSION} times its size")
    return room - size


def as_name(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("a name is not text")
    return value
