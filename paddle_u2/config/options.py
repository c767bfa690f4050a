"""Checks a yaml section against the signature that it feeds, so no key is listed twice."""

import inspect
import math
import reprlib
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, Literal, TypeVar

from paddle_u2.errors import UserError, suggest

T = TypeVar("T")
Factory = TypeVar("Factory", bound=Callable[..., Any])


class UnknownKey(UserError):
    """It may be meant for another choice than the one that was made."""


def build(factory: Callable[..., T], options: Mapping[str, Any], section: str, **given: Any) -> T:
    """Call `factory` with `options`, and what it takes of `given`. `section` is for messages."""
    parameters = inspect.signature(factory, eval_str=True).parameters
    known = {
        name: parameter
        for name, parameter in parameters.items()
        if name not in given and parameter.kind is not parameter.VAR_KEYWORD
    }
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    for key, value in options.items():
        if key in known:
            check_type(value, known[key].annotation, f"{section}: {key}")
        elif not takes_any:
            mend = suggest(key, known) if known else "this choice takes none, so set it to {}"
            raise UnknownKey(f"{section}: unknown key '{key}'; {mend}")
    for name, parameter in known.items():
        if parameter.default is parameter.empty and name not in options:
            raise UserError(f"{section}: the key '{name}' is missing")
    taken = {name: each for name, each in given.items() if takes_any or name in parameters}
    return factory(**taken, **options)


def check_type(value: object, annotation: Any, name: str) -> None:
    if _fits(value, annotation):
        return
    if typing.get_origin(annotation) is Literal:
        choices = map(str, typing.get_args(annotation))
        raise UserError(f"{name} cannot be {value!r}; {suggest(value, choices)}")
    expected = annotation.__name__ if isinstance(annotation, type) else annotation
    raise UserError(f"{name} must be of type {expected}, not {reprlib.repr(value)}")


def _fits(value: object, annotation: Any) -> bool:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        return value in arguments
    if origin in (typing.Union, types.UnionType):
        return any(_fits(value, each) for each in arguments)
    if origin in (Sequence, list):
        return isinstance(value, list | tuple) and all(_fits(v, arguments[0]) for v in value)
    if annotation in (int, float):
        if isinstance(value, float):
            return annotation is float and not math.isnan(value)  # it would pass most ranges
        return isinstance(value, int) and not isinstance(value, bool) and abs(value) < 2**63
    if annotation is bool:
        return value in (True, False)
    if (origin or annotation) in (str, dict, type(None)):
        return isinstance(value, origin or annotation)
    return True


class Registry(Generic[T]):
    """The classes that a yaml file may name for one role. It can name nothing else."""

    has_plugins = False  # whether any registry holds a class from outside this package

    def __init__(self, role: str, **factories: Callable[..., T]) -> None:
        self.role = role
        self._factories = factories

    def register(self, name: str) -> Callable[[Factory], Factory]:
        def add(factory: Factory) -> Factory:
            self._factories[name] = factory
            Registry.has_plugins |= not factory.__module__.startswith("paddle_u2.")
            return factory

        return add

    def __getitem__(self, name: str) -> Callable[..., T]:
        if name not in self._factories:
            raise UserError(
                f"unknown {self.role} '{name}'; {suggest(name, self._factories)} "
                "(--plugin MODULE adds your own)"
            )
        return self._factories[name]
