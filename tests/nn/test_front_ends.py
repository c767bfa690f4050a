"""The derived receptive field against the one found by perturbing inputs."""

import numpy as np
import paddle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from paddle import nn

from paddle_u2 import U2Model, UserError
from paddle_u2.arrays import pad
from paddle_u2.config.options import Registry
from paddle_u2.nn.front_ends import FRONT_ENDS, FrontEnd
from tests.random_models import BINS, encode_whole, make_config, noise, random_model


class Temporal(FrontEnd):
    """A user's front end, which says nothing of its rate or context."""

    def __init__(self, input_size, width, dropout_rate, layer_norm_eps, layers, pool=1):
        super().__init__()
        sizes = [input_size] + [width] * len(layers)
        stack = [
            nn.Conv1D(size, width, kernel, stride, [left, right], dilation)
            for size, (kernel, stride, dilation, left, right) in zip(sizes, layers, strict=False)
        ]
        self.stack = nn.Sequential(*stack, nn.AvgPool1D(pool))

    def forward(self, x):
        return self.stack(x.transpose([0, 2, 1])).transpose([0, 2, 1])


@pytest.fixture(scope="module", autouse=True)
def plugin():
    with pytest.MonkeyPatch.context() as patch:  # so that no other test sees a plugin
        patch.setattr(FRONT_ENDS, "_factories", dict(FRONT_ENDS._factories))
        patch.setattr(Registry, "has_plugins", False)
        FRONT_ENDS.register("temporal")(Temporal)
        yield


def with_front_end(name, **options):
    return make_config(input_layer=name, input_layer_conf=options, num_blocks=1)


@paddle.no_grad()
def check_by_perturbing(config):
    encoder = U2Model.from_config(config).encoder
    for parameter in encoder.embed.parameters():  # positive, so that no ReLU hides a change
        parameter.set_value(parameter.abs() + 0.01)
    derived = encoder.front_end
    # An output that is clear of both ends.
    output = derived.left_padding // derived.stride + 1
    frames = derived.input_length(output + 2) + 1
    inputs = np.zeros((frames + 1, frames, BINS), np.float32)
    inputs[np.arange(frames), np.arange(frames)] = 1000
    outputs = encoder.subsample(paddle.to_tensor(inputs)).numpy()
    assert outputs.shape[1] == derived.output_length(frames)
    changed = ~np.isclose(outputs[:-1], outputs[-1], rtol=1e-4, atol=1e-5).all(axis=2)
    for number in (output, output + 1):
        read = np.flatnonzero(changed[:, number])
        assert read[0] == number * derived.stride - derived.left_padding
        assert read[-1] == number * derived.stride + derived.right_context
        assert not ((read - read[0]) % derived.dilation).any()


@pytest.mark.parametrize("name", ["linear", "conv2d", "conv2d6", "conv2d8"])
def test_built_in_front_ends(name):
    check_by_perturbing(with_front_end(name))


@given(st.lists(st.tuples(st.integers(1, 5), st.integers(1, 3)), min_size=1, max_size=2))
def test_kernels_and_strides_from_the_yaml(layers):
    kernels, strides = map(list, zip(*layers, strict=True))
    check_by_perturbing(with_front_end("conv2d", kernels=kernels, strides=strides, channels=3))


def up_to(*limits):
    return st.tuples(*(st.integers(*limit) for limit in limits)).map(list)


@given(
    st.lists(up_to((1, 4), (1, 2), (1, 3), (0, 3), (0, 3)), min_size=1, max_size=3), st.booleans()
)
def test_a_users_padded_and_dilated_front_end(layers, pools):
    check_by_perturbing(with_front_end("temporal", layers=layers, pool=1 + pools))


@pytest.mark.parametrize("padding", [(2, 2), (4, 0)])
def test_a_padded_front_end_ignores_batch_mates_and_refuses_to_stream(padding):
    model = random_model(with_front_end("temporal", layers=[[3, 2, 2, *padding]] * 2))
    rows = [noise(frames, BINS) for frames in (30, 9, 17)]
    hidden, lengths = model.encoder(*map(paddle.to_tensor, pad(rows)))
    for row, together, length in zip(rows, hidden.numpy(), lengths.tolist(), strict=True):
        np.testing.assert_allclose(together[:length], encode_whole(model, row), atol=1e-4)
    with pytest.raises(UserError, match="'temporal' pads along time"):
        model.forward_encoder_chunk(paddle.to_tensor(rows[0][None]), 0, -1)


class Pairs(FrontEnd):
    def __init__(self, input_size, width):
        super().__init__()
        self.out = nn.Linear(input_size, width)

    def forward(self, x):
        return self.out(x[:, ::2])


class Centred(Pairs):
    def forward(self, x):
        return self.out(x - x.mean(1, keepdim=True))


def test_a_front_end_that_belies_its_filter_is_found_out(monkeypatch):
    monkeypatch.setitem(FRONT_ENDS._factories, "pairs", Pairs)
    monkeypatch.setitem(FRONT_ENDS._factories, "centred", Centred)
    with pytest.raises(UserError, match=r"Pairs makes \[1, 3, 16\] of 6.*get_filter_properties"):
        random_model(with_front_end("pairs"))
    model = random_model(with_front_end("centred"))
    assert "reads beyond its window" in model.spec().streaming_obstacle
    rows = [noise(frames, BINS) + 1 for frames in (30, 9)]
    hidden, _ = model.encoder(*map(paddle.to_tensor, pad(rows)))
    np.testing.assert_allclose(hidden[1, :9].numpy(), encode_whole(model, rows[1]), atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernels": [3]}, "as many kernels as strides"),
        ({"kernels": [3, 0]}, "all positive"),
        ({"kernels": [9, 9]}, "20 feature bins are too few"),
        ({"kernel": [3, 3]}, "did you mean 'kernels'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(UserError, match=message):
        U2Model.from_config(with_front_end("conv2d", **options))
