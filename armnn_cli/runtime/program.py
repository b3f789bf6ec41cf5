"""A graph as a list of steps: workloads on backends, and between them control flow and state."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from armnn_cli.backends.protocol import Arrays, Workload
from armnn_cli.network import Graph, Layer, Tensor
from armnn_cli.network.control import child_indices, resource_of, walk_graphs
from armnn_cli.network.mapped_file import unmapped
from armnn_cli.optimizer import ControlLayer, Part
from armnn_cli.runtime.control_flow import CONTROL_FLOW
from armnn_cli.runtime.resource_steps import TABLE_STEPS, assign_variables, read_variables
from armnn_cli.runtime.step import Context, HostStep

EARLY_RELEASE_BYTES = 1 << 16
"""A smaller array is not worth the time that it takes to free it before the end of the run."""


@dataclass(frozen=True)
class CompiledPart(Part):
    workload: Workload


PartsOf = Callable[[Graph], Sequence[Part]]
WiredStep = tuple[HostStep, list[Tensor], list[Tensor]]


class GraphRunner:
    """Runs the parts of one graph. Its results may be its inputs, its constants or variables themselves.

    A run keeps its arrays in one list: the constants, the inputs, then each step's results as they come.
    """

    def __init__(self, graph: Graph, index: int, parts_of: PartsOf) -> None:
        steps = list(_wired_steps(graph, index, parts_of))
        last_reader = {tensor: position for position, (_, taken, _) in enumerate(steps) for tensor in taken}
        last_reader.update(dict.fromkeys(graph.outputs, len(steps)))
        constants = [tensor for tensor in last_reader if tensor.data is not None]
        order = [*constants, *graph.inputs, *(tensor for _, _, made in steps for tensor in made)]
        slots = {tensor: slot for slot, tensor in enumerate(order)}

        self._constants = [unmapped(tensor.data) for tensor in constants if tensor.data is not None]
        self._steps = []
        for position, (step, taken, _) in enumerate(steps):
            large = (tensor for tensor in taken if tensor.dynamic or tensor.nbytes >= EARLY_RELEASE_BYTES)
            finished = [slots[tensor] for tensor in large if last_reader[tensor] == position]
            self._steps.append((step, _picker([slots[tensor] for tensor in taken]), finished))
        self._pick_outputs = _picker([slots[tensor] for tensor in graph.outputs])

    def __call__(self, inputs: Arrays, context: Context) -> list[np.ndarray]:
        values: list[Any] = [*self._constants, *inputs]
        for step, pick, finished in self._steps:
            values += step(pick(values), context)
            for slot in finished:
                values[slot] = None
        return list(self._pick_outputs(values))


def computed_by_backends(parts: Sequence[Part]) -> set[Tensor]:
    """The tensors that come as new arrays."""
    return {tensor for part in parts if isinstance(part, CompiledPart) for tensor in part.graph.outputs}


def _picker(slots: Sequence[int]) -> Callable[[list[Any]], Arrays]:
    if len(slots) > 1:
        return itemgetter(*slots)
    return itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))


def _wired_steps(graph: Graph, index: int, parts_of: PartsOf) -> Iterator[WiredStep]:
    private = computed_by_backends(parts_of(graph))
    for part in parts_of(graph):
        if isinstance(part, CompiledPart):
            yield _workload_step(part, index), part.graph.inputs, part.graph.outputs
            continue
        for _, row in groupby(part.graph.layers, _row_key):
            layers = tuple(row)
            step = _recorded(_runtime_step(layers, private, parts_of), layers, index)
            taken = [tensor for layer in layers for tensor in layer.inputs]
            yield step, taken, [tensor for layer in layers for tensor in layer.outputs]


def _row_key(layer: Layer) -> Hashable:
    shares_a_step = layer.op in ("READ_VARIABLE", "ASSIGN_VARIABLE") and resource_of(layer) is not None
    return layer.op if shares_a_step else layer


def _workload_step(part: CompiledPart, index: int) -> HostStep:
    graph_of = {layer: number for number, graph in walk_graphs(part.graph, index) for layer in graph.layers}

    def run(inputs: Arrays, context: Context) -> Arrays:
        if context.recorder is None:
            return part.workload.run(inputs)
        return context.recorder.run(part.workload, inputs, part.backend, graph_of)

    return run


def _runtime_step(layers: Sequence[Layer], private: set[Tensor], parts_of: PartsOf) -> HostStep:
    first = layers[0]
    if isinstance(first, ControlLayer):
        programs = {index: GraphRunner(child, index, parts_of) for index, child in first.children.items()}
        return CONTROL_FLOW[first.op](first, *(programs[index] for index in child_indices(first)))
    if first.op == "READ_VARIABLE":
        return read_variables(layers)
    if first.op == "ASSIGN_VARIABLE":
        return assign_variables(layers, private)
    return partial(TABLE_STEPS[first.op], first)


def _recorded(step: HostStep, layers: tuple[Layer, ...], index: int) -> HostStep:
    def run(inputs: Arrays, context: Context) -> Arrays:
        if context.recorder is None:
            return step(inputs, context)
        with context.recorder.runtime_layers(layers, index):
            return step(inputs, context)

    return run
