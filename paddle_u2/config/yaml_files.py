"""Reads yaml into plain values. It can name no class, and cannot grow past a limit."""

import re
from pathlib import Path
from typing import Any

import yaml
from yaml.composer import Composer
from yaml.constructor import SafeConstructor
from yaml.cyaml import CParser  # type: ignore[attr-defined]
from yaml.resolver import Resolver

from paddle_u2.errors import UserError
from paddle_u2.files import read_text

MAX_YAML_BYTES = 5_000_000
MAX_YAML_VALUES = 500_000  # once aliases are expanded; a long text counts as several
MAX_YAML_DEPTH = 20
EXPONENT_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)[eE][-+]?\d+")
TOKENS_KEY = "vocab_filepath"  # may list the tokens themselves, among them `no`, `1` and `None`


def read_yaml(path: Path) -> dict[str, Any]:
    values = parse_yaml(read_text(path, MAX_YAML_BYTES), str(path))
    if not isinstance(values, dict):
        raise UserError(f"{path}: expected a yaml map of keys and values")
    return values


def parse_yaml(text: str, origin: str) -> Any:
    try:
        return plain(_Loader(text).get_single_data())
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        near = "\n".join(text.split("\n")[max(line - 1, 0) : line + 1])
        is_tabbed = re.search(r"^ *\t|\xa0", near, re.MULTILINE)
        cause = "use plain spaces, not tabs or no-break ones" if is_tabbed else error.problem
        raise UserError(f"{origin}:{line + 1}: not valid yaml: {cause}") from None
    except Exception as error:  # PyYAML's converters raise what they like, as at `!!int x`
        raise UserError(f"{origin}: not valid yaml: {' '.join(str(error).split())}") from None


def plain(value: Any, key: object = None, depth: int = 0) -> Any:
    """A copy in built-in types. As in yacs, the words `None` and `1e-3` are null and a number."""
    if depth > MAX_YAML_DEPTH:
        raise UserError("it is nested too deeply")
    if isinstance(value, dict):
        return {str(name): plain(each, name, depth + 1) for name, each in value.items()}
    if isinstance(value, list | tuple):
        if key == TOKENS_KEY and all(isinstance(each, str) for each in value):
            return list(value)
        return [plain(each, None, depth + 1) for each in value]
    if value is None or isinstance(value, int | float):
        return value
    text = str(value)
    return None if text == "None" else float(text) if EXPONENT_NUMBER.fullmatch(text) else text


class _Loader(Composer, CParser, SafeConstructor, Resolver):
    """libyaml's fast parser under Python's composer, which can be watched as it goes."""

    def __init__(self, text: str) -> None:
        CParser.__init__(self, text)
        for base in (Composer, SafeConstructor, Resolver):
            base.__init__(self)
        self.size = self.depth = 0
        self.sizes: dict[str, int] = {}  # by anchor

    def compose_node(self, parent: Any, index: Any) -> Any:
        event: Any = self.peek_event()
        before = self.size
        self.depth += 1
        if self.depth > MAX_YAML_DEPTH:
            raise _fault(event, "it is nested too deeply")
        node = super().compose_node(parent, index)
        self.depth -= 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.sizes:
                raise _fault(event, "an alias inside its own anchor is nested too deeply")
            self.size += self.sizes[event.anchor]
        else:
            self.size += 1 + len(getattr(event, "value", "")) // 10
            self.sizes[event.anchor] = self.size - before
        if self.size > MAX_YAML_VALUES:
            raise _fault(event, f"it has more than {MAX_YAML_VALUES} values")
        return node

    def compose_mapping_node(self, anchor: Any) -> Any:
        node = super().compose_mapping_node(anchor)
        lines: dict[str, int] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _fault(key, "a key must be a plain word")
            if key.value in lines and key.value != "<<":
                raise _fault(key, f"'{key.value}' is set on line {lines[key.value]} too; keep one")
            lines[key.value] = key.start_mark.line + 1
            if key.value == TOKENS_KEY and isinstance(value, yaml.SequenceNode):
                for token in value.value:
                    token.tag = self.DEFAULT_SCALAR_TAG
        return node


def _fault(place: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=place.start_mark)
