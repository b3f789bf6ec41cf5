"""The changes that make a graph for padded shapes give the results for real ones.

Each uses one extra input of the graph, whose value says what the real length is.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from armnn_cli.network import Graph, Layer, Tensor
from armnn_cli.network.control import ControlLayer, child_indices
from armnn_cli.network.recurrent import PADDED_SEQUENCE

Fill = Literal["zero", "one", "lowest", "highest"]


@dataclass(frozen=True)
class Mask:
    """Sets an operand to a harmless value where the extra input is false."""

    operand: int
    fill: Fill


@dataclass(frozen=True)
class Move:
    """Gathers an operand along an axis, so that the layer finds real values where it will look."""

    operand: int
    axis: int


@dataclass(frozen=True)
class Bound:
    """Makes each index in an operand invalid unless it is below the extra input."""

    operand: int


@dataclass(frozen=True)
class Feed:
    """The extra input stands in for a constant operand."""

    operand: int


@dataclass(frozen=True)
class Scale:
    """The extra input multiplies the result."""


@dataclass(frozen=True)
class Count:
    """The extra input is the number of a recurrent layer's real steps."""


Action = Mask | Move | Bound | Feed | Scale | Count


class Edit(NamedTuple):
    layer: Layer
    action: Action
    extra: int


def edited(graph: Graph, edits: Sequence[Edit], extras: Sequence[np.ndarray]) -> Graph:
    """A new graph, whose inputs are followed by the extra ones."""
    by_layer: dict[Layer, list[Edit]] = defaultdict(list)
    inputs = [Tensor("padding", array.dtype, array.shape) for array in extras]
    for edit in edits:
        by_layer[edit.layer].append(edit)
        if isinstance(edit.action, Feed):
            inputs[edit.extra].quantization = edit.layer.inputs[edit.action.operand].quantization
    return _edited(graph, by_layer, inputs)


def _edited(graph: Graph, edits: Mapping[Layer, list[Edit]], extras: list[Tensor]) -> Graph:
    layers: list[Layer] = []
    for original in graph.layers:
        layer = replace(original, inputs=list(original.inputs), outputs=list(original.outputs))
        after: list[Layer] = []
        for _, action, number in edits.get(original, ()):
            extra = extras[number]
            if isinstance(action, Scale):
                result, layer.outputs = layer.output, [replace(layer.output)]
                after.insert(0, _beside(layer, "MUL", [layer.output, extra], result))
            elif isinstance(action, Feed):
                layer.inputs[action.operand] = extra
            elif isinstance(action, Count):
                layer.op, layer.options = PADDED_SEQUENCE, layer.options | {"op": layer.op}
                layer.inputs.append(extra)
            else:
                layers += _before(layer, action, extra)
                layer.inputs[action.operand] = layers[-1].output
        if isinstance(layer, ControlLayer):
            _edit_children(layer, edits, extras if layer.op == "WHILE" else [])
        layers += [layer, *after]
    return Graph([*graph.inputs, *extras], list(graph.outputs), layers, graph.name)


def _edit_children(loop: ControlLayer, edits: Mapping[Layer, list[Edit]], extras: list[Tensor]) -> None:
    """The extra inputs pass through a loop unchanged."""
    loop.children = {
        index: _edited(child, edits, [replace(each) for each in extras])
        for index, child in loop.children.items()
    }
    body = loop.children[child_indices(loop)[-1]]
    body.outputs += body.inputs[len(loop.inputs) :]
    loop.inputs += extras
    loop.outputs += [replace(each) for each in extras]


def _before(layer: Layer, action: Mask | Move | Bound, extra: Tensor) -> list[Layer]:
    source = layer.inputs[action.operand]
    result = replace(source, data=None)
    if isinstance(action, Mask):
        return [_beside(layer, "SELECT_V2", [extra, source, _filler(source, action.fill)], result)]
    if isinstance(action, Move):
        return [_beside(layer, "GATHER", [source, extra], result, axis=action.axis, batch_dims=0)]
    is_real = Tensor("padding", np.dtype(bool), source.shape)
    return [
        _beside(layer, "LESS", [source, extra], is_real),
        _beside(layer, "SELECT_V2", [is_real, source, _filler(source, "lowest")], result),
    ]


def _beside(layer: Layer, op: str, inputs: list[Tensor], output: Tensor, **options: int) -> Layer:
    """A new layer that counts as a part of another."""
    settings = {"fused_activation_function": "NONE"} if op == "MUL" else options
    return Layer(op, inputs, [output], settings, layer.name, layer.operators, subgraph=layer.subgraph)


def _filler(like: Tensor, fill: Fill) -> Tensor:
    lowest, highest = (0, 1) if like.dtype.kind == "b" else (-np.inf, np.inf)
    if like.dtype.kind in "iu":
        lowest, highest = np.iinfo(like.dtype).min, np.iinfo(like.dtype).max
    value = {"zero": like.zero_point, "one": 1, "lowest": lowest, "highest": highest}[fill]
    return Tensor("padding", like.dtype, (), like.quantization, np.array(value, like.dtype))
