"""Loops over blocks of an axis. There is no code for a remainder: the last block overlaps the one before."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from armnn_cli.backends.opencl.ir.expr import Expr, Operand, apply, const, variable
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter

WIDEST_VECTOR = 16
LINE_BYTES = 64
Span = tuple[Operand, Operand]


def ceil_div(amount: int, unit: int) -> int:
    return -(-amount // unit)


def vector_width(extent: int, widest: int = WIDEST_VECTOR) -> int:
    """The largest power of two that fits."""
    return min(1 << (max(extent, 1).bit_length() - 1), widest)


def snug_width(extent: int, lanes: int) -> int:
    """As `vector_width`, but narrower, down to a register, while the overlap would be large."""
    width = vector_width(extent)
    while width > lanes and -extent % width >= max(lanes, extent / 8):
        width //= 2
    return width


def block_start(block: Expr, size: int, extent: int) -> Expr:
    unit = math.gcd(size, extent)  # Kept outside, so that what the start is a multiple of stays known.
    return apply("min", block * (size // unit), max(extent - size, 0) // unit) * unit


def looping(code: CpuEmitter, axis: Expr, span: Span) -> AbstractContextManager[None]:
    """A loop of a variable over a part of its extent."""
    return code.loop(axis, code.value(const(span[0])), code.value(const(span[1])))


@contextmanager
def counting(code: CpuEmitter, extent: int, span: Span | None = None) -> Iterator[Expr]:
    """A loop over `range(extent)`, or over a part of it."""
    start, stop = map(const, span or (0, extent))
    if stop - start is const(1):
        yield start
        return
    index = variable("index", extent)
    with looping(code, index, (start, stop)):
        yield index


@contextmanager
def blocks(code: CpuEmitter, extent: int, size: int) -> Iterator[Expr]:
    """A loop over where the blocks of `range(extent)` start."""
    with counting(code, ceil_div(extent, size)) as block:
        yield block_start(block, size, extent)


def share(part: Expr, parts: int, extent: int) -> tuple[Expr, Expr]:
    """The start and stop of one of several nearly equal parts of `range(extent)`."""
    whole, rest = divmod(extent, parts)
    start, stop = (edge * whole + edge * rest // parts for edge in (part, part + 1))
    return start, stop
