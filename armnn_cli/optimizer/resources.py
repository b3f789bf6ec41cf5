"""A network's variables and hash tables, numbered alike for all of its graphs."""

from collections.abc import Hashable

import numpy as np

from armnn_cli.network import Layer, Network, Shape, Tensor
from armnn_cli.optimizer.control import HANDLE_OPS, child_indices


class Resources:
    def __init__(self, network: Network) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._assigned_shapes: dict[int, set[Shape | None]] = {}
        self.initial: dict[int, np.ndarray] = {}
        """The values of variables that have one before anything is assigned."""
        for graph in network.graphs:
            handles = {layer.output: self._add(layer) for layer in graph.layers if layer.op in HANDLE_OPS}
            for layer in graph.layers:
                if layer.op == "ASSIGN_VARIABLE" and layer.inputs[0] in handles:
                    shapes = self._assigned_shapes.setdefault(handles[layer.inputs[0]], set())
                    shapes.add(_declared_shape(layer.inputs[1]))

    def number(self, handle: Layer) -> int:
        return self._numbers[_identity(handle)]

    def shape_read(self, number: int | None, declared: Tensor) -> Shape | None:
        """The shape that reading a variable into `declared` gives, or None if it can change."""
        if number in self.initial:
            return self.initial[number].shape
        shapes = self._assigned_shapes.get(number) if number is not None else None
        if shapes is None:
            return _declared_shape(declared)
        return next(iter(shapes)) if len(shapes) == 1 else None

    def _add(self, handle: Layer) -> int:
        number = self._numbers.setdefault(_identity(handle), len(self._numbers))
        if "initial" in handle.options:
            self.initial[number] = handle.options["initial"]
        return number


def is_stateful(network: Network) -> bool:
    """Whether one run can leave something behind for the next."""
    layers = [layer for graph in network.graphs for layer in graph.layers]
    initialisers = {child_indices(layer)[0] for layer in layers if layer.op == "CALL_ONCE"}
    return any(
        layer.op == "ASSIGN_VARIABLE"
        for index, graph in enumerate(network.graphs)
        if index not in initialisers
        for layer in graph.layers
    )


def _identity(handle: Layer) -> Hashable:
    if handle.op == "HASHTABLE":
        return handle.options["table_id"]
    return handle.options.get("container") or "", handle.options.get("shared_name") or ""


def _declared_shape(tensor: Tensor) -> Shape | None:
    return None if tensor.signature and -1 in tensor.signature else tensor.shape
