"""Everything that makes up a model except the running network. Free of Paddle."""

import json
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from yacs.config import CfgNode

from paddle_u2.audio.cmvn import Cmvn, read_cmvn
from paddle_u2.audio.features import FeatureExtractor
from paddle_u2.config.decoding import DecodeSettings, settings_for, under_our_names
from paddle_u2.config.loading import dump_config
from paddle_u2.config.options import build
from paddle_u2.config.schema import MANIFEST_KEYS
from paddle_u2.config.yaml_files import read_yaml
from paddle_u2.data.prepared import CMVN_FILE
from paddle_u2.errors import UserError
from paddle_u2.files import write_text
from paddle_u2.models.checkpoints import Weights, read_weights
from paddle_u2.text.tokenizer import SPM_FILE, VOCAB_FILE, Tokenizer
from paddle_u2.text.vocabulary import BLANK, EOS, SPACE

CONFIG_FILE, INNER_CMVN_FILE = "model.yaml", "global_cmvn.json"
SAVED_FILES = (CONFIG_FILE, VOCAB_FILE, SPM_FILE, CMVN_FILE, INNER_CMVN_FILE)
ONE_TOKEN = re.compile(r"[^ \t\r\n]+")  # as a line of the saved vocabulary can hold it


@dataclass(frozen=True)
class Bundle:
    config: CfgNode
    tokenizer: Tokenizer
    features: FeatureExtractor
    inner_cmvn: Cmvn | None  # applied by the encoder, after any that `features` applies
    weights: Path | None = None
    weights_reader: Callable[[Path], Weights] = read_weights
    export: Path | None = None  # the folder of an export's description, in place of weights

    @classmethod
    def from_config(cls, config: CfgNode, **location: Any) -> "Bundle":
        """Read the files that `config` names, and complete it with the sizes that they give."""
        tokenizer = _tokenizer(config)
        features = FeatureExtractor.from_config(config.preprocess_config.process)

        config = config.clone()
        config.output_dim, config.eos_id = len(tokenizer), tokenizer.eos
        config.input_dim = features.fbank.n_mels if features.fbank else config.feat_dim
        if config.input_dim < 1:
            raise UserError("the config needs a fbank_kaldi step in preprocess_config, or feat_dim")
        if config.feat_dim not in (0, config.input_dim):
            raise UserError(f"feat_dim is {config.feat_dim}, but n_mels is {config.input_dim}")
        return cls(config, tokenizer, features, cls.inner_cmvn_of(config), **location)

    @staticmethod
    def inner_cmvn_of(config: CfgNode) -> Cmvn | None:
        cmvn = read_cmvn(Path(config.cmvn_file)) if config.cmvn_file else None
        if cmvn and len(cmvn.mean) != config.input_dim:
            raise UserError(f"{config.cmvn_file} has {len(cmvn.mean)} bins, not {config.input_dim}")
        return cmvn

    def read_weights(self) -> Weights:
        assert self.weights is not None
        return self.weights_reader(self.weights)

    def save(self, folder: Path, with_manifests: bool = False) -> None:
        """Write all but the weights, so that the folder needs nothing outside it."""
        config = self.config.clone()
        self.tokenizer.save(folder)
        config.vocab_filepath = VOCAB_FILE
        config.spm_model_prefix = Path(SPM_FILE).stem if (folder / SPM_FILE).exists() else ""
        if self.inner_cmvn is not None:
            config.cmvn_file = _write_cmvn(folder / INNER_CMVN_FILE, self.inner_cmvn)
        for step in config.preprocess_config.process:
            if step["type"] == "cmvn_json" and self.features.cmvn is not None:
                step.clear()
                path = _write_cmvn(folder / CMVN_FILE, self.features.cmvn)
                step.update(type="cmvn_json", cmvn_path=path)
        if with_manifests:
            config.saved_in = str(folder.resolve())
        else:
            config.update(dict.fromkeys(MANIFEST_KEYS, ""))
        write_text(folder / CONFIG_FILE, dump_config(config))

    def decode_settings(self, decode_cfg: Path | None = None, **flags: Any) -> DecodeSettings:
        """Each setting from the first of: a flag that is not None, `decode_cfg`, the model."""
        files = [] if decode_cfg is None else [read_decode_config(decode_cfg)]
        if self.config.unit_type == "char" and _is_mostly_han(self.tokenizer.tokens):
            files.insert(0, {"error_rate_type": "cer"} | under_our_names(self.config.decode))
        return settings_for(self.config, *files, **flags)


def read_decode_config(path: Path) -> dict[str, Any]:
    values = under_our_names(read_yaml(path))
    build(DecodeSettings, values, str(path))
    return values


def _tokenizer(config: CfgNode) -> Tokenizer:
    """`vocab_filepath` names a file or, as in PaddleSpeech's releases, lists the tokens."""
    vocabulary, prefix = config.vocab_filepath, config.spm_model_prefix
    spm_model = Path(f"{prefix}.model") if prefix and config.unit_type == "spm" else None
    if not vocabulary:
        raise UserError("the config has no vocab_filepath; set it, or pass --data")
    if isinstance(vocabulary, str):
        return Tokenizer.load(config.unit_type, Path(vocabulary), spm_model)
    tokens = [SPACE if each == " " else unicodedata.normalize("NFC", each) for each in vocabulary]
    if tokens[0] != BLANK or EOS not in tokens or not all(map(ONE_TOKEN.fullmatch, tokens)):
        raise UserError(f"vocab_filepath must list {BLANK} first, {EOS}, and no token with a space")
    return Tokenizer(config.unit_type, tokens, spm_model.read_bytes() if spm_model else None)


def _is_mostly_han(tokens: list[str]) -> bool:
    return 2 * sum("\u3400" <= token <= "\u9fff" for token in tokens) > len(tokens)


def _write_cmvn(path: Path, cmvn: Cmvn) -> str:
    write_text(path, json.dumps(cmvn.to_stats()))
    return path.name
