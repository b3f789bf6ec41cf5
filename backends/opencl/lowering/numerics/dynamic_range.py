"""The quantization of a float input as a layer runs, as in `network.quantization.dynamic_range`."""

from collections.abc import Callable

import numpy as np

from armnn_cli.backends.opencl.ir.expr import Expr, apply, cast, clamp, select
from armnn_cli.backends.opencl.ir.indexing import flatten
from armnn_cli.backends.opencl.lowering.builder import Builder, Position
from armnn_cli.backends.opencl.lowering.numerics.numbers import product
from armnn_cli.backends.opencl.lowering.numerics.requantizing import nearest_from_halves
from armnn_cli.backends.opencl.lowering.over_axes import Reduction
from armnn_cli.network import Tensor


def quantized_samples(
    build: Builder, source: Tensor, samples: int, asymmetric: bool, as_floats: bool = False
) -> tuple[Tensor, Tensor]:
    """Whole steps in the source's shape, from which any zero point is taken, and each sample's scale."""
    rows = build.reshaped(source, (samples, source.size // samples))
    steps = build.temporary(source.shape, np.float32 if as_floats else np.int16 if asymmetric else np.int8)
    scales = build.temporary((samples,), np.float32)
    # Steps of an asymmetric range reach 255 at most, which is what bounds their sums.
    steps.packed_bits = 9 if steps.dtype == np.int16 else 0
    quantize = (_over_range if asymmetric else _around_zero)(build, rows, scales)

    def step(at: Position) -> Expr:
        return cast(quantize(build.read(rows, at), at[0]), "float" if as_floats else "int")

    build.compute(steps, step, rows.shape)
    return steps, scales


Quantize = Callable[[Expr, Expr], Expr]
"""From a value and the number of its sample to its step."""


def _around_zero(build: Builder, rows: Tensor, scales: Tensor) -> Quantize:
    reaches = build.temporary(scales.shape, np.float32)
    Reduction(build, rows, (1,)).fill(
        reaches,
        "max",
        lambda value: apply("fabs", value),
        lambda reach: select(apply("equal", reach, 0.0), 127.0, reach),
    )
    build.elementwise(scales, lambda reach: reach / 127.0, reaches)

    def quantize(value: Expr, sample: Expr) -> Expr:
        return nearest_from_halves(value * (254.0 / build.element(reaches, sample)), -127, 127, 0)

    return quantize


def _over_range(build: Builder, rows: Tensor, scales: Tensor) -> Quantize:
    zero_points = build.temporary(scales.shape, np.int32)
    sample, (low, high) = Reduction(build, rows, (1,)).together(("min", "max"))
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
        zero_point = clamp(build.element(zero_points, sample), -128, 127)
        stored = cast(zero_point, "float") + product(value, 1.0 / build.element(scales, sample))
        return nearest_from_halves(stored * 2.0, -128, 127, 0) - zero_point

    return quantize
