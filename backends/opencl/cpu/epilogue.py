"""From a block of sums to a stage's stores."""

from collections.abc import Sequence

import numpy as np

from armnn_cli.backends.opencl.cpu.emitter import CpuEmitter
from armnn_cli.backends.opencl.cpu.loops import blocks, snug_width
from armnn_cli.backends.opencl.ir.expr import Expr, Operand, lanes, load, substituter, variable
from armnn_cli.backends.opencl.ir.stages import Accumulating, Store

_MOST_OPERATIONS_IN_LINE = 5


def operations(stage: Accumulating) -> int:
    """How many operations lie between a sum and its stores."""
    return sum(stage.accumulator in node.free for node in stage.nodes) - 1


def store_block(
    code: CpuEmitter, stage: Accumulating, origin: Sequence[Expr], sums: list[list[Expr]], used: int
) -> None:
    """For sums by row and vector, of which the first `used` columns are outputs."""
    width = sums[0][0].width
    epilogue = Epilogue(code, stage, origin, (len(sums), len(sums[0]) * width), used)
    for row, vectors in enumerate(sums):
        for vector, total in enumerate(vectors):
            epilogue.take(row, vector * width, total)
    epilogue.finish()


class Epilogue:
    """Takes the sums of a block of rows and columns, which starts at `origin`, a vector at a time.

    A short epilogue is written out for each vector. A longer one is a loop over a copy of the sums, which
    compiles much faster, and whose vectors need not be those of the sums.
    """

    def __init__(
        self, code: CpuEmitter, stage: Accumulating, origin: Sequence[Expr], shape: tuple[int, int], used: int
    ) -> None:
        self._code, self._stage, self._origin = code, stage, origin
        (self._rows, self._columns), self._used = shape, used
        self._copy = None
        if operations(stage) > _MOST_OPERATIONS_IN_LINE or used < self._columns:
            dtype = np.dtype(np.float32 if stage.accumulator.type == "float" else np.int32)
            self._copy = code.scratch(self._rows * self._columns, dtype)
        self._lanes: dict[int, Expr] = {}

    def take(self, row: int, column: Operand, sums: Expr) -> None:
        lane = self._lanes.setdefault(sums.width, lanes(sums.width))
        if self._copy is None:
            for store in self._stores(row, column + lane, sums):
                self._code.store(store)
        else:
            self._code.store(Store(self._copy, row * self._columns + column + lane, sums))

    def finish(self) -> None:
        if self._copy is None:
            return
        code, width = self._code, snug_width(self._used, self._code.processor.lanes)
        with blocks(code, self._used, width) as start:
            row, column = variable("row", self._rows), start + lanes(width)
            stores = self._stores(row, column, load(self._copy, row * self._columns + column))
            code.hoist(expr for store in stores for expr in store.expressions)
            with code.loop(row):
                for store in stores:
                    code.store(store)

    def _stores(self, row: Operand, column: Expr, sums: Expr) -> list[Store]:
        *outer, top, left = self._origin
        values = (*outer, top + row, left + column, sums)
        place = substituter(dict(zip((*self._stage.axes, self._stage.accumulator), values, strict=True)))
        return [store.rewritten(place) for store in self._stage.stores]
