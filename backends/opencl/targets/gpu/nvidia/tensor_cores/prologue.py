"""A map that makes a contraction's input rows, run by each tile for the rows that it needs.

That repeats the map for every tile along the channels, and saves a step: a norm, a softmax, a scaling or the
rounding of inputs costs less than the wait for it would.
"""

import math
from collections.abc import Container
from dataclasses import dataclass, replace

from armnn_cli.backends.opencl.ir.expr import (
    TRUE,
    Buffer,
    Expr,
    const,
    load,
    rewriter,
    substituter,
    variable,
    walk,
)
from armnn_cli.backends.opencl.ir.indexing import flatten, unflatten
from armnn_cli.backends.opencl.ir.stages import Map, Stage, Store
from armnn_cli.backends.opencl.targets.gpu.common.reductions import unrolled
from armnn_cli.backends.opencl.targets.gpu.common.teams import UNROLLED_TURNS, RowPass, Team, row_reductions
from armnn_cli.backends.opencl.targets.gpu.machine import power_of_two_below
from armnn_cli.backends.opencl.targets.gpu.nvidia.emitter import NvidiaEmitter
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.operands import Fetch, Operands, Row
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.tiles import Tile
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.tiling import Tiling, staged_row_bytes

_MOST_OPERATIONS = 64
"""For each element, unless there is only one row."""
_MOST_ROW_VALUES = 2


@dataclass(frozen=True)
class Prologue:
    stage: Map
    """Its axes are the contraction's row and depth."""
    fed: Store
    row_values: tuple[Store, ...]
    """The stores of one value a row, such as its scale, that the contraction's epilogue reads."""
    kept: tuple[Store, ...]
    """Those that other stages need."""

    @classmethod
    def of(cls, stage: Map, operands: Operands, shared: Container[Buffer]) -> "Prologue | None":
        """None unless the map writes just the operands' rows, in order, and can do so a row at a time.

        `shared` has the buffers that more than one stage reads.
        """
        source, depth = operands.plain_rows, operands.depth
        if source is None or stage.sole_store_to(source) is None:
            return None
        row, column = variable("row", source.size // depth), variable("column", depth)
        position = unflatten((row if row.extent > 1 else const(0)) * depth + column, stage.shape)
        stage = stage.rewritten(substituter(dict(zip(stage.axes, position, strict=True))))
        stage = replace(stage, axes=(row, column)).rewritten(unrolled())
        reductions, fed = row_reductions(stage), stage.sole_store_to(source)
        # Wider sums would need more local memory than the contraction leaves.
        if fed is None or reductions is None or any(node.type not in ("int", "float") for node in reductions):
            return None
        row_values = _row_values(stage, operands)
        if row_values is None:
            return None
        kept = [store for store in stage.stores if store.buffer in shared or store not in (fed, *row_values)]
        prologue = cls(stage, fed, row_values, tuple(kept))
        return prologue if row.extent == 1 or prologue.operations <= _MOST_OPERATIONS else None

    @property
    def operations(self) -> int:
        """Roughly how many instructions an element takes."""
        return 1 + sum(node.op not in ("const", "variable", "floor_divide") for node in self.stage.nodes)


def _row_values(stage: Map, operands: Operands) -> tuple[Store, ...] | None:
    """None if the contraction needs anything else from the map than its rows and a few values for each."""
    (row, column), rows = stage.axes, operands.stage.axes[:-1]
    loads = [node for node in walk(operands.other_expressions) if node.op == "load"]
    loads = [node for node in loads if node.value in stage.writes()]
    stores = tuple(store for store in stage.stores if any(node.value is store.buffer for node in loads))
    is_own = all(node.args[0] - rows[0] is const(0) for node in loads) and len(rows) == 1
    by_row = all(store.index - row is const(0) and store.guard in (TRUE, column < 1) for store in stores)
    return stores if not loads or (is_own and by_row and len(stores) <= _MOST_ROW_VALUES) else None


def local_row(code: NvidiaEmitter, operands: Operands, rows: Buffer, start: Expr) -> Row:
    """As `Operands.row`, for a row in local memory."""

    def fragment(chunk: Expr, wanted: Expr) -> Fetch:
        elements = operands.lane_elements(code, chunk, operands.longest_load)
        type, fill = f"uint{operands.longest_load // 4}", code.value(const(operands.fill))
        places = [(code.value(wanted & (at < operands.depth)), code.value(start + at)) for at in elements]
        return lambda: "(uint4)({})".format(
            ", ".join(
                f"{inside} ? *(local const {type}*)({code.pointer(rows)} + {index}) : ({type})({fill})"
                for inside, index in places
            )
        )

    return fragment


class StagedRows:
    """A tile's input rows in local memory, where the prologue leaves them."""

    def __init__(
        self, code: NvidiaEmitter, prologue: Prologue, operands: Operands, tile: Tile, tiling: Tiling
    ) -> None:
        self._code, self._operands = code, operands
        self._pitch = staged_row_bytes(operands.chunks) // operands.element.itemsize
        self._rows = code.local_buffer(tiling.rows * self._pitch, operands.element)
        self._values = {s.buffer: code.local_buffer(tile.rows, s.buffer.dtype) for s in prologue.row_values}
        team, width = self._team_and_width(prologue, tile)
        self._threads, mine = tile.rows * team.size, code.named(code.thread // team.size)
        position, exists = tile.place(mine)
        stage, (row, column) = prologue.stage, prologue.stage.axes
        stores = (
            Store(self._rows, mine * self._pitch + column, prologue.fed.value, exists),
            *[
                Store(self._values[s.buffer], mine, s.value, exists & (column < 1))
                for s in prologue.row_values
            ],
            *[store.only_if(exists & (tile.first_channel < 1)) for store in prologue.kept],
        )
        place = {row: flatten(list(position.values()), operands.stage.shape[:-1])}
        self._work = RowPass(code, replace(stage, stores=stores), place, team, width)
        self.expressions = self._work.expressions

    def _team_and_width(self, prologue: Prologue, tile: Tile) -> tuple[Team, int]:
        depth = self._operands.depth
        size = power_of_two_below(self._code.machine.group_size // tile.rows)
        width = math.gcd(depth, 8 if depth > 4 * size * UNROLLED_TURNS else 4)
        return Team.of(self._code, min(size, power_of_two_below(2 * depth // width - 1))), width

    def emit(self) -> None:
        with self._code.first_threads(self._threads):
            self._work.emit()
        self._code.barrier()

    def row(self, row: Expr) -> Row:
        return local_row(self._code, self._operands, self._rows, row * self._pitch)

    def with_row_values(self, epilogue: Stage, row: Expr) -> Stage:
        """The contraction's epilogue for a row of the tile, with the map's values from local memory."""

        def from_local(node: Expr) -> Expr:
            is_local = node.op == "load" and node.value in self._values
            return load(self._values[node.value], row) if is_local else node

        return epilogue.rewritten(rewriter(from_local))
