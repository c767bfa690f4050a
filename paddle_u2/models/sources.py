"""Finds the model in whatever `--model` names. Free of Paddle."""

import os
from pathlib import Path

from paddle_u2.config.loading import load_config
from paddle_u2.errors import UserError
from paddle_u2.models.bundle import CONFIG_FILE, Bundle, read_decode_config
from paddle_u2.models.checkpoints import best_first, list_checkpoints
from paddle_u2.models.published import ARCHIVE_SUFFIXES, RECIPE_WEIGHTS, fetch
from paddle_u2.models.releases import check_wenet_paths, is_release, read_release
from paddle_u2.models.wenet import CONFIG_FILE as WENET_CONFIG_FILE
from paddle_u2.models.wenet import find_checkpoint, open_wenet

FINAL_WEIGHTS = "model.pdparams"
EXPORT_FILE = "export.json"
# Paddle's export is a file prefix, so what else it needs goes in a folder with this suffix.
ASSETS_SUFFIX = ".assets"
DECODE_FILES = ("conf/decode.yaml", "conf/tuning/decode.yaml")


def open_model(source: str | Path, config: str | Path | None = None) -> Bundle:
    """Open a folder, export, checkpoint (less its .pdparams too), archive, tag or repository."""
    path = _locate(source)
    for folder in (path, Path(f"{path}{ASSETS_SUFFIX}")):
        if (folder / EXPORT_FILE).is_file():
            return _open(folder / CONFIG_FILE, export=folder)
    holds_paddle = (path / CONFIG_FILE).is_file() or any(path.glob("*.pdparams"))
    if not holds_paddle and (checkpoint := find_checkpoint(path)):
        if config is None:
            check_wenet_paths(checkpoint.with_name(WENET_CONFIG_FILE))
        return open_wenet(checkpoint, config)
    # PaddleSpeech's test.sh puts its results in a folder with the checkpoint's name.
    if path.is_dir() and not Path(f"{path}.pdparams").is_file():
        weights = _best_weights(path)
    else:
        weights = path if path.is_file() else Path(f"{path}.pdparams")
        if not weights.is_file():
            raise UserError(f"there is no model at {source}")
    if config is not None:
        return _open(config, weights=weights)
    # A release keeps them in exp/NAME/checkpoints, and a recipe has conf/NAME.yaml for that.
    places = [folder / CONFIG_FILE for folder in weights.parents[:4]]
    if weights.match(RECIPE_WEIGHTS):
        places.append(weights.parents[3] / "conf" / f"{weights.parents[1].name}.yaml")
    for place in places:
        if place.is_file():
            return _open(place, weights=weights)
    raise UserError(f"found no {CONFIG_FILE} for {weights}; name its yaml file with --config")


def open_checkpoint(source: str | Path, config: str | Path | None = None) -> Bundle:
    """`open_model`, for those who need the weights themselves."""
    bundle = open_model(source, config)
    if bundle.weights is None:
        raise UserError(f"{source} is an export; give the model that it was made from")
    return bundle


def _locate(source: str | Path) -> Path:
    """What is on the disk wins over any published name."""
    path = Path(source).expanduser().absolute()
    if path.name.lower().endswith(ARCHIVE_SUFFIXES) and path.is_file():
        from paddle_u2.models.downloads import from_archive

        return from_archive(path)
    local = any(os.path.lexists(f"{path}{end}") for end in ("", ".pdparams", ASSETS_SUFFIX))
    return path if local and source else fetch(source)  # an unset variable is not "."


def _open(config_path: str | Path, **location: Path) -> Bundle:
    path = Path(config_path).absolute()
    decode_file = next((each for n in DECODE_FILES if (each := path.parent / n).is_file()), None)
    if path.is_file() and is_release(path):
        return Bundle.from_config(read_release(path, decode_file), **location)
    config = load_config(config_path)
    if decode_file:
        config.decode.update(read_decode_config(decode_file) | dict(config.decode))
    return Bundle.from_config(config, **location)


def _best_weights(folder: Path) -> Path:
    if (folder / FINAL_WEIGHTS).is_file():
        return folder / FINAL_WEIGHTS
    places = [folder, folder / "checkpoints", *sorted(folder.glob("exp/*/checkpoints"))]
    found = [path for place in places for path in sorted(place.glob("avg*.pdparams"))]
    if not found:  # training has not finished
        best = (best_first(list_checkpoints(place))[:1] for place in places)
        found = [checkpoint.weights for each in best for checkpoint in each]
    if not found:
        found = [path for place in places for path in sorted(place.glob("*.pdparams"))]
    if not found:
        raise UserError(f"{folder} holds no model: no .pdparams checkpoint and no export")
    if len(found) > 1:
        names = ", ".join(str(path.relative_to(folder)) for path in found[:4])
        raise UserError(f"{folder} holds several checkpoints ({names}); give the path of one")
    return found[0]
