"""Fourier transforms and complex numbers, which a buffer holds as pairs of floats."""

import numpy as np

from armnn_cli.backends.opencl.ir.expr import Expr, apply, reduce, select, variable
from armnn_cli.backends.opencl.lowering.builder import Builder, Position, looked_up
from armnn_cli.backends.opencl.lowering.positions import require_affordable
from armnn_cli.backends.opencl.lowering.registry import rule
from armnn_cli.backends.reference.number_types import require_type
from armnn_cli.network import Layer, Shape, Tensor
from armnn_cli.network.operands import integers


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
    """The plain sums, along the rows and then down the columns."""
    source, (height, width) = layer.inputs[0], integers(layer, 1)
    require_type([source], ["float32"])
    given_height, given_width = source.shape[-2:]
    rows, columns, frequencies = min(height, given_height), min(width, given_width), width // 2 + 1
    planes = layer.output.size // (height * frequencies)
    require_affordable(layer.output.size * (rows + columns), source.size + layer.output.size)
    source = build.reshaped(source, (planes, given_height, given_width))
    across = build.temporary((planes, rows, frequencies * 2), np.float32)
    angles = np.outer(np.arange(columns), np.arange(frequencies)) * (-2 * np.pi / width)
    waves = np.stack([np.cos(angles), np.sin(angles)], -1)

    def along_row(at: Position) -> Expr:
        x = variable("x", columns)
        wave = looked_up(waves, x * frequencies * 2 + at[2], np.float32)
        return reduce("add", build.read(source, (at[0], at[1], x)) * wave, x)

    build.compute(across, along_row)
    turns = np.arange(height) * (-2 * np.pi / height)

    def down_column(at: Position) -> Expr:
        plane, vertical, horizontal, part = at
        y = variable("y", rows)
        turn = vertical * y % height
        cosine, sine = (looked_up(wave(turns), turn, np.float32) for wave in (np.cos, np.sin))
        own, other = (build.read(across, (plane, y, horizontal * 2 + which)) for which in (part, 1 - part))
        return reduce("add", own * cosine + other * select(part > 0, sine, -sine), y)

    build.compute(_as_pairs(build, layer.output, (planes, height, frequencies)), down_column)
