"""Choosing a Map's axes: few, long, and with no division left in its indices."""

import math
from dataclasses import replace

from armnn_cli.backends.opencl.ir.expr import Expr, Operand, substituter, terms, variable
from armnn_cli.backends.opencl.ir.stages import Map


def with_plain_axes(stage: Map) -> Map:
    """The same stores, visited in the same order."""
    if any(axis.extent == 1 for axis in stage.axes):
        kept = tuple(axis for axis in stage.axes if axis.extent > 1)
        units = {axis: 0 for axis in stage.axes if axis.extent == 1}
        stage = _renamed(stage, kept, dict(units))
    while split := _split_once(stage):
        stage = split
    return _merged(stage) if stage.axes else replace(stage, axes=(variable("axis0", 1),))


def _renamed(stage: Map, axes: tuple[Expr, ...], values: dict[Expr, Operand]) -> Map:
    return replace(stage.rewritten(substituter(values)), axes=axes)


def _split_once(stage: Map) -> Map | None:
    """An axis that is divided by a factor of its extent becomes the quotient and the remainder."""
    splittable = set(stage.axes)
    if stage.axes and any(node.op == "reduce" and stage.axes[-1] not in node.free for node in stage.nodes):
        splittable.remove(stage.axes[-1])  # What is computed once for a row would be computed for each part.
    for node in stage.nodes:
        if node.op != "floor_divide":
            continue
        for axis, factor in terms(node.args[0])[0].items():
            part, left_over = divmod(node.value, abs(factor))
            if axis in splittable and not left_over and 1 < part < axis.extent and axis.extent % part == 0:
                outer, inner = (
                    variable(f"{axis.value}a", axis.extent // part),
                    variable(f"{axis.value}b", part),
                )
                at = stage.axes.index(axis)
                axes = (*stage.axes[:at], outer, inner, *stage.axes[at + 1 :])
                return _renamed(stage, axes, {axis: outer * part + inner})
    return None


def _merged(stage: Map) -> Map:
    if len(stage.axes) == 1:
        return stage
    uses = [terms(expr)[0] for expr in stage.expressions]
    for node in stage.nodes:
        if node.op == "linear":
            uses.append(terms(node)[0])
        else:
            uses += [{arg: 1} for arg in node.args if arg.op == "variable"]
    runs = [[stage.axes[0]]]
    for axis in stage.axes[1:]:
        if all(use.get(runs[-1][-1], 0) == use.get(axis, 0) * axis.extent for use in uses):
            runs[-1].append(axis)
        else:
            runs.append([axis])
    if len(runs) == len(stage.axes):
        return stage
    axes = tuple(variable(f"axis{at}", math.prod(axis.extent for axis in run)) for at, run in enumerate(runs))
    values: dict[Expr, Operand] = dict.fromkeys(stage.axes, 0)
    values.update((run[-1], axis) for run, axis in zip(runs, axes, strict=True))
    return _renamed(stage, axes, values)
