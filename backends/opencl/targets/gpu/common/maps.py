"""Any stage as a GPU step: a thread for each vector of results, or a team of threads where sums are long."""

import math
from dataclasses import replace

from armnn_cli.backends.opencl.codegen.linker import Step
from armnn_cli.backends.opencl.ir.expr import Expr, apply, lanes, substituter, variable
from armnn_cli.backends.opencl.ir.indexing import unflatten
from armnn_cli.backends.opencl.ir.stages import Map, Stage, Store
from armnn_cli.backends.opencl.targets.gpu.common.emitter import GpuEmitter
from armnn_cli.backends.opencl.targets.gpu.common.reductions import closed_reductions, length, unrolled
from armnn_cli.backends.opencl.targets.gpu.common.teams import RowPass, Team, reduce_as_team, row_reductions
from armnn_cli.backends.opencl.targets.gpu.machine import WARP, Machine, ceil_divide, power_of_two_below

_ROWS_A_THREAD = 4


def map_step(stage: Stage, code: GpuEmitter, label: str) -> Step:
    flat = stage.as_map().rewritten(unrolled())
    flat = flat if flat.axes else replace(flat, axes=(variable("only", 1),))
    reductions = closed_reductions(flat.expressions, flat.axes)
    if flat.shape[-1] > 1 and row_reductions(flat):
        return Step(code, _by_rows(code, flat, reductions), stage.layers, "row reduction")
    tiles = _by_vectors(code, flat, reductions, share_loads=not isinstance(stage, Map))
    return Step(code, tiles, stage.layers, "reduction" if reductions and isinstance(stage, Map) else label)


def _items(code: GpuEmitter, count: int, team_size: int) -> tuple[Expr, Expr, Team, int]:
    """This thread's item, whether there is one, its team, and the number of tiles."""
    per_tile = code.machine.group_size // team_size
    tiles = ceil_divide(count, per_tile)
    item = code.let("tile", tiles) * per_tile + code.thread // team_size
    team = Team.of(code, team_size)
    return code.named(apply("min", item, count - 1)), item < count, team, tiles


def _vector_width(stage: Map, machine: Machine, has_sums: bool) -> int:
    """As wide as one access can be, while that leaves enough threads at work."""
    buffers = [buffer for buffer in stage.reads() + stage.writes() if buffer.data is None]
    widest = 4 if has_sums else max(16 // max(buffer.dtype.itemsize for buffer in buffers), 4)
    least = 4 if has_sums or len(stage.loads) <= 2 else 1
    wanted = max(power_of_two_below(2 * math.prod(stage.shape) // machine.threads), least)
    return math.gcd(stage.shape[-1], min(widest, wanted))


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
        stores += [store.rewritten(placed).only_if(wanted_here) for store in stage.stores]
        sums.append([placed(node) for node in reductions])
    expressions = [expr for store in stores for expr in store.expressions]
    code.preload(expressions, constants_only=True)
    code.await_inputs()
    code.preload(expressions)
    code.receive(stage.reads())
    code.preload(expressions)
    for alike in zip(*sums, strict=True):
        reduce_as_team(code, list(dict.fromkeys(alike)), team)
    for store in stores:
        code.store(store)
    return tiles


def _by_rows(code: GpuEmitter, stage: Map, reductions: list[Expr]) -> int:
    machine, last = code.machine, stage.axes[-1]
    count = math.prod(stage.shape[:-1])
    width = math.gcd(last.extent, 4 if math.prod(stage.shape) > machine.threads // 8 else 2)
    vectors = max(last.extent, *map(length, reductions)) // width
    size = min(power_of_two_below(2 * vectors - 1), max(power_of_two_below(machine.threads // count), WARP))
    item, exists, team, tiles = _items(code, count, min(size, machine.group_size))
    position = [code.named(part) for part in unflatten(item, stage.shape[:-1])]
    stage = replace(stage, stores=tuple(store.only_if(exists) for store in stage.stores))
    row = RowPass(code, stage, dict(zip(stage.axes, position, strict=False)), team, width)
    code.preload(row.expressions, constants_only=True)
    code.await_inputs()
    code.preload(row.expressions)
    code.receive(stage.reads())
    row.emit()
    return tiles
