"""Copies a graph for given input shapes, working out every other shape and every constant on the way.

Shapes and constants are settled in one sweep because each can depend on the other.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.errors import ModelError
from armnn_cli.network import Graph, Layer, Network, Shape, Tensor, limits
from armnn_cli.network.control import (
    CHILD_OPTIONS,
    HANDLE_OPS,
    STATE_OPS,
    ControlLayer,
    child_indices,
    resource_of,
)
from armnn_cli.network.operands import require
from armnn_cli.network.shapes import has_rule, infer_shapes
from armnn_cli.network.validation import check_memory, check_shaped
from armnn_cli.optimizer.folding import ConstantFolder
from armnn_cli.optimizer.indices import counters
from armnn_cli.optimizer.resources import Resources
from armnn_cli.optimizer.splices import as_update
from armnn_cli.optimizer.subscripts import as_lookups

Trace = dict[Graph, list[Layer]]
"""For each graph, every layer that was met, even one that was folded away."""


def specialise(
    network: Network,
    index: int,
    arguments: Sequence[Tensor],
    options: BackendOptions,
    trace: Trace | None = None,
) -> Graph:
    """A graph that takes the likes of `arguments`, with those that are constants built in.

    The network is left as it is, and shares its constants with the copy. A `trace` is filled in.
    """
    resources = Resources(network)
    while True:
        specialiser = _Specialiser(network, resources, options, is_traced=trace is not None)
        graph = specialiser.graph(index, arguments)
        if resources.reads_were_right():
            if trace is not None:
                trace |= specialiser.trace
            return graph


class _Specialiser:
    def __init__(
        self, network: Network, resources: Resources, options: BackendOptions, is_traced: bool
    ) -> None:
        self._graphs = network.graphs
        self._resources = resources
        self._folder = ConstantFolder(network, options)
        self._folded_operators: dict[Tensor, tuple[int, ...]] = {}
        self._producers: dict[Tensor, Layer] = {}
        self._counters: dict[Tensor, range] = {}
        self._is_traced = is_traced
        self.trace: Trace = {}
        self._met: list[Layer] = []
        self._layer_count = 0
        self._met_unknown_operator = False

    def graph(self, index: int, arguments: Sequence[Tensor], ranges: Mapping[int, range] = {}) -> Graph:
        inputs = [replace(tensor, data=None) for tensor in arguments]
        self._counters |= {inputs[position]: values for position, values in ranges.items()}
        bound = [new if old.data is None else old for old, new in zip(arguments, inputs, strict=True)]
        layers: list[Layer] = []
        outer, self._met = self._met, []
        graph = Graph(inputs, self._expand(index, bound, layers), layers, self._graphs[index].name)
        self.trace[graph], self._met = self._met, outer
        check_memory(graph)
        return graph

    def _expand(
        self, index: int, arguments: Sequence[Tensor], layers: list[Layer], caller: Layer | None = None
    ) -> list[Tensor]:
        """Append a graph's layers, applied to `arguments`. Those inlined for a `caller` stand for it."""
        graph = self._graphs[index]
        _check_types(f"subgraph {index} takes", graph.inputs, arguments)
        copies = dict(zip(graph.inputs, arguments, strict=True))
        for original in graph.layers:
            layer = replace(
                original,
                inputs=[copies.get(tensor, tensor) for tensor in original.inputs],
                outputs=[replace(tensor, data=None) for tensor in original.outputs],
                operators=(caller or original).operators,
                subgraph=(caller or original).subgraph,
            )
            if caller and caller.composite:
                _name_after(caller, layer, original, graph)
            copies.update(zip(original.outputs, self._add(layer, layers), strict=True))
        return [copies.get(tensor, tensor) for tensor in graph.outputs]

    def _add(self, layer: Layer, layers: list[Layer]) -> list[Tensor]:
        """Append what the layer comes to, and return the tensors that hold its results."""
        self._met.append(layer)
        self._layer_count += 1
        limits.check_layer_count(self._layer_count)
        folded = [number for tensor in layer.inputs for number in self._folded_operators.pop(tensor, ())]
        layer.operators = tuple(dict.fromkeys([*layer.operators, *folded]))
        if (inlined := _graph_to_inline(layer)) is not None:
            arguments = layer.inputs[1:] if layer.op == "IF" else layer.inputs
            results = self._expand(inlined, arguments, layers, layer)
            _check_types(f"{layer.describe()} gives", layer.outputs, results)
            return results
        if layer.op in CHILD_OPTIONS:
            return self._add_control(layer, layers)
        if fixed := self._with_fixed_shapes(layer):
            self._met.pop()
            return [self._add(each, layers) for each in fixed][-1]
        if self._settle(layer):
            self._folded_operators[layer.output] = layer.operators
        else:
            layers.append(layer)
            self._producers.update(dict.fromkeys(layer.outputs, layer))
        return layer.outputs

    def _with_fixed_shapes(self, layer: Layer) -> list[Layer] | None:
        """Other layers in its place, if it is how converters write or read a row whose position varies."""
        if layer.op == "CONCATENATION" and layer.dynamic:
            return as_update(layer, self._producers)
        if layer.op == "STRIDED_SLICE":
            return as_lookups(layer, self._producers, None if self._is_traced else self._counters)
        return None

    def _settle(self, layer: Layer) -> bool:
        """Give the outputs their shapes, and their values too if possible; tell whether it was."""
        if layer.op in HANDLE_OPS:
            layer.output.data = np.array(self._resources.number(layer), layer.output.dtype)
            layer.output.shape = ()
            return True
        if layer.op in STATE_OPS:
            handle = layer.inputs[0]
            require(layer, handle, handle.size == 1 and not handle.dynamic, "is not a resource handle")
            _set_shapes(layer, self._state_shapes(layer))
            return False
        if not has_rule(layer.op):
            self._met_unknown_operator = True
            return False
        try:
            _set_shapes(layer, infer_shapes(layer))
        except ModelError:
            # The stored shapes after an unknown operator may be wrong, and it is that one to report.
            if not self._met_unknown_operator:
                raise
            _set_shapes(layer, None)
        return self._folder.fold(layer)

    def _state_shapes(self, layer: Layer) -> list[Shape | None]:
        match layer.op:
            case "READ_VARIABLE":
                return [self._resources.shape_read(resource_of(layer), layer.output)]
            case "ASSIGN_VARIABLE":
                self._resources.note_assigned(resource_of(layer), _shape(layer.inputs[1]))
            case "HASHTABLE_FIND":
                return [_shape(layer.inputs[1])]
            case "HASHTABLE_SIZE":
                return [(1,)]
        return []

    def _add_control(self, plain: Layer, layers: list[Layer]) -> list[Tensor]:
        layer = self._met[-1] = ControlLayer(**vars(plain))
        layers.append(layer)
        if layer.op == "WHILE":
            return self._settle_loop(layer)
        for index in child_indices(layer):
            layer.children[index] = self.graph(index, layer.inputs[1:])
            _check_types(f"{layer.describe()} gives", layer.outputs, layer.children[index].outputs)
        alternatives = zip(*(child.outputs for child in layer.children.values()), strict=True)
        _set_shapes(layer, [_common_shape(tensors) for tensors in alternatives])
        return layer.outputs

    def _settle_loop(self, layer: ControlLayer) -> list[Tensor]:
        """A value whose shape the body changes is dynamic; a constant that it passes on stays constant."""
        condition, body = child_indices(layer)
        declared = self._graphs[body]
        _check_types(f"{layer.describe()} gives", layer.outputs, layer.inputs)
        _check_types(f"the body of {layer.describe()} takes", declared.inputs, layer.inputs)
        _check_types(f"the body of {layer.describe()} gives", declared.outputs, layer.inputs)
        unchanged = [taken is given for taken, given in zip(declared.inputs, declared.outputs, strict=True)]
        carried = [
            t if same else replace(t, data=None) for same, t in zip(unchanged, layer.inputs, strict=True)
        ]
        ranges = counters(self._graphs[condition], declared, layer.inputs)
        while True:
            child = self.graph(body, carried, ranges)
            shapes = [_common_shape(pair) for pair in zip(carried, child.outputs, strict=True)]
            if shapes == [_shape(tensor) for tensor in carried]:
                break
            carried = [
                tensor if shape is not None else replace(tensor, dynamic=True)
                for tensor, shape in zip(carried, shapes, strict=True)
            ]
        layer.children = {condition: self.graph(condition, carried), body: child}
        _set_shapes(layer, shapes)
        ends = zip(unchanged, layer.inputs, layer.outputs, strict=True)
        return [before if same else after for same, before, after in ends]


def _graph_to_inline(layer: Layer) -> int | None:
    if layer.op == "STABLEHLO_COMPOSITE":
        return layer.options["decomposition_subgraph_index"]
    if layer.op == "IF" and (condition := layer.inputs[0].data) is not None and condition.size == 1:
        return child_indices(layer)[0 if condition.item() else 1]
    return None


def _name_after(composite: Layer, layer: Layer, original: Layer, decomposition: Graph) -> None:
    """One decomposition may serve many composites, so its own names do not say where a copy stands."""
    layer.name, layer.composite = composite.name, composite.composite
    results = dict(zip(decomposition.outputs, composite.outputs, strict=False))
    for tensor, copy in zip(original.outputs, layer.outputs, strict=True):
        if tensor in results:
            copy.name = results[tensor].name


def _set_shapes(layer: Layer, shapes: Sequence[Shape | None] | None) -> None:
    """None, for one shape or for all, means that it depends on data."""
    if shapes is None:
        shapes = [None] * len(layer.outputs)
    if len(shapes) != len(layer.outputs):
        raise ModelError(f"{layer.describe()} has {len(layer.outputs)} outputs, not {len(shapes)}")
    for tensor, shape in zip(layer.outputs, shapes, strict=True):
        tensor.dynamic = shape is None
        if shape is not None:
            tensor.shape = shape
    check_shaped(layer)


def _shape(tensor: Tensor) -> Shape | None:
    return None if tensor.dynamic else tensor.shape


def _common_shape(tensors: Sequence[Tensor]) -> Shape | None:
    shapes = {_shape(tensor) for tensor in tensors}
    return shapes.pop() if len(shapes) == 1 else None


def _check_types(what: str, declared: Sequence[Tensor], actual: Sequence[Tensor]) -> None:
    if [tensor.dtype for tensor in declared] != [tensor.dtype for tensor in actual]:
        wanted, got = (", ".join(tensor.dtype.name for tensor in side) for side in (declared, actual))
        raise ModelError(f"{what} ({wanted}) where the model has ({got})")
