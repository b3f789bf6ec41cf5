"""Sums of inputs times weights, in each number format. Convolutions and matrix products share it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from armnn_cli.backends.opencl.ir.expr import INT_MAX, TRUE, Expr, Type, bounded, cast, select, variable
from armnn_cli.backends.opencl.lowering.builder import Builder, constant, looked_up
from armnn_cli.backends.opencl.lowering.numerics.dynamic_range import quantized_samples
from armnn_cli.backends.opencl.lowering.numerics.numbers import FLOATS, Function, fused_activation, unchanged
from armnn_cli.backends.opencl.lowering.numerics.requantizing import requantized
from armnn_cli.backends.opencl.lowering.storage import signed
from armnn_cli.backends.reference.number_types import QUANTIZED, is_quantized, require_type, type_name
from armnn_cli.errors import UnsupportedError
from armnn_cli.network import Tensor, quantization
from armnn_cli.network.operands import constant as constant_values
from armnn_cli.network.quantization import type_bounds
from armnn_cli.network.quantization.dynamic_range import is_asymmetric
from armnn_cli.network.quantization.matrices import BlockScales, DequantizedArray, quantized_form, row_sums


@dataclass(frozen=True)
class LayerOperands:
    source: Tensor
    weights: Tensor
    bias: Tensor | None
    filter_axis: int
    """The axis of the weights that the output's channels come from."""
    samples: int
    """How many equal parts a float source has that are quantized each on its own scale."""
    pads_itself: bool = False
    """The rule pads the source with `ContractionArithmetic.sample_zero_points`, if there are any."""

    def __post_init__(self) -> None:
        if self.source.size == 0 or self.weights.size == 0:
            raise UnsupportedError("no kernel for an empty input")

    @property
    def is_dense(self) -> bool:
        """Whether the weights are one constant matrix, so that each sum takes a row of the source."""
        return self.weights.data is not None and len(self.weights.shape) == 2

    @property
    def has_filters_as_rows(self) -> bool:
        return self.is_dense and self.filter_axis % 2 == 0


class ContractionArithmetic(ABC):
    """What a stage multiplies and adds up, and how its sums become the layer's outputs."""

    source: Tensor
    weights: Tensor
    initial: np.ndarray
    """For each filter, what the sum starts from: as much of the bias as is known at load time."""
    source_zero_point = weight_zero_point = 0
    block_scales: BlockScales | None = None
    """If integer weights are scaled within the sums, as `Convolution` describes."""
    sample_zero_points: Tensor | None = None
    """If each sample of `source` has its own, which `finish` makes up for."""

    @abstractmethod
    def finish(self, total: Expr, sample: Expr, filter: Expr) -> Expr:
        """The output for a sum that includes `initial`."""

    def source_value(self, build: Builder, source: Tensor, index: Expr, inside: Expr = TRUE) -> Expr:
        """A factor from `self.source`, or from a rearranged copy of it. Padding gives zero."""
        value = build.element(source, index, inside)
        return select(inside, value - self.source_zero_point, 0) if self.source_zero_point else value

    def accumulator(self, weights: np.ndarray | None, depth: int) -> Expr:
        """A variable of the narrowest type that holds sums of `depth` products.

        `weights`, if known, has a row for each filter.
        """
        if self.initial.dtype.kind == "f":
            return variable("total", type="float")
        source_reach = _reach(self.source, self.source_zero_point)
        start = int(np.abs(self.initial, dtype=np.int64).max())
        reach = start + depth * source_reach * _reach(self.weights, self.weight_zero_point)
        if reach > INT_MAX and weights is not None and self.source.dtype.itemsize > 1:
            rows = np.abs(weights.reshape(-1, depth).astype(np.int32) - self.weight_zero_point)
            reach = start + int(rows.sum(1).max()) * source_reach
        # LiteRT keeps sums of bytes in 32 bits, whatever their number.
        fits = reach <= INT_MAX or self.source.dtype.itemsize == 1
        return bounded("total", -reach, reach) if fits else variable("total", type="long")


def _reach(tensor: Tensor, zero_point: int) -> int:
    return max(abs(bound - zero_point) for bound in type_bounds(tensor))


def contraction(build: Builder, operands: LayerOperands) -> ContractionArithmetic:
    weights = operands.weights
    scales = weights.quantization
    is_per_channel = weights.dtype.kind in "iu" and scales and not scales.per_tensor and not scales.block_size
    if is_per_channel and scales and scales.axis != operands.filter_axis % len(weights.shape):
        raise UnsupportedError(f"no kernel for weights with scales along axis {scales.axis}")
    if operands.source.dtype.kind in "iu":
        require_type([build.layer.output], (*QUANTIZED, "int32"))
        rule = quantization.contraction(build.layer, build.options.rounding)
        return IntegerSums(build, operands, lambda total, at: requantized(total, rule, build.abilities, at))
    require_type([operands.source, build.layer.output], FLOATS)
    require_type([operands.bias] if operands.bias else [], FLOATS)
    return float_contraction(
        build, operands, is_asymmetric(build.layer), partial(fused_activation, build.layer)
    )


def float_contraction(
    build: Builder, operands: LayerOperands, asymmetric: bool, activate: Function = unchanged
) -> ContractionArithmetic:
    """For a float source. `asymmetric` says how it is quantized if the weights are integers."""
    weights = operands.weights
    if weights.dtype.name in FLOATS:
        return _Float(build, operands, activate)
    if weights.quantization is None or weights.dtype.itemsize != 1:
        raise UnsupportedError(f"no kernel for float inputs with weights of {type_name(weights)}")
    return _DynamicRange(build, operands, asymmetric, activate)


class _Float(ContractionArithmetic):
    def __init__(self, build: Builder, operands: LayerOperands, activate: Function) -> None:
        self._build, self._bias, self._activate = build, operands.bias, activate
        self.source, self.weights = _as_float32(build, operands.source), operands.weights
        stored = quantized_form(self.weights) if operands.has_filters_as_rows else None
        self.block_scales = BlockScales.of(stored) if stored else None
        if stored and self.block_scales:
            self.weights = stored
        elif self.weights.data is not None:
            self.weights = _as_float32(build, self.weights)
        self.initial = np.zeros(self.weights.shape[operands.filter_axis], np.float32)
        if self._bias is not None and self._bias.data is not None:
            self.initial, self._bias = self._bias.data.astype(np.float32, copy=False).ravel(), None

    def finish(self, total: Expr, sample: Expr, filter: Expr) -> Expr:
        if self._bias is not None:
            total = total + self._build.element(self._bias, filter)
        return self._activate(total)


def _as_float32(build: Builder, tensor: Tensor) -> Tensor:
    if tensor.dtype == np.float32:
        return tensor
    wide = build.temporary(tensor.shape, np.float32)
    if tensor.data is None:
        build.elementwise(wide, unchanged, tensor)
    else:
        wide.data = tensor.data.astype(np.float32)
    return wide


class _DynamicRange(ContractionArithmetic):
    """Integer weights for a float source, which is quantized as the layer runs."""

    def __init__(self, build: Builder, operands: LayerOperands, asymmetric: bool, activate: Function) -> None:
        self._build, self._bias, self._activate = build, operands.bias, activate
        weights = operands.weights
        assert weights.quantization is not None
        if weights.data is None and (weights.dtype != np.int8 or weights.quantization.block_size):
            raise UnsupportedError(f"no kernel for weights of {type_name(weights)} that are not constants")
        self._has_filters_as_rows, self._filter_axis = operands.has_filters_as_rows, operands.filter_axis
        filters = weights.shape[operands.filter_axis]
        if weights.quantization.block_size:
            self._weight_scales, self.initial = np.ones(1), np.zeros(filters, np.float32)
            step_type = self._take_blocks(weights)
        else:
            self.weights = signed(weights)
            self._weight_scales, self.initial = weights.quantization.scales, np.zeros(filters, np.int32)
            # A stage cannot pad each sample with its own zero point, so 16 bits have it taken off.
            is_unpadded = operands.is_dense or operands.pads_itself
            step_type = np.int16 if asymmetric and not is_unpadded else np.int8
        self._samples = quantized_samples(build, operands.source, operands.samples, asymmetric, step_type)
        self.source, self.sample_zero_points = self._samples.steps, self._samples.zero_points

    def _take_blocks(self, weights: Tensor) -> type[np.number]:
        """Set the weights and their scales, and give the type of steps that they can be multiplied by."""
        self.block_scales = BlockScales.of(weights) if self._has_filters_as_rows else None
        if self.block_scales is None:  # The blocks do not lie along the sums.
            self.weights = constant(DequantizedArray(weights).as_data())
            return np.float32
        self.weights = weights
        return np.int8 if self.block_scales.zero_points is None else np.float32

    @cached_property
    def _weight_sums(self) -> np.ndarray:
        values = constant_values(self.weights)
        return row_sums(values.T if self._filter_axis % values.ndim else values, self.block_scales)

    def finish(self, total: Expr, sample: Expr, filter: Expr) -> Expr:
        if self._samples.zero_points:
            zero_point = cast(self._build.element(self._samples.zero_points, sample), total.type)
            total = total - zero_point * looked_up(self._weight_sums, filter, self.initial.dtype)
        scale = self._build.element(self._samples.scales, sample)
        total = cast(total, "float") * (scale * looked_up(self._weight_scales, filter, np.float32))
        if self._bias is not None:
            total = total + self._build.element(self._bias, filter)
        return self._activate(total)


class IntegerSums(ContractionArithmetic):
    """Exact sums, with both zero points taken off. `requantize` takes one and the number of its filter."""

    def __init__(
        self, build: Builder, operands: LayerOperands, requantize: Callable[[Expr, Expr], Expr]
    ) -> None:
        self._build, self._bias, self._requantize = build, operands.bias, requantize
        self.source, self.weights = operands.source, operands.weights
        require_type([self.source], QUANTIZED)
        require_type([self._bias] if self._bias else [], ("int32", "int64"))
        scales = self.weights.quantization
        if not is_quantized(self.weights) or (scales and scales.block_size):
            raise UnsupportedError(
                f"no kernel for {type_name(self.source)} with weights of {type_name(self.weights)}"
            )
        self.source_zero_point, self.weight_zero_point = self.source.zero_point, self.weights.zero_point
        self.initial = np.zeros(self.weights.shape[operands.filter_axis], np.int32)
        values = self._bias.data if self._bias else None
        if values is not None and (values.dtype == np.int32 or np.abs(values).max() <= INT_MAX // 4):
            self.initial, self._bias = values.astype(np.int32, copy=False).ravel(), None

    def finish(self, total: Expr, sample: Expr, filter: Expr) -> Expr:
        if self._bias is None:
            return self._requantize(total, filter)
        bias = self._build.element(self._bias, filter)
        type: Type = "int" if self.source.dtype.itemsize == 1 and bias.type == "int" else "long"
        return self._requantize(cast(total, type) + cast(bias, type), filter)
