"""Any stage as a GPU step: a thread for each vector of results, or a team of threads where sums are long."""

import math
from dataclasses import dataclass, replace

from armnn_cli.backends.opencl.codegen.emitter import identity
from armnn_cli.backends.opencl.codegen.linker import Step
from armnn_cli.backends.opencl.gpu.emitter import GpuEmitter, emitter_for
from armnn_cli.backends.opencl.gpu.machine import Machine, ceil_divide, power_of_two_below
from armnn_cli.backends.opencl.gpu.reductions import chain, closed_reductions, length, unrolled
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
from armnn_cli.backends.opencl.ir.stages import Map, Stage, Store

_ROWS_A_THREAD = 4
_UNROLLED_TURNS = 4


@dataclass(frozen=True)
class _Team:
    """Adjacent threads that share the sums of one item."""

    size: int
    member: Expr


def map_step(stage: Stage, machine: Machine, label: str) -> Step:
    flat = stage.as_map().rewritten(unrolled())
    flat = flat if flat.axes else replace(flat, axes=(variable("only", 1),))
    reductions = closed_reductions(flat.expressions, flat.axes)
    last = flat.axes[-1]
    of_rows = [node for node in reductions if last not in node.free and last.extent > 1]
    code = emitter_for(machine)
    if of_rows and len(of_rows) == len(reductions):
        return Step(code, _by_rows(code, flat, of_rows), stage.layers, "row reduction")
    tiles = _by_vectors(code, flat, reductions, share_loads=not isinstance(stage, Map))
    return Step(code, tiles, stage.layers, "reduction" if reductions and isinstance(stage, Map) else label)


def _items(code: GpuEmitter, count: int, team_size: int) -> tuple[Expr, Expr, _Team, int]:
    """This thread's item, whether there is one, its team, and the number of tiles."""
    per_tile = code.machine.group_size // team_size
    tiles = ceil_divide(count, per_tile)
    item = code.let("tile", tiles) * per_tile + code.thread // team_size
    team = _Team(team_size, code.named(code.thread % team_size))
    return code.named(apply("min", item, count - 1)), item < count, team, tiles


def _vector_width(stage: Map, machine: Machine, has_sums: bool) -> int:
    """As wide as one access can be, while that leaves enough threads at work."""
    buffers = [buffer for buffer in stage.reads() + stage.writes() if buffer.data is None]
    widest = 4 if has_sums else max(16 // max(buffer.dtype.itemsize for buffer in buffers), 4)
    enough = 4 if _is_light(stage) else 1
    wanted = max(power_of_two_below(2 * math.prod(stage.shape) // machine.threads), 4 if has_sums else enough)
    return math.gcd(stage.shape[-1], min(widest, wanted))


def _is_light(stage: Map) -> bool:
    return sum(node.op == "load" for node in walk(stage.expressions)) <= 2


def _by_vectors(code: GpuEmitter, stage: Map, reductions: list[Expr], share_loads: bool) -> int:
    machine = code.machine
    width = _vector_width(stage, machine, bool(reductions))
    shape = [*stage.shape[:-1], stage.shape[-1] // width]
    rows = _ROWS_A_THREAD if share_loads and reductions and shape[-2] >= 2 * _ROWS_A_THREAD else 1
    if rows > 1:
        shape[-2] = ceil_divide(shape[-2], rows)
    count = math.prod(shape)
    longest = max(map(length, reductions), default=1)
    wanted = min(machine.threads // count, longest // (2 * rows), machine.group_size)
    item, exists, team, tiles = _items(code, count, power_of_two_below(wanted))
    position = [code.named(part) for part in unflatten(item, shape)]
    position[-1] = position[-1] * width + lanes(width)
    stores: list[Store] = []
    sums: list[list[Expr]] = []
    for row in range(rows):
        place, wanted_here = dict(zip(stage.axes, position, strict=True)), exists & (team.member < 1)
        if rows > 1:
            axis, index = stage.axes[-2], position[-2] * rows + row
            place[axis] = code.named(apply("min", index, axis.extent - 1))
            wanted_here &= index < axis.extent
        placed = substituter(place)
        stores += [_only_if(store.rewritten(placed), wanted_here) for store in stage.stores]
        sums.append([placed(node) for node in reductions])
    expressions = [expr for store in stores for expr in store.expressions]
    code.preload(expressions, constants_only=True)
    code.await_inputs()
    code.preload(expressions)
    for alike in zip(*sums, strict=True):
        _reduce_as_team(code, list(dict.fromkeys(alike)), team)
    for store in stores:
        code.store(store)
    return tiles


def _only_if(store: Store, condition: Expr) -> Store:
    return replace(store, guard=store.guard & condition)


def _by_rows(code: GpuEmitter, stage: Map, reductions: list[Expr]) -> int:
    """A team for each row: first what the row's results share, then the results."""
    machine, last = code.machine, stage.axes[-1]
    count = math.prod(stage.shape[:-1])
    width = math.gcd(last.extent, 4 if math.prod(stage.shape) > machine.threads // 8 else 2)
    vectors = max(last.extent, *map(length, reductions)) // width
    size = min(power_of_two_below(2 * vectors - 1), max(power_of_two_below(machine.threads // count), 32))
    item, exists, team, tiles = _items(code, count, min(size, machine.group_size))
    position = [code.named(part) for part in unflatten(item, stage.shape[:-1])]
    placed = substituter(dict(zip(stage.axes, position, strict=False)))
    stores = [_only_if(store.rewritten(placed), exists) for store in stage.stores]
    lane = lanes(width)
    turn = variable("turn", ceil_divide(last.extent, team.size * width))

    def stores_in(this_turn: Expr | int) -> list[Store]:
        column, inside = _share(team, this_turn, last.extent, lane)
        at_column = substituter({last: column})
        return [_only_if(store.rewritten(at_column), inside) for store in stores]

    # A short row stays in registers: every pass then names the same loads.
    short = [store for this in range(turn.extent) for store in stores_in(this)] if _is_short(turn) else []
    expressions = [expr for store in short for expr in store.expressions]
    code.preload(expressions, constants_only=True)
    code.await_inputs()
    code.preload(expressions)
    for node in reductions:
        _reduce_as_team(code, [placed(node)], team, lane)
    for store in short:
        code.store(store)
    if not short:
        with code.loop(turn):
            for store in stores_in(turn):
                code.store(store)
    return tiles


def _is_short(turn: Expr) -> bool:
    return turn.extent <= _UNROLLED_TURNS


def _share(team: _Team, turn: Expr | int, extent: int, lane: Expr) -> tuple[Expr, Expr]:
    """The positions in `range(extent)` that a member takes in a turn, and whether there are any left."""
    vector, vectors = team.member + turn * team.size, extent // lane.width
    return apply("min", vector, vectors - 1) * lane.width + lane, vector < vectors


def _reduce_as_team(code: GpuEmitter, alike: list[Expr], team: _Team, lane: Expr | None = None) -> None:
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
