"""A Map with reductions along its rows, such as a norm or a softmax, as passes over a few rows at a time.

Within a row each reduction waits for the one before, but a pass over several rows can overlap them.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from armnn_cli.backends.opencl.ir.expr import (
    TRUE,
    Buffer,
    Expr,
    guarded_substituter,
    load,
    substitute,
    substituter,
    walk,
)
from armnn_cli.backends.opencl.ir.indexing import stride_along
from armnn_cli.backends.opencl.ir.stages import Map, Store

_MOST_ROWS = 8
_MOST_ELEMENTS = 4096
"""Of the rows of a group, which should stay in the nearest cache."""
_SHORTEST_ROW = 32
"""Shorter rows may do better with vectors across them."""
_LONGEST_KEPT_ROW = 1 << 18
_FEWEST_KEPT_OPERATIONS = 10
_TYPES = {"int": np.int32, "long": np.int64, "float": np.float32, "double": np.float64}


def rows_per_group(stage: Map) -> int:
    return max(min(_MOST_ELEMENTS // stage.shape[-1], _MOST_ROWS), 1)


def is_row_wise(stage: Map) -> bool:
    """Whether it has reductions, each with one result for each row, and its rows run through memory."""
    if {node.free for node in stage.nodes if node.op == "reduce"} != {frozenset(stage.axes[:-1])}:
        return False
    indices = [node.args[0] for node in stage.loads if node.value.data is None]
    indices += [store.index for store in stage.stores]
    is_long = bool(stage.axes) and stage.shape[-1] >= _SHORTEST_ROW
    return is_long and all(stride_along(index, stage.axes[-1]) in (0, 1) for index in indices)


def row_passes(
    stage: Map, slot: Expr, scratch: Callable[[int, np.dtype], Buffer], cost: Callable[[Expr], int]
) -> list[Map]:
    """Maps for one row, whose place in its group is `slot`. The last has the stage's own stores."""
    passes: list[Map] = []
    column = stage.axes[-1]

    def keep(value: Expr, axes: tuple[Expr, ...]) -> Callable[[Expr | int], Expr]:
        length = column.extent if axes else 1
        buffer = scratch(slot.extent * length, np.dtype(_TYPES[value.type]))
        passes.append(Map(axes=axes, stores=(Store(buffer, slot * length + (column if axes else 0), value),)))
        return lambda position: load(buffer, slot * length + position)

    while stage.reduces:
        node = min((each for each in stage.nodes if each.op == "reduce"), key=lambda each: each.depth)
        if shared := _dearest_shared_part(node, stage, cost):
            value = substitute(shared, {node.args[1]: column})
            element = keep(value, (column,))
            stage = _replaced(stage, {shared: element(node.args[1]), value: element(column)})
        else:
            stage = _replaced(stage, {node: keep(node, ())(0)})
    return [*passes, replace(stage, axes=(column,))]


def _dearest_shared_part(reduction: Expr, stage: Map, cost: Callable[[Expr], int]) -> Expr | None:
    """What both the reduction and the stores compute for each element, if it is worth keeping."""
    (body, position, *others), column = reduction.args, stage.axes[-1]
    if others or position.extent != column.extent or column.extent > _LONGEST_KEPT_ROW:
        return None
    nodes, at_column = set(stage.nodes), substituter({position: column})
    shared = [n for n in walk([body]) if position in n.free and n.type in _TYPES and at_column(n) in nodes]
    costs = {node: sum(cost(part) for part in walk([node]) if position in part.free) for node in shared}
    return max(
        (node for node in shared if costs[node] >= _FEWEST_KEPT_OPERATIONS),
        key=costs.__getitem__,
        default=None,
    )


def _replaced(stage: Map, nodes: dict[Expr, Expr]) -> Map:
    return stage.rewritten(guarded_substituter(nodes, TRUE))
