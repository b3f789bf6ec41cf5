"""Makes one Map of neighbours that do not depend on each other, such as the halves of rotary positions."""

import math
from collections.abc import Callable
from dataclasses import replace

from armnn_cli.backends.opencl.fusion.merging import is_small, with_layers
from armnn_cli.backends.opencl.ir.expr import (
    FALSE,
    TRUE,
    Buffer,
    Expr,
    const,
    guarded_substituter,
    substituter,
    variable,
)
from armnn_cli.backends.opencl.ir.indexing import coordinates, runs_along
from armnn_cli.backends.opencl.ir.stages import Map, Stage, Store

_MOST_UNLIKE_ELEMENTS = 8192
"""Maps this small cost little more than their step, however their loops are arranged."""


def merge_neighbours(stages: list[Stage], outputs: set[Buffer]) -> list[Stage]:
    return _merge(stages, lambda first, second: True)


def merge_halves(stages: list[Stage], outputs: set[Buffer]) -> list[Stage]:
    """Equal parts of one tensor, which can then share what is inlined into them, such as a head's norm."""
    return _merge(
        stages, lambda first, second: (first.shape, first.writes()) == (second.shape, second.writes())
    )


def _merge(stages: list[Stage], are_wanted: Callable[[Stage, Stage], bool]) -> list[Stage]:
    kept: list[Stage] = []
    for stage in stages:
        while kept and are_wanted(kept[-1], stage) and (merged := _merged(kept[-1], stage)):
            stage = merged
            kept.pop()
        kept.append(stage)
    return kept


def _merged(first: Stage, second: Stage) -> Map | None:
    if not (isinstance(first, Map) and isinstance(second, Map)) or not set(first.writes()).isdisjoint(
        second.reads()
    ):
        return None
    if max(math.prod(first.shape), math.prod(second.shape)) <= _MOST_UNLIKE_ELEMENTS:
        first, second = _halved(first, second.shape[-1]), _halved(second, first.shape[-1])
    elif first.reduces != second.reduces:
        return None
    if first.shape[-1] != second.shape[-1]:
        return None
    rank = max(len(first.axes), len(second.axes))
    shapes = [(1,) * (rank - len(stage.axes)) + stage.shape for stage in (first, second)]
    shape = max(shapes, key=math.prod)
    if shape != tuple(map(max, *shapes)) or not (_is_row_wise(first) and _is_row_wise(second)):
        return None
    axes = coordinates(shape)
    merged = Map(axes=axes, stores=(*_stores_within(first, axes), *_stores_within(second, axes)))
    return with_layers(merged, first.layers, second.layers) if is_small(merged) else None


def _halved(stage: Map, length: int) -> Map:
    """If its rows are twice that long, the same with a store for each half."""
    *rows, column = stage.axes
    if column.extent != 2 * length:
        return stage
    half = variable("half", length)
    moves = [substituter({column: half + start}) for start in (0, length)]
    stores = [store.rewritten(move) for move in moves for store in stage.stores]
    return replace(
        stage, axes=(*rows, half), stores=tuple(each for each in stores if each.guard is not FALSE)
    )


def _is_row_wise(stage: Map) -> bool:
    """Whether a target would take vectors along the last axis. Merged stages have to agree on that."""
    last = stage.axes[-1]
    shared = all(last not in node.free for node in stage.nodes if node.op == "reduce")
    return shared and all(runs_along(store.value, last) for store in stage.stores)


def _stores_within(stage: Map, axes: tuple[Expr, ...]) -> list[Store]:
    """The stage's stores in a corner of a larger Map."""
    extents = (1,) * (len(axes) - len(stage.axes)) + stage.shape
    inside = TRUE
    for axis, extent in zip(axes, extents, strict=True):
        inside &= axis < extent
    own = axes[-len(stage.axes) :]
    values = {old: new if old.extent > 1 else const(0) for old, new in zip(stage.axes, own, strict=True)}
    move = guarded_substituter(values, inside)
    return [replace(moved := store.rewritten(move), guard=inside & moved.guard) for store in stage.stores]
