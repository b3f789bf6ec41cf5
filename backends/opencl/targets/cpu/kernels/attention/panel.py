"""What the two attention kernels share: a panel of rows, and its sums so far."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armnn_cli.backends.opencl.ir.attention import Attention
from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, Operand, apply, const, load, substitute
from armnn_cli.backends.opencl.ir.indexing import stride_along
from armnn_cli.backends.opencl.ir.stages import Store
from armnn_cli.backends.opencl.targets.cpu.isa.micro_kernel import FLOAT
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter
from armnn_cli.backends.opencl.targets.cpu.kernels.float_functions import exp_of_negative
from armnn_cli.backends.opencl.targets.cpu.kernels.loops import LINE_BYTES, Span, ceil_div, looping
from armnn_cli.backends.opencl.targets.cpu.kernels.staging import fill

LOWEST = float(np.finfo(np.float32).min)
"""Where a maximum starts. Minus infinity would give NaN while a row has met only masked keys."""


@dataclass(frozen=True)
class Rows:
    """`count` rows from `top` on, of at most `most`."""

    top: Expr
    count: Expr
    most: int


class Panel(ABC):
    """Some rows of one batch. For each it keeps the greatest score, and sums of exp(score - greatest)."""

    unit: int
    """How many keys it takes at the least."""
    block: int
    """How many units it takes at the most."""

    def __init__(self, code: CpuEmitter, stage: Attention, rows: Rows) -> None:
        self.code, self.stage, self.rows = code, stage, rows
        self.depth, self.columns = stage.depth.extent, stage.shape[2]
        self.greatest, self.total = (self.filled(rows.most, start) for start in (LOWEST, 0.0))

    @abstractmethod
    def absorb(self, first: Expr, stop: Expr) -> None:
        """Add the keys of a range of units."""

    @abstractmethod
    def weighted_values(self, row: Expr, column: Expr) -> Expr:
        """The sum of the values times their weights, after `close`. The row counts from the panel's top."""

    def close(self) -> None:  # noqa: B027
        """No more keys will come."""

    def filled(self, size: int, value: float) -> Buffer:
        buffer = self.code.scratch(size, FLOAT)
        fill(self.code, buffer, 0, size, value)
        return buffer

    def row_at(self, offset: Operand) -> Expr:
        """The stage's row, or its last one where the panel sticks out."""
        return apply("min", self.rows.top + offset, self.stage.axes[1].high)

    def prefetch(self, value: Expr, channel: Expr, key: Expr) -> None:
        """Ask for a key's or a value's share of the lines that it lies in, if it is a plain load."""
        if value.op != "load":
            return
        index, per_line = value.args[0], LINE_BYTES // value.value.dtype.itemsize
        key, lines = apply("min", key, self.stage.key.high), ceil_div(channel.extent, per_line)
        for line in range(lines):
            # Where lines run along the keys, each of a line's keys asks for other channels.
            own = line * per_line + (0 if stride_along(index, channel) == 1 else key % per_line)
            place = {self.stage.key: key, channel: apply("min", own, channel.high)}
            self.code.line(f"PREFETCH(&{self.code.memory(value.value, substitute(index, place), 'char')});")

    def raise_maximum(self, index: Expr, candidate: Expr) -> tuple[Expr, Expr]:
        """The new maximum of some rows, and the factor that brings their sums into line with it."""
        code, old = self.code, pinned(self.code, load(self.greatest, index))
        new = pinned(code, apply("max", old, candidate))
        code.store(Store(self.greatest, index, new))
        return new, pinned(code, exp_of_negative(old - new))

    def add_to_total(self, index: Expr, factor: Expr, weights: Expr) -> None:
        self.code.store(Store(self.total, index, load(self.total, index) * factor + weights))


def pinned(code: CpuEmitter, value: Expr) -> Expr:
    """The value as it is now, whatever is stored later."""
    return code.let(code.value(value), None, value.type, value.width)


def sums_of_products(
    code: CpuEmitter, starts: Sequence[Operand], factors: Sequence[tuple[Expr, Expr]], over: Expr, span: Span
) -> list[Expr]:
    """For each pair of factors, its start plus their products over a range of a variable."""
    width = max(factor.width for pair in factors for factor in pair)
    names = [code.mutable(code.value(const(start, "float"), width), "float", width) for start in starts]
    with looping(code, over, span):
        for name, (left, right) in zip(names, factors, strict=True):
            code.line(f"{name} += {code.value(left, width)} * {code.value(right, width)};")
    return [code.let(name, None, "float", width) for name in names]
