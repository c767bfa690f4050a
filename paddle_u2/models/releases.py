"""The yaml files of published models: PaddleSpeech's forms of them, and the files they may name."""

import re
from dataclasses import fields
from pathlib import Path
from typing import Any

from yacs.config import CfgNode

from paddle_u2.config.decoding import DecodeSettings, under_our_names
from paddle_u2.config.loading import make_config
from paddle_u2.config.options import check_type
from paddle_u2.config.schema import PATH_KEYS
from paddle_u2.config.yaml_files import MAX_YAML_BYTES, read_yaml
from paddle_u2.errors import UserError
from paddle_u2.files import read_text
from paddle_u2.machine import cache_folder

# All that is read of a release. How it was trained, and on which files, does not matter.
MODEL_KEYS = """
    cmvn_file decoder decoder_conf encoder encoder_conf feat_dim format_version model_conf
    preprocess_config spm_model_prefix unit_type vocab_filepath
""".split()  # noqa: SIM905
# A vocabulary in the yaml itself, or the sections of 2021.
PACKAGED = re.compile(r"^(vocab_filepath:\s*[-\[]|collator:)", re.MULTILINE)


def model_cache() -> Path:
    return cache_folder().resolve() / "models"


def download_holding(path: Path) -> Path | None:
    return next((each for each in path.resolve().parents if each.parent == model_cache()), None)


def is_release(path: Path) -> bool:
    return bool(download_holding(path) or PACKAGED.search(read_text(path, MAX_YAML_BYTES)))


def read_release(path: Path, decode_file: Path | None) -> CfgNode:
    def section(node: dict[str, Any], key: str) -> dict[str, Any]:
        check_type(node.get(key) or {}, dict, f"{path}: {key}")
        return node.get(key) or {}

    def locate(name: Any, suffix: str = "") -> str:
        home = path.parent.parent if path.parent.name == "conf" else path.parent
        _require_inside(path, home / f"{name}{suffix}")
        return str(home / str(name))

    stored = read_yaml(path)
    stored |= section(stored, "model") | section(stored, "collator")
    if str(stored.get("augmentation_config")).endswith(".yaml"):
        stored.setdefault("preprocess_config", stored["augmentation_config"])
    values = {key: stored[key] for key in MODEL_KEYS if stored.get(key)}
    section(values, "model_conf").pop("ctc_dropoutrate", None)  # a misspelling, without effect
    for key, suffix in PATH_KEYS.items():
        if isinstance(values.get(key), str):
            values[key] = locate(values[key], suffix)
    if isinstance(values.get("preprocess_config"), str):
        values["preprocess_config"] = read_yaml(Path(locate(values["preprocess_config"])))
    steps = section(values, "preprocess_config").get("process", [])
    check_type(steps, list[dict], f"{path}: process")
    values["preprocess_config"] = {"process": steps}
    for step in steps:
        if isinstance(step.get("dither"), bool):  # as in the recipes of 2021
            step["dither"] = float(step["dither"])
        if not isinstance(step.get("cmvn_path", {}), dict):
            step["cmvn_path"] = locate(step["cmvn_path"])

    decode = under_our_names(read_yaml(decode_file) if decode_file else {})
    decode |= under_our_names(section(stored, "decoding") | section(stored, "decode"))
    if "format_version" not in stored:  # PaddleSpeech's command and server override it too
        decode.pop("decoding_method", None)
    known = {field.name for field in fields(DecodeSettings)}
    return make_config(values | {"decode": {k: decode[k] for k in decode if k in known}}, str(path))


def check_wenet_paths(path: Path) -> None:
    """WeNet's files are sought beside its yaml, and then from the folders above."""
    names = (
        read_yaml(path).get("tokenizer_conf") if download_holding(path) and path.is_file() else None
    )
    for name in map(str, names.values() if isinstance(names, dict) else ()):
        places = [path.parent / Path(name).name, *(home / name for home in path.parents[:3])]
        _require_inside(path, next((each for each in places if each.is_file()), path))


def _require_inside(config: Path, named: Path) -> None:
    download = download_holding(config)
    if download and ("\0" in str(named) or not named.resolve().is_relative_to(download)):
        raise UserError(f"{config} names {str(named)!r}, which is outside the model's folder")
