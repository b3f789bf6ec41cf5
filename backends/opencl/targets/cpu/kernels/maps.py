"""Any stage as nested loops, with vectors along the axis where they cost least."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from armnn_cli.backends.opencl.codegen.emitter import guard_at_ends, lane_variable, with_scalar_guard
from armnn_cli.backends.opencl.codegen.linker import Step
from armnn_cli.backends.opencl.ir.axes import with_plain_axes
from armnn_cli.backends.opencl.ir.expr import (
    Expr,
    apply,
    lanes,
    reduce,
    rewriter,
    substitute,
    substituter,
    variable,
    walk,
)
from armnn_cli.backends.opencl.ir.indexing import stride_along, unflatten
from armnn_cli.backends.opencl.ir.stages import Map, Stage
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter, is_byte_lookup
from armnn_cli.backends.opencl.targets.cpu.kernels.loops import (
    block_start,
    ceil_div,
    counting,
    looping,
    share,
    snug_width,
    vector_width,
)
from armnn_cli.backends.opencl.targets.cpu.kernels.row_passes import is_row_wise, row_passes, rows_per_group
from armnn_cli.backends.opencl.targets.cpu.kernels.store_loops import store_loop
from armnn_cli.backends.opencl.targets.cpu.processor import Processor

_OPERATIONS_PER_CYCLE = 2
_DEAR = {
    "exp": 14,
    "logistic": 16,
    "tanh": 18,
    "erf": 20,
    "divide": 6,
    "high_mul": 7,
    "mul_hi": 5,
    "floor_divide": 5,
}
"""How many simple operations these take."""
_DEEPEST_BODY_IN_PAIRS = 12
_TURNS_PER_REPEATED_TURN = 64
_PIECES_PER_TILE = 6
"""With at least this many, tiles differ little in length."""


@dataclass(frozen=True)
class _Nest:
    """A map whose axes are its loops, outermost first."""

    stage: Map
    cycles: float


def map_step(stage: Stage, processor: Processor) -> Step:
    plain = _reductions_outermost(with_plain_axes(stage.as_map()))
    if is_row_wise(plain):
        return _row_step(plain, processor)
    nest = _cheapest_nest(plain, processor)
    loops, expressions = nest.stage.axes, nest.stage.expressions
    divisible = _divisible_loops(nest.stage)
    tiles = processor.tile_count(nest.cycles, math.prod(loop.extent for loop in loops[:divisible]))
    shared = 0
    while tiles > 1 and shared < divisible and _size(loops[:shared]) < tiles * _PIECES_PER_TILE:
        shared += 1

    code = CpuEmitter(processor)
    tile = code.let("tile", tiles)
    code.hoist(expressions)
    with ExitStack() as stack:
        if shared:
            size = _size(loops[:shared])
            piece = stack.enter_context(counting(code, size, share(tile, tiles, size)))
            for loop, position in zip(loops, unflatten(piece, nest.stage.shape[:shared]), strict=False):
                code.bind(loop, code.value(position))
        for loop in loops[shared:-1]:
            code.hoist(expressions)
            stack.enter_context(code.loop(loop))
        if shared < len(loops):
            store_loop(code, loops[-1], loops[-1].extent, nest.stage.stores)
        else:
            for store in nest.stage.stores:
                code.store(store)
    return Step(code, tiles, stage.layers, "vector loop")


def _row_step(stage: Map, processor: Processor) -> Step:
    code, rows = CpuEmitter(processor), _size(stage.axes[:-1])
    first, slot = variable("first", rows), variable("slot", min(rows_per_group(stage), rows))
    passes = row_passes(stage, slot, code.scratch, lambda node: _DEAR.get(node.op, 1))
    nests = [_cheapest_nest(each, processor) for each in passes]
    tiles = processor.tile_count(rows * sum(nest.cycles for nest in nests), rows)
    start, stop = share(code.let("tile", tiles), tiles, rows)
    with code.loop(first, code.value(start), code.value(stop), slot.extent):
        for nest in nests:
            with looping(code, slot, (0, apply("min", stop - first, slot.extent))):
                row = code.let(code.value(first + slot), rows)
                for axis, position in zip(stage.axes, unflatten(row, stage.shape[:-1]), strict=False):
                    code.bind(axis, code.value(position))
                if nest.stage.axes:
                    store_loop(code, nest.stage.axes[0], nest.stage.shape[0], nest.stage.stores)
                for store in () if nest.stage.axes else nest.stage.stores:
                    code.store(store)
    return Step(code, tiles, stage.layers, "row passes")


def _size(axes: Sequence[Expr]) -> int:
    return math.prod(axis.extent for axis in axes)


def _reductions(stage: Map) -> list[Expr]:
    return [node for node in stage.nodes if node.op == "reduce"]


def _reductions_outermost(stage: Map) -> Map:
    """With the axes that reductions depend on first, so that none is repeated."""
    needed = frozenset().union(*[node.free for node in _reductions(stage)])
    axes = sorted(stage.axes, key=lambda axis: axis not in needed)
    return _without_single_loops(replace(stage, axes=tuple(axes)))


def _divisible_loops(stage: Map) -> int:
    """How many of the outer loops tiles may share out: not one that a long reduction is hoisted from."""
    hoisted = [node for node in _reductions(stage) if stage.axes and stage.axes[-1] not in node.free]
    turns = sum(_size([axis for axis in node.args[1:] if axis.op != "lanes"]) for node in hoisted)
    return len(stage.axes) - bool(hoisted and turns * _TURNS_PER_REPEATED_TURN > stage.shape[-1])


def _cheapest_nest(stage: Map, processor: Processor) -> _Nest:
    choices = [_along(stage, axis, processor) for axis in reversed(stage.axes)] + [stage]
    nests = [choice.rewritten(rewriter(_reduction_in_lanes)) for choice in choices]
    return min((_Nest(nest, _cycles(nest, processor)) for nest in nests), key=lambda nest: nest.cycles)


def _along(stage: Map, axis: Expr, processor: Processor) -> Map:
    width = snug_width(axis.extent, processor.lanes)
    block = variable("block", ceil_div(axis.extent, width))
    position = block_start(block, width, axis.extent) + lanes(width)
    axes = tuple(block if other is axis else other for other in stage.axes)
    return _without_single_loops(replace(stage.rewritten(substituter({axis: position})), axes=axes))


def _without_single_loops(stage: Map) -> Map:
    single = {axis: 0 for axis in stage.axes if axis.extent == 1}
    return replace(stage.rewritten(substituter(single)), axes=tuple(a for a in stage.axes if a not in single))


def _reduction_in_lanes(node: Expr) -> Expr:
    """A reduction with a single result, as vectors along an axis that it reads in order, and a rest."""
    if node.op != "reduce" or node.width > 1 or node.args[0].width > 1:
        return node
    body, *over = node.args
    axis = next((axis for axis in reversed(over) if axis.extent >= 4 and _reads_in_order(body, axis)), None)
    if axis is None:
        return node
    others = [other for other in over if other is not axis]
    width = vector_width(axis.extent)
    vectors, lane = axis.extent // width, lanes(width)
    # With two vectors a turn, half as many operations wait for the one before.
    step = 2 if vectors % 2 == 0 and body.depth <= _DEEPEST_BODY_IN_PAIRS else 1
    block = variable("block", vectors // step)
    terms = [substitute(body, {axis: (block * step + n) * width + lane}) for n in range(step)]
    total = reduce(node.value, apply(node.value, *terms) if step == 2 else terms[0], *others, block, lane)
    if axis.extent % width == 0:
        return total
    rest = variable("rest", axis.extent % width)
    remainder = reduce(node.value, substitute(body, {axis: rest + vectors * width}), *others, rest)
    return apply(node.value, total, _reduction_in_lanes(remainder))


def _reads_in_order(body: Expr, axis: Expr) -> bool:
    moving = [node for node in walk([body]) if axis in node.free]
    if any(node.op == "reduce" and node.args[-1].op == "lanes" for node in moving):
        return False
    return any(
        node.op == "load" and stride_along(node.args[0], axis) == 1 and axis not in node.args[1].free
        for node in moving
    )


def _cycles(stage: Map, processor: Processor) -> float:
    """A rough running time, given that each value is computed in the outermost loop that can."""
    trips = {axis: _size(stage.axes[: depth + 1]) for depth, axis in enumerate(stage.axes)}
    reduced = {axis for node in _reductions(stage) for axis in node.args[1:]}
    stores = map(with_scalar_guard, stage.stores)
    total = sum(_access_cost(store.index, store.guard, processor) for store in stores) * _size(stage.axes)
    for node in stage.nodes:
        inner = [free for free in node.free if free in reduced and free.op != "lanes"]
        total += (
            _cost(node, processor) * max([trips.get(free, 1) for free in node.free], default=1) * _size(inner)
        )
    return total / _OPERATIONS_PER_CYCLE


def _cost(node: Expr, processor: Processor) -> int:
    if node.op == "load" and is_byte_lookup(node, processor):
        return 7 if processor.lanes == 16 else 26
    if node.op == "load":
        return _access_cost(node.args[0], node.args[1], processor)
    if node.op == "reduce":
        return node.args[0].width // node.width
    return _DEAR.get(node.op, 1) * ceil_div(node.width, processor.lanes)


def _access_cost(index: Expr, guard: Expr, processor: Processor) -> int:
    lane = lane_variable(index)
    in_order = index.width == 1 or (lane is not None and stride_along(index, lane) == 1)
    if in_order and guard.width == 1:
        return ceil_div(index.width, processor.lanes)
    if in_order and index.width > 1 and guard_at_ends(guard):
        return index.width  # Only the vectors at an edge are taken apart.
    return max(index.width, guard.width) * (2 if guard.width == 1 else 5)
