"""Fast Fourier transforms whose lengths are powers of two, as a Map for each pass of butterflies.

Passes follow Stockham's order, which needs no reordering at the end. Between them, real and imaginary parts
lie apart, with the axis that the next pass takes its vectors along last.
"""

from __future__ import annotations

import cmath
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from armnn_cli.backends.opencl.ir.expr import TRUE, Expr, Operand, const
from armnn_cli.backends.opencl.ir.indexing import coordinates, flatten, within
from armnn_cli.backends.opencl.ir.stages import Store
from armnn_cli.backends.opencl.lowering.builder import Builder, Position, constant
from armnn_cli.network import Shape, Tensor

_REAL_RADIX = 16
_MOST_RADIX_BITS = 3
"""A larger butterfly of complex numbers would not stay in registers."""
_ZERO = const(0.0)


@dataclass(frozen=True)
class Complex:
    """Arithmetic that leaves out the parts that are known to be zero."""

    real: Expr
    imaginary: Expr = _ZERO

    def __add__(self, other: Complex) -> Complex:
        return Complex(_sum(self.real, other.real), _sum(self.imaginary, other.imaginary))

    def __sub__(self, other: Complex) -> Complex:
        return Complex(self.real - other.real, self.imaginary - other.imaginary)

    def __mul__(self, other: Complex) -> Complex:
        real = _product(self.real, other.real) - _product(self.imaginary, other.imaginary)
        return Complex(real, _sum(_product(self.real, other.imaginary), _product(self.imaginary, other.real)))

    def conjugate(self) -> Complex:
        return Complex(self.real, _ZERO - self.imaginary)


def _sum(left: Expr, right: Expr) -> Expr:
    return right if left is _ZERO else left + right


def _product(left: Expr, right: Expr) -> Expr:
    return _ZERO if _ZERO in (left, right) else left * right


def _butterfly(values: Sequence[Complex]) -> list[Complex]:
    """The transform of a few values."""
    if len(values) == 1:
        return list(values)
    evens, odds = _butterfly(values[::2]), _butterfly(values[1::2])
    for position, value in enumerate(odds):
        root = cmath.exp(-2j * cmath.pi * position / len(values))
        odds[position] = value * Complex(*(const(round(part, 12) + 0.0) for part in (root.real, root.imag)))
    pairs = list(zip(evens, odds, strict=True))
    return [even + odd for even, odd in pairs] + [even - odd for even, odd in pairs]


def _twiddled(build: Builder, values: Sequence[Complex], position: Expr, length: int) -> list[Complex]:
    """The nth value times exp(-2 pi i n position / length)."""
    if position.extent == 1:
        return list(values)
    angles = np.outer(np.arange(len(values)), np.arange(position.extent)) * (-2 * np.pi / length)
    roots = constant(np.stack([np.cos(angles), np.sin(angles)]).astype(np.float32))
    factors = (
        Complex(*(build.read(roots, (part, n, position)) for part in (0, 1))) for n in range(1, len(values))
    )
    return [values[0], *(value * factor for value, factor in zip(values[1:], factors, strict=True))]


def stores_of(
    build: Builder, tensor: Tensor, index: Expr, step: int, value: Complex, guard: Expr = TRUE
) -> list[Store]:
    """`step` is the distance from the real part to the imaginary one."""
    return [
        build.store(tensor, index + at, part, guard)
        for at, part in ((0, value.real), (step, value.imaginary))
    ]


Read = Callable[[Position, Expr], Complex]
"""From the coordinates of a sequence, and a position in it, to the value there."""
Write = Callable[[Position, Expr, Complex], list[Store]]
"""The same for a frequency and its value."""


def complex_transform(
    build: Builder, sequences: Shape, length: int, read: Read, write: Write, inner: int = 1
) -> None:
    """Sequences have the coordinates of `sequences`, and one more below `inner` that runs through memory."""
    bits = length.bit_length() - 1
    passes = max(-(-bits // _MOST_RADIX_BITS), 1)
    radices = [1 << (bits + passes - 1 - number) // passes for number in range(passes)]
    done = 1
    # After each pass there is a transform of `done` values for each of `length // done` interleaved runs.
    source: Callable[[Position, Expr, Expr], Complex] = lambda at, _, run: read(at, run)  # noqa: E731
    for radix, following in zip(radices, [*radices[1:], None], strict=True):
        runs = length // (done * radix)
        *outer, frequency, run, last = coordinates((*sequences, done, runs, inner))
        at = (*outer, last)
        values = [source(at, frequency, run + part * runs) for part in range(radix)]
        results = enumerate(_butterfly(_twiddled(build, values, frequency, done * radix)))
        if following is None:
            stores = [each for n, value in results for each in write(at, frequency + n * done, value)]
        else:
            state = _Between(build, sequences, (done * radix, runs), inner, runs // following >= done * radix)
            stores = [
                each for n, value in results for each in state.write(at, frequency + n * done, run, value)
            ]
            source = state.read
        build.map((*outer, *((frequency, run) if runs >= done else (run, frequency)), last), *stores)
        done *= radix


class _Between:
    """What one pass leaves for the next, by frequency and run."""

    def __init__(self, build: Builder, sequences: Shape, shape: Shape, inner: int, runs_last: bool) -> None:
        self._build, self._order = build, slice(None, None, 1 if runs_last else -1)
        self._tensor = build.temporary((*sequences, 2, *shape[self._order], inner), np.float32)
        self._step = shape[0] * shape[1] * inner

    def _index(self, at: Position, *place: Operand) -> Expr:
        return flatten((*at[:-1], 0, *place[self._order], at[-1]), self._tensor.shape)

    def read(self, at: Position, frequency: Expr, run: Expr) -> Complex:
        index = self._index(at, frequency, run)
        return Complex(*(self._build.element(self._tensor, index + part) for part in (0, self._step)))

    def write(self, at: Position, frequency: Expr, run: Expr, value: Complex) -> list[Store]:
        return stores_of(self._build, self._tensor, self._index(at, frequency, run), self._step, value)


def real_transform(
    build: Builder, rows: int, length: int, read: Callable[[Expr, Expr], Expr], pairs: Tensor
) -> None:
    """Fill [rows, length // 2 + 1, 2]. `read` takes a row and a position.

    Half of the first butterfly's results mirror the others, so only those others go through later passes.
    """
    runs, kept = length // _REAL_RADIX, _REAL_RADIX // 2 + 1
    halves = build.temporary((rows, kept, 2, runs), np.float32)
    row, run = coordinates((rows, runs))
    values = _butterfly([Complex(read(row, run + part * runs)) for part in range(_REAL_RADIX)])[:kept]
    stores = [
        store
        for residue, value in enumerate(_twiddled(build, values, run, length))
        for store in stores_of(build, halves, flatten((row, residue, 0, run), halves.shape), runs, value)
    ]
    build.map((row, run), *stores)

    def half(at: Position, position: Expr) -> Complex:
        return Complex(*(build.read(halves, (*at[:2], part, position)) for part in (0, 1)))

    def write(at: Position, multiple: Expr, value: Complex) -> list[Store]:
        (row, residue, _), guard = at, TRUE
        frequency = residue + multiple * _REAL_RADIX
        if multiple.low >= runs // 2:
            guard = within(residue - 1, kept - 2) | (frequency <= length // 2)
            frequency, value = length - frequency, value.conjugate()
        return stores_of(build, pairs, (row * (length // 2 + 1) + frequency) * 2, 1, value, guard)

    complex_transform(build, (rows, kept), runs, half, write)
