"""The innermost loop of every contraction: a block of sums that stays in registers."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from armnn_cli.backends.opencl.codegen.emitter import STORAGE, c_type
from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, Type
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter, marked
from armnn_cli.backends.opencl.targets.cpu.kernels.loops import WIDEST_VECTOR, ceil_div
from armnn_cli.backends.opencl.targets.cpu.processor import Processor

FLOAT, SHORT = np.dtype(np.float32), np.dtype(np.int16)
LANE_BYTES = 4
_MOST_ROWS = 12
_MOST_ROW_POINTERS = 8
_MOST_VECTORS = 8
_BLOCK_CYCLES = 12


def dot(dtype: np.dtype, total: str, left: str, right: str) -> str:
    """A statement that adds products to a variable, as dot.cl defines it."""
    return f"DOT_{STORAGE[dtype.name].upper()}({total}, {left}, {right});"


@dataclass(frozen=True)
class Operand:
    """Where a block's rows, or its vectors of columns, are at each turn of the loops over depth."""

    buffer: Buffer
    indices: Sequence[Expr]
    zero_point: int = 0


@dataclass(frozen=True)
class Product:
    """Blocks of `rows` by `vectors` registers, with a left operand of `dtype`."""

    processor: Processor
    dtype: np.dtype
    rows: int
    vectors: int

    @classmethod
    def fitting(
        cls, processor: Processor, dtype: np.dtype, shape: Sequence[int], evenly_spaced: bool = True
    ) -> "Product":
        """The fastest for a shape of rows, columns and depth. Uneven rows take a pointer each."""
        most_rows = min(shape[0], _MOST_ROWS if evenly_spaced else _MOST_ROW_POINTERS)
        return min(cls._choices(processor, dtype, most_rows), key=lambda choice: choice.cycles(*shape))

    @classmethod
    def _choices(cls, processor: Processor, dtype: np.dtype, most_rows: int) -> Iterator["Product"]:
        for rows in range(1, most_rows + 1):
            for vectors in range(1, _MOST_VECTORS + 1):
                choice = cls(processor, dtype, rows, vectors)
                operands = (vectors if rows > 1 else 1) + choice.instructions_per_dot
                if rows * vectors + operands <= processor.instructions.registers:
                    yield choice

    @property
    def type(self) -> Type:
        return "float" if self.dtype == FLOAT else "int"

    @property
    def pack(self) -> int:
        """How many values along the depth share a lane."""
        return LANE_BYTES // self.dtype.itemsize

    @property
    def columns(self) -> int:
        return self.vectors * self.processor.lanes

    @property
    def instructions_per_dot(self) -> int:
        return 2 if self.dtype == SHORT and self.processor.instructions.quad_type is None else 1

    def cycles(self, rows: int, columns: int, depth: int) -> float:
        dots, loads = self.rows * self.vectors, self.rows + self.vectors
        # A core does two fused multiply-adds a cycle, each ready four later, or three simpler operations.
        arithmetic = max(dots / 2, 4) if self.instructions_per_dot == 1 else dots * 2 / 3
        turn = max(arithmetic, loads / 2) + (loads + self.vectors) / 20 + 0.1
        # Integer results are narrowed more cheaply two registers at a time.
        finishing = 1 if self.dtype == FLOAT else 4 if self.columns % WIDEST_VECTOR == 0 else 5.5
        block = turn * ceil_div(depth, self.pack) + dots * finishing + _BLOCK_CYCLES
        return block * ceil_div(rows, self.rows) * ceil_div(columns, self.columns)

    def emit(
        self,
        code: CpuEmitter,
        starts: Sequence[Expr],
        left: Operand,
        right: Operand,
        loops: Sequence[Expr],
        upcoming: Expr | None = None,
    ) -> list[list[Expr]]:
        """The sums by row and vector, each from its vector's start. `upcoming` is prefetched from `right`."""
        width = self.processor.lanes
        sums = [
            [code.mutable(code.value(start, width), self.type, width) for start in starts]
            for _ in left.indices
        ]
        with ExitStack() as nest:
            for axis in loops:
                if axis.extent > 1:
                    code.hoist(left.indices)
                    nest.enter_context(code.loop(axis))
            if upcoming is not None:
                code.line(f"PREFETCH({code.pointer(right.buffer)} + {code.value(upcoming)});")
            self._turn(code, sums, left, right)
        return [[code.let(name, None, self.type, width) for name in row] for row in sums]

    def _turn(self, code: CpuEmitter, sums: list[list[str]], left: Operand, right: Operand) -> None:
        width = self.processor.lanes
        loaded: dict[Expr, str] = {}
        for row, row_index in zip(sums, left.indices, strict=True):
            lane = code.memory(left.buffer, row_index, self.type)
            spread = code.value(code.let(f"({c_type(self.type, width)})({lane})", None, self.type, width))
            for name, index in zip(row, right.indices, strict=True):
                if index not in loaded:
                    loaded[index] = code.value(
                        code.let(self._columns(code, right, index), None, self.type, width)
                    )
                code.line(dot(self.dtype, name, spread, loaded[index]))

    def _columns(self, code: CpuEmitter, right: Operand, index: Expr) -> str:
        width = self.processor.lanes
        if right.buffer.dtype.itemsize == self.dtype.itemsize:
            return code.memory(right.buffer, index, c_type(self.type, width))
        stored = code.memory(right.buffer, index, c_type(STORAGE[right.buffer.dtype.name], 2 * width))
        widened = f"{code.convert(stored, 'short', 2 * width)} - (short)({marked(int(right.zero_point))})"
        return f"AS({widened}, {c_type('int', width)})"
