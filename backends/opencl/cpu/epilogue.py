"""From a block of sums to a stage's stores."""

from collections.abc import Mapping

import numpy as np

from armnn_cli.backends.opencl.cpu.emitter import CpuEmitter
from armnn_cli.backends.opencl.cpu.loops import blocks, snug_width
from armnn_cli.backends.opencl.ir.expr import Expr, Operand, lanes, load, substituter, variable, walk
from armnn_cli.backends.opencl.ir.stages import Accumulating, Store

_MOST_OPERATIONS_IN_LINE = 5


def operations(stage: Accumulating) -> int:
    """How many operations lie between a sum and its stores."""
    return sum(stage.accumulator in node.free for node in walk(stage.expressions)) - 1


class Epilogue:
    """Takes the sums of `rows` by `columns` outputs, as vectors, from `origin` on the last two axes.

    Only the first `used` columns are outputs. A short epilogue is written out for each vector. A longer one is a loop over a copy of the sums, which
    compiles much faster, and whose vectors need not be those of the sums.
    """

    def __init__(
        self,
        code: CpuEmitter,
        stage: Accumulating,
        origin: Mapping[Expr, Operand],
        rows: int,
        columns: int,
        used: int,
    ) -> None:
        self._code, self._stage, self._origin = code, stage, origin
        self._rows, self._columns, self._used = rows, columns, used
        self._is_float = stage.accumulator.type == "float"
        self._copy = None
        if operations(stage) > _MOST_OPERATIONS_IN_LINE or used < columns:
            self._copy = code.scratch(rows * columns, np.dtype(np.float32 if self._is_float else np.int32))
        self._lanes: dict[int, Expr] = {}

    def take(self, row: int, column: int, sums: Expr) -> None:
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
        *_, down, across = self._stage.axes
        position = {**self._origin, down: self._origin[down] + row, across: self._origin[across] + column}
        place = substituter({**position, self._stage.accumulator: sums})
        return [store.rewritten(place) for store in self._stage.stores]
