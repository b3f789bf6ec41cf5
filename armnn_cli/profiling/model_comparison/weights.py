"""How far a layer's constants are from those of its twin."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from armnn_cli.network import ABSENT, Layer, Quantization, Tensor, cost
from armnn_cli.network.lazy_arrays import row_chunks
from armnn_cli.network.quantization import type_bounds
from armnn_cli.profiling.model_comparison.real_values import as_float32, is_real
from armnn_cli.profiling.model_comparison.sums import ErrorSum, energy
from armnn_cli.tensor_io.values import is_quantized

SAMPLED_VALUES = 4096
SCALE_TOLERANCE = 0.02
LEAST_LIKENESS = 0.5
"""Constants with a smaller cosine have nothing to do with each other."""
_SOURCE_POSITIONS = {"CONV_2D": 0, "DEPTHWISE_CONV_2D": 0, "FULLY_CONNECTED": 0, "TRANSPOSE_CONV": 2}
"""Which operand is the input, in layers whose bias is added to a sum of integers, on that sum's scale."""


@dataclass
class ConstantError(ErrorSum):
    least_noise: float = 0.0
    """What rounding would bring, if the constants used the whole range of their integers."""

    @property
    def excess(self) -> float:
        """How many times further off they are than they need be."""
        is_known = self.least_noise and math.isfinite(self.noise)
        return math.sqrt(self.noise / self.least_noise) if is_known else 1


def constant_errors(layer: Layer, other: Layer) -> tuple[ConstantError, ConstantError]:
    """The error of the weights, and that of the biases."""
    weights, biases = ConstantError(), ConstantError()
    for ours, theirs in _paired_constants(layer, other):
        # A lone number, such as the epsilon of a norm, may well be rounded to zero.
        if is_real(ours) and is_real(theirs) and (ours.size > 1 or cost.has_macs(layer)):
            is_bias = cost.has_macs(layer) and len(ours.shape) == 1
            if is_bias:
                ours, theirs = _as_applied(layer, ours), _as_applied(other, theirs)
            error = biases if is_bias else weights
            for rows in _chunks(ours):
                error.add(_real_rows(ours, rows), _real_rows(theirs, rows))
            if is_quantized(ours) and (quantization := ours.quantization):
                steps = quantization.scales.astype(np.float32) * (1 if is_bias else _used_share(ours))
                error.least_noise += energy(steps) / steps.size * ours.size / 12
    return weights, biases


def _chunks(constant: Tensor) -> Iterable[slice]:
    return row_chunks(np.broadcast_to(0, constant.shape or 1))


def _used_share(constant: Tensor) -> float:
    """How far its integers reach from the middle of their type, as a share of what they could."""
    if constant.data is None or not constant.shape or not constant.size:
        return 1
    lowest, highest = type_bounds(constant)
    parts = (np.asarray(constant.data[rows]) for rows in _chunks(constant))
    extremes = [int(extreme) for part in parts for extreme in (part.min(), part.max())]
    return max(abs(2 * extreme - lowest - highest) for extreme in extremes) / (highest - lowest)


def rescaled_input(layer: Layer) -> Tensor | None:
    """Its input, if the scale that the file gives the bias does not fit that input's."""
    position = _SOURCE_POSITIONS.get(layer.op)
    if position is None or (bias := layer.optional(max(position, 1) + 1)) is None:
        return None
    is_fitting = math.isclose(_as_applied(layer, bias).scale, bias.scale, rel_tol=SCALE_TOLERANCE)
    return None if is_fitting else layer.inputs[position]


def likeness(layer: Layer, other: Layer) -> float:
    """More for layers whose constants are more alike; 0 for those that have nothing in common."""
    total = 0.0
    for ours, theirs in _paired_constants(layer, other):
        if not (is_real(ours) and is_real(theirs)):
            total += np.array_equal(np.asarray(ours.data), np.asarray(theirs.data))
            continue
        rows = slice(0, SAMPLED_VALUES // max(math.prod(ours.shape[1:]), 1) + 1)
        got, want = _real_rows(ours, rows), _real_rows(theirs, rows)
        with np.errstate(all="ignore"):
            closeness = 1 - energy(got - want) / (energy(got) + energy(want) or 1)
        total += closeness if closeness > LEAST_LIKENESS else 0
    return total


def _paired_constants(layer: Layer, other: Layer) -> Iterator[tuple[Tensor, Tensor]]:
    for ours, theirs in zip(layer.inputs, other.inputs, strict=False):
        are_constants = all(tensor.data is not None and tensor is not ABSENT for tensor in (ours, theirs))
        if are_constants and ours.shape == theirs.shape:
            yield ours, theirs


def _as_applied(layer: Layer, bias: Tensor) -> Tensor:
    """Kernels ignore the scale that the file gives a bias."""
    position = _SOURCE_POSITIONS.get(layer.op)
    if position is None or not is_quantized(bias) or not (of_weights := layer.inputs[1].quantization):
        return bias
    scales = of_weights.scales.ravel() * layer.inputs[position].scale
    is_fitting = scales.size in (1, bias.size)
    return (
        replace(bias, quantization=Quantization(scales, np.zeros(scales.size, int))) if is_fitting else bias
    )


def _real_rows(constant: Tensor, rows: slice) -> np.ndarray:
    """A part of a table that may be too large to hold as floats."""
    data, scales = constant.data, constant.quantization
    if data is None or not constant.shape:
        return as_float32(np.asarray(data), constant)
    if scales and scales.block_size:
        of_rows, zero_points = (
            each.reshape(len(data), -1)[rows] for each in (scales.scales, scales.zero_points)
        )
        scales = replace(scales, scales=of_rows, zero_points=zero_points)
    elif scales and not scales.per_tensor and scales.axis == 0:
        scales = Quantization(scales.scales[rows], scales.zero_points[rows])
    stored = np.asarray(data[rows])
    flat = stored.reshape(len(stored), -1) if scales and scales.block_size else stored
    return as_float32(flat, replace(constant, quantization=scales)).reshape(stored.shape)
