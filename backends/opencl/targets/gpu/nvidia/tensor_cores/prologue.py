"""A map that makes a contraction's input rows, run by each tile for the rows that it needs.

That repeats the map for every tile along the channels, and saves a step: a layer norm, a softmax or a scaling
costs less than the wait for it would.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from armnn_cli.backends.opencl.ir.expr import Expr, substituter, variable
from armnn_cli.backends.opencl.ir.indexing import flatten, unflatten
from armnn_cli.backends.opencl.ir.stages import Map, Store
from armnn_cli.backends.opencl.targets.gpu.common.emitter import GpuEmitter
from armnn_cli.backends.opencl.targets.gpu.common.reductions import unrolled
from armnn_cli.backends.opencl.targets.gpu.common.teams import UNROLLED_TURNS, RowPass, Team, row_reductions
from armnn_cli.backends.opencl.targets.gpu.machine import WARP, power_of_two_below
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.operands import Fetch, Operands
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.tiles import Tile
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.tiling import Tiling, staged_row_bytes

_MOST_OPERATIONS = 64


@dataclass(frozen=True)
class Prologue:
    stage: Map
    """Its axes are the contraction's row and depth."""
    fed: Store
    keep_source: bool
    """Whether another stage also reads the contraction's input."""

    @classmethod
    def of(cls, stage: Map, operands: Operands, keep_source: bool) -> "Prologue | None":
        """None unless the map writes just the operands' rows, in order, and can do so a row at a time."""
        source, depth = operands.plain_rows, operands.depth
        if source is None or stage.sole_store_to(source) is None:
            return None
        row, column = variable("row", source.size // depth), variable("column", depth)
        position = unflatten(row * depth + column, stage.shape)
        stage = stage.rewritten(substituter(dict(zip(stage.axes, position, strict=True))))
        stage = replace(stage, axes=(row, column)).rewritten(unrolled())
        reductions, fed = row_reductions(stage), stage.sole_store_to(source)
        # Wider sums would pass through the local memory that the contraction uses.
        if fed is None or reductions is None or any(node.type not in ("int", "float") for node in reductions):
            return None
        prologue = cls(stage, fed, keep_source)
        return prologue if prologue.operations <= _MOST_OPERATIONS else None

    @property
    def operations(self) -> int:
        """Roughly how many instructions an element takes."""
        return 1 + sum(node.op not in ("const", "variable", "floor_divide") for node in self.stage.nodes)


class StagedRows:
    """A tile's input rows in local memory, where the prologue leaves them."""

    def __init__(
        self, code: GpuEmitter, prologue: Prologue, operands: Operands, tile: Tile, tiling: Tiling
    ) -> None:
        self._code, self._operands = code, operands
        self._pitch = staged_row_bytes(operands.chunks) // operands.element.itemsize
        self._rows = code.local_buffer(tiling.rows * self._pitch, operands.element, tiling.local_bytes)
        team, width = self._team_and_width(prologue, tile)
        mine = code.named(code.thread // team.size)
        position, exists = tile.place(mine)
        stage, (row, column) = prologue.stage, prologue.stage.axes
        kept = [store for store in stage.stores if prologue.keep_source or store is not prologue.fed]
        stores = (
            Store(self._rows, mine * self._pitch + column, prologue.fed.value, exists),
            *[store.only_if(exists & (tile.first_channel < 1)) for store in kept],
        )
        place = {row: flatten(list(position.values()), operands.stage.shape[:-1])}
        self.work = RowPass(code, replace(stage, stores=stores), place, team, width)

    def _team_and_width(self, prologue: Prologue, tile: Tile) -> tuple[Team, int]:
        depth = self._operands.depth
        size = power_of_two_below(self._code.machine.group_size // tile.rows)
        size = min(size, WARP) if row_reductions(prologue.stage) else size
        width = math.gcd(depth, 8 if depth > 4 * size * UNROLLED_TURNS else 4)
        return Team.of(self._code, min(size, power_of_two_below(2 * depth // width - 1))), width

    def row(self, row: Expr) -> Callable[[Expr, Expr], Fetch]:
        code, operands = self._code, self._operands

        def fragment(chunk: Expr, wanted: Expr) -> Fetch:
            element = operands.first_element(code, chunk)
            address = f"{code.pointer(self._rows)} + {code.value(row * self._pitch + element)}"
            inside = code.value(wanted & (element < operands.depth))
            return lambda: f"{inside} ? *(local const uint4*)({address}) : (uint4)({operands.fill})"

        return fragment
