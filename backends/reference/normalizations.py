"""Operators that scale each row by a sum over it: softmax, L2 and local response normalization."""

from functools import cache, partial

import numpy as np

from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.backends.reference.number_types import FLOATS, QUANTIZED, is_quantized, require_type, widened
from armnn_cli.backends.reference.registry import Kernel, kernel
from armnn_cli.errors import UnsupportedError
from armnn_cli.network import Layer, Rounding
from armnn_cli.network.quantization import Rescale, fixed_point, softmax, transcendental, type_bounds
from armnn_cli.network.quantization.affine import centered
from armnn_cli.network.quantization.fixed_point import high_multiply, shift_right

_BYTES = QUANTIZED[:2]
_LEAST_NORM = 1e-6


def _below_greatest(values: np.ndarray) -> np.ndarray:
    """Each value's distance from the greatest in its row."""
    wide = widened(values) if values.dtype.kind not in "iu" else values.astype(np.int32)
    return wide.max(-1, keepdims=True) - wide if wide.size else wide


@kernel("SOFTMAX")
def softmax_kernel(layer: Layer, options: BackendOptions) -> Kernel:
    source = layer.inputs[0]
    if is_quantized(source) and layer.options["beta"] < 0:
        raise UnsupportedError("no quantized kernel for a negative beta")
    if is_quantized(source) and source.dtype.itemsize == 1:
        require_type([source], _BYTES)
        require_type([layer.output], QUANTIZED)
        return _softmax_8_bits(layer)
    require_type([source, layer.output], FLOATS + QUANTIZED)
    if is_quantized(source):
        return _softmax_16_bits(layer, options.rounding)

    def run(values: np.ndarray) -> np.ndarray:
        powers = np.exp(_below_greatest(values) * -layer.options["beta"])
        return powers / powers.sum(-1, keepdims=True)

    return run


def _softmax_8_bits(layer: Layer) -> Kernel:
    """As in LiteRT, the output's range stands for [0, 1), whatever its scale says."""
    table = cache(partial(softmax.exponentials, layer))
    lowest, highest = type_bounds(layer.output)

    def run(values: np.ndarray) -> np.ndarray:
        distances = _below_greatest(values)
        sums = table().terms[distances].sum(-1, keepdims=True)
        inverse, excess = transcendental.reciprocal(np.maximum(sums, 1), softmax.SUM_BITS)
        shares = high_multiply(inverse, table().values[distances])
        return np.minimum(
            shift_right(shares, excess + 31 - 8 * layer.output.dtype.itemsize) + lowest, highest
        )

    return run


def _softmax_16_bits(layer: Layer, rounding: Rounding) -> Kernel:
    tables = cache(lambda: (softmax.exponentials_int16(layer, rounding), softmax.reciprocal_points(rounding)))

    def run(values: np.ndarray) -> np.ndarray:
        exponentials, reciprocals = tables()
        powers = exponentials[_below_greatest(values)]
        inverse, places = softmax.reciprocal_int16(np.maximum(powers.sum(-1, keepdims=True), 1), reciprocals)
        return shift_right(powers * inverse, places).clip(0, 32767)

    return run


@kernel("LOG_SOFTMAX")
def log_softmax_kernel(layer: Layer, options: BackendOptions) -> Kernel:
    require_type([layer.inputs[0], layer.output], FLOATS + _BYTES)
    if is_quantized(layer.output):
        return _log_softmax_8_bits(layer)

    def run(values: np.ndarray) -> np.ndarray:
        exponents = -_below_greatest(values)
        return exponents - np.log(np.exp(exponents).sum(-1, keepdims=True))

    return run


def _log_softmax_8_bits(layer: Layer) -> Kernel:
    """The output's range stands for (-16, 0]."""
    table = softmax.exponentials(layer)
    to_distance = Rescale.by(2.0 ** (31 - table.rescale.shift) / np.maximum(table.rescale.multiplier, 1))
    lowest, highest = type_bounds(layer.output)

    def run(values: np.ndarray) -> np.ndarray:
        distances = _below_greatest(values)
        log_sum = transcendental.log(table.terms[distances].sum(-1, keepdims=True), softmax.SUM_BITS)
        # Beyond this distance the difference below would not fit 32 bits.
        limit = np.minimum(table.radius + 1, -to_distance(log_sum - 2**31))
        steps = shift_right(table.exponents[distances] - log_sum, 31 - softmax.DISTANCE_BITS - 4)
        return np.where(distances < limit, (steps + highest).clip(lowest, highest), lowest)

    return run


@kernel("L2_NORMALIZATION")
def unit_length(layer: Layer, options: BackendOptions) -> Kernel:
    require_type([layer.inputs[0], layer.output], FLOATS + _BYTES)
    return partial(_quantized_unit_length, layer) if is_quantized(layer.output) else _float_unit_length


def _float_unit_length(values: np.ndarray) -> np.ndarray:
    wide = widened(values)
    return wide / np.maximum(np.linalg.norm(wide, axis=-1, keepdims=True), _LEAST_NORM)


def _quantized_unit_length(layer: Layer, values: np.ndarray) -> np.ndarray:
    """The output's range stands for [-1, 1)."""
    steps = centered(values, layer.inputs[0])
    multiplier, shift = transcendental.inverse_square_root(np.square(steps).sum(-1, keepdims=True))
    if values.dtype == np.uint8:
        return fixed_point.saturate(fixed_point.multiply(steps << 7, multiplier, shift), 8) + 128
    return fixed_point.saturate(fixed_point.multiply(steps, multiplier, shift + 7), 8)


@kernel("LOCAL_RESPONSE_NORMALIZATION")
def local_response(layer: Layer, options: BackendOptions) -> Kernel:
    """Over the whole window, as TensorFlow does; LiteRT's reference kernel leaves out its last channel."""
    require_type([layer.inputs[0], layer.output], FLOATS)
    radius, bias, alpha, beta = (layer.options[name] for name in ("radius", "bias", "alpha", "beta"))

    def run(values: np.ndarray) -> np.ndarray:
        squares = np.square(widened(values))
        sums = squares.copy()
        for offset in range(1, min(radius + 1, values.shape[-1])):
            sums[..., offset:] += squares[..., :-offset]
            sums[..., :-offset] += squares[..., offset:]
        return widened(values) * (bias + alpha * sums) ** -beta

    return run
