"""The conformer's convolution module, on [batch, time, channels] throughout."""

import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F

from paddle_u2.errors import UserError
from paddle_u2.filter_analysis import FilterProperties
from paddle_u2.nn import ops
from paddle_u2.nn.feed_forward import ACTIVATIONS


class Pointwise(nn.Conv1D):
    """A convolution of size 1: stored as one, run as a matrix product."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        return ops.active.linear(x, self.weight.squeeze(-1).transpose([1, 0]), self.bias)


class MaskedBatchNorm(nn.BatchNorm1D):
    """Batch normalisation whose statistics leave out padding."""

    def forward(self, x: Tensor, valid: Tensor | None) -> Tensor:
        mean, variance = self._mean, self._variance
        if self.training:
            share = paddle.ones_like(x[:, :, :1]) if valid is None else valid
            share = share / share.sum()
            mean = (x * share).sum([0, 1])
            variance = ((x - mean).square() * share).sum([0, 1])
            for running, seen in ((self._mean, mean), (self._variance, variance)):
                updated = paddle.lerp(seen.detach(), running, self._momentum)
                # Training skips a step that is not finite, and so must these.
                running.set_value(paddle.where(updated.isfinite(), updated, running))
        gain = self.weight / (variance + self._epsilon).sqrt()
        return x * gain + (self.bias - mean * gain)


class ConvolutionModule(nn.Layer):
    def __init__(self, width: int, kernel: int, activation: str, norm: str, causal: bool) -> None:
        super().__init__()
        if not (causal or kernel % 2):
            raise UserError(f"cnn_module_kernel {kernel} must be odd, unless causal is true")
        self.causal = causal
        self.padding = FilterProperties(kernel, causal=causal).get_convolution_padding()
        self.pointwise_conv1 = Pointwise(width, 2 * width)
        self.depthwise_conv = nn.Conv1D(width, width, kernel, groups=width)
        self.norm = MaskedBatchNorm(width) if norm == "batch_norm" else ops.LayerNorm(width)
        self.activation = ACTIVATIONS[activation]()
        self.pointwise_conv2 = Pointwise(width, width)

    def forward(
        self, x: Tensor, valid: Tensor | None, history: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """Returns the output and, when given a history [batch, kernel - 1, width], the next one."""
        weight, bias = self.depthwise_conv.weight, self.depthwise_conv.bias
        x = F.glu(self.pointwise_conv1(x))
        if self.causal:
            # Causal U2 pads before the first pointwise layer, so its filter sees GLU(bias) there.
            # Measuring x from that value lets zeros be the padding, and an empty history.
            rest = F.glu(self.pointwise_conv1.bias)
            x, bias = x - rest, bias + weight.sum([1, 2]) * rest
        elif valid is not None:
            x = x * valid
        if history is not None:
            x = paddle.concat([history, x], axis=1)
            history = x[:, -self.padding :]
        elif self.padding:
            x = F.pad(x, [0, 0, self.padding, 0 if self.causal else self.padding, 0, 0])
        x = ops.active.depthwise_conv(x, weight, bias)
        x = self.norm(x, valid) if isinstance(self.norm, MaskedBatchNorm) else self.norm(x)
        return self.pointwise_conv2(self.activation(x)), history
