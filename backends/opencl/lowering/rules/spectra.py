"""Fourier transforms and complex numbers, which a buffer holds as pairs of floats."""

import numpy as np

from armnn_cli.backends.opencl.ir.expr import Expr, apply, reduce, select, variable
from armnn_cli.backends.opencl.lowering.builder import Builder, Position, constant, looked_up
from armnn_cli.backends.opencl.lowering.numerics.contraction import Operands, float_contraction
from armnn_cli.backends.opencl.lowering.registry import rule
from armnn_cli.backends.opencl.lowering.rules.matrices import dense
from armnn_cli.backends.reference.number_types import require_type
from armnn_cli.errors import UnsupportedError
from armnn_cli.network import Layer, Shape, Tensor
from armnn_cli.network.operands import integers

_WIDEST, _TALLEST = 1024, 64
"""Beyond these, CpuRef's fast transform wins over plain sums."""


def _as_pairs(build: Builder, tensor: Tensor, shape: Shape) -> Tensor:
    require_type([tensor], ["complex64"])
    return build.alias(tensor, Tensor("pairs", np.dtype(np.float32), (*shape, 2)))


@rule("REAL", "IMAG", "COMPLEX_ABS")
def complex_part(layer: Layer, build: Builder) -> None:
    size = layer.output.size
    pairs = _as_pairs(build, layer.inputs[0], (size,))

    def value(at: Position) -> Expr:
        real, imaginary = (build.read(pairs, (at[0], part)) for part in (0, 1))
        return {"REAL": real, "IMAG": imaginary}.get(layer.op) or _length(real, imaginary)

    build.compute(layer.output, value, (size,))


def _length(real: Expr, imaginary: Expr) -> Expr:
    """Scaled by a power of two where the squares would overflow or vanish."""
    greater = apply("max", apply("fabs", real), apply("fabs", imaginary))
    scale = select(greater > 2.0**60, 2.0**-70, select(greater < 2.0**-60, 2.0**90, 1.0))
    real, imaginary = real * scale, imaginary * scale
    return apply("sqrt", real * real + imaginary * imaginary) / scale


@rule("RFFT2D")
def real_fft(layer: Layer, build: Builder) -> None:
    """The plain sums: along the rows as a matrix product, and then down the columns."""
    source, (height, width) = layer.inputs[0], integers(layer, 1)
    require_type([source], ["float32"])
    given_height, given_width = source.shape[-2:]
    if max(width, given_width) > _WIDEST or min(height, given_height) > _TALLEST:
        raise UnsupportedError(f"no kernel for a transform of more than {_TALLEST} by {_WIDEST} values")
    rows, frequencies = min(height, given_height), width // 2 + 1
    planes = layer.output.size // (height * frequencies)
    across = build.temporary((planes, given_height, frequencies * 2), np.float32)
    operands = Operands(source, _waves(width, given_width), None, 0, planes * given_height)
    dense(build, float_contraction(build, operands, asymmetric=False), across)
    pairs = _as_pairs(build, layer.output, (planes, height, frequencies))
    if height == given_height == 1:
        build.view(pairs, across)
        return
    turns = np.arange(height) * (-2 * np.pi / height)

    def down_column(at: Position) -> Expr:
        plane, vertical, horizontal, part = at
        y = variable("y", rows)
        turn = vertical * y % height
        cosine, sine = (looked_up(wave(turns), turn, np.float32) for wave in (np.cos, np.sin))
        own, other = (build.read(across, (plane, y, horizontal * 2 + which)) for which in (part, 1 - part))
        return reduce("add", own * cosine + other * select(part > 0, sine, -sine), y)

    build.compute(pairs, down_column)


def _waves(width: int, given_width: int) -> Tensor:
    """A cosine's and a sine's row for each frequency. Inputs beyond the width count for nothing."""
    columns, turns = np.arange(given_width), np.arange(width) * (-2 * np.pi / width)
    steps = np.outer(np.arange(width // 2 + 1), columns) % width
    waves = np.stack([wave(turns).astype(np.float32)[steps] for wave in (np.cos, np.sin)], 1)
    return constant((waves * (columns < width)).reshape(-1, given_width))
