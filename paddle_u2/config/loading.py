"""Reads a training yaml, PaddleSpeech's included, into a checked yacs node."""

from collections.abc import Iterable, Mapping, Sequence
from os.path import exists, expanduser  # Path's own raise at a long name or an unknown user
from pathlib import Path
from typing import Any

import yaml
from yacs.config import CfgNode

import paddle_u2.conf
from paddle_u2.config.options import check_type
from paddle_u2.config.schema import (
    DEFAULTS,
    FORMAT_VERSION,
    MANIFEST_KEYS,
    PATH_KEYS,
    POSITIVE_KEYS,
    TYPES,
    UNUSED_KEYS,
)
from paddle_u2.config.yaml_files import parse_yaml, plain, read_yaml
from paddle_u2.errors import UserError, suggest
from paddle_u2.files import after_move, require_replaceable, spellings


def load_config(
    source: str | Path | Mapping[str, Any],
    opts: Iterable[Sequence[str]] = (),
    base: dict[str, Any] | None = None,
) -> CfgNode:
    """Take a yaml file, a shipped one by name, or its values, and apply `KEY VALUE` overrides.

    `base` has the values of keys that the file leaves out, also within its sections.
    """
    if isinstance(source, Mapping):
        values, source = plain(dict(source)), "config"
    else:
        values = read_yaml(path := _find_config(source))
        _resolve_paths(values, [path.parent, path.parent.parent, Path.cwd()], source)
        saved_in = values.pop("saved_in", None)
        for key in MANIFEST_KEYS:
            if values.get(key) and isinstance(values[key], str):
                values[key] = after_move(values[key], saved_in, path.parent)
    for key, value in plain(base or {}).items():
        own = values.get(key)
        values[key] = (
            value | own if isinstance(value, dict) and isinstance(own, dict) else own or value
        )
    for key, text in opts:
        *sections, name = key.split(".")
        node = values
        for section in sections:
            node[section] = node.get(section) or {}
            node = node[section]
            if not isinstance(node, dict):
                raise UserError(f"--opts {key}: '{section}' is not a section")
        node[name] = parse_yaml(text, f"--opts {key}")
    _resolve_paths(values, [Path.cwd()], source)
    return make_config(values, str(source))


def make_config(values: dict[str, Any], origin: str = "config") -> CfgNode:
    """Check `values` and fill in the defaults. `unused_keys` lists what has no effect here."""
    version = values.get("format_version", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise UserError(f"{origin} has format version {version}; upgrade paddle_u2 to read it")
    values = plain(values)
    unused = values.pop("unused_keys", [])
    check_type(unused, list[str], f"{origin}: unused_keys")
    for key in UNUSED_KEYS:
        section, _, name = key.rpartition(".")
        node = values.get(section) if section else values
        if isinstance(node, dict) and name in node:
            del node[name]
            unused.append(key)

    config = CfgNode(DEFAULTS).clone()
    for key, value in values.items():
        if key not in DEFAULTS:
            known = [*DEFAULTS, *UNUSED_KEYS]
            raise UserError(f"{origin}: unknown key '{key}'; {suggest(key, known)}")
        if value is not None and value != "":
            check_type(value, TYPES.get(key, type(DEFAULTS[key])), f"{origin}: {key}")
            config[key] = CfgNode(value) if isinstance(value, dict) else value
    for key in POSITIVE_KEYS:
        if min(config[key] if key == "speed_perturb" else [config[key]], default=0) <= 0:
            raise UserError(f"{origin}: {key} must be above 0, not {config[key]}")
    config.unused_keys = unused
    return config


def dump_config(config: CfgNode) -> str:
    values = plain(config)
    del values["unused_keys"]
    return yaml.safe_dump(values, sort_keys=False, default_flow_style=None, allow_unicode=True)


def _find_config(source: str | Path) -> Path:
    if Path(source).is_file():
        return Path(source).absolute()
    shipped = {path.stem: path for path in Path(paddle_u2.conf.__file__).parent.glob("*.yaml")}
    if str(source) not in shipped:
        raise UserError(f"{source} is no file and no shipped config; {suggest(source, shipped)}")
    return shipped[str(source)]


def _resolve_paths(values: dict[str, Any], folders: list[Path], origin: object) -> None:
    """Make paths absolute, and put the preprocessing yaml inline."""

    def resolve(path: str, suffix: str = "") -> str:
        if "\0" in path:
            raise UserError(f"{origin}: {path!r} is not a path")
        candidates = [folder / expanduser(each) for folder in folders for each in spellings(path)]  # noqa: PTH111
        for candidate in candidates:
            if exists(file := f"{candidate}{suffix}"):  # noqa: PTH110
                require_replaceable(Path(file))  # reading a device might never end
                return str(candidate)
        return str(candidates[0])

    for key, suffix in PATH_KEYS.items():
        if values.get(key) and isinstance(values[key], str):
            values[key] = resolve(values[key], suffix)
    preprocessing = values.get("preprocess_config")
    if preprocessing and isinstance(preprocessing, str):
        preprocessing = values["preprocess_config"] = read_yaml(Path(resolve(preprocessing)))
    if isinstance(preprocessing, dict):
        steps = preprocessing.get("process")
        if not isinstance(steps, list) or not all(isinstance(step, dict) for step in steps):
            raise UserError(f"{origin}: preprocess_config needs 'process', a list of steps")
        for step in steps:
            if isinstance(step.get("cmvn_path"), str):
                step["cmvn_path"] = resolve(step["cmvn_path"])
