"""Front ends: from feature frames to the encoder's width and frame rate."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import paddle
from paddle import Tensor, nn

from paddle_u2.config.options import Registry
from paddle_u2.errors import UserError
from paddle_u2.filter_analysis import FilterProperties, stack_filter_properties
from paddle_u2.nn import ops

MAX_CHANNELS = 8192


class FrontEnd(nn.Layer):
    """Maps [batch, frames, input_size] to [batch, fewer frames, width].

    A subclass may take `input_size`, `width`, `dropout_rate` and `layer_norm_eps`, and whatever
    `input_layer_conf` may set.
    """

    def get_filter_properties(self) -> FilterProperties:
        """Read from the convolutions and poolings, in the order in which they were added.

        Time is taken to be their first spatial axis. Override this if that is not so.
        """
        found = (_time_filter(layer) for layer in self.sublayers())
        return stack_filter_properties(each for each in found if each is not None)

    @paddle.no_grad()
    def keeps_to_its_window(self, input_size: int, width: int) -> bool:
        """Tries a user's layer on noise, and refuses it if its filter gives other shapes."""
        time = self.get_filter_properties()
        longest = time.input_length(6) + time.stride
        x = paddle.to_tensor(
            np.random.default_rng(0).standard_normal((1, longest, input_size), "f")
        )
        self.eval()
        for frames in range(longest - time.stride, longest + 1):
            whole, wanted = self(x[:, :frames]), [1, time.output_length(frames), width]
            if list(whole.shape) != wanted:
                raise UserError(
                    f"{type(self).__name__} makes {list(whole.shape)} of {frames} frames, not "
                    f"{wanted}; if it reshapes or pads time itself, give it a get_filter_properties"
                )
        part = self(x[:, 2 * time.stride :][:, : time.input_length(2)])
        self.train()
        return not time.is_padded and np.allclose(part.numpy(), whole[:, 2:4].numpy(), 1e-3, 1e-4)


def _time_filter(layer: nn.Layer) -> FilterProperties | None:
    if isinstance(layer, nn.Conv1D | nn.Conv2D):
        kernel, stride, padding = layer._kernel_size, layer._stride, layer._padding
        dilation = layer._dilation[0]
    elif isinstance(layer, nn.AvgPool1D | nn.MaxPool1D | nn.AvgPool2D | nn.MaxPool2D):
        kernel = getattr(layer, "kernel_size", None) or layer.ksize
        stride, padding, dilation = layer.stride or kernel, layer.padding, 1
    else:
        return None
    if isinstance(padding, str):
        raise UserError(f"give the padding of {type(layer).__name__} in numbers, not '{padding}'")
    axes = 1 if isinstance(layer, nn.Conv1D | nn.AvgPool1D | nn.MaxPool1D) else 2
    kernel, stride, padding = ([v] if isinstance(v, int) else v for v in (kernel, stride, padding))
    # Paddle takes one number, one an axis, or two an axis.
    left, right = padding[:2] if len(padding) == 2 * axes else (padding[0], padding[0])
    causal = left > 0 and right == 0 and left == (kernel[0] - 1) * dilation
    return FilterProperties(kernel[0], stride[0], dilation, causal, left, right)


class LinearFrontEnd(FrontEnd):
    def __init__(
        self,
        input_size: int,
        width: int,
        dropout_rate: float,
        layer_norm_eps: float,
        relu: bool = True,  # WeNet has none
    ) -> None:
        super().__init__()
        self.out = nn.Sequential(
            ops.Linear(input_size, width),
            ops.LayerNorm(width, layer_norm_eps),
            ops.Dropout(dropout_rate),
            nn.ReLU() if relu else nn.Identity(),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.out(x)


class Conv2dFrontEnd(FrontEnd):
    """Unpadded square convolutions over time and frequency, each followed by ReLU."""

    def __init__(
        self,
        projection_name: str,
        input_size: int,
        width: int,
        dropout_rate: float,
        layer_norm_eps: float,
        kernels: Sequence[int],
        strides: Sequence[int],
        channels: int | None = None,
    ) -> None:
        super().__init__()
        self.channels = width if channels is None else channels
        if not 1 <= self.channels <= MAX_CHANNELS:
            raise UserError(f"input_layer_conf: channels must be 1 to {MAX_CHANNELS}")
        if len(kernels) != len(strides) or min([*kernels, *strides], default=0) < 1:
            raise UserError("input_layer_conf needs as many kernels as strides, all positive")
        window = stack_filter_properties(map(FilterProperties, kernels, strides))
        self.bins = window.output_length(input_size)
        if not self.bins or max(strides) > input_size:
            raise UserError(f"{input_size} feature bins are too few for these kernels and strides")
        layers: list[nn.Layer] = []
        for kernel, stride in zip(kernels, strides, strict=True):
            inputs = self.channels if layers else 1
            layers += [nn.Conv2D(inputs, self.channels, kernel, stride), nn.ReLU()]
        self.conv = nn.Sequential(*layers)
        # Checkpoints call this layer `out.0` after conv2d, and `linear` after the others.
        projection = nn.Linear(self.channels * self.bins, width)
        wrapped = nn.Sequential(projection) if projection_name == "out" else projection
        self.add_sublayer(projection_name, wrapped)

    def forward(self, x: Tensor) -> Tensor:
        x = x.unsqueeze(-1)
        for layer in list(self.conv)[::2]:
            x = ops.active.conv2d_relu(x, layer.weight, layer.bias, layer._stride)
        # The stored rows are channel-major. Reordering them is cheaper than reordering x.
        projection = self.sublayers()[-1]
        rows = self.bins * self.channels
        weight = projection.weight.reshape([1, self.channels, self.bins, -1])
        weight = ops.active.swap_heads(weight).reshape([rows, -1])
        return ops.active.linear(x.reshape([0, 0, rows]), weight, projection.bias)


FRONT_ENDS: Registry[FrontEnd] = Registry(
    "input_layer",
    linear=LinearFrontEnd,
    conv2d=partial(Conv2dFrontEnd, "out", kernels=(3, 3), strides=(2, 2)),
    conv2d6=partial(Conv2dFrontEnd, "linear", kernels=(3, 5), strides=(2, 3)),
    conv2d8=partial(Conv2dFrontEnd, "linear", kernels=(3, 3, 3), strides=(2, 2, 2)),
)
