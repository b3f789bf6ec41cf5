"""Fourier transforms and complex numbers, which a buffer holds as pairs of floats."""

import numpy as np

from armnn_cli.backends.opencl.ir.expr import Expr, apply, reduce, select, variable
from armnn_cli.backends.opencl.ir.indexing import flatten
from armnn_cli.backends.opencl.ir.stages import Store
from armnn_cli.backends.opencl.lowering.builder import Builder, Position, constant, looked_up
from armnn_cli.backends.opencl.lowering.numerics.contraction import LayerOperands, float_contraction
from armnn_cli.backends.opencl.lowering.numerics.fourier import (
    Complex,
    complex_transform,
    real_transform,
    stores_of,
)
from armnn_cli.backends.opencl.lowering.registry import rule
from armnn_cli.backends.opencl.lowering.rules.matrices import dense
from armnn_cli.backends.reference.number_types import require_type
from armnn_cli.errors import UnsupportedError
from armnn_cli.network import Layer, Shape, Tensor
from armnn_cli.network.operands import integers

_WIDEST, _TALLEST = 1024, 64
"""Other lengths than powers of two take plain sums. Beyond these, CpuRef's fast transform wins."""
_WIDEST_BY_SUMS = 128
"""Up to this length, one matrix product is faster than passes of butterflies."""


def _as_pairs(build: Builder, tensor: Tensor, shape: Shape) -> Tensor:
    require_type([tensor], ["complex64"])
    return build.alias(tensor, Tensor("pairs", np.dtype(np.float32), (*shape, 2)))


@rule("REAL", "IMAG", "COMPLEX_ABS")
def complex_part(layer: Layer, build: Builder) -> None:
    size = layer.output.size
    pairs = _as_pairs(build, layer.inputs[0], (size,))

    def value(at: Position) -> Expr:
        real, imaginary = (build.read(pairs, (at[0], part)) for part in (0, 1))
        return (
            _length(real, imaginary)
            if layer.op == "COMPLEX_ABS"
            else imaginary
            if layer.op == "IMAG"
            else real
        )

    build.compute(layer.output, value, (size,))


def _length(real: Expr, imaginary: Expr) -> Expr:
    """Scaled by a power of two where the squares would overflow or vanish."""
    greater = apply("max", apply("fabs", real), apply("fabs", imaginary))
    scale = select(greater > 2.0**60, 2.0**-70, select(greater < 2.0**-60, 2.0**90, 1.0))
    real, imaginary = real * scale, imaginary * scale
    return apply("sqrt", real * real + imaginary * imaginary) / scale


@rule("RFFT2D")
def real_fft(layer: Layer, build: Builder) -> None:
    """Along the rows, and then down the columns. Inputs are cut off, or extended with zeros, to fit."""
    source, (height, width) = layer.inputs[0], integers(layer, 1)
    require_type([source], ["float32"])
    if source.size == 0:
        raise UnsupportedError("no kernel for an empty input")
    rows, frequencies = min(height, source.shape[-2]), width // 2 + 1
    if (width > _WIDEST and not _is_power_of_two(width)) or (
        rows > _TALLEST and not _is_power_of_two(height)
    ):
        raise UnsupportedError(
            f"no kernel for more than {_TALLEST} by {_WIDEST} values, but in powers of two"
        )
    planes = layer.output.size // (height * frequencies)
    pairs = _as_pairs(build, layer.output, (planes, height, frequencies))
    across = build.temporary((planes, rows, frequencies, 2), np.float32)
    _along_rows(build, build.reshaped(source, (planes, *source.shape[-2:])), width, across)
    if height == 1:
        build.view(pairs, across)
    elif _is_power_of_two(height):
        _down_columns(build, across, pairs)
    else:
        _sum_down_columns(build, across, pairs)


def _is_power_of_two(number: int) -> bool:
    return number.bit_count() == 1


def _along_rows(build: Builder, source: Tensor, width: int, pairs: Tensor) -> None:
    planes, rows, *_ = pairs.shape
    columns = min(width, source.shape[2])

    def read(row: Expr, column: Expr) -> Expr:
        return build.read(source, (row // rows, row % rows, column), column < columns)

    if width > _WIDEST_BY_SUMS and _is_power_of_two(width):
        real_transform(build, planes * rows, width, read, pairs)
        return
    used = source
    if source.shape[1:] != (rows, columns):
        used = build.temporary((planes * rows, columns), np.float32)
        build.compute(used, lambda at: read(*at))
    operands = LayerOperands(used, _waves(width, columns), None, 0, planes * rows)
    dense(build, float_contraction(build, operands, asymmetric=False), pairs)


def _waves(width: int, columns: int) -> Tensor:
    """A cosine's and a sine's row for each frequency."""
    turns = np.arange(width) * (-2 * np.pi / width)
    steps = np.outer(np.arange(width // 2 + 1), np.arange(columns)) % width
    waves = np.stack([wave(turns).astype(np.float32)[steps] for wave in (np.cos, np.sin)], 1)
    return constant(waves.reshape(-1, columns))


def _down_columns(build: Builder, across: Tensor, pairs: Tensor) -> None:
    planes, height, frequencies, _ = pairs.shape

    def read(at: Position, row: Expr) -> Complex:
        indices = (flatten((at[0], row, at[1], part), across.shape) for part in (0, 1))
        return Complex(*(build.element(across, index, row < across.shape[1]) for index in indices))

    def write(at: Position, row: Expr, value: Complex) -> list[Store]:
        return stores_of(build, pairs, flatten((at[0], row, at[1], 0), pairs.shape), 1, value)

    complex_transform(build, (planes,), height, read, write, frequencies)


def _sum_down_columns(build: Builder, across: Tensor, pairs: Tensor) -> None:
    height = pairs.shape[1]
    turns = np.arange(height) * (-2 * np.pi / height)

    def value(at: Position) -> Expr:
        plane, vertical, horizontal, part = at
        y = variable("y", across.shape[1])
        cosine, sine = (
            looked_up(wave(turns), vertical * y % height, np.float32) for wave in (np.cos, np.sin)
        )
        own, other = (build.read(across, (plane, y, horizontal, which)) for which in (part, 1 - part))
        return reduce("add", own * cosine + other * select(part > 0, sine, -sine), y)

    build.compute(pairs, value)
