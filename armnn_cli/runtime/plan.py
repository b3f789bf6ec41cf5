"""How a graph runs for one set of input shapes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armnn_cli.backends.protocol import Arrays, Backend, Footprint, Workload
from armnn_cli.network import Graph, Layer, Network, Tensor
from armnn_cli.network.control import STATE_OPS, ControlLayer, contains
from armnn_cli.network.shapes import has_rule
from armnn_cli.optimizer import RUNTIME, Part, Placement, walk_graphs
from armnn_cli.optimizer.assignment import DYNAMIC_BACKEND
from armnn_cli.optimizer.shape_inputs import shape_inputs
from armnn_cli.runtime.entry import Entry
from armnn_cli.runtime.program import CompiledPart, GraphRunner, computed_by_backends
from armnn_cli.runtime.resident import ResidentWorkload
from armnn_cli.runtime.state import State
from armnn_cli.runtime.step import Context
from armnn_cli.runtime.tracing import Recorder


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
    compile_ms: float = 0

    @property
    def graphs(self) -> list[tuple[int, Graph]]:
        """The graph and those that its control flow runs, each with its index in the network."""
        return list(walk_graphs(self.graph, self.entry.index))

    def graphs_run_by_host(self) -> list[Graph]:
        """`graphs`, but for those inside a loop or a branch that a backend runs."""
        graphs = [self.graph]
        for graph in graphs:
            for layer in graph.layers:
                if isinstance(layer, ControlLayer) and self.placements[layer].backend == RUNTIME:
                    graphs += layer.children.values()
        return graphs

    @property
    def inputs(self) -> list[Tensor]:
        return _with_shapes(self.entry.inputs, self.graph.inputs)

    @property
    def outputs(self) -> list[Tensor]:
        return _with_shapes(self.entry.outputs, self.graph.outputs)

    def with_every_output(self) -> "Assignment":
        """The same layers on the same backends, in a graph that returns all that they compute."""
        graph = replace(self.graph, outputs=[t for layer in self.graph.layers for t in layer.outputs])
        return Assignment(self.network, self.entry, graph, self.backends, self.placements, 0, 0)

    def awaited_inputs(self) -> set[int]:
        """Where layers are refused, the positions of inputs whose values would fix their shapes."""
        is_refused = any(placement.backend is None for placement in self.placements.values())
        has_reference = any(backend.id == DYNAMIC_BACKEND for backend in self.backends)
        return shape_inputs(self.graph) if is_refused and not has_reference else set()

    def lasting_placements(self) -> dict[Layer, Placement]:
        """Those of unknown operators, which no other inputs can change."""
        return {layer: placement for layer, placement in self.placements.items() if not has_rule(layer.op)}


class InputTypes:
    def __init__(self, inputs: Sequence[Tensor]) -> None:
        # An array of objects has to be looked into, so none is taken as it is.
        self._types = [(None if each.dtype.hasobject else each.shape, each.dtype) for each in inputs]

    def fit(self, arrays: Sequence[Any]) -> bool:
        """Whether these can be run just as they are."""
        if len(arrays) != len(self._types):
            return False
        for position, array in enumerate(arrays):
            if not isinstance(array, np.ndarray) or (array.shape, array.dtype) != self._types[position]:
                return False
            if not array.flags.c_contiguous:
                return False
        return True


class Plan(Assignment):
    """An assignment with its workloads compiled."""

    def __init__(
        self, assignment: Assignment, parts: Mapping[Graph, Sequence[Part]], state: State, compile_ms: float
    ) -> None:
        super().__init__(**vars(assignment))
        self.compile_ms = compile_ms
        self.workloads = [part for each in parts.values() for part in each if isinstance(part, CompiledPart)]
        self.last_used = 0
        self.takes = InputTypes(self.graph.inputs).fit
        self._state = state if any(contains(layer, STATE_OPS) for layer in self.graph.layers) else None
        self._resident: ResidentWorkload | None = None
        own = list(parts[self.graph])
        if own and isinstance(last := own[-1], CompiledPart) and last.workload.state:
            # Only CALL_ONCE comes before such a part.
            initialisers = [layer for part in own[:-1] for layer in part.graph.layers]
            start = Graph([], [], initialisers)
            initialise = GraphRunner(start, self.entry.index, {**parts, start: own[:-1]}.__getitem__)
            self._resident = ResidentWorkload(last.workload, last.graph, state, initialisers, initialise)
            own[-1] = replace(last, workload=self._resident)
        self._program = GraphRunner(self.graph, self.entry.index, {**parts, self.graph: own}.__getitem__)
        self._borrowed = _borrowed_outputs(self.graph, own)
        self._whole = _whole_workload(self.graph, own[-1:] if self._resident else own)

    @property
    def footprint(self) -> Footprint:
        footprints = [part.workload.footprint for part in self.workloads]
        return Footprint(sum(each.arena for each in footprints), sum(each.weights for each in footprints))

    @property
    def nbytes(self) -> int:
        """What dropping the plan would free."""
        footprints = [part.workload.footprint for part in self.workloads]
        return sum(each.arena + (0 if each.shares_weights else each.weights) for each in footprints)

    def run(self, inputs: Arrays) -> list[np.ndarray]:
        return self._whole.run(inputs) if self._whole else self.run_steps(inputs)

    def run_many(self, stream: Iterable[Arrays]) -> Iterator[list[np.ndarray]]:
        return self._whole.run_many(stream) if self._whole else map(self.run_steps, stream)

    def run_steps(self, inputs: Arrays, recorder: Recorder | None = None) -> list[np.ndarray]:
        if self._state is None:
            outputs = self._program(inputs, Context({}, recorder))
        elif self._resident:
            with self._state.lock:
                self._resident.move_in()
                outputs = self._program(inputs, Context(self._state.on_host, recorder))
        else:
            with self._state.lock:
                # The run works on a copy, so that one which fails leaves the state as it was.
                context = Context(self._state.values.copy(), recorder)
                outputs = self._program(inputs, context)
                self._state.values = context.state
        for position in self._borrowed:
            outputs[position] = outputs[position].copy()
        return outputs


def _with_shapes(declared: Sequence[Tensor], actual: Sequence[Tensor]) -> list[Tensor]:
    pairs = zip(declared, actual, strict=True)
    return [replace(tensor, shape=other.shape, dynamic=other.dynamic) for tensor, other in pairs]


def _borrowed_outputs(graph: Graph, parts: Sequence[Part]) -> list[int]:
    """The positions of outputs that may share memory with an input, a constant, a variable or each other."""
    passed_on = {tensor for part in parts if part.backend == RUNTIME for tensor in part.graph.inputs}
    fresh = computed_by_backends(parts) - passed_on
    first = {tensor: position for position, tensor in reversed(list(enumerate(graph.outputs)))}
    return [i for i, tensor in enumerate(graph.outputs) if tensor not in fresh or first[tensor] != i]


def _whole_workload(graph: Graph, parts: Sequence[Part]) -> Workload | None:
    """The one workload that is the whole graph, and can be called with nothing in between."""
    if len(parts) != 1 or not isinstance(part := parts[0], CompiledPart):
        return None
    return part.workload if (part.graph.inputs, part.graph.outputs) == (graph.inputs, graph.outputs) else None
