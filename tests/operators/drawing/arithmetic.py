"""Recipes for elementwise operators, reductions and normalizations."""

import numpy as np

from tests.model_builder import tensor
from tests.operators.drawing.recipes import (
    INTEGERS,
    NUMBERS,
    QUANTIZED,
    REAL,
    WITH_AXES,
    Call,
    like,
    recipe,
)
from tests.oracle import random_array

FLOAT = ("float32",)
PLAIN = ("float32", *INTEGERS)
UP_TO_4D = (0, 1, 2, 3, 4)
FIXED_OUTPUTS = {
    "LOGISTIC": {"int8": (2**-8, -128), "uint8": (2**-8, 0), "int16": (2**-15, 0)},
    "SOFTMAX": {"int8": (2**-8, -128), "uint8": (2**-8, 0), "int16": (2**-15, 0)},
    "TANH": {"int8": (2**-7, 0), "uint8": (2**-7, 128), "int16": (2**-15, 0)},
    "L2_NORMALIZATION": {"int8": (2**-7, 0), "uint8": (2**-7, 128)},
    "LOG_SOFTMAX": {"int8": (2**-4, 127), "uint8": (2**-4, 255)},
}
"""The scales and zero points that the quantization scheme prescribes."""


def reach(x):
    """About the greatest real value that a quantized tensor holds."""
    return x.scale * (2**15 if x.dtype == "int16" else 2**7) if x.scale else 4.0


def output_of(draw, op, x):
    if fixed := FIXED_OUTPUTS.get(op, {}).get(x.dtype):
        return tensor(None, x.dtype, scale=fixed[0], zero_point=fixed[1])
    return draw.result(x.dtype, reach(x))


@recipe("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "LOGISTIC", "TANH", "HARD_SWISH", "ELU", types=REAL)
@recipe("EXP", "LOG", "SQRT", "RSQRT", types=REAL, steep=True)
@recipe("ABS", types=NUMBERS)
@recipe("NEG", "SQUARE", types=PLAIN)
@recipe("SIN", "COS", "FLOOR", "CEIL", "ROUND", types=FLOAT, steep=True)
@recipe("SIGN", types=PLAIN, steep=True)
@recipe("LOGICAL_NOT", types=("bool",))
@recipe("LOG_SOFTMAX", "L2_NORMALIZATION", types=("float32", "int8", "uint8"), ranks=(1, 2, 3, 4))
def without_options(draw, op, x):
    return Call([x], output_of(draw, op, x))


@recipe("LEAKY_RELU", types=REAL)
def leaky_relu(draw, op, x):
    return Call([x], output_of(draw, op, x), alpha=draw.choice(0.01, 0.2, 1.5))


@recipe("GELU", types=REAL)
def gelu(draw, op, x):
    return Call([x], output_of(draw, op, x), approximate=draw.flag())


@recipe("SOFTMAX", types=REAL, ranks=WITH_AXES)
def softmax(draw, op, x):
    return Call([x], output_of(draw, op, x), beta=draw.choice(1.0, 1.0, 0.5, 2.0))


@recipe("LOCAL_RESPONSE_NORMALIZATION", types=FLOAT, ranks=(4,))
def local_response_normalization(draw, op, x):
    """LiteRT's reference kernel is right only if the window covers every channel."""
    return Call(
        [x], radius=x.shape[-1], bias=1.5, alpha=draw.rng.uniform(0.01, 1), beta=draw.choice(0.5, 0.75)
    )


@recipe("FAKE_QUANT", types=FLOAT, steep=True)
def fake_quant(draw, op, x):
    return Call([x], min=draw.rng.uniform(-2, 0), max=draw.rng.uniform(0.5, 2), num_bits=draw.choice(4, 8))


@recipe("QUANTIZE", types=REAL, steep=True)
def quantize(draw, op, x):
    return Call([x], draw.result(draw.choice(*QUANTIZED), reach(x)))


@recipe("DEQUANTIZE", types=(*QUANTIZED, "float16"))
def dequantize(draw, op, x):
    return Call([x], tensor())


def other_operand(draw, x):
    """A new operand that broadcasts against `x`, or an earlier tensor of the chain as a residual."""
    earlier = [
        spec for spec in draw.values if (spec.shape, spec.dtype) == (x.shape, x.dtype) and spec is not x
    ]
    if earlier and draw.flag():
        return draw.choice(*earlier)
    return draw.operand(draw.result(x.dtype, reach(x)), draw.broadcastable(x.shape))


def both_operands(draw, x):
    return [x, other_operand(draw, x)][:: draw.choice(1, -1)]


@recipe("ADD", "SUB", "MUL", types=NUMBERS)
def with_activation(draw, op, x):
    inputs = both_operands(draw, x)
    reaches = [reach(operand) for operand in inputs]
    output = draw.result(x.dtype, np.prod(reaches) / 2 if op == "MUL" else sum(reaches))
    return Call(inputs, output, fused_activation_function=draw.activation())


@recipe("SQUARED_DIFFERENCE", types=("float32", "int32", "int8"), ranks=UP_TO_4D)
def squared_difference(draw, op, x):
    return Call(both_operands(draw, x), draw.result(x.dtype, reach(x) ** 2))


@recipe("MAXIMUM", "MINIMUM", types=NUMBERS)
def extremum(draw, op, x):
    return Call([x, draw.operand(x, draw.broadcastable(x.shape))])


@recipe("DIV", types=("float32", "int32", *QUANTIZED), ranks=UP_TO_4D)
@recipe(
    "FLOOR_DIV", "FLOOR_MOD", types=("float32", "int32", "int64", "int8", "int16"), ranks=UP_TO_4D, steep=True
)
def division(draw, op, x):
    if op != "DIV":
        x = _unquantized(draw, x)
    shape, template = draw.broadcastable(x.shape), draw.result(x.dtype) if x.scale else x
    values = random_array(draw.rng, shape, x.dtype)
    divisors = np.where(np.abs(values.astype(float) - template.zero_point) < 0.1, values + 2, values)
    return Call([x, draw.operand(template, shape, divisors)], output_of(draw, op, x) if x.scale else None)


def _unquantized(draw, x):
    return draw.input(tensor(dtype=x.dtype), x.shape) if x.scale else x


@recipe("POW", types=("float32", "int32"), ranks=UP_TO_4D, steep=True)
def power(draw, op, x):
    shape = draw.broadcastable(x.shape)
    return Call([x, draw.operand(x, shape, np.asarray(draw.rng.integers(0, 7, shape) / 2).astype(x.dtype))])


@recipe("ATAN2", types=FLOAT, steep=True)
@recipe("ADD_N", types=("float32", "int32"))
def same_shapes(draw, op, x):
    return Call([x, *(draw.operand(x, x.shape) for _ in range(draw.number(1, 3) if op == "ADD_N" else 1))])


@recipe("PRELU", types=REAL, ranks=(1, 2, 3, 4))
def prelu(draw, op, x):
    template = draw.result("int8" if x.dtype == "int16" else x.dtype, 1.0)
    slopes = draw.constant(template, draw.choice(x.shape[-1:], x.shape[1:], x.shape))
    return Call([x, slopes], output_of(draw, op, x))


@recipe(
    "EQUAL",
    "NOT_EQUAL",
    "LESS",
    "LESS_EQUAL",
    "GREATER",
    "GREATER_EQUAL",
    types=NUMBERS,
    ranks=UP_TO_4D,
    steep=True,
)
@recipe("LOGICAL_AND", "LOGICAL_OR", types=("bool",), ranks=UP_TO_4D)
def predicate(draw, op, x):
    # LiteRT orders int16 values as they are stored, which is right only if they have one scale.
    inputs = [x, draw.operand(x, x.shape)] if x.dtype == "int16" else both_operands(draw, x)
    # It aborts on a quantized comparison with a scale of 1 or more.
    return None if any((spec.scale or 0) >= 1 for spec in inputs) else Call(inputs, tensor(dtype="bool"))


@recipe("BITWISE_XOR", "RIGHT_SHIFT", types=("int8", "uint8", "int16", "int32"), ranks=UP_TO_4D)
def bitwise(draw, op, x):
    x, shape = _unquantized(draw, x), draw.broadcastable(x.shape)
    return Call([x, draw.operand(x, shape, np.asarray(draw.rng.integers(0, 40, shape), x.dtype))])


@recipe("MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN", types=NUMBERS, ranks=WITH_AXES)
@recipe("REDUCE_ANY", "REDUCE_ALL", types=("bool",), ranks=WITH_AXES)
def reduction(draw, op, x):
    axes = [1, 2] if len(x.shape) == 4 and draw.flag() else draw.axes(len(x.shape))
    rescales = op in ("MEAN", "SUM", "REDUCE_PROD") and draw.flag()
    output = draw.result(x.dtype, reach(x) * (0.5 if op == "MEAN" else 4)) if rescales else like(x)
    return Call([x, axes], output, keep_dims=draw.flag())


@recipe("ARG_MAX", "ARG_MIN", types=(*NUMBERS, "bool"), ranks=WITH_AXES, steep=True)
def arg_extreme(draw, op, x):
    dtype = draw.choice(*INTEGERS)
    return Call([x, draw.axis(len(x.shape))], tensor(dtype=dtype), output_type=dtype.upper())


@recipe("CUMSUM", types=PLAIN, ranks=WITH_AXES)
def cumulative_sum(draw, op, x):
    return Call([x, draw.axis(len(x.shape))], exclusive=draw.flag(), reverse=draw.flag())


@recipe("RFFT2D", types=FLOAT, ranks=(2, 3, 4))
def real_fft(draw, op, x):
    return Call([x, [draw.choice(2, 4, 8), draw.choice(2, 8, 32)]], tensor(dtype="complex64"))


@recipe("REAL", "IMAG", "COMPLEX_ABS", types=("complex64",))
def complex_part(draw, op, x):
    return Call([x], tensor())
