import json
import os
import random
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest

from paddle_u2 import U2Model
from paddle_u2.cli.main import main
from paddle_u2.config.loading import load_config
from paddle_u2.data.features import load_features
from paddle_u2.data.manifest import read_manifest
from paddle_u2.models.checkpoints import read_weights, write_weights
from paddle_u2.models.sources import open_model


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def records(folder):
    return list(map(json.loads, (folder / "log.jsonl").read_text().splitlines()))


def wait_for_a_new_state(folder, process):
    state = folder / "checkpoints" / "resume.state"
    before = state.exists() and state.stat().st_mtime_ns
    while process.poll() is None and before == (state.exists() and state.stat().st_mtime_ns):
        time.sleep(0.002)


def test_a_run_learns_and_shows_it(trained):
    epochs = [each for each in records(trained) if "val_loss" in each]
    assert [each["step"] for each in epochs] == [7, 14, 21]
    assert epochs[-1]["val_loss"] < epochs[0]["val_loss"]
    assert {"val_ctc", "val_accuracy", "val_error_rate", "train_attention"} <= epochs[0].keys()
    assert records(trained)[0]["throughput"] > 0
    assert (trained / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert b"val_error_rate" in next((trained / "tensorboard").iterdir()).read_bytes()
    assert set(load_config(trained / "model.yaml").decode) == {"ctc_weight", "reverse_weight"}


def test_the_folder_can_be_moved_away_from_its_data(recipe, tmp_path):
    shutil.copytree(recipe.data, data := tmp_path / "data")
    weights = recipe.train(tmp_path / "exp", "--data", data, n_epoch=1)
    shutil.rmtree(data)
    model = U2Model.from_pretrained((tmp_path / "exp").rename(tmp_path / "moved"))
    np.testing.assert_equal(model.weights(), weights)


def test_repeating_a_finished_run_changes_nothing(recipe, trained):
    before = snapshot(trained)
    recipe.train(trained)
    assert snapshot(trained) == before


def test_another_model_or_a_foreign_folder_is_refused(recipe, trained, tmp_path, capsys):
    before = snapshot(trained)
    assert main(recipe.words(trained, **{"encoder_conf.num_blocks": 2})) == 2
    assert "another encoder_conf" in capsys.readouterr().err
    assert snapshot(trained) == before
    (tmp_path / "notes.txt").touch()
    assert main(recipe.words(tmp_path)) == 2
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_more_epochs_continue_a_finished_run(recipe, trained, tmp_path):
    recipe.train(tmp_path, n_epoch=1)
    np.testing.assert_equal(recipe.train(tmp_path), read_weights(trained / "model.pdparams"))


def test_a_longer_run_does_not_replace_a_finished_model_by_accident(
    recipe, trained, tmp_path, capsys
):
    before = snapshot(trained)
    for flags, message in [
        (["--opts", "optim_conf.lr", 0.1], "another optim_conf"),
        (["--opts", "train_manifest", recipe.data / "manifest.dev"], "another training set"),
        (["--init_model", trained], "lies in"),
    ]:
        assert main(recipe.words(trained, *flags, n_epoch=9)) == 2
        assert message in capsys.readouterr().err
    assert snapshot(trained) == before


@pytest.mark.parametrize(
    ("state", "message"), [(None, "no resume.state"), ({"w": np.ones(1)}, "damaged")]
)
def test_checkpoints_with_no_state_to_go_on_from_are_kept(
    recipe, trained, tmp_path, capsys, state, message
):
    checkpoints = shutil.copytree(trained, tmp_path / "exp") / "checkpoints"
    for path in (tmp_path / "exp" / "model.pdparams", checkpoints / "resume.state"):
        path.unlink()
    if state:
        write_weights(checkpoints / "resume.state", state)
    before = snapshot(checkpoints)
    assert main(recipe.words(tmp_path / "exp")) == 2
    assert message in capsys.readouterr().err
    assert snapshot(checkpoints) == before


STUCK = """
import pathlib, time
from paddle_u2.training.schedules import SCHEDULES

@SCHEDULES.register("stuck")
def stuck(warmup_steps):
    return lambda now: (pathlib.Path("stuck").touch(), time.sleep(600))
"""


@pytest.mark.parametrize("workers", [1, 2])
def test_a_second_ctrl_c_ends_a_step_that_would_not(recipe, tmp_path, workers):
    (tmp_path / "slow.py").write_text(STUCK)
    process = recipe.start(
        tmp_path / "exp", "--plugin", "slow", "--nproc", workers, scheduler="stuck"
    )
    try:
        while not (tmp_path / "stuck").exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.5)
        os.killpg(process.pid, signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=120)[1]
        assert process.returncode in (130, -signal.SIGINT)
    finally:
        process.kill()


@pytest.mark.parametrize("config", [[], ["--config", "gpu"]])
def test_prepared_data_is_all_that_the_default_configs_need(recipe, tmp_path, config):
    words = ["train", *config, "--data", recipe.data, "--output", tmp_path, "--opts", "n_epoch", 1]
    words += ["--opts", "train_manifest", recipe.data / "manifest.test"]
    assert main(list(map(str, words))) == 0
    assert U2Model.from_pretrained(tmp_path).spec().streaming_obstacle is None


def test_killed_at_random_moments_it_ends_with_the_same_weights(recipe, tmp_path):
    # Saving after every step makes a kill during a write likely.
    opts = {"n_epoch": 8, "checkpoint.save_minutes": 0}
    rng, folder = random.Random(0), tmp_path / "killed"
    for stop in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGKILL):
        process = recipe.start(folder, **opts)
        wait_for_a_new_state(folder, process)
        time.sleep(rng.uniform(0, 0.15))
        process.send_signal(stop)
        said = process.communicate()[1]
        assert process.returncode == (130 if stop == signal.SIGTERM else -stop), said
        assert ("The same command goes on" in said) == (stop == signal.SIGTERM)
    np.testing.assert_equal(recipe.train(folder, **opts), recipe.train(tmp_path / "whole", **opts))
    steps = [[each["step"] for each in records(run)] for run in (folder, tmp_path / "whole")]
    assert steps[0] == steps[1]


def test_an_epoch_that_is_closed_again_after_a_kill_is_logged_once(recipe, tmp_path, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    opts = {"n_epoch": 1, "checkpoint.save_minutes": 0}
    with monkeypatch.context() as patch:
        patch.setattr("paddle_u2.training.experiment.Experiment.save_checkpoint", killed)
        assert main(recipe.words(tmp_path, **opts)) == 130
    before = records(tmp_path)
    assert "val_loss" in before[-1]
    recipe.train(tmp_path, **opts)
    assert records(tmp_path) == before


def test_steps_that_are_not_finite_are_named_and_then_stop_the_run(recipe, tmp_path, capsys):
    assert main(recipe.words(tmp_path, **{"optim_conf.lr": 1e30})) == 2
    said = capsys.readouterr().err
    assert "not finite: train-" in said
    assert "in a row" in said


def test_a_gpu_without_the_gpu_build_gives_the_install_step(recipe, tmp_path, capsys):
    assert main(recipe.words(tmp_path, "--ngpu", 2)) == 2
    assert "paddlepaddle-gpu" in capsys.readouterr().err


def test_paddlespeechs_own_yaml_trains_unchanged(reference_model, tmp_path, capsys):
    rows = (reference_model / "data" / "manifest.dev").read_text().splitlines()[:4]
    few = tmp_path / "few"
    few.write_text("\n".join(rows).replace('"../..', f'"{reference_model}/../..'))
    words = ["train", "--config", reference_model / "model.yaml", "--output", tmp_path / "exp"]
    for key, value in {"n_epoch": 1, "train_manifest": few, "dev_manifest": few}.items():
        words += ["--opts", key, value]
    assert main(list(map(str, words))) == 0
    assert "no effect in paddle_u2: batch_bins" in capsys.readouterr().err
    theirs = read_weights(next(reference_model.rglob("avg_10.pdparams")))
    ours = read_weights(tmp_path / "exp" / "model.pdparams")
    assert set(ours) == {name for name in theirs if "concat_linear" not in name}


@pytest.mark.parametrize("optim", ["adam", "adamw", "momentum"])
def test_every_optimiser_resumes_exactly(recipe, tmp_path, optim):
    recipe.train(tmp_path / "a", optim=optim, n_epoch=1)
    resumed, whole = (recipe.train(tmp_path / name, optim=optim, n_epoch=2) for name in "ab")
    np.testing.assert_equal(resumed, whole)


def test_a_finished_run_does_not_pass_for_another_recipe(recipe, trained, capsys):
    assert main(recipe.words(trained, "--seed", 7, **{"optim_conf.lr": 0.1})) == 2
    assert "another optim_conf, --seed" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("key", "value"), [("decode.beam_sise", 4), ("optim_conf.momentum", 1.5), ("optim_conf.lr", -1)]
)
def test_mistakes_are_named_before_any_training(recipe, tmp_path, capsys, key, value):
    assert main(recipe.words(tmp_path / "exp", **{key: value})) == 2
    assert key.split(".")[1] in capsys.readouterr().err
    assert not (tmp_path / "exp").exists()


def test_another_fbank_gets_its_own_cmvn(recipe, tmp_path):
    fbank = {"type": "fbank_kaldi", "fs": 8000, "n_shift": 80, "win_length": 200, "n_mels": 40}
    process = json.dumps([fbank, {"type": "cmvn_json", "cmvn_path": "replaced"}])
    recipe.train(tmp_path, n_epoch=1, **{"preprocess_config.process": process})
    extractor, rows = open_model(tmp_path).features, read_manifest(recipe.data / "manifest.train")
    features = np.concatenate([load_features(each, extractor) for each in rows])
    np.testing.assert_allclose([features.mean(0), features.std(0) - 1], 0, atol=1e-3)
