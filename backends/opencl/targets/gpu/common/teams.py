"""Adjacent threads that work as a team on one sum, or on one row."""

import math
from dataclasses import dataclass

from armnn_cli.backends.opencl.codegen.emitter import identity
from armnn_cli.backends.opencl.ir.expr import (
    Expr,
    apply,
    lanes,
    reduce,
    select,
    substitute,
    substituter,
    variable,
    walk,
)
from armnn_cli.backends.opencl.ir.indexing import stride_along, unflatten
from armnn_cli.backends.opencl.ir.stages import Stage, Store
from armnn_cli.backends.opencl.targets.gpu.common.emitter import GpuEmitter
from armnn_cli.backends.opencl.targets.gpu.common.reductions import chain, closed_reductions
from armnn_cli.backends.opencl.targets.gpu.machine import ceil_divide, power_of_two_below

UNROLLED_TURNS = 5


@dataclass(frozen=True)
class Team:
    size: int
    member: Expr

    @classmethod
    def of(cls, code: GpuEmitter, size: int) -> "Team":
        return cls(size, code.named(code.thread % size))


def row_reductions(stage: Stage) -> list[Expr] | None:
    """The reductions that all results along the last axis share, or None if the results have their own."""
    reductions = closed_reductions(stage.expressions, stage.axes)
    return None if any(stage.axes[-1] in node.free for node in reductions) else reductions


class RowPass:
    """A team does one row of a stage: first the reductions that its results share, then the results."""

    def __init__(self, code: GpuEmitter, stage: Stage, row: dict[Expr, Expr], team: Team, width: int) -> None:
        self._code, self._team, self._lane, self._column = code, team, lanes(width), stage.axes[-1]
        placed = substituter(row)
        self._reductions = [placed(node) for node in row_reductions(stage) or []]
        self._stores = [store.rewritten(placed) for store in stage.stores]
        self._turn = variable("turn", ceil_divide(self._column.extent, team.size * width))
        # A short row stays in registers: every reduction and store then names the same loads.
        turns = range(self._turn.extent if _is_short(self._turn) else 0)
        self._unrolled = [store for turn in turns for store in self._stores_in(turn)]

    @property
    def expressions(self) -> list[Expr]:
        """Those whose loads are worth starting early."""
        return [expr for store in self._unrolled for expr in store.expressions]

    def _stores_in(self, turn: Expr | int) -> list[Store]:
        column, inside = _share(self._team, turn, self._column.extent, self._lane)
        at_column = substituter({self._column: column})
        return [store.rewritten(at_column).only_if(inside) for store in self._stores]

    def emit(self) -> None:
        code = self._code
        code.preload(self.expressions)
        for node in self._reductions:
            reduce_as_team(code, [node], self._team, self._lane)
        for store in self._unrolled:
            code.store(store)
        if not self._unrolled:
            with code.loop(self._turn):
                for store in self._stores_in(self._turn):
                    code.store(store)


def _is_short(turn: Expr) -> bool:
    return turn.extent <= UNROLLED_TURNS


def _share(team: Team, turn: Expr | int, extent: int, lane: Expr) -> tuple[Expr, Expr]:
    """The positions in `range(extent)` that a member takes in a turn, and whether there are any left."""
    vector, vectors = team.member + turn * team.size, extent // lane.width
    return apply("min", vector, vectors - 1) * lane.width + lane, vector < vectors


def reduce_as_team(code: GpuEmitter, alike: list[Expr], team: Team, lane: Expr | None = None) -> None:
    """Bind reductions over the same variables to their values."""
    if team.size == 1:
        code.reduce_together(alike)
        return
    over = alike[0].args[1:]
    # Sharing out the last loop alone spares the divisions that take a flat position apart.
    outer, inner = (over[:-1], over[-1:]) if over[-1].extent % team.size == 0 else ((), over)
    extent = math.prod(axis.extent for axis in inner)
    if lane is None or inner[-1].extent % lane.width:
        lane = lanes(_contiguous_width(alike[0], extent // team.size))
    turn = variable("turn", ceil_divide(extent, team.size * lane.width))
    position, inside = _share(team, turn, extent, lane)
    placed = substituter(dict(zip(inner, unflatten(position, [axis.extent for axis in inner]), strict=True)))
    parts = []
    for node in alike:
        body = select(inside, placed(node.args[0]), identity(node.value, node.type))
        if _is_short(turn):
            body = chain(node.value, [substitute(body, {turn: this}) for this in range(turn.extent)])
        parts.append(reduce(node.value, body, *outer, *([] if _is_short(turn) else [turn])))
    if parts[0].op == "reduce" and all(part.args[1:] == parts[0].args[1:] for part in parts):
        code.reduce_together(parts)
    op = alike[0].value
    totals = code.across_team(op, [_lanes_combined(code, op, part, lane) for part in parts], team.size)
    for node, total in zip(alike, totals, strict=True):
        code.bind(node, code.value(total))


def _contiguous_width(node: Expr, most: int) -> int:
    """How many turns of a scalar reduction's last loop to take at once."""
    axis = node.args[-1]
    indices = [inner.args[0] for inner in walk([node]) if inner.op == "load" and axis in inner.free]
    contiguous = node.width == 1 and all(stride_along(index, axis) == 1 for index in indices)
    return math.gcd(axis.extent, min(power_of_two_below(most), 4)) if contiguous else 1


def _lanes_combined(code: GpuEmitter, op: str, part: Expr, lane: Expr) -> Expr:
    if lane.width == 1:
        return part
    vector = code.value(part, lane.width)
    return chain(op, [code.let(f"({vector}).s{index}", None, part.type) for index in range(lane.width)])
