"""From a block of sums to a stage's stores."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np

from armnn_cli.backends.opencl.codegen.emitter import c_type
from armnn_cli.backends.opencl.ir.expr import (
    TRUE,
    Buffer,
    Expr,
    Operand,
    apply,
    const,
    lanes,
    load,
    select,
    substituter,
    variable,
)
from armnn_cli.backends.opencl.ir.indexing import stride_along
from armnn_cli.backends.opencl.ir.stages import Accumulating, Store
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter
from armnn_cli.backends.opencl.targets.cpu.kernels.loops import (
    LINE_BYTES,
    WIDEST_VECTOR,
    blocks,
    ceil_div,
    counting,
    snug_width,
    vector_width,
)
from armnn_cli.backends.opencl.targets.cpu.kernels.store_loops import store_loop
from armnn_cli.backends.opencl.targets.cpu.kernels.tiling import CACHED_BYTES, Pair
from armnn_cli.backends.opencl.targets.cpu.kernels.transposes import transpose
from armnn_cli.backends.opencl.targets.cpu.processor import Processor

_MOST_OPERATIONS_IN_LINE = 5
_ROWS_TO_TRANSPOSE = 32
_MOST_UNROLLED_STORES = 3
_FEWEST_BYTES = 8
"""What the instructions that narrow to bytes give at a time."""
_OPERATIONS_TO_REQUANTIZE = 8


def operations(stage: Accumulating) -> int:
    """How many operations lie between a sum and its stores."""
    return sum(stage.accumulator in node.free for node in stage.nodes) - 1


def is_short(stage: Accumulating, processor: Processor) -> bool:
    requantizing = "high_mul" if processor.instructions.multiplies_high else "floored_fma"
    if any(node.op == requantizing for node in stage.nodes):
        return operations(stage) <= _OPERATIONS_TO_REQUANTIZE
    return operations(stage) <= (_MOST_OPERATIONS_IN_LINE if stage.accumulator.type == "float" else 1)


def _transposing_stores(stage: Accumulating) -> list[Store]:
    *_, row, column = stage.axes
    down = [store for store in stage.stores if stride_along(store.index, row) == 1]
    return [store for store in down if stride_along(store.index, column) not in (0, 1)]


def blocks_per_epilogue(stage: Accumulating, rows: int) -> int:
    """For deep sums in blocks of that many rows. With few, the stores drain during the next block's sums."""
    return ceil_div(_ROWS_TO_TRANSPOSE, rows) if _transposing_stores(stage) else 1


class Epilogue:
    """Takes sums for up to `shape` rows and columns from `origin` on. Only the first `used` of each count.

    A short epilogue is written out for each vector. A longer one is a loop over a copy of the sums, which
    keeps its constants in registers, compiles much faster, and may use other vectors than the sums came in.
    """

    def __init__(
        self,
        code: CpuEmitter,
        stage: Accumulating,
        origin: Sequence[Expr],
        shape: Pair,
        used: Pair,
        width: int = WIDEST_VECTOR,
        sums: Buffer | None = None,
    ) -> None:
        """`width` is how many columns a row of sums comes with, if those are few.

        `sums` starts with the copy, if the caller makes that itself and has no use for `take`.
        """
        self._code, self._stage, self._origin = code, stage, origin
        (self._rows, self._columns), self._used = shape, used[1]
        self._copy = sums
        self._narrows = code.processor.instructions.narrows and any(
            store.buffer.dtype.itemsize <= 2 for store in stage.stores
        )
        self._transposing = _transposing_stores(stage) if min(used) >= code.processor.lanes else []
        is_in_line = is_short(stage, code.processor) and used == shape and not self._transposing
        if sums is None and (not is_in_line or (self._narrows and width < _FEWEST_BYTES)):
            dtype = np.dtype(np.float32 if stage.accumulator.type == "float" else np.int32)
            self._copy = code.scratch(self._rows * self._columns, dtype)

    def prefetch(self, top: Expr, rows: int) -> None:
        """Ask for the lines of large tensors that some rows will read and write."""
        code, stage = self._code, self._stage
        places = [(store.buffer, store.index) for store in stage.stores if store.guard is TRUE]
        places += [(node.value, node.args[0]) for node in stage.loads if node.args[1] is TRUE]
        for buffer, index in places:
            is_large = buffer.nbytes > CACHED_BYTES * code.processor.workers
            if (
                not is_large
                or not all(map(code.can_compute, index.free - set(stage.axes)))
                or stride_along(index, stage.axes[-1]) != 1
            ):
                continue
            for row in range(rows):
                for column in range(0, self._used, LINE_BYTES // buffer.dtype.itemsize):
                    address = code.memory(
                        buffer, self._placer(top + row, const(column), stage.accumulator)(index), "char"
                    )
                    code.line(f"PREFETCH(&{address});")

    def take(
        self, top: Operand, left: Operand, block: Sequence[Sequence[Expr]], code: CpuEmitter | None = None
    ) -> None:
        """Sums by row and vector. `code` is the subroutine that has them, if any."""
        code, lane_numbers = code or self._code, cache(lanes)
        for row, vectors in enumerate(block):
            first = left
            for sums in self._joined(vectors) if self._narrows and self._copy is None else vectors:
                column, first = lane_numbers(sums.width) + first, first + sums.width
                if self._copy is not None:
                    code.store(Store(self._copy, column + (top + row) * self._columns, sums))
                    continue
                for store in self._stores(top + row, column, sums):
                    code.store(store)

    def _joined(self, vectors: Sequence[Expr]) -> Iterator[Expr]:
        """As few vectors as hold them."""
        while vectors:
            count = vector_width(len(vectors), WIDEST_VECTOR // vectors[0].width)
            width, parts = count * vectors[0].width, ", ".join(map(self._code.value, vectors[:count]))
            yield self._code.let(f"({c_type(vectors[0].type, width)})({parts})", None, vectors[0].type, width)
            vectors = vectors[count:]

    def finish(self, rows: Operand) -> None:
        if self._copy is None:
            return
        code, rows = self._code, const(rows)
        self._store_across(
            self._copy, rows, [each for each in self._stage.stores if each not in self._transposing]
        )
        if self._transposing:
            with code.block(f"if ({code.value(rows >= code.processor.lanes)})"):
                self._store_down(self._copy, rows)
            with code.block("else"):
                self._store_across(self._copy, rows, self._transposing, most_together=1)

    def _store_across(
        self, copy: Buffer, rows: Expr, stores: Sequence[Store], most_together: int = 4
    ) -> None:
        if not stores:
            return
        code, width = self._code, snug_width(self._used, self._code.processor.lanes)
        # Bytes go a cache line at a time where the registers allow: rows that lie far apart evict each other.
        has_room = code.processor.lanes == width == WIDEST_VECTOR and self._stage.accumulator.type == "int"
        is_bytes = (
            has_room
            and len(stores) <= _MOST_UNROLLED_STORES
            and any(store.buffer.dtype.itemsize < 4 for store in stores)
        )
        together = max(
            n for n in range(1, most_together + 1) if n == 1 or (is_bytes and self._used % (n * width) == 0)
        )
        with blocks(code, self._used, width * together) as start:
            row, first = variable("row", self._rows), start + lanes(width)
            columns = [first + vector * width for vector in range(together)]
            places = [
                self._placer(row, column, load(copy, row * self._columns + column)) for column in columns
            ]
            store_loop(code, row, rows, [store.rewritten(place) for place in places for store in stores])

    def _store_down(self, copy: Buffer, rows: Expr) -> None:
        """Squares of sums are transposed, and then stored with vectors along the rows."""
        code, width = self._code, self._code.processor.lanes
        square, lane, column = (
            code.scratch(width * width, copy.dtype),
            lanes(width),
            variable("column", width),
        )
        with blocks(code, self._used, width) as left:
            # Most channels of a merged product belong to other siblings.
            wanted = self._placer(lane, left + lane, self._stage.accumulator)(self._transposing[0].guard)
            is_shared = wanted.width == 1 and len({store.guard for store in self._transposing}) == 1
            count = select(wanted if is_shared else TRUE, (rows + (width - 1)) // width, 0)
            with counting(code, ceil_div(self._rows, width), (0, count)) as block:
                top = apply("min", block * width, apply("max", rows - width, 0))
                transpose(
                    code, (copy, top * self._columns + left, self._columns), (square, 0, width), width, width
                )
                place = self._placer(top + lane, left + column, load(square, column * width + lane))
                with code.loop(column):
                    for store in self._transposing:
                        code.store(store.rewritten(place))

    def _stores(self, row: Operand, column: Expr, sums: Expr) -> list[Store]:
        place = self._placer(row, column, sums)
        return [store.rewritten(place) for store in self._stage.stores]

    def _placer(self, row: Operand, column: Expr, sums: Expr) -> Callable[[Expr], Expr]:
        *outer, top, left = self._origin
        values = (*outer, top + row, left + column, sums)
        return substituter(dict(zip((*self._stage.axes, self._stage.accumulator), values, strict=True)))
