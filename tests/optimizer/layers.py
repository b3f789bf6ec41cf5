"""Short ways to add common layers to a model."""

import numpy as np

from tests.model_builder import constant, tensor

NHWC, NCHW = [0, 2, 3, 1], [0, 3, 1, 2]
INT8 = {"dtype": "int8", "scale": 0.05, "zero_point": 7}


def floats(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(np.float32)


def convolution(model, x, channels, taps=3, *, output=None, depthwise=False, padding="VALID", **options):
    """It keeps the number of channels. Its weights are int8 where `x` is."""
    values = floats(1 if depthwise else channels, taps, taps, channels) / taps
    if x.dtype == "int8":
        operands = [
            constant((values * 40).clip(-127, 127).astype(np.int8), scale=0.004),
            constant(np.arange(channels, dtype=np.int32), scale=x.scale * 0.004),
        ]
    else:
        operands = [values, floats(channels)]
    if depthwise:
        options["depth_multiplier"] = 1
    op = "DEPTHWISE_CONV_2D" if depthwise else "CONV_2D"
    return model.op(op, [x, *operands], output, padding=padding, **options)


def transpose(model, x, order):
    return model.op("TRANSPOSE", [x, list(order)])


def torch_convolution(model, x, channels, taps=1, **options):
    """As PyTorch's converter writes it: NCHW outside, NHWC inside."""
    return transpose(model, convolution(model, transpose(model, x, NHWC), channels, taps, **options), NCHW)


def cast(model, x, dtype):
    return model.op("CAST", [x], tensor(dtype=dtype))
