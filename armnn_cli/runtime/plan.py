"""How a graph runs for one set of input shapes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from armnn_cli.backends.protocol import Arrays, Backend, Footprint
from armnn_cli.network import Graph, Layer, Network, Tensor
from armnn_cli.optimizer import RUNTIME, Part, Placement, walk_graphs
from armnn_cli.optimizer.control import STATE_OPS, contains
from armnn_cli.runtime.entry import Entry
from armnn_cli.runtime.program import CompiledPart, Context, Program


@dataclass(eq=False)
class Assignment:
    """An optimized graph and the backend of each of its layers, with nothing compiled yet."""

    network: Network
    entry: Entry
    graph: Graph
    backends: list[Backend]
    placements: dict[Layer, Placement]
    """For the layers of all `graphs`."""
    parse_ms: float
    optimize_ms: float

    @property
    def graphs(self) -> list[tuple[int, Graph]]:
        """The graph and those that its control flow runs, each with its index in the network."""
        return list(walk_graphs(self.graph, self.entry.index))

    @property
    def inputs(self) -> list[Tensor]:
        return _with_shapes(self.entry.inputs, self.graph.inputs)

    @property
    def outputs(self) -> list[Tensor]:
        return _with_shapes(self.entry.outputs, self.graph.outputs)

    def with_every_output(self) -> "Assignment":
        """The same layers on the same backends, in a graph that returns all that they compute."""
        graph = replace(self.graph, outputs=[t for layer in self.graph.layers for t in layer.outputs])
        same = {field.name: getattr(self, field.name) for field in fields(Assignment)}
        return Assignment(**same | {"graph": graph})


class Plan(Assignment):
    """An assignment with its workloads compiled."""

    def __init__(self, assignment: Assignment, parts: Mapping[Graph, Sequence[Part]], compile_ms: float):
        super().__init__(**vars(assignment))
        self.compile_ms = compile_ms
        self.workloads = [part for each in parts.values() for part in each if isinstance(part, CompiledPart)]
        self.uses_state = any(contains(layer, STATE_OPS) for layer in self.graph.layers)
        self._program = Program(self.graph, self.entry.index, parts.__getitem__)
        self._borrowed = _borrowed_outputs(self.graph, parts[self.graph])
        self.whole = _whole_workload(self.graph, parts[self.graph])
        """The one workload that is the whole graph, which can be called with nothing in between."""

    @property
    def footprint(self) -> Footprint:
        footprints = [part.workload.footprint for part in self.workloads]
        return Footprint(sum(each.arena for each in footprints), sum(each.weights for each in footprints))

    def run(self, inputs: Arrays, context: Context) -> list[np.ndarray]:
        outputs = self._program(inputs, context)
        for position in self._borrowed:
            outputs[position] = outputs[position].copy()
        return outputs


def _with_shapes(declared: Sequence[Tensor], actual: Sequence[Tensor]) -> list[Tensor]:
    pairs = zip(declared, actual, strict=True)
    return [replace(tensor, shape=other.shape, dynamic=other.dynamic) for tensor, other in pairs]


def _borrowed_outputs(graph: Graph, parts: Sequence[Part]) -> list[int]:
    """The positions of outputs that may share memory with an input, a constant, a variable or each other."""
    passed_on = {tensor for part in parts if part.backend == RUNTIME for tensor in part.graph.inputs}
    fresh = {tensor for part in parts if part.backend != RUNTIME for tensor in part.graph.outputs} - passed_on
    first = {tensor: position for position, tensor in reversed(list(enumerate(graph.outputs)))}
    return [i for i, tensor in enumerate(graph.outputs) if tensor not in fresh or first[tensor] != i]


def _whole_workload(graph: Graph, parts: Sequence[Part]) -> CompiledPart | None:
    if len(parts) != 1 or not isinstance(part := parts[0], CompiledPart):
        return None
    return part if (part.graph.inputs, part.graph.outputs) == (graph.inputs, graph.outputs) else None
