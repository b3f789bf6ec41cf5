"""Quantized layers with scales drawn from wide ranges, on inputs that cover their types.

Many of the factors are simple fractions, or within a float32 step of one. They make ties, so that a
wrong rounding rule or a factor derived in the wrong precision shows.
"""

import numpy as np

from tests.model_builder import ModelBuilder, constant, tensor
from tests.operators.drawing.arithmetic import FIXED_OUTPUTS
from tests.oracle import random_array

COMPARISONS = ["EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "NOT_EQUAL"]


class Cases:
    """A model of independent layers on one type, and the values to run it on."""

    def __init__(self, dtype, seed):
        self.dtype, self.rng = dtype, np.random.default_rng(seed)
        self.bounds = np.iinfo(dtype)
        self.model, self.values = ModelBuilder(), []

    def build(self, ops):
        for op in ops:
            output = LAYERS[op](self, op)
            output.name = op
            self.model.output(output)
        return self.model.build()

    def choice(self, *options):
        return options[self.rng.integers(len(options))]

    def number(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def scale(self, low, high):
        exponent = self.rng.uniform(np.log2(low), np.log2(high))
        return float(np.float32(2.0 ** self.choice(exponent, exponent, round(exponent))))

    def spanning(self, low, high, dtype=None):
        """Quantization whose values span between `low` and `high` in all."""
        bounds = np.iinfo(dtype or self.dtype)
        zero_point = 0 if bounds.bits > 8 else self.number(bounds.min, bounds.max)
        return {"scale": self.scale(low, high) / 2**bounds.bits, "zero_point": zero_point}

    def input(self, shape, span=(0.5, 50), values=None, **fields):
        fields = fields or self.spanning(*span)
        self.values.append(random_array(self.rng, shape, self.dtype) if values is None else values)
        return self.model.input(shape, self.values[-1].dtype.name, **fields)

    def every_value(self, span=(0.5, 50), positive=False):
        fields = self.spanning(*span)
        values = np.arange(fields["zero_point"] if positive else self.bounds.min, self.bounds.max + 1)
        return self.input((1, len(values)), values=values.astype(self.dtype)[np.newaxis], **fields)

    def span(self, spec):
        return spec.scale * 2**self.bounds.bits

    def output(self, op, shape, span):
        if fixed := FIXED_OUTPUTS.get(op, {}).get(self.dtype):
            return tensor(shape, self.dtype, scale=fixed[0], zero_point=fixed[1])
        fields = self.spanning(span / 4, span * 2)
        if self.choice(True, False):
            fields["scale"] = span / 2**self.bounds.bits / self.choice(0.5, 0.75, 1, 1.5)
        return tensor(shape, self.dtype, **fields)

    def like(self, spec, shape):
        return tensor(shape, self.dtype, scale=spec.scale, zero_point=spec.zero_point)

    def activation(self):
        return {"fused_activation_function": self.choice("NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1")}

    def weights(self, x, shape, axis, reach):
        """Weights and a bias. Small values leave few bits to shift away, where rounding twice shows most."""
        per_channel = self.dtype != "uint8" and self.choice(True, False)
        scales = np.float32([self.scale(0.004, 0.02) for _ in range(shape[axis] if per_channel else 1)])
        zero_point = self.number(reach, 255 - reach) if self.dtype == "uint8" else 0
        values = self.rng.integers(-reach, reach, shape, endpoint=True) + zero_point
        dtype = "uint8" if self.dtype == "uint8" else "int8"
        weights = constant(values, dtype, scale=scales, zero_point=zero_point, axis=axis * per_channel)
        bias_type = self.choice("int32", "int64") if self.dtype == "int16" else "int32"
        return weights, constant(self.rng.integers(-999, 999, shape[axis]), bias_type, scale=x.scale * scales)


def unary(cases, op):
    x = cases.every_value(positive=op in ("SQRT", "RSQRT"))
    options = {
        "LEAKY_RELU": {"alpha": cases.choice(0.1, 0.25, 1.5, -0.3)},
        "GELU": {"approximate": cases.choice(True, False)},
    }
    span = 10 if op in ("LOG", "RSQRT", "SQRT", "EXP") else cases.span(x)
    return cases.model.op(op, [x], cases.output(op, x.shape, span), **options.get(op, {}))


def conversion(cases, op):
    x = cases.every_value()
    if op == "DEQUANTIZE":
        return cases.model.op(op, [x], tensor(x.shape))
    dtype = cases.choice("int8", "int16") if cases.dtype != "uint8" else "int8"
    return cases.model.op(op, [x], tensor(x.shape, dtype, **cases.spanning(0.5, 50, dtype)))


def from_floats(cases, op):
    """On every quarter of a step, and beyond both ends."""
    fields = cases.spanning(0.5, 50)
    values = np.float32(np.arange(-1200, 1200) / 4 * fields["scale"])
    x = cases.input(values.shape, values=values, name="floats")
    return cases.model.op("QUANTIZE", [x], tensor(x.shape, cases.dtype, **fields))


def binary(cases, op):
    a, b = cases.input((1, 64, 1)), cases.input((1, 1, 64))
    if op == "DIV":
        divisors = cases.values[-1]
        divisors[divisors == b.zero_point] ^= 1
    if op in COMPARISONS:
        return cases.model.op(op, [a, b], tensor((1, 64, 64), "bool"))
    first, second = cases.span(a), cases.span(b)
    spans = {
        "MUL": first * second / 4,
        "DIV": 8 * first / second,
        "SQUARED_DIFFERENCE": 4 * max(first, second) ** 2,
    }
    output = cases.output(op, (1, 64, 64), spans.get(op, 2 * max(first, second)))
    options = {} if op == "SQUARED_DIFFERENCE" else cases.activation()
    if op in ("ADD", "SUB"):
        options["pot_scale_int16"] = False
    return cases.model.op(op, [a, b], output, **options)


def prelu(cases, op):
    x = cases.input((1, 8, 16, 16))
    dtype = "int8" if cases.dtype == "int16" else cases.dtype
    slopes = constant(random_array(cases.rng, (1, 1, 16), dtype), **cases.spanning(0.5, 4, dtype))
    return cases.model.op(op, [x, slopes], cases.output(op, x.shape, cases.span(x) * cases.span(slopes)))


def along_rows(cases, op):
    x = cases.input((32, cases.choice(2, 10, 100)))
    options = {"beta": cases.choice(1.0, 0.3, 2.0)} if op == "SOFTMAX" else {}
    return cases.model.op(op, [x], cases.output(op, x.shape, 1), **options)


def reduction(cases, op):
    x = cases.input((6, cases.number(1, 3 if op == "REDUCE_PROD" else 9), cases.number(1, 2), 40), (1, 8))
    count = x.shape[1] * x.shape[2]
    spans = {"MEAN": cases.span(x), "SUM": cases.span(x) * count, "REDUCE_PROD": cases.span(x) ** count}
    return cases.model.op(op, [x, [1, 2]], cases.output(op, (6, 1, 1, 40), spans[op]), keep_dims=True)


def _window(cases, taps):
    strides = cases.number(1, 3), cases.number(1, 2)
    padding = cases.choice("SAME", "VALID")
    sizes = [-(-(11 - (padding == "VALID") * (t - 1)) // s) for t, s in zip(taps, strides, strict=True)]
    return sizes, {"padding": padding, "stride_h": strides[0], "stride_w": strides[1], **cases.activation()}


def pool(cases, op):
    x, taps = cases.input((1, 11, 11, 8)), (cases.number(1, 4), cases.number(1, 4))
    sizes, options = _window(cases, taps)
    output = cases.like(x, (1, *sizes, 8))
    return cases.model.op(op, [x], output, filter_height=taps[0], filter_width=taps[1], **options)


def _weighted(cases, op, inputs, x, bias, shape, reach, **options):
    if cases.dtype == "int16":
        options["quantized_bias_type"] = bias.dtype.upper()
    output = cases.output(op, shape, cases.span(x) * inputs[1].scale[0] * reach * 8)
    return cases.model.op(op, inputs, output, **options)


def convolution(cases, op):
    x, taps, reach = (
        cases.input((2, 11, 11, 4)),
        (cases.number(1, 3), cases.number(1, 3)),
        cases.choice(2, 64),
    )
    sizes, options = _window(cases, taps)
    if op == "CONV_2D":
        weights, bias = cases.weights(x, (8, *taps, cases.choice(4, 4, 2)), 0, reach)
        return _weighted(cases, op, [x, weights, bias], x, bias, (2, *sizes, 8), reach, **options)
    weights, bias = cases.weights(x, (1, *taps, 8), 3, reach)
    bias.dtype = "int64" if cases.dtype == "int16" else "int32"
    output = cases.output(op, (2, *sizes, 8), cases.span(x) * weights.scale[0] * reach * 4)
    return cases.model.op(op, [x, weights, bias], output, depth_multiplier=2, **options)


def transposed_convolution(cases, op):
    taps, reach = (cases.number(1, 4), cases.number(1, 4)), cases.choice(2, 64)
    sizes, options = _window(cases, taps)
    x, shape = cases.input((1, *sizes, 4)), (1, 11, 11, 8)
    weights, bias = cases.weights(x, (8, *taps, 4), 0, reach)
    return _weighted(cases, op, [list(shape), weights, x, bias], x, bias, shape, reach, **options)


def fully_connected(cases, op):
    x, reach = cases.input((40, cases.choice(3, 20))), cases.choice(2, 64)
    weights, bias = cases.weights(x, (24, x.shape[1]), 0, reach)
    return _weighted(cases, op, [x, weights, bias], x, bias, (40, 24), reach, **cases.activation())


def batch_matmul(cases, op):
    adj_x, adj_y = cases.choice(True, False), cases.choice(True, False)
    a, b = cases.input((2, 5, 20) if adj_x else (2, 20, 5)), cases.input((1, 24, 5) if adj_y else (1, 5, 24))
    output = cases.output(op, (2, 20, 24), cases.span(a) * cases.span(b))
    return cases.model.op(op, [a, b], output, adj_x=adj_x, adj_y=adj_y)


def resize(cases, op):
    x, sizes = cases.input((1, cases.number(1, 9), cases.number(1, 9), 8)), cases.rng.integers(1, 34, 2)
    options = cases.choice({}, {"align_corners": True}, {"half_pixel_centers": True})
    return cases.model.op(op, [x, np.int32(sizes)], cases.like(x, (1, *sizes, 8)), **options)


_UNARY = (
    "ABS ELU EXP GELU HARD_SWISH LEAKY_RELU LOG LOGISTIC RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 RSQRT SQRT TANH"
)
LAYERS = {
    **dict.fromkeys(_UNARY.split(), unary),
    **dict.fromkeys(["QUANTIZE", "DEQUANTIZE"], conversion),
    **dict.fromkeys(["ADD", "SUB", "MUL", "DIV", "SQUARED_DIFFERENCE", *COMPARISONS], binary),
    **dict.fromkeys(["SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION"], along_rows),
    **dict.fromkeys(["MEAN", "SUM", "REDUCE_PROD"], reduction),
    **dict.fromkeys(["AVERAGE_POOL_2D", "MAX_POOL_2D"], pool),
    **dict.fromkeys(["CONV_2D", "DEPTHWISE_CONV_2D"], convolution),
    "BATCH_MATMUL": batch_matmul,
    "FULLY_CONNECTED": fully_connected,
    "PRELU": prelu,
    "QUANTIZE_FLOATS": from_floats,
    "RESIZE_BILINEAR": resize,
    "TRANSPOSE_CONV": transposed_convolution,
}
