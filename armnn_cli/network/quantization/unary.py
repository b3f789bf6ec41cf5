"""Quantized operators of one value. Each rule is defined on every value of the input's type."""

import math
from collections.abc import Callable

import numpy as np

from armnn_cli.network.graph import Layer
from armnn_cli.network.quantization import fixed_point, sigmoids, tables, transcendental
from armnn_cli.network.quantization.affine import centered, dequantize, quantize, store, type_bounds
from armnn_cli.network.quantization.fixed_point import high_multiply, shift_left, shift_right
from armnn_cli.network.quantization.layers import CLAMPS, stored_bounds
from armnn_cli.network.quantization.rescale import Rescale
from armnn_cli.network.tensor import Rounding

UnaryRule = Callable[[Layer, Rounding, np.ndarray], np.ndarray]


def _stored(layer: Layer, steps: np.ndarray) -> np.ndarray:
    return store(steps + layer.output.zero_point, layer.output)


def _rescaled(layer: Layer, steps: np.ndarray, gain: float = 1.0) -> np.ndarray:
    return Rescale.by(layer.inputs[0].scale * gain / layer.output.scale)(steps)


def _evaluated(layer: Layer, function: tables.Function, values: np.ndarray) -> np.ndarray:
    return tables.evaluate(function, values, layer.inputs[0], layer.output)


def _nearest(function: tables.Function, values: np.ndarray) -> np.ndarray:
    """The float32 nearest to the true result, which NumPy's float32 routines often miss."""
    return function(values.astype(np.float64)).astype(np.float32)


def _clamp(layer: Layer, rounding: Rounding, values: np.ndarray) -> np.ndarray:
    source = layer.inputs[0]
    if rounding == "micro" and layer.op == "RELU6":
        # Micro takes the output to be on the input's scale.
        return values.clip(source.zero_point, quantize(CLAMPS["RELU6"][1], source))
    steps = _rescaled(layer, centered(values, source))
    return _stored(layer, steps).clip(*stored_bounds(layer.op, layer.output))


def _absolute(layer: Layer, rounding: Rounding, values: np.ndarray) -> np.ndarray:
    return _stored(layer, _rescaled(layer, np.abs(centered(values, layer.inputs[0]))))


def _leaky_relu(layer: Layer, rounding: Rounding, values: np.ndarray) -> np.ndarray:
    steps, slope = centered(values, layer.inputs[0]), layer.options["alpha"]
    leaked = _rescaled(layer, steps, abs(slope)) * (-1 if slope < 0 else 1)
    return _stored(layer, np.where(steps >= 0, _rescaled(layer, steps), leaked))


def _hard_swish(layer: Layer, rounding: Rounding, values: np.ndarray) -> np.ndarray:
    """In 16-bit fractions: the input times a gate that rises from 0 at -3 to 1 at 3."""
    source = layer.inputs[0]
    fine, fine_scale = centered(values, source) << 7, source.scale / 128
    multiplier, shift = _short_factor(fine_scale / (3 / 32768))
    ramp = high_multiply(shift_left(fine, max(shift - 1, 0), 16), multiplier, 16)
    ramp = shift_left(ramp, 1, 16) if shift > 0 else shift_right(ramp, -shift)
    gate = (ramp + 2**15) >> 1
    multiplier, shift = _short_factor(fine_scale / layer.output.scale)
    product = fixed_point.divide_towards_zero(gate * high_multiply(fine, multiplier, 16), 2**15)
    return _stored(layer, shift_left(product, shift) if shift > 0 else shift_right(product, -shift))


def _short_factor(factor: float) -> tuple[int, int]:
    rescale = Rescale.by(factor, "wide")
    return int(rescale.multiplier), int(rescale.shift)


def _logistic(layer: Layer, rounding: Rounding, values: np.ndarray) -> np.ndarray:
    if values.dtype == np.int16:
        return sigmoids.logistic(sigmoids.arguments(values, layer.inputs[0].scale, (-12,)))
    if rounding == "micro" and values.dtype == np.int8:
        return _micro_sigmoid(layer, values, lambda x: shift_right(transcendental.logistic(x, 4), 23) - 128)
    return _evaluated(layer, lambda x: 1 / (1 + _nearest(np.exp, -x)), values)


def _tanh(layer: Layer, rounding: Rounding, values: np.ndarray) -> np.ndarray:
    if values.dtype == np.int16:
        return sigmoids.tanh(sigmoids.arguments(values, layer.inputs[0].scale, (-12, -11)))
    if rounding == "micro" and values.dtype == np.int8:
        return _micro_sigmoid(layer, values, lambda x: shift_right(transcendental.tanh(x, 4), 24))
    return _evaluated(layer, lambda x: _nearest(np.tanh, x), values)


def _micro_sigmoid(layer: Layer, values: np.ndarray, function: tables.Function) -> np.ndarray:
    """`function` takes Q4 values. Inputs too large for those give the ends of the range."""
    steps, to_q4 = centered(values, layer.inputs[0]), Rescale.by(layer.inputs[0].scale * 2**27)
    radius = int(15 * 2.0 ** (27 - to_q4.shift))
    return np.select([steps <= -radius, steps >= radius], [-128, 127], function(to_q4(steps)).clip(-128, 127))


def _exp(layer: Layer, rounding: Rounding, values: np.ndarray) -> np.ndarray:
    return _evaluated(layer, lambda x: _nearest(np.exp, x), values)


def _elu(layer: Layer, rounding: Rounding, values: np.ndarray) -> np.ndarray:
    return _evaluated(layer, lambda x: np.where(x < 0, _nearest(np.expm1, x), x), values)


def _log(layer: Layer, rounding: Rounding, values: np.ndarray) -> np.ndarray:
    least = dequantize(np.array(type_bounds(layer.output)[0]), layer.output)
    return _evaluated(layer, lambda x: np.where(x > 0, _nearest(np.log, x), least), values)


def _gelu(layer: Layer, rounding: Rounding, values: np.ndarray) -> np.ndarray:
    def exact(x: np.ndarray) -> np.ndarray:
        return 0.5 * x * _nearest(np.vectorize(math.erfc), x * -math.sqrt(0.5))

    def approximate(x: np.ndarray) -> np.ndarray:
        return 0.5 * x * (1 + _nearest(np.tanh, math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))

    return _evaluated(layer, approximate if layer.options["approximate"] else exact, values)


def _square_root(layer: Layer, rounding: Rounding, values: np.ndarray) -> np.ndarray:
    """LiteRT rounds this one down."""
    roots = np.sqrt(np.maximum(dequantize(values, layer.inputs[0]), 0))
    return _stored(layer, np.trunc(roots / layer.output.scale))


def _inverse_square_root(layer: Layer, rounding: Rounding, values: np.ndarray) -> np.ndarray:
    """An input of zero gives the greatest value."""
    source, greatest = layer.inputs[0], type_bounds(layer.output)[1]
    if rounding == "litert" and values.dtype == np.int16:
        limit = dequantize(np.array(greatest), layer.output)
        return _evaluated(layer, lambda x: np.where(x > 0, 1 / np.sqrt(x), limit), values)
    steps = centered(values, source)
    multiplier, shift = transcendental.inverse_square_root(np.maximum(steps, 1))
    inverses = fixed_point.multiply(1, multiplier, shift + 20)
    rescale = Rescale.by(1 / (math.sqrt(source.scale) * layer.output.scale))
    scaled = fixed_point.multiply(inverses, rescale.multiplier, rescale.shift - 20)
    return np.where(steps > 0, _stored(layer, scaled), greatest)


UNARY_RULES: dict[str, UnaryRule] = {
    "ABS": _absolute,
    "ELU": _elu,
    "EXP": _exp,
    "GELU": _gelu,
    "HARD_SWISH": _hard_swish,
    "LEAKY_RELU": _leaky_relu,
    "LOG": _log,
    "LOGISTIC": _logistic,
    "RELU": _clamp,
    "RELU6": _clamp,
    "RELU_0_TO_1": _clamp,
    "RELU_N1_TO_1": _clamp,
    "RSQRT": _inverse_square_root,
    "SQRT": _square_root,
    "TANH": _tanh,
}
