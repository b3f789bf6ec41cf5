"""A network's variables and hash tables, numbered alike for all of its graphs."""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from armnn_cli.network import Layer, Network, Shape, Tensor
from armnn_cli.network.control import HANDLE_OPS, child_indices


class Resources:
    def __init__(self, network: Network) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._shapes: defaultdict[int | None, set[Shape | None]] = defaultdict(set)
        """Every shape that each variable is known to take. None is one that depends on data."""
        self._assumed: set[tuple[int | None, Shape]] = set()
        self.initial: dict[int, np.ndarray] = {}
        """The values of variables that have one before anything is assigned."""
        for graph in network.graphs:
            handles = {layer.output: self._add(layer) for layer in graph.layers if layer.op in HANDLE_OPS}
            # Other signatures may assign too, and all that is known of them is what the file declares.
            for layer in graph.layers:
                if layer.op == "ASSIGN_VARIABLE" and layer.inputs[1].shape:
                    self.note_assigned(handles.get(layer.inputs[0]), _declared_shape(layer.inputs[1]))

    def number(self, handle: Layer) -> int:
        return self._numbers[_identity(handle)]

    def note_assigned(self, number: int | None, shape: Shape | None) -> None:
        if number is not None:
            self._shapes[number].add(shape)

    def shape_read(self, number: int | None, declared: Tensor) -> Shape | None:
        """The shape that reading a variable into `declared` gives, or None if it is known to change."""
        shape, *others = self._shapes[number] or [_declared_shape(declared)]
        if others or shape is None:
            return None
        self._assumed.add((number, shape))
        return shape

    def reads_were_right(self) -> bool:
        """Whether no assignment has contradicted the shapes given for reads since this was last asked."""
        assumed, self._assumed = self._assumed, set()
        return all(self._shapes[number] <= {shape} for number, shape in assumed)

    def _add(self, handle: Layer) -> int:
        number = self._numbers.setdefault(_identity(handle), len(self._numbers))
        if "initial" in handle.options:
            self.initial[number] = handle.options["initial"]
            self.note_assigned(number, self.initial[number].shape)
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
