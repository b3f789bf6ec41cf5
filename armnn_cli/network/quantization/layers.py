"""The multipliers, shifts and bounds of each kind of quantized layer.

Factors are derived from the float32 scales in float64, as in LiteRT: their last bits decide ties.
"""

import math
from dataclasses import dataclass

import numpy as np

from armnn_cli.errors import UnsupportedError
from armnn_cli.network.graph import Layer
from armnn_cli.network.quantization.affine import quantize, type_bounds
from armnn_cli.network.quantization.fixed_point import INT32_MAX, split_factor
from armnn_cli.network.quantization.rescale import Requantization, Rescale, Rule
from armnn_cli.network.tensor import Rounding, Tensor

CLAMPS = {
    "NONE": (-math.inf, math.inf),
    "RELU": (0.0, math.inf),
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
    "RELU_0_TO_1": (0.0, 1.0),
}
"""The activations that only clamp, with their real bounds."""
GREATEST_FLOAT = float(np.finfo(np.float32).max)
_SATURATING = frozenset(
    {"ADD", "ADD_N", "DIV", "MUL", "SUB", "AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D", "FULLY_CONNECTED"}
    | {"CONV_2D", "CONV_3D", "CONV_3D_TRANSPOSE", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"}
)


def real_bounds(layer: Layer) -> tuple[float, float] | None:
    """What a float or plain integer result is clamped to. None if the fused activation is not a clamp.

    LiteRT also clamps where there is no activation, to the finite floats. Models count on it: a softplus
    written as log(exp(x) + 1) would give infinity.
    """
    bounds = CLAMPS.get(layer.options.get("fused_activation_function", "NONE"))
    is_hybrid = layer.op == "FULLY_CONNECTED" and layer.inputs[1].dtype.kind in "iu"
    saturates = layer.op in _SATURATING and not is_hybrid and layer.options.get("saturates", True)
    if bounds and saturates and layer.output.dtype.name in ("float32", "float16"):
        greatest = float(np.finfo(layer.output.dtype).max)
        return max(bounds[0], -greatest), min(bounds[1], greatest)
    return bounds


def power_of_two(scale: float) -> int | None:
    """The exponent of a scale that LiteRT takes for a power of two, or None."""
    exponent = math.log2(scale)
    return round(exponent) if abs(exponent - round(exponent)) < 1e-3 else None


def stored_bounds(activation: str, tensor: Tensor) -> tuple[int, int]:
    """The range of an integer tensor's stored values after a clamping activation."""
    if activation not in CLAMPS:
        raise UnsupportedError(f"the fused activation {activation} on {tensor.dtype.name}")
    low, high = CLAMPS[activation]
    lowest, highest = type_bounds(tensor)
    return (
        int(quantize(low, tensor)) if math.isfinite(low) else lowest,
        int(quantize(high, tensor)) if math.isfinite(high) else highest,
    )


def activation_bounds(layer: Layer) -> tuple[int, int]:
    """The range of the stored values of the layer's integer output, after its fused activation."""
    return stored_bounds(layer.options.get("fused_activation_function", "NONE"), layer.output)


def requantization(layer: Layer, rescale: Rescale) -> Requantization:
    """Rescale to the layer's output and apply its fused activation."""
    return Requantization(rescale, layer.output.zero_point, *activation_bounds(layer), layer.output.dtype)


def contraction(layer: Layer, rounding: Rounding) -> Requantization:
    """For `sum((input - zero point) * (weight - zero point)) + bias`.

    That is CONV_2D, DEPTHWISE_CONV_2D, TRANSPOSE_CONV, FULLY_CONNECTED and BATCH_MATMUL.
    """
    transposed = layer.op == "TRANSPOSE_CONV"
    source, weights = layer.inputs[2 if transposed else 0], layer.inputs[1]
    if layer.op == "BATCH_MATMUL" and layer.output.dtype == np.int32:
        return Requantization(Rescale.by(1.0, "real"), 0, *type_bounds(layer.output), layer.output.dtype)
    rule = _contraction_rule(layer, source, layer.optional(3 if transposed else 2), rounding)
    weight_scales = weights.quantization.scales.squeeze() if weights.quantization else np.array(1.0)
    factor = source.scale * weight_scales.astype(np.float64) / layer.output.scale
    return requantization(layer, Rescale.by(factor, rule))


def _contraction_rule(layer: Layer, source: Tensor, bias: Tensor | None, rounding: Rounding) -> Rule:
    weights = layer.inputs[1]
    wide_weights = weights.dtype == np.int16
    if layer.op == "FULLY_CONNECTED" and rounding == "litert" and not (wide_weights or weights.sparse):
        return "real"
    if source.dtype != np.int16:
        return "twice"
    if wide_weights or layer.op in ("DEPTHWISE_CONV_2D", "BATCH_MATMUL"):
        return "wide"
    if bias is not None:
        return "wide" if bias.dtype == np.int64 else "twice"
    return "twice" if layer.options.get("quantized_bias_type") == "INT32" else "wide"


@dataclass(frozen=True, eq=False)
class Addition:
    """Each input, less its zero point, is shifted left and rescaled to a common scale.

    `output` takes their sum (ADD), their difference (SUB) or its square (SQUARED_DIFFERENCE).
    """

    left_shift: int
    first: Rescale
    second: Rescale
    output: Requantization


def addition(layer: Layer, rounding: Rounding) -> Addition:
    if rounding == "litert" and (by_shifts := _addition_by_shifts(layer)):
        return by_shifts
    first, second = layer.inputs
    common = 2 * max(first.scale, second.scale)
    is_short = layer.output.dtype == np.int16
    if layer.op == "SQUARED_DIFFERENCE":
        left_shift = 0 if is_short else 7
        factor = common**2 / (4**left_shift * layer.output.scale)
    else:
        left_shift = 15 if is_short else 20
        factor = common / (2**left_shift * layer.output.scale)
    to_first, to_second, to_output = map(Rescale.by, (first.scale / common, second.scale / common, factor))
    return Addition(left_shift, to_first, to_second, requantization(layer, to_output))


def _addition_by_shifts(layer: Layer) -> Addition | None:
    """Where all int16 scales are powers of two, the finer input is rounded before the sum."""
    if layer.output.dtype != np.int16 or not layer.options.get("pot_scale_int16"):
        return None
    first, second, output = (power_of_two(tensor.scale) for tensor in (*layer.inputs, layer.output))
    if first is None or second is None or output is None or max(first, second) != output:
        return None
    to_first, to_second, same = (Rescale.fixed(INT32_MAX, bits - output) for bits in (first, second, output))
    return Addition(0, to_first, to_second, requantization(layer, same))


def multiplication(layer: Layer, rounding: Rounding) -> Requantization:
    """For the product of MUL's inputs, each less its zero point."""
    first, second = layer.inputs
    if first.dtype == np.int16 and layer.output.dtype.itemsize == 1:
        # LiteRT takes these for fractions of 16 and of 8 bits, whatever their scales say.
        return requantization(layer, Rescale.fixed(2**16, -8))
    return requantization(layer, Rescale.by(first.scale * second.scale / layer.output.scale))


def comparison(layer: Layer) -> tuple[int, Rescale, Rescale]:
    """The left shift and the rescales that bring both inputs, less their zero points, to one scale."""
    first, second = (tensor.scale for tensor in layer.inputs)
    if layer.inputs[0].dtype == np.int16:
        common = 2 * max(first, second)
        return 14, Rescale.by(first / common), Rescale.by(second / common)
    return 8, Rescale.by(first), Rescale.by(second)


def division(layer: Layer) -> Requantization:
    """For the quotient of DIV's inputs, each less its zero point."""
    dividend, divisor = layer.inputs
    return requantization(layer, Rescale.by(dividend.scale / (divisor.scale * layer.output.scale)))


def rectifier(layer: Layer, rounding: Rounding) -> tuple[Requantization, Requantization]:
    """PRELU's two sides: for an input of zero or more, and for a negative one times its slope."""
    source, slope = layer.inputs
    return conversion(layer), requantization(
        layer, Rescale.by(source.scale * slope.scale / layer.output.scale)
    )


def conversion(layer: Layer) -> Requantization:
    """For an integer input of QUANTIZE, less its zero point."""
    return requantization(layer, Rescale.by(layer.inputs[0].scale / layer.output.scale))


def reduction(layer: Layer, count: int) -> Requantization:
    """For MEAN's or SUM's sum of `count` inputs, each less its zero point."""
    if layer.op == "SUM":
        return conversion(layer)
    multiplier, shift = map(int, split_factor(layer.inputs[0].scale / layer.output.scale))
    # The division is folded into the multiplier, which is first raised so as to keep its precision.
    count = max(count, 1)
    raised = min(count.bit_length() - 1, 32, 31 + shift)
    return requantization(layer, Rescale.fixed((multiplier << raised) // count, shift - raised))


def running_product(layer: Layer, count: int) -> Requantization:
    """For REDUCE_PROD, which rescales its running product once for each of its `count` factors."""
    return requantization(
        layer, Rescale.by(layer.inputs[0].scale / layer.output.scale ** (1 / count), "wide")
    )


def svdf_rescales(layer: Layer) -> tuple[Rescale, Rescale]:
    """From SVDF's feature sums to its state, and from its sums over time to its output."""
    source, feature_weights, time_weights, _, state = layer.inputs
    to_state = source.scale * feature_weights.scale / state.scale
    return Rescale.by(to_state), Rescale.by(state.scale * time_weights.scale / layer.output.scale)
