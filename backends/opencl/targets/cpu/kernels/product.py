"""The innermost loop of every contraction: a block of sums that stays in registers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache

import numpy as np

from armnn_cli.backends.opencl.codegen.emitter import STORAGE, c_type
from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, Type, const, substitute
from armnn_cli.backends.opencl.ir.indexing import stride_along
from armnn_cli.backends.opencl.targets.cpu.isa.micro_kernel import FLOAT, Block, MicroKernel, Weights
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter
from armnn_cli.backends.opencl.targets.cpu.kernels.loops import LINE_BYTES, ceil_div, counting
from armnn_cli.backends.opencl.targets.cpu.processor import Processor

_MOST_ROWS = 12
_MOST_ROW_POINTERS = 8
_MOST_VECTORS = 8
_BLOCK_CYCLES = 12
_TYPICAL_ROWS = 128


@dataclass(frozen=True)
class Operand:
    """Where a block's rows, or its vectors of columns, are at each turn of the loops over depth."""

    buffer: Buffer
    indices: Sequence[Expr]
    zero_point: int = 0
    constants: Callable[[], np.ndarray] | None = None
    """For weights that are known: their values in the inner loop, with the depth as the last axis."""
    streams: bool = False
    """It comes from memory, in order, and no other block reads it."""

    def at(self, axis: Expr, position: Expr) -> "Operand":
        return replace(self, indices=[substitute(index, {axis: position}) for index in self.indices])


@dataclass(frozen=True)
class Product:
    """Blocks of `rows` by `vectors` registers, with a left operand of `dtype`."""

    processor: Processor
    dtype: np.dtype
    rows: int
    vectors: int

    @classmethod
    @lru_cache(maxsize=1024)
    def fitting(
        cls, processor: Processor, dtype: np.dtype, shape: tuple[int, ...], evenly_spaced: bool = True
    ) -> "Product":
        """The fastest for a shape of rows, columns and depth. Uneven rows take a pointer each."""
        most_rows = min(shape[0], _MOST_ROWS if evenly_spaced else _MOST_ROW_POINTERS)
        return min(cls._choices(processor, dtype, most_rows), key=lambda choice: choice.cycles(*shape))

    @classmethod
    def for_matrix(cls, processor: Processor, dtype: np.dtype, shape: Sequence[int]) -> "Product":
        """As `fitting`, but as wide for any number of rows, so that one packing of weights serves all."""
        vectors = cls.fitting(processor, dtype, (_TYPICAL_ROWS, *shape[1:])).vectors
        choices = cls._choices(processor, dtype, min(shape[0], _MOST_ROWS))
        return min(
            (each for each in choices if each.vectors == vectors), key=lambda each: each.cycles(*shape)
        )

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
        finishing = 1 if self.dtype == FLOAT else self.kernel.finishing_cycles(self.vectors)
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
        width, (*outer, word) = self.processor.lanes, loops
        kernel = self.kernel.for_weights(right.constants) if right.constants else self.kernel
        is_in_order = all(stride_along(index, word) == self.pack for index in left.indices)
        sums = kernel.begin(code, [[code.value(start, width) for start in starts]] * len(left.indices))
        with ExitStack() as nest:
            for axis in outer:
                if axis.extent > 1:
                    code.hoist(left.indices)
                    nest.enter_context(code.loop(axis))
            code.hoist(left.indices)
            for first, rounds, turns in _stretches(word.extent, kernel.turns_at_once if is_in_order else 1):
                with counting(code, rounds) as round:
                    places = [round * turns + first + turn for turn in range(turns)]
                    if upcoming is not None:
                        _prefetch(code, Operand(right.buffer, [upcoming]), word, places)
                    rights = [right.at(word, at) for at in places]
                    if right.streams:
                        code.stream(right.buffer, rights[0].indices[0], turns * self.columns * self.pack)
                    weights = [self._weights(code, each) for each in rights]
                    self._turns(code, kernel, sums, left.at(word, places[0]), weights)
        return self._ended(code, kernel, sums, len(left.indices))

    def emit_unrolled(
        self, code: CpuEmitter, left: Operand, weights: Sequence[Weights], constants: Callable[[], np.ndarray]
    ) -> list[list[Expr]]:
        """The sums of a turn for each of `weights`, from zero. `left` is at the first turn."""
        kernel, zero = (
            self.kernel.for_weights(constants),
            code.value(const(0, self.type), self.processor.lanes),
        )
        sums = kernel.begin(code, [[zero] * self.vectors] * len(left.indices))
        for start, rounds, turns in _stretches(len(weights), kernel.turns_at_once):
            for first in range(start, start + rounds * turns, turns):
                rows = replace(left, indices=[index + first * self.pack for index in left.indices])
                self._turns(code, kernel, sums, rows, weights[first : first + turns])
        return self._ended(code, kernel, sums, len(left.indices))

    def _ended(self, code: CpuEmitter, kernel: MicroKernel, sums: Block, rows: int) -> list[list[Expr]]:
        width = self.processor.lanes
        return [[code.let(text, None, self.type, width) for text in row] for row in kernel.end(sums, rows)]

    def _turns(
        self, code: CpuEmitter, kernel: MicroKernel, sums: Block, left: Operand, weights: Sequence[Weights]
    ) -> None:
        words = [code.memory(left.buffer, index, c_type(kernel.word, len(weights))) for index in left.indices]
        kernel.turn(code, sums, words, *weights)

    def _weights(self, code: CpuEmitter, right: Operand) -> Weights:
        parts, width = self.kernel.registers_per_vector, self.processor.lanes

        @cache
        def weights(register: int) -> str:
            vector, part = divmod(register, parts)
            index = right.indices[vector] + part * width * self.pack // parts
            return code.value(code.let(self._columns(code, right, index), None, self.type, width))

        return weights

    def _columns(self, code: CpuEmitter, right: Operand, index: Expr) -> str:
        width = self.processor.lanes
        if right.buffer.dtype.itemsize == self.dtype.itemsize:
            return code.memory(right.buffer, index, c_type(self.type, width))
        stored = code.memory(right.buffer, index, c_type(STORAGE[right.buffer.dtype.name], 2 * width))
        widened = (
            f"{code.convert(stored, 'short', 2 * width)} - (short)({code.number(int(right.zero_point))})"
        )
        return f"AS({widened}, {c_type('int', width)})"


def _stretches(count: int, most: int) -> Iterator[tuple[int, int, int]]:
    """Cuts that many turns into loops: the first turn of each, its rounds, and the turns of a round."""
    first, turns = 0, most
    while first < count:
        if rounds := (count - first) // turns:
            yield first, rounds, turns
        first, turns = first + rounds * turns, turns // 2


def _prefetch(code: CpuEmitter, upcoming: Operand, word: Expr, places: Sequence[Expr]) -> None:
    """Once for each cache line that some turns pass through."""
    stride = (stride_along(upcoming.indices[0], word) or 1) * upcoming.buffer.dtype.itemsize
    for place in places[:: max(LINE_BYTES // stride, 1)]:
        (index,) = upcoming.at(word, place).indices
        code.line(f"PREFETCH({code.pointer(upcoming.buffer)} + {code.value(index)});")
