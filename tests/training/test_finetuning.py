import shutil

import numpy as np

from paddle_u2.cli.main import main
from paddle_u2.models.sources import open_model


def finetune(recipe, source, output, *flags, **opts):
    flags = ("--config", "finetune", "--init_model", source, *flags)
    recipe.train(output, *flags, n_epoch=1, **opts)
    return open_model(output)


def test_shared_tokens_keep_their_rows_and_frozen_parts_stay(recipe, trained, tmp_path, capsys):
    data = recipe.prepare(tmp_path, recipe.splits["train"][30:45])
    frozen = "[ctc, encoder.embed, decoder.left_decoder.embed]"
    old = open_model(trained)
    new = finetune(recipe, trained, tmp_path / "exp", "--data", data, frozen_parts=frozen)
    before, after = old.read_weights(), new.read_weights()

    shared = set(old.tokenizer.tokens) & set(new.tokenizer.tokens)
    assert shared < set(new.tokenizer.tokens)
    assert f"{len(shared)} of {len(new.tokenizer)} tokens keep" in capsys.readouterr().err
    rows, new_rows = ([each.tokenizer.tokens.index(t) for t in shared] for each in (old, new))
    head, table = "ctc.ctc_lo.weight", "decoder.left_decoder.embed.0.weight"
    np.testing.assert_array_equal(after[head][:, new_rows], before[head][:, rows])
    np.testing.assert_array_equal(after[table][new_rows], before[table][rows])
    encoder = [name for name in before if name.startswith("encoder.")]
    unchanged = {name for name in encoder if np.array_equal(before[name], after[name])}
    assert unchanged == {name for name in encoder if name.startswith("encoder.embed.")}
    assert new.features == old.features


def test_a_bare_checkpoint_is_described_by_the_config_as_in_paddlespeech(recipe, trained, tmp_path):
    shutil.copy(trained / "model.pdparams", tmp_path / "7.pdparams")
    flags = ["--config", trained / "model.yaml", "--checkpoint_path", tmp_path / "7"]
    weights = recipe.train(tmp_path / "exp", *flags, n_epoch=1, **{"optim_conf.lr": 0})
    np.testing.assert_equal(weights, open_model(trained).read_weights())


def test_from_a_wenet_model(recipe, shared, tmp_path):
    source = open_model(shared / "reference" / "wenet-an4")
    new = finetune(recipe, source.weights.parent, tmp_path, frozen_parts="[encoder]")
    before, after = source.read_weights(), new.read_weights()
    encoder = [name for name in after if name.startswith("encoder.")]
    assert new.config.encoder_conf.layer_norm_eps == 1e-5
    assert "encoder.global_cmvn.mean" in encoder
    np.testing.assert_equal([after[name] for name in encoder], [before[name] for name in encoder])
    assert new.features == source.features


def test_a_translation_model_starts_from_a_recognisers_encoder(recipe, trained, tmp_path, capsys):
    assert main(["prepare", "demo", "--output", str(tmp_path / "data")]) == 0
    few = tmp_path / "data" / "manifest.dev"
    opts = {"model_conf.asr_weight": 0.5, "train_manifest": few}
    new = finetune(recipe, trained, tmp_path / "exp", "--data", tmp_path / "data", **opts)
    [report] = [line for line in capsys.readouterr().err.splitlines() if line.startswith("New: ")]
    assert {part.split(".")[0] for part in report[5:].split(", ")} == {"st_decoder"}
    assert "st_decoder.embed.0.weight" in new.read_weights()


def test_mistakes_are_named(recipe, trained, tmp_path, capsys):
    for key, value, message in [
        ("frozen_parts", "[encoders]", "did you mean 'encoder'"),
        ("encoder_conf.output_size", 32, "has another encoder"),
        ("encoder_conf.num_blocks", 2, "encoder.encoders.1"),
        ("encoder_conf.pos_enc_layer_type", "abs_pos", "has another encoder"),
    ]:
        assert main(recipe.words(tmp_path / key, "--init_model", trained, **{key: value})) == 2
        assert message in capsys.readouterr().err
