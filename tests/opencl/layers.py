"""Layers with random weights, for the tests of each target's kernels."""

import numpy as np

from tests.model_builder import ModelBuilder, constant, tensor

TYPES = ["float32", "int8", "uint8"]
ZERO_POINTS = {"int8": -7, "uint8": 131, "int16": 0}


class Layers:
    """Builds layers with random weights, whose outputs spread over their type."""

    def __init__(self, dtype):
        self.model, self.dtype, self.rng = ModelBuilder(), dtype, np.random.default_rng(1)
        self.scale = 2**-12 if dtype == "int16" else 2**-5

    def _fields(self, factor=1.0):
        if self.dtype == "float32":
            return {}
        return {"scale": self.scale * factor, "zero_point": ZERO_POINTS[self.dtype]}

    def input(self, *shape):
        return self.model.input(shape, self.dtype, **self._fields())

    def op(self, op, inputs, **options):
        return self.model.op(op, inputs, tensor(dtype=self.dtype, **self._fields(1.1)), **options)

    def weights(self, source, shape, axis, values=None):
        filters, depth = shape[axis], np.prod(shape) / shape[axis]
        values = self.rng.integers(-127, 128, shape) if values is None else np.broadcast_to(values, shape)
        scales = self.rng.uniform(0.5, 1, filters) / (100 * depth**0.5)
        bias = self.rng.integers(-2000, 2000, filters)
        if self.dtype == "float32":
            return [
                constant((values * scales[0]).astype(np.float32)),
                constant((bias / 2000).astype(np.float32)),
            ]
        if self.dtype == "uint8":
            scales = scales[0]
            weights = constant((values + 128).astype(np.uint8), scale=scales, zero_point=120)
        else:
            weights = constant(values.astype(np.int8), scale=scales, axis=axis)
        bias_type = np.int64 if self.dtype == "int16" else np.int32
        return [weights, constant(bias.astype(bias_type), scale=scales * source.scale)]

    def conv(self, source, shape, stride=1, dilation=1, padding="SAME", values=None, **options):
        """`shape` is that of the weights."""
        inputs = [source, *self.weights(source, shape, 0, values)]
        return self.op("CONV_2D", inputs, padding=padding, **sliding(stride, dilation), **options)

    def depthwise(self, source, shape, stride=1, dilation=1, padding="SAME", **options):
        inputs = [source, *self.weights(source, (1, *shape), 3)]
        return self.op("DEPTHWISE_CONV_2D", inputs, padding=padding, **sliding(stride, dilation), **options)

    def pool(self, op, source, size, stride, padding="SAME"):
        options = {"filter_height": size, "filter_width": size, "stride_h": stride, "stride_w": stride}
        return self.model.op(op, [source], padding=padding, **options)


def sliding(stride, dilation):
    return {
        "stride_h": stride,
        "stride_w": stride,
        "dilation_h_factor": dilation,
        "dilation_w_factor": dilation,
    }


def block(layers, source, channels, expanded, taps=3, stride=1):
    wide = layers.conv(source, (expanded, 1, 1, channels), fused_activation_function="RELU6")
    wide = layers.depthwise(wide, (taps, taps, expanded), stride, fused_activation_function="RELU6")
    return layers.conv(wide, (channels, 1, 1, expanded))
