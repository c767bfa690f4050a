import subprocess
import sys
from dataclasses import replace

import pytest
import yaml

from paddle_u2.cli.main import main
from paddle_u2.data.corpora.demo import read_demo
from paddle_u2.data.manifest import write_manifest
from paddle_u2.models.checkpoints import read_weights

BLOCKS = {"attention_heads": 2, "linear_units": 16, "num_blocks": 1}
CONFIG = {
    "encoder": "conformer",
    "encoder_conf": {
        **BLOCKS,
        "output_size": 16,
        "input_layer_conf": {"channels": 2},
        "causal": True,
        "cnn_module_norm": "layer_norm",
        "use_dynamic_chunk": True,
    },
    "decoder": "bitransformer",
    "decoder_conf": {**BLOCKS, "r_num_blocks": 1},
    "model_conf": {"reverse_weight": 0.3, "init_type": "kaiming_uniform"},
    "preprocess_config": {
        "process": [
            {"type": "fbank_kaldi"},
            {"type": "cmvn_json", "cmvn_path": "replaced by --data"},
            {"type": "time_mask", "T": 10},
        ]
    },
    "speed_perturb": [0.9, 1.0],
    "batch_size": 3,
    "n_epoch": 3,
    "log_interval": 2,
    "optim": "muon",
    "optim_conf": {"lr": 0.01},
    "scheduler_conf": {"warmup_steps": 5},
}


class Recipe:
    """A tiny model on 21 demo utterances: 7 batches an epoch, which two workers cannot halve."""

    def __init__(self, folder):
        self.splits = read_demo(folder / "demo")
        self.data = self.prepare(folder, self.splits["train"][:21])
        self.config = folder / "tiny.yaml"
        self.config.write_text(yaml.safe_dump(CONFIG))

    def prepare(self, folder, train, *flags):
        (folder / "lists").mkdir()
        for split, utterances in (("train", train), ("dev", train[:4]), ("test", train[:2])):
            rows = [replace(each, id=f"{split}-{each.id}", translation=None) for each in utterances]
            write_manifest(folder / "lists" / f"manifest.{split}", rows)
        words = ["prepare", folder / "lists", "--output", folder / "data", "--unit_type", "word"]
        assert main([*map(str, words), *flags]) == 0
        return folder / "data"

    def words(self, output, *flags, **opts):
        words = ["train", "--config", self.config, "--data", self.data, "--output", output]
        words += [word for key, value in opts.items() for word in ("--opts", key, value)]
        return list(map(str, [*words, "--num_threads", 1, *flags]))

    def train(self, output, *flags, **opts):
        assert main(self.words(output, *flags, **opts)) == 0
        return read_weights(output / "model.pdparams")

    def start(self, output, *flags, **opts):
        command = [sys.executable, "-m", "paddle_u2", *self.words(output, *flags, **opts)]
        return subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, cwd=output.parent, start_new_session=True
        )


@pytest.fixture(scope="session")
def recipe(tmp_path_factory):
    return Recipe(tmp_path_factory.mktemp("recipe"))


@pytest.fixture(scope="session")
def trained(recipe, tmp_path_factory):
    recipe.train(folder := tmp_path_factory.mktemp("trained") / "exp")
    return folder
