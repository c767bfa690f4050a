"""What to train: a yaml file, with its overrides, prepared data and first model. Free of Paddle."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from yacs.config import CfgNode

from paddle_u2.audio.features import FeatureExtractor
from paddle_u2.config.loading import load_config
from paddle_u2.data.preparation import cmvn_for
from paddle_u2.data.prepared import PreparedData
from paddle_u2.models.bundle import Bundle

# What a yaml for fine-tuning may leave out.
INHERITED_KEYS = ["encoder", "encoder_conf", "decoder", "decoder_conf", "model_conf", "feat_dim"]
INHERITED_KEYS += ["vocab_filepath", "unit_type", "spm_model_prefix"]


def read_recipe(
    name: str, opts: Sequence[Sequence[str]], data: Path | None, init_model: Bundle | None
) -> Bundle:
    inherited = {key: init_model.config[key] for key in INHERITED_KEYS} if init_model else None
    config = load_config(name, opts, inherited)
    if data:
        _use_prepared_data(config, data, {key for key, _ in opts})
    return _with_features_of(init_model, config) if init_model else Bundle.from_config(config)


def _use_prepared_data(config: CfgNode, folder: Path, overridden: set[str]) -> None:
    data = PreparedData.open(folder)
    values = {f"{split}_manifest": str(path) for split, path in data.manifests.items()}
    if "vocab_filepath" not in overridden:
        values |= {"unit_type": data.unit_type, "vocab_filepath": str(data.vocab)}
        values["spm_model_prefix"] = str(data.spm_model.with_suffix("")) if data.spm_model else ""
    steps = config.preprocess_config.process
    fbank = FeatureExtractor.from_config([s for s in steps if s.get("type") != "cmvn_json"]).fbank
    cmvn = str(cmvn_for(data, fbank))
    if config.cmvn_file:
        values["cmvn_file"] = cmvn
    for step in steps:
        if step.get("type") == "cmvn_json":
            step["cmvn_path"] = cmvn
    config.update({key: value for key, value in values.items() if key not in overridden})


def _with_features_of(source: Bundle, config: CfgNode) -> Bundle:
    """Weights only suit the fbank and CMVN that they were trained on. Augmentation is our own."""
    steps = [step for step in config.preprocess_config.process if step.get("type") != "fbank_kaldi"]
    kinds = [step.get("type") for step in steps]
    place = kinds.index("cmvn_json") if "cmvn_json" in kinds else len(steps)
    features = source.features
    fbank = [{"type": "fbank_kaldi", **asdict(features.fbank)}] if features.fbank else []
    cmvn = replace(features, fbank=None).to_config()
    config.preprocess_config.process = [*fbank, *steps[:place], *cmvn, *steps[place + 1 :]]
    config.cmvn_file = ""
    return replace(Bundle.from_config(config), inner_cmvn=source.inner_cmvn)
