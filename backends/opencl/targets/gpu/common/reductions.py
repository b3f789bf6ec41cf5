"""Finding and reshaping the `reduce` nodes of a stage."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce as fold

import numpy as np

from armnn_cli.backends.opencl.codegen.emitter import identity
from armnn_cli.backends.opencl.ir.expr import (
    Buffer,
    Expr,
    apply,
    load,
    reduce,
    rewriter,
    select,
    substitute,
    variable,
    walk,
)
from armnn_cli.backends.opencl.ir.indexing import flatten, unflatten
from armnn_cli.backends.opencl.ir.stages import Map, Stage, Store
from armnn_cli.backends.opencl.targets.gpu.machine import Machine, ceil_divide

_MOST_UNROLLED = 27
_PART_TYPES = {"int": np.int32, "long": np.int64, "float": np.float32, "double": np.float64}


def length(reduction: Expr) -> int:
    return math.prod(axis.extent for axis in reduction.args[1:])


def chain(op: str, parts: Sequence[Expr]) -> Expr:
    return fold(lambda total, part: apply(op, total, part), parts)


def unrolled() -> Callable[[Expr], Expr]:
    """A rewriter that spells out short reductions, so that all their loads are in flight at once."""

    def rule(node: Expr) -> Expr:
        if node.op != "reduce" or length(node) > _MOST_UNROLLED:
            return node
        body, *over = node.args
        dependent = [inner for inner in walk([body]) if not inner.free.isdisjoint(over)]
        if len(dependent) > 64 or any(inner.op == "reduce" for inner in dependent):
            return node
        points = itertools.product(*[range(axis.extent) for axis in over])
        return chain(node.value, [substitute(body, dict(zip(over, at, strict=True))) for at in points])

    return rewriter(rule)


def closed_reductions(roots: Iterable[Expr], axes: Sequence[Expr]) -> list[Expr]:
    """The reductions that depend on the axes alone, each after those that it uses."""
    found = [node for node in walk(roots) if node.op == "reduce" and node.free.issubset(axes)]
    return sorted(found, key=lambda node: sum(inner.op == "reduce" for inner in walk([node])))


def split_long_reduction(stage: Stage, machine: Machine) -> list[Stage]:
    """Sum in two stages where a few long sums would leave most of the device idle."""
    reductions = closed_reductions(stage.expressions, stage.axes)
    if not isinstance(stage, Map) or len(reductions) != 1:
        return [stage]
    whole = reductions[0]
    axes = [axis for axis in stage.axes if axis in whole.free]
    shape, total = [axis.extent for axis in axes], length(whole)
    pieces = min(total // machine.group_size, 4 * machine.groups // math.prod(shape))
    if pieces < 2 or total < 12 * machine.group_size:
        return [stage]
    piece, offset = variable("piece", pieces), variable("offset", ceil_divide(total, pieces))
    position = piece * offset.extent + offset
    body, *over = whole.args
    at = unflatten(apply("min", position, total - 1), [axis.extent for axis in over])
    term = select(
        position < total,
        substitute(body, dict(zip(over, at, strict=True))),
        identity(whole.value, whole.type),
    )
    parts = Buffer(pieces * math.prod(shape), np.dtype(_PART_TYPES[whole.type]))
    index = flatten([piece, *axes], [pieces, *shape])
    first = Map(
        axes=(piece, *axes),
        stores=(Store(parts, index, reduce(whole.value, term, offset)),),
        layers=stage.layers,
    )
    combined = reduce(whole.value, load(parts, index), piece)
    return [first, stage.rewritten(rewriter(lambda node: combined if node is whole else node))]
