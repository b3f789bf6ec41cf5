"""Elementwise functions of one input, and conversions to and from quantized types."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.backends.reference.number_types import (
    BOOL,
    FLOATS,
    QUANTIZED,
    SIGNED,
    activation,
    is_float,
    is_quantized,
    logistic,
    require_type,
    widened,
)
from armnn_cli.backends.reference.registry import Kernel, kernel
from armnn_cli.errors import InputError, UnsupportedError
from armnn_cli.network import Layer
from armnn_cli.network.quantization import conversion, dequantize, quantize
from armnn_cli.network.quantization.affine import centered
from armnn_cli.network.quantization.fixed_point import round_half_away
from armnn_cli.network.quantization.tables import Function, tabulated
from armnn_cli.network.quantization.unary import UNARY_RULES

_ERFC_POLYNOMIAL = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)
"""From Abramowitz and Stegun's formula 7.1.26, which is within 1.5e-7."""


def _elu(x: np.ndarray) -> np.ndarray:
    return np.where(x < 0, np.expm1(x), x)


def _gelu(x: np.ndarray, approximate: bool) -> np.ndarray:
    if approximate:
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    t = 1 / (1 + 0.3275911 * math.sqrt(0.5) * np.abs(x))
    series = np.zeros_like(x)
    for coefficient in _ERFC_POLYNOMIAL:
        series = (series + coefficient) * t
    tail = 0.5 * series * np.exp(-0.5 * x * x)
    return x * np.where(x < 0, tail, 1 - tail)


FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "ABS": np.abs,
    "CEIL": np.ceil,
    "COS": np.cos,
    "ELU": _elu,
    "EXP": np.exp,
    "FLOOR": np.floor,
    "GELU": _gelu,
    "HARD_SWISH": lambda x: x * (x + 3).clip(0, 6) / 6,
    "LEAKY_RELU": lambda x, alpha: np.where(x > 0, x, x * alpha),
    "LOG": np.log,
    "LOGICAL_NOT": np.logical_not,
    "LOGISTIC": logistic,
    "NEG": np.negative,
    "ROUND": np.rint,
    "RSQRT": lambda x: 1 / np.sqrt(x),
    "SIGN": np.sign,
    "SIN": np.sin,
    "SQRT": np.sqrt,
    "SQUARE": np.square,
    "TANH": np.tanh,
    **{name: activation(name) for name in ("RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1")},
}
ROOTS = ("SQRT", "RSQRT")
"""Quantized, these have no NaN to give for a negative value."""
_OPTIONS = {"GELU": ["approximate"], "LEAKY_RELU": ["alpha"]}
_TYPES = {"LOGICAL_NOT": BOOL, **dict.fromkeys(("ABS", "NEG", "SIGN", "SQUARE"), (*FLOATS, *SIGNED))}


@kernel(*FUNCTIONS)
def unary(layer: Layer, options: BackendOptions) -> Kernel:
    source = layer.inputs[0]
    if is_quantized(source) and layer.op in UNARY_RULES:
        require_type([source, layer.output], QUANTIZED[:2] if layer.op == "HARD_SWISH" else QUANTIZED)
        look_up = tabulated(partial(UNARY_RULES[layer.op], layer, options.rounding), source.dtype)
        return partial(_root, layer, look_up) if layer.op in ROOTS else look_up
    require_type([source, layer.output], _TYPES.get(layer.op, FLOATS))
    function, settings = FUNCTIONS[layer.op], [layer.options[name] for name in _OPTIONS.get(layer.op, [])]
    return lambda values: function(widened(values), *settings)


def _root(layer: Layer, look_up: Function, values: np.ndarray) -> np.ndarray:
    if (values < layer.inputs[0].zero_point).any():
        raise InputError(f"{layer.describe()}: a negative value in {layer.inputs[0].name!r}")
    return look_up(values)


@kernel("QUANTIZE")
def to_quantized(layer: Layer, options: BackendOptions) -> Kernel:
    source, output = layer.inputs[0], layer.output
    if output.quantization is None or output.dtype.kind not in "iu":
        raise UnsupportedError(f"no kernel for an output of {output.dtype.name} with no scale")
    if is_float(source):
        return partial(quantize, tensor=output)
    for tensor in (source, output):
        require_type([tensor], (*QUANTIZED, "int32"))
    requantize = conversion(layer)

    def convert(values: np.ndarray) -> np.ndarray:
        return requantize(centered(values, source))

    return tabulated(convert, source.dtype) if is_quantized(source) else convert


@kernel("DEQUANTIZE")
def to_float(layer: Layer, options: BackendOptions) -> Kernel:
    source = layer.inputs[0]
    require_type([layer.output], FLOATS)
    if source.quantization is not None and source.dtype.kind in "iu":
        return partial(dequantize, tensor=source)
    require_type([source], FLOATS)
    return widened


@np.errstate(all="ignore")
def fake_grid(layer: Layer) -> tuple[np.float32, np.float32, np.float32]:
    """The start, end and step of FAKE_QUANT's grid: the given range, moved so that zero is on it."""
    bits, first = layer.options["num_bits"], int(layer.options["narrow_range"])
    low, high = np.float32(layer.options["min"]), np.float32(layer.options["max"])
    if not (2 <= bits <= 16 and low < high):
        raise UnsupportedError(f"no kernel for {bits} bits from {low} to {high}")
    last = 2**bits - 1
    step = (high - low) / (last - first)
    zero_point = np.float32(round_half_away(np.clip(first - low / step, first, last)))
    return (first - zero_point) * step, (last - zero_point) * step, step


@kernel("FAKE_QUANT")
def fake_quantize(layer: Layer, options: BackendOptions) -> Kernel:
    require_type([layer.inputs[0], layer.output], FLOATS)
    start, end, step = fake_grid(layer)
    return lambda values: (
        round_half_away((widened(values).clip(start, end) - start) * (1 / step)) * step + start
    )
