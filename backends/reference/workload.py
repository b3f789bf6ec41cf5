"""A graph that runs layer by layer in NumPy."""

import time
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from armnn_cli.backends.protocol import Arrays, Event, Footprint, Workload
from armnn_cli.backends.reference.preparation import Prepared
from armnn_cli.network import Graph, Layer, Tensor
from armnn_cli.network.mapped_file import file_behind, unmapped

Values = dict[Tensor, np.ndarray]


@dataclass(frozen=True)
class KernelCall:
    layer: Layer
    compute: Prepared
    expired: list[Tensor]
    """The tensors that nothing needs after this step."""

    def run(self, values: Values) -> list[np.ndarray]:
        """Put the layer's outputs into `values`, and return them."""
        results = self.compute(*(values[tensor] for tensor in self.layer.inputs))
        values.update(zip(self.layer.outputs, results, strict=True))
        for tensor in self.expired:
            del values[tensor]
        return results


class ReferenceWorkload(Workload):
    def __init__(self, graph: Graph, kernels: list[Prepared]) -> None:
        self._graph = graph
        self._steps = list(map(KernelCall, graph.layers, kernels, _expiries(graph)))
        read = [tensor for layer in graph.layers for tensor in layer.inputs] + graph.outputs
        self._constants = {tensor: np.asarray(tensor.data) for tensor in read if tensor.data is not None}
        file = next(filter(None, (file_behind(tensor.data) for tensor in read)), None)
        self._reading = file.reading if file else nullcontext
        if file and file.may_shrink_while_read:
            self._constants = {tensor: unmapped(array) for tensor, array in self._constants.items()}
        weights = sum(array.nbytes for array in self._constants.values())
        self.footprint = Footprint(arena=_peak_bytes(self._steps), weights=weights)

    def run(self, inputs: Arrays) -> list[np.ndarray]:
        values = self._start(inputs)
        with self._reading():
            for step in self._steps:
                step.run(values)
            return self._outputs(values)

    def profile(self, inputs: Arrays) -> tuple[list[np.ndarray], list[Event]]:
        with self._reading():
            return self._timed_run(inputs)

    def _timed_run(self, inputs: Arrays) -> tuple[list[np.ndarray], list[Event]]:
        origin = time.perf_counter_ns()
        values = self._start(inputs)
        timings = []
        for step in self._steps:
            operands = [values[tensor] for tensor in step.layer.inputs]
            start = time.perf_counter_ns()
            results = step.run(values)
            end = time.perf_counter_ns()
            # The profile knows what other layers move from their shapes.
            moved = sum(array.nbytes for array in operands + results) if step.layer.dynamic else 0
            timings.append((step.layer, start, end, moved))
        events = [
            Event("layer", start - origin, end - origin, (layer,), "numpy", moved)
            for layer, start, end, moved in timings
        ]
        return self._outputs(values), events

    def _start(self, inputs: Arrays) -> Values:
        return self._constants | dict(zip(self._graph.inputs, inputs, strict=True))

    def _outputs(self, values: Values) -> list[np.ndarray]:
        # A kernel's result may be a view of an input, of a constant or of another output.
        return [np.array(values[tensor], order="C") for tensor in self._graph.outputs]


def _expiries(graph: Graph) -> list[list[Tensor]]:
    """For each layer, the computed tensors that it is the last to touch."""
    last_use = {
        tensor: index for index, layer in enumerate(graph.layers) for tensor in layer.inputs + layer.outputs
    }
    expiries: list[list[Tensor]] = [[] for _ in graph.layers]
    for tensor in graph.producers().keys() - graph.outputs:
        expiries[last_use[tensor]].append(tensor)
    return expiries


def _peak_bytes(steps: list[KernelCall]) -> int:
    """The most that the computed tensors of known size hold at one time."""
    live = peak = 0
    for step in steps:
        live += sum(tensor.nbytes for tensor in step.layer.outputs if not tensor.dynamic)
        peak = max(peak, live)
        live -= sum(tensor.nbytes for tensor in step.expired if not tensor.dynamic)
    return peak
