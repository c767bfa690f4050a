import os
from pathlib import Path

import paddle_u2.conf
import pytest

from paddle_u2 import U2Model, UserError
from paddle_u2.config.loading import dump_config, load_config
from paddle_u2.config.yaml_files import read_yaml
from paddle_u2.models.bundle import Bundle
from paddle_u2.models.sources import open_model

SHIPPED = Path(paddle_u2.conf.__file__).parent


def written(folder, text, name="train.yaml"):
    (folder / name).parent.mkdir(exist_ok=True, parents=True)
    (folder / name).write_bytes(text.encode())
    return folder / name


def test_a_file_as_windows_saves_it_with_words_for_numbers_and_null(tmp_path):
    text = "\ufeffcmvn_file: None\r\n\r\noptim_conf:\r\n  lr: 1e-3\r\nglobal_grad_clip: 5\r\n"
    config = load_config(written(tmp_path, text))
    assert (config.cmvn_file, config.optim_conf.lr, config.global_grad_clip) == ("", 0.001, 5)


def test_opts_reach_into_sections(tmp_path):
    opts = [("encoder_conf.causal", "True"), ("optim_conf.lr", "2e-3"), ("n_epoch", "3")]
    config = load_config(written(tmp_path, "encoder_conf: {num_blocks: 2}"), opts)
    assert config.encoder_conf == {"num_blocks": 2, "causal": True}
    assert (config.optim_conf.lr, config.n_epoch) == (0.002, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n_epochs: 3", "did you mean 'n_epoch'"),
        ("n_epoch: many", "n_epoch must be of type int"),
        ("batch_size: 0", "batch_size must be above 0"),
        ("unit_type: chars", "did you mean 'char'"),
        ("a: [", "not valid yaml"),
        ("- 1", "expected a yaml map"),
        ("a: !!python/object/apply:os.getcwd []", "not valid yaml"),
        ("a: &a [*a]", "nested too deeply"),
        ("a: !!python/name:os.getcwd", "not valid yaml"),
        ("a: !!python/module:this", "not valid yaml"),
        ("a: " + "[" * 99, "nested too deeply"),
        ("a: &a {<<: [*a, *a]}", "nested too deeply"),
        ("n_epoch: 2020-13-45", "not valid yaml: month"),
        ("n_epoch: 3\r\n\r\nn_epoch: 4", "train.yaml:3: .*'n_epoch' is set on line 1 too"),
        ("optim_conf: {lr: 1, lr: 2}", "'lr' is set on line 1 too"),
        ("optim_conf:\n\tlr: 1", "train.yaml:2: .*spaces, not tabs"),
        ("optim:\xa0adam\nn_epoch: 1", "no-break"),
        ("global_grad_clip: .nan", "global_grad_clip must be"),
        ("vocab_filepath: /dev/zero", "device"),
        ("format_version: 2", "upgrade"),
        ("preprocess_config: nowhere.yaml", "nowhere.yaml"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        load_config(written(tmp_path, text))


@pytest.mark.parametrize(
    ("first", "doubled"),
    [("[1]", "[*a, *a]"), ("{k: 1}", "{<<: [*a, *a]}"), ("x" * 99, "[*a, *a]")],
)
def test_aliases_cannot_blow_up(tmp_path, first, doubled):
    lines = [f"a{n + 1}: &a{n + 1} {doubled.replace('*a', f'*a{n}')}" for n in range(40)]
    with pytest.raises(UserError, match="more than"):
        load_config(written(tmp_path, "\n".join([f"a0: &a0 {first}", *lines])))


def test_a_huge_file_is_refused_unread(tmp_path):
    os.truncate(path := written(tmp_path, ""), 1 << 36)
    with pytest.raises(UserError, match="is it the right file"):
        load_config(path)


def test_tabs_between_words_and_merged_sections(tmp_path):
    text = "n_epoch:\t3\t# few\nencoder_conf: &a {num_blocks: 2}\n"
    text += "decoder_conf: {<<: *a, r_num_blocks: 1}"
    config = load_config(written(tmp_path, text))
    assert (config.n_epoch, config.decoder_conf) == (3, {"num_blocks": 2, "r_num_blocks": 1})


@pytest.mark.parametrize(("typed", "stored"), [("e\u0301", "é"), ("é", "e\u0301")])
def test_a_path_is_found_however_its_accents_are_composed(tmp_path, typed, stored):
    written(tmp_path, "mine", f"{stored}/vocab.txt")
    config = load_config(written(tmp_path, f"vocab_filepath: {typed}/vocab.txt"))
    assert Path(config.vocab_filepath).read_text() == "mine"


def test_a_vocabulary_in_the_yaml_keeps_tokens_that_look_like_values(tmp_path):
    listed = "<blank>, <unk>, no, 007, None, 1e3, null, ' ', e\u0301, <eos>"
    text = f"feat_dim: 20\nvocab_filepath: [{listed}]"
    Bundle.from_config(load_config(written(tmp_path, text))).save(tmp_path / "model")
    (tmp_path / "model" / "model.pdparams").touch()
    tokens = open_model(tmp_path / "model").tokenizer.tokens
    assert tokens[2:] == ["no", "007", "None", "1e3", "null", "<space>", "é", "<eos>"]
    with pytest.raises(UserError, match="<blank> first"):
        Bundle.from_config(load_config(written(tmp_path, text.replace("<blank>, ", ""))))


@pytest.mark.parametrize(
    ("section", "values", "message"),
    [
        ("encoder_conf", {"num_block": 2}, "encoder_conf: .*did you mean 'num_blocks'"),
        ("encoder_conf", {"input_layer": "conv2d7"}, "unknown input_layer"),
        ("encoder_conf", {"num_blocks": 0}, "num_blocks must be 1 to 256"),
        ("encoder_conf", {"attention_heads": 0}, "attention_heads"),
        ("encoder_conf", {"layer_norm_eps": 0.5}, "layer_norm_eps"),
        ("encoder_conf", {"output_size": 10**9}, "output_size must be 1 to"),
        ("encoder_conf", {"dropout_rate": 1.5}, "dropout_rate"),
        ("decoder_conf", {"linear_units": -4}, "linear_units"),
        ("model_conf", {"ctc_wieght": 1}, "did you mean 'ctc_weight'"),
    ],
)
def test_mistakes_within_a_section_are_named(section, values, message):
    with pytest.raises(UserError, match=message):
        U2Model.from_config({"input_dim": 20, "output_dim": 5, section: values})


def test_keys_without_effect_are_listed(reference_model):
    config = load_config(reference_model / "model.yaml")
    assert {"num_workers", "scheduler_conf.lr_decay"} <= set(config.unused_keys)
    assert "batch_size" not in config.unused_keys


def test_paths_of_a_recipe_start_at_its_root(tmp_path):
    vocab = written(tmp_path, "a", "data/vocab.txt")
    written(tmp_path, "process: [{type: cmvn_json, cmvn_path: data/vocab.txt}]", "conf/pre.yaml")
    text = "vocab_filepath: data/vocab.txt\npreprocess_config: conf/pre.yaml"
    config = load_config(written(tmp_path, text, "conf/train.yaml"))
    assert config.vocab_filepath == config.preprocess_config.process[0]["cmvn_path"] == str(vocab)


@pytest.mark.parametrize(
    "name", [path.stem for path in sorted(SHIPPED.glob("*.yaml")) if "n_epoch" in path.read_text()]
)
def test_shipped_configs_load_by_name_and_survive_dumping(name, tmp_path):
    config = load_config(name)
    assert not config.unused_keys
    assert dump_config(load_config(written(tmp_path, dump_config(config)))) == dump_config(config)


def test_from_config_takes_a_yaml_file_or_its_values(reference_model):
    values = read_yaml(reference_model / "model.yaml") | {"input_dim": 80, "output_dim": 100}
    specs = [U2Model.from_config(each).spec() for each in (values, reference_model / "model.yaml")]
    assert specs[0] == specs[1]
