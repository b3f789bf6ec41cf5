"""The quantization of a float input as a layer runs, as in `network.quantization.dynamic_range`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from armnn_cli.backends.opencl.ir.expr import Combine, Expr, apply, cast, clamp, reduce, select, variable
from armnn_cli.backends.opencl.ir.indexing import flatten
from armnn_cli.backends.opencl.lowering.builder import Builder, Position
from armnn_cli.backends.opencl.lowering.numerics.numbers import Function, product, unchanged
from armnn_cli.backends.opencl.lowering.numerics.requantizing import nearest_from_halves
from armnn_cli.backends.opencl.lowering.over_axes import Reduction
from armnn_cli.network import Tensor

_SHORTEST_ROW_IN_PIECES = 1 << 15
_MOST_PIECES = 63
_PIECE_UNIT = 16


@dataclass(frozen=True)
class QuantizedSamples:
    """real = (step - zero point) * scale, with a scale and a zero point for each sample."""

    steps: Tensor
    scales: Tensor
    zero_points: Tensor | None
    """None if the steps have none, or have had theirs taken off."""


def quantized_samples(
    build: Builder, source: Tensor, samples: int, asymmetric: bool, dtype: DTypeLike
) -> QuantizedSamples:
    """Steps of int8 keep their zero points. Those of int16 or float32 have room to have them taken off."""
    rows = build.reshaped(source, (samples, source.size // samples))
    steps, scales = build.temporary(source.shape, dtype), build.temporary((samples,), np.float32)
    # Steps of an asymmetric range reach 255 at most, which is what bounds their sums.
    steps.packed_bits = 9 if steps.dtype == np.int16 else 0
    zero_points = build.temporary(scales.shape, np.int8) if asymmetric else None
    quantize = (
        _over_range(build, rows, scales, zero_points) if zero_points else _around_zero(build, rows, scales)
    )
    keeps_zero_points = steps.dtype == np.int8

    def step(at: Position) -> Expr:
        value = quantize(build.read(rows, at), at[0])
        if zero_points and not keeps_zero_points:
            value = value - build.element(zero_points, at[0])
        return cast(value, "float" if steps.dtype.kind == "f" else "int")

    build.compute(steps, step, rows.shape)
    return QuantizedSamples(steps, scales, zero_points if keeps_zero_points else None)


Quantize = Callable[[Expr, Expr], Expr]
"""From a value and the number of its sample to its step."""


def _extremes(
    build: Builder, rows: Tensor, ops: Sequence[Combine], term: Function = unchanged
) -> tuple[Position, list[Expr]]:
    """As `Reduction.together`. A few long rows, such as images, are first cut into pieces to share out."""
    samples, length = rows.shape
    pieces = max(
        n for n in range(1, _MOST_PIECES // samples + 2) if n == 1 or length % (n * _PIECE_UNIT) == 0
    )
    if pieces == 1 or length < _SHORTEST_ROW_IN_PIECES:
        return Reduction(build, rows, (1,)).together(ops, term)
    cut = build.reshaped(rows, (samples * pieces, length // pieces))
    (piece,), results = Reduction(build, cut, (1,)).together(ops, term)
    kept = [build.temporary((samples, pieces), np.float32) for _ in ops]
    build.map(
        [piece], *(build.store(each, piece, result) for each, result in zip(kept, results, strict=True))
    )
    sample, piece = variable("sample", samples), variable("piece", pieces)
    parts = [build.read(each, (sample, piece)) for each in kept]
    return [sample], [reduce(op, part, piece) for op, part in zip(ops, parts, strict=True)]


def _around_zero(build: Builder, rows: Tensor, scales: Tensor) -> Quantize:
    reaches = build.temporary(scales.shape, np.float32)
    sample, (reach,) = _extremes(build, rows, ["max"], lambda value: apply("fabs", value))
    index = flatten(sample, [axis.extent for axis in sample])
    build.map(sample, build.store(reaches, index, select(apply("equal", reach, 0.0), 127.0, reach)))
    build.elementwise(scales, lambda reach: reach / 127.0, reaches)

    def quantize(value: Expr, sample: Expr) -> Expr:
        return nearest_from_halves(value * (254.0 / build.element(reaches, sample)), -127, 127, 0)

    return quantize


def _over_range(build: Builder, rows: Tensor, scales: Tensor, zero_points: Tensor) -> Quantize:
    sample, (low, high) = _extremes(build, rows, ["min", "max"])
    low, high = apply("min", low, 0.0), apply("max", high, 0.0)
    if build.abilities.has_doubles:
        low, high = cast(low, "double"), cast(high, "double")
    scale = select(apply("equal", low, high), 1.0, (high - low) / 255.0)
    zero_point = clamp(cast(apply("round", clamp(-128.0 - low / scale, -128.0, 127.0)), "int"), -128, 127)
    index = flatten(sample, [axis.extent for axis in sample])
    build.map(
        sample, build.store(scales, index, cast(scale, "float")), build.store(zero_points, index, zero_point)
    )

    def quantize(value: Expr, sample: Expr) -> Expr:
        zero_point = build.element(zero_points, sample)
        stored = cast(zero_point, "float") + product(value, 1.0 / build.element(scales, sample))
        return nearest_from_halves(stored * 2.0, -128, 127, 0)

    return quantize
