"""Loops over blocks of an axis. There is no code for a remainder: the last block overlaps the one before."""

from collections.abc import Iterator
from contextlib import contextmanager

from armnn_cli.backends.opencl.cpu.emitter import CpuEmitter
from armnn_cli.backends.opencl.ir.expr import Expr, Operand, apply, const, variable

WIDEST_VECTOR = 16


def ceil_div(amount: int, unit: int) -> int:
    return -(-amount // unit)


def vector_width(extent: int, widest: int = WIDEST_VECTOR) -> int:
    """The largest power of two that fits."""
    return min(1 << (max(extent, 1).bit_length() - 1), widest)


def block_start(block: Expr, size: int, extent: int) -> Expr:
    return apply("min", block * size, extent - size)


@contextmanager
def counting(
    code: CpuEmitter, extent: int, start: Operand = 0, stop: Operand | None = None
) -> Iterator[Expr]:
    """A loop over `range(extent)`, or over a part of it."""
    index = variable("index", extent)
    with code.loop(index, code.value(const(start)), code.value(const(extent if stop is None else stop))):
        yield index


def share(part: Expr, extent: int) -> tuple[Expr, Expr]:
    """The start and stop of one of `part.extent` nearly equal parts of `range(extent)`."""
    whole, rest = divmod(extent, part.extent)
    start, stop = (edge * whole + edge * rest // part.extent for edge in (part, part + 1))
    return start, stop
