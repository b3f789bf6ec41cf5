"""Cleans up reshapes and transposes: chains become one, twins are shared, and those that do nothing go."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from armnn_cli.network import Layer, Shape, Tensor
from armnn_cli.network.indexing import permutation
from armnn_cli.optimizer.editor import Editor, for_layers, index_constant, stored_alike

Order = tuple[int, ...]
RESHAPES = frozenset({"EXPAND_DIMS", "RESHAPE", "SQUEEZE"})
LAYOUT_OPS = RESHAPES | {"TRANSPOSE"}
MAX_SIBLINGS_COMPARED = 16


@for_layers(*LAYOUT_OPS)
def tidy_reshapes_and_transposes(graph: Editor, layer: Layer) -> None:
    tidy(graph, layer)


def tidy(graph: Editor, layer: Layer) -> None:
    if not _only_moves(graph, layer):
        return
    for rule in (_merged_transposes, _transpose_as_reshape, _merged_reshapes):
        if simpler := rule(graph, layer):
            graph.replace(layer, [simpler])
            layer = simpler
    if same := _unchanged_input(graph, layer) or _earlier_twin(graph, layer):
        graph.bypass(layer, same)


def order_of(layer: Layer) -> Order | None:
    """A transpose's permutation, if the layer is one and that is a constant."""
    is_known = layer.op == "TRANSPOSE" and layer.inputs[1].data is not None
    return permutation(layer) if is_known else None


def permuted(values: Sequence[int], order: Order) -> tuple[int, ...]:
    return tuple(values[axis] for axis in order)


def moves_data(shape: Shape, order: Order) -> bool:
    """A transpose that only moves axes of size 1 leaves the values in their order."""
    long_axes = [axis for axis in order if shape[axis] != 1]
    return long_axes != sorted(long_axes)


def reshape(source: Tensor, output: Tensor, name: str) -> Layer:
    return Layer(
        "RESHAPE", [source, index_constant(output.shape)], [output], {"new_shape": output.shape}, name
    )


def _only_moves(graph: Editor, layer: Layer) -> bool:
    if layer not in graph or layer.op not in LAYOUT_OPS or layer.output.dynamic:
        return False
    return stored_alike(layer.inputs[0], layer.output)


def _merged_transposes(graph: Editor, layer: Layer) -> Layer | None:
    before = graph.producer(layer.inputs[0], {"TRANSPOSE"})
    if before and _only_moves(graph, before) and (first := order_of(before)) and (second := order_of(layer)):
        return replace(layer, inputs=[before.inputs[0], index_constant(permuted(first, second))])
    return None


def _transpose_as_reshape(graph: Editor, layer: Layer) -> Layer | None:
    order = order_of(layer)
    if order is None or moves_data(layer.inputs[0].shape, order):
        return None
    return reshape(layer.inputs[0], layer.output, layer.name)


def _merged_reshapes(graph: Editor, layer: Layer) -> Layer | None:
    before = graph.producer(layer.inputs[0], RESHAPES)
    if layer.op in RESHAPES and before and _only_moves(graph, before):
        return reshape(before.inputs[0], layer.output, layer.name)
    return None


def _unchanged_input(graph: Editor, layer: Layer) -> Tensor | None:
    source = layer.inputs[0]
    if layer.op not in RESHAPES or source.shape != layer.output.shape:
        return None
    # An output needs memory of its own, and this layer may be all that gives it that.
    must_copy = graph.is_output(layer.output) and (graph.is_output(source) or not graph.producer(source))
    return None if must_copy else source


def _earlier_twin(graph: Editor, layer: Layer) -> Tensor | None:
    if layer.op != "TRANSPOSE" or graph.is_output(layer.output):
        return None
    source, order = layer.inputs[0], order_of(layer)
    siblings = islice(graph.readers(source), MAX_SIBLINGS_COMPARED)
    twins = [other for other in siblings if _only_moves(graph, other) and order_of(other) == order]
    first = graph.in_order([*twins, layer])[0]
    return first.output if order and first is not layer else None
