"""Finds how converters write one row of a loop's results: x[:i], the row and x[i + 1:], joined.

The two slices change their shapes from turn to turn. As an update of x, the result has a fixed one.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from armnn_cli.network import Layer, Tensor
from armnn_cli.optimizer.editor import stored_alike
from armnn_cli.optimizer.indices import Index, indices


def as_update(join: Layer, producers: Mapping[Tensor, Layer]) -> list[Layer] | None:
    """Layers that make the same output as this CONCATENATION, if it replaces rows of a tensor."""
    if len(join.inputs) != 3 or join.options.get("fused_activation_function", "NONE") != "NONE":
        return None
    head, rows, tail = producers.get(join.inputs[0]), join.inputs[1], producers.get(join.inputs[2])
    if not (head and tail and head.op == tail.op == "SLICE" and head.inputs[0] is tail.inputs[0]):
        return None
    whole, axis = head.inputs[0], join.options.get("axis", 0)
    rank = len(whole.shape)
    if whole.dynamic or rows.dynamic or len(rows.shape) != rank or not -rank <= axis < rank:
        return None
    axis %= rank
    count = rows.shape[axis]
    if not 0 < count <= whole.shape[axis] or np.delete(np.subtract(whole.shape, rows.shape), axis).any():
        return None
    if not all(stored_alike(whole, tensor) for tensor in (*join.inputs, join.output)):
        return None
    bounds = [indices(tensor, producers) for tensor in (*head.inputs[1:], *tail.inputs[1:])]
    if any(len(each) != rank for each in bounds) or (position := bounds[1][axis])[0] is None:
        return None

    def with_entry(others: int, entry: Index) -> list[Index]:
        return [entry if each == axis else (None, others) for each in range(rank)]

    for sizes in bounds[1::2]:  # Off the axis, the whole length may be spelled out.
        for each in set(range(rank)) - {axis}:
            sizes[each] = (None, -1) if sizes[each] == (None, whole.shape[each]) else sizes[each]
    after = position[0], position[1] + count
    if bounds != [[(None, 0)] * rank, with_entry(-1, position), with_entry(0, after), [(None, -1)] * rank]:
        return None

    end = tail.inputs[1]
    start = Tensor(f"{join.output.name}/start", end.dtype)
    step = np.where(np.arange(rank) == axis, count, 0).astype(end.dtype)
    operators = (*join.operators, *head.operators, *tail.operators)
    back = [end, Tensor("rows", end.dtype, step.shape, data=step)]
    return [
        Layer("SUB", back, [start], {"fused_activation_function": "NONE"}, join.name, join.operators),
        replace(
            join,
            op="DYNAMIC_UPDATE_SLICE",
            inputs=[whole, rows, start],
            options={"must_fit": True},
            operators=operators,
        ),
    ]
