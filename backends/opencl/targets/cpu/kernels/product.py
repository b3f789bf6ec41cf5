"""The innermost loop of every contraction: a block of sums that stays in registers."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from armnn_cli.backends.opencl.codegen.emitter import STORAGE, c_type
from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, Type
from armnn_cli.backends.opencl.targets.cpu.isa.micro_kernel import FLOAT, MicroKernel
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter, marked
from armnn_cli.backends.opencl.targets.cpu.kernels.loops import WIDEST_VECTOR, ceil_div
from armnn_cli.backends.opencl.targets.cpu.processor import Processor

_MOST_ROWS = 12
_MOST_ROW_POINTERS = 8
_MOST_VECTORS = 8
_BLOCK_CYCLES = 12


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
        kernel = processor.instructions.micro_kernel(dtype)
        for rows in range(1, most_rows + 1):
            for vectors in range(1, _MOST_VECTORS + 1):
                if kernel.fits(rows, vectors):
                    yield cls(processor, dtype, rows, vectors)

    @cached_property
    def kernel(self) -> MicroKernel:
        return self.processor.instructions.micro_kernel(self.dtype)

    @property
    def type(self) -> Type:
        return self.kernel.type

    @property
    def pack(self) -> int:
        """How many values along the depth a turn of the loop takes."""
        return self.kernel.pack

    @property
    def columns(self) -> int:
        return self.vectors * self.processor.lanes

    def cycles(self, rows: int, columns: int, depth: int) -> float:
        dots, turn = self.rows * self.vectors, self.kernel.turn_cycles(self.rows, self.vectors)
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
        sums = self.kernel.begin(code, [[code.value(start, width) for start in starts]] * len(left.indices))
        with ExitStack() as nest:
            for axis in loops:
                if axis.extent > 1:
                    code.hoist(left.indices)
                    nest.enter_context(code.loop(axis))
            if upcoming is not None:
                code.line(f"PREFETCH({code.pointer(right.buffer)} + {code.value(upcoming)});")
            self._turn(code, sums, left, right)
        ends = self.kernel.end(sums, len(left.indices))
        return [[code.let(text, None, self.type, width) for text in row] for row in ends]

    def _turn(self, code: CpuEmitter, sums: list[list[str]], left: Operand, right: Operand) -> None:
        kernel, width = self.kernel, self.processor.lanes

        @cache
        def weights(register: int) -> str:
            vector, part = divmod(register, kernel.registers_per_vector)
            index = right.indices[vector] + part * width * self.pack // kernel.registers_per_vector
            return code.value(code.let(self._columns(code, right, index), None, self.type, width))

        words = [code.memory(left.buffer, index, kernel.word) for index in left.indices]
        kernel.turn(code, sums, words, weights)

    def _columns(self, code: CpuEmitter, right: Operand, index: Expr) -> str:
        width = self.processor.lanes
        if right.buffer.dtype.itemsize == self.dtype.itemsize:
            return code.memory(right.buffer, index, c_type(self.type, width))
        stored = code.memory(right.buffer, index, c_type(STORAGE[right.buffer.dtype.name], 2 * width))
        widened = f"{code.convert(stored, 'short', 2 * width)} - (short)({marked(int(right.zero_point))})"
        return f"AS({widened}, {c_type('int', width)})"
