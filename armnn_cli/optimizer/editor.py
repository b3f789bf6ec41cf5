"""Edits a graph in steps that each cost only as much as they change."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import wraps

import numpy as np

from armnn_cli.network import Graph, Layer, Tensor
from armnn_cli.network.control import STATE_WRITERS, contains


class Editor:
    """Drops each layer that an edit leaves unused, and credits its operators to the layer in its place."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._outputs = set(graph.outputs)
        self._producers: dict[Tensor, Layer] = {}
        self._readers: defaultdict[Tensor, dict[Layer, None]] = defaultdict(dict)
        self._places: dict[Layer, tuple[int, ...]] = {}
        for position, layer in enumerate(graph.layers):
            self._insert(layer, (position,))

    def __contains__(self, layer: Layer) -> bool:
        return layer in self._places

    def finish(self) -> None:
        """Write the edits back to the graph."""
        self._graph.layers = self.in_order(self._places)

    def in_order(self, layers: Collection[Layer]) -> list[Layer]:
        return sorted(layers, key=self._places.__getitem__)

    def layers(self, ops: Collection[str] | None = None) -> Iterator[Layer]:
        """Those there now, in running order, less any that an edit removes before their turn."""
        chosen = self._places if ops is None else [layer for layer in self._places if layer.op in ops]
        return filter(self.__contains__, self.in_order(chosen))

    def producer(self, tensor: Tensor, ops: Collection[str] | None = None) -> Layer | None:
        """The layer that makes a tensor, if its shapes are fixed and it is one of `ops`."""
        layer = self._producers.get(tensor)
        return layer if layer and (ops is None or layer.op in ops) and is_static(layer) else None

    def readers(self, tensor: Tensor) -> Collection[Layer]:
        return self._readers[tensor]

    def is_output(self, tensor: Tensor) -> bool:
        return tensor in self._outputs

    def has_one_use(self, tensor: Tensor) -> bool:
        return len(self._readers[tensor]) == 1 and tensor not in self._outputs

    def replace(self, old: Layer, new: Sequence[Layer], heir: Layer | None = None) -> None:
        """Put in layers that write the same outputs. The `heir`, by default the last, stands for `old`."""
        place = self._remove(old)
        for position, layer in enumerate(new):
            self._insert(layer, (*place, position))
        _credit(heir or new[-1], [old, *self._prune(old.inputs)])

    def bypass(self, layer: Layer, same: Tensor) -> None:
        """Remove a layer whose one output equals an earlier tensor."""
        old = layer.output
        readers = self._readers.pop(old, {})
        for reader in readers:
            reader.inputs = [same if tensor is old else tensor for tensor in reader.inputs]
        self._readers[same].update(readers)
        if old in self._outputs:
            self._outputs.add(same)
            self._graph.outputs = [same if tensor is old else tensor for tensor in self._graph.outputs]
        self._remove(layer)
        removed = [layer, *self._prune(layer.inputs)]
        if heir := self._producers.get(same) or next(iter(readers), None):
            _credit(heir, removed)

    def remove_if_unused(self, layer: Layer) -> bool:
        used = any(self._readers[tensor] or tensor in self._outputs for tensor in layer.outputs)
        if used or not layer.outputs or contains(layer, STATE_WRITERS):
            return False
        self._remove(layer)
        return True

    def _insert(self, layer: Layer, place: tuple[int, ...]) -> None:
        self._places[layer] = place
        for tensor in layer.inputs:
            self._readers[tensor][layer] = None
        for tensor in layer.outputs:
            self._producers[tensor] = layer

    def _remove(self, layer: Layer) -> tuple[int, ...]:
        for tensor in layer.inputs:
            self._readers[tensor].pop(layer, None)
        for tensor in layer.outputs:
            del self._producers[tensor]
        return self._places.pop(layer)

    def _prune(self, tensors: Sequence[Tensor]) -> list[Layer]:
        """Remove the layers that only served to make these tensors, if nothing reads them any more."""
        removed, pending = [], list(tensors)
        while pending:
            layer = self._producers.get(pending.pop())
            if layer and self.remove_if_unused(layer):
                removed.append(layer)
                pending += layer.inputs
        return removed


Pass = Callable[[Editor], None]


def for_layers(*ops: str) -> Callable[[Callable[[Editor, Layer], None]], Pass]:
    """Make a pass that applies a rule to each of these layers whose shapes are fixed."""

    def decorate(rule: Callable[[Editor, Layer], None]) -> Pass:
        @wraps(rule)
        def apply(graph: Editor) -> None:
            for layer in filter(is_static, graph.layers(ops)):
                rule(graph, layer)

        return apply

    return decorate


def is_static(layer: Layer) -> bool:
    return not layer.dynamic


def stored_alike(first: Tensor, second: Tensor) -> bool:
    """Whether a stored value means the same wherever it stands in either tensor."""
    if first.dtype != second.dtype or not (has_one_scale(first) and has_one_scale(second)):
        return False
    if first.quantization is None or second.quantization is None:
        return first.quantization is second.quantization
    return (first.scale, first.zero_point) == (second.scale, second.zero_point)


def has_one_scale(tensor: Tensor) -> bool:
    return tensor.quantization is None or tensor.quantization.per_tensor


def index_constant(values: Sequence[int] | np.ndarray) -> Tensor:
    data = np.array(values, np.int32)
    return Tensor("indices", data.dtype, data.shape, data=data)


def _credit(heir: Layer, removed: Sequence[Layer]) -> None:
    inherited = [number for layer in removed for number in layer.operators]
    heir.operators = tuple(dict.fromkeys([*heir.operators, *inherited]))
