import os
import pickle

import numpy as np
import paddle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from paddle_u2 import U2Model, UserError
from paddle_u2.cli.main import main
from paddle_u2.models.checkpoints import read_weights, write_weights
from paddle_u2.models.sources import open_model
from tests.random_models import make_config, save_model


@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_reads_what_paddle_saves(tmp_path, protocol):
    layer = paddle.nn.Linear(3, 2)
    paddle.save(layer.state_dict(), str(tmp_path / "a"), protocol=protocol)
    weights = read_weights(tmp_path / "a")
    assert list(weights) == ["weight", "bias"]
    np.testing.assert_array_equal(weights["weight"], layer.weight.numpy())


def test_a_checkpoint_cannot_run_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "a").write_bytes(pickle.dumps({"weight": MakesAFolder()}))
    with pytest.raises(UserError, match="mkdir"):
        read_weights(tmp_path / "a")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@given(
    array=hnp.arrays(
        hnp.floating_dtypes(sizes=(16, 32, 64)) | hnp.integer_dtypes(),
        hnp.array_shapes(min_dims=0, max_side=3),
    )
)
def test_reads_what_pickle_would(tmp_path_factory, protocol, array):
    arrays = {"plain": array, "again": array, "transposed": array.T, "named": ("w_0", array)}
    path = tmp_path_factory.mktemp("pickle") / "a"
    path.write_bytes(pickle.dumps(arrays, protocol))
    np.testing.assert_equal(read_weights(path), arrays | {"named": array})


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\x80\x02}r\xff\xff\xff\x7fN.", "no dict"),  # pickle.load fills 32 GB for its memo
        (b"\x80\x02})" + b"\x85" * 300_000 + b"Ns.", "not text"),  # and crashes on this key
        (b"\x80\x02cthis\nd\n.", "asks to run this.d"),
        (b"\x80\x02" + b"N" * 1_100_000, "more than"),
        (pickle.dumps({"w": np.array([{}])}), "w is not an array of numbers"),
        (pickle.dumps(dict.fromkeys(map(str, range(99)), np.ones(999))), "times its size"),
    ],
    ids=["memo", "deep", "import", "long", "objects", "repeated"],
)
def test_what_would_harm_an_unpickler_is_refused(tmp_path, data, cause):
    (tmp_path / "a").write_bytes(data)
    with pytest.raises(UserError, match=cause):
        read_weights(tmp_path / "a")


def test_an_optimisers_file_and_weights_that_are_not_finite_are_named(tmp_path):
    model = save_model(make_config(), tmp_path / "exp")
    (tmp_path / "exp" / "3.pdopt").write_bytes(pickle.dumps({"LR_Scheduler": {"last_epoch": 3}}))
    with pytest.raises(UserError, match=r"optimiser; give the \.pdparams"):
        U2Model.from_pretrained(tmp_path / "exp" / "3.pdopt")
    weights = model.weights()
    weights["ctc.ctc_lo.bias"][0] = np.nan
    with pytest.raises(UserError, match=r"ctc_lo\.bias is not finite"):
        model.load_weights(weights)


@given(length=st.integers(0, 150))
def test_a_cut_off_checkpoint_is_named(tmp_path_factory, length):
    path = tmp_path_factory.mktemp("cut") / "a.pdparams"
    write_weights(path, {"weight": np.ones(40, np.float32)})
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(UserError, match=r"a\.pdparams"):
        read_weights(path)


def write_epochs(folder, losses):
    for epoch, loss in enumerate(losses):
        write_weights(folder / f"{epoch}.pdparams", {"w": np.float32([epoch])})
        facts = f'{{"epoch": {epoch}, "step": 1, "val_loss": {loss}}}'
        (folder / f"{epoch}.json").write_text(facts)


@pytest.mark.parametrize(
    ("flags", "mean"), [([], 2.5), (["--val_best"], 1.0), (["--val_best", "--min_epoch", "1"], 2.5)]
)
def test_average(tmp_path, flags, mean):
    write_epochs(tmp_path, [1.0, "NaN", 2.0, 3.0])
    assert main(["average", "--ckpt_dir", str(tmp_path), "--num", "2", *flags]) == 0
    assert read_weights(tmp_path / "avg_2.pdparams")["w"] == mean


def test_average_refuses_too_few_and_its_own_input(tmp_path, capsys):
    write_epochs(tmp_path, [1.0, 2.0])
    command = ["average", "--ckpt_dir", str(tmp_path), "--num"]
    assert main([*command, "3"]) == 2
    assert main([*command, "2", "--dst_model", str(tmp_path / "1")]) == 2
    assert "one of the checkpoints" in capsys.readouterr().err


def test_average_replaces_an_older_mean_and_no_other_model(tmp_path):
    write_epochs(tmp_path, [1.0, 2.0])
    for name in ("mine.pdparams", "model.pdparams", "model.avg.json"):
        (tmp_path / name).write_text("kept")
    command = ["average", "--ckpt_dir", str(tmp_path), "--num", "2", "--dst_model"]
    names = ["mean", "mean", "mine", "model"]
    assert [main([*command, str(tmp_path / name)]) for name in names] == [0, 0, 2, 2]
    assert {(tmp_path / f"{name}.pdparams").read_text() for name in names[2:]} == {"kept"}


def test_a_folder_means_its_best_weights(tmp_path):
    save_model(make_config(), folder := tmp_path / "exp")
    write_epochs(checkpoints := folder / "checkpoints", [2.0, 1.0, 3.0])
    assert open_model(folder).weights.name == "model.pdparams"
    (checkpoints / "2").mkdir()  # as PaddleSpeech makes for the results of that checkpoint
    assert open_model(checkpoints / "2").weights.name == "2.pdparams"
    (folder / "model.pdparams").unlink()
    assert open_model(folder).weights.name == "1.pdparams"
    for name in ("avg_1", "avg_2"):
        (checkpoints / f"{name}.pdparams").touch()
    with pytest.raises(UserError, match="several checkpoints"):
        open_model(folder)


def test_info(reference_model, capsys):
    assert main(["info", "--model", str(reference_model)]) == 0
    rows = {line[:22].strip(): line[22:] for line in capsys.readouterr().out.splitlines()}
    assert rows["receptive field"] == "7 feature frames, 85 ms"
    assert rows["latency at chunk 16"] == "685 ms"
