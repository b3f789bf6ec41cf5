"""Runs a model a layer at a time, with a layer for each operator of its file."""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from armnn_cli.network import Graph, Layer, Shape, Tensor
from armnn_cli.network.control import STATE_OPS, contains
from armnn_cli.optimizer import specialise
from armnn_cli.profiling.model_comparison.matching import computed_inputs
from armnn_cli.runtime import Plan, Session

Values = dict[Tensor, np.ndarray]
Key = TypeVar("Key", bound=Hashable)

MAX_SEGMENT_LAYERS = 32


@dataclass(frozen=True)
class LayerChain:
    layers: list[Layer]
    inputs: list[Tensor]


def uses_state(layer: Layer) -> bool:
    return contains(layer, STATE_OPS)


def expiries(uses: Mapping[Key, Iterable[Tensor]], lasting: Container[Tensor]) -> dict[Key, list[Tensor]]:
    """For each of some steps in order, the tensors that it is the last to use."""
    last_users = {tensor: step for step, tensors in uses.items() for tensor in tensors}
    expired: dict[Key, list[Tensor]] = {step: [] for step in uses}
    for tensor, step in last_users.items():
        if tensor not in lasting:
            expired[step].append(tensor)
    return expired


class LayerRunner:
    def __init__(self, session: Session, shapes: Sequence[Shape]) -> None:
        arguments = [replace(each, shape=shape) for each, shape in zip(session.inputs, shapes, strict=True)]
        self.graph = graph = specialise(session.network, session.graph_index, arguments, session.options)
        self.producers = graph.producers()
        self.sources = [
            *graph.inputs,
            *(tensor for tensor, layer in self.producers.items() if uses_state(layer)),
        ]
        """The tensors from which `replay` can compute all the others."""
        self.lasting = {*self.sources, *graph.outputs}
        self._session = session
        self._order = {layer: position for position, layer in enumerate(graph.layers)}
        self._expiries = expiries(
            {layer: layer.inputs + layer.outputs for layer in graph.layers}, self.lasting
        )
        self._plans: dict[Layer, Plan] = {}

    def run(self, layers: Iterable[Layer], values: Values) -> Values:
        """Add the layers' outputs to `values`."""
        for layer in layers:
            if layer not in self._plans:
                inputs = list(dict.fromkeys(computed_inputs(layer)))
                self._plans[layer] = self._session.plan_of(Graph(inputs, layer.outputs, [layer]))
            plan = self._plans[layer]
            results = plan.run([values[tensor] for tensor in plan.graph.inputs])
            values.update(zip(layer.outputs, results, strict=True))
        return values

    def replay(self, values: Values, done: int, kept: Container[Tensor]) -> Iterator[int]:
        """Run the layers after the first `done`, but leave the state alone. Yields how many are done."""
        yield done
        for layer in self.graph.layers[done:]:
            if not uses_state(layer):
                self.run([layer], values)
            for tensor in self._expiries[layer]:
                if tensor not in kept:
                    values.pop(tensor, None)
            yield self._order[layer] + 1

    def steps_to(self, tensors: Iterable[Tensor]) -> int:
        """How many layers have run once all of these are computed."""
        return max((self._order[self.producers[t]] + 1 for t in tensors if t in self.producers), default=0)

    def segment(self, ends: Iterable[Tensor], is_start: Callable[[Tensor], bool]) -> LayerChain | None:
        """The layers that lead to `ends` from the nearest starts; None if many, or if they use state."""
        layers: set[Layer] = set()
        inputs: dict[Tensor, None] = {}
        waiting = list(ends)
        while waiting:
            tensor = waiting.pop()
            layer = self.producers.get(tensor)
            if layer is None or is_start(tensor):
                inputs[tensor] = None
            elif uses_state(layer) or len(layers) > MAX_SEGMENT_LAYERS:
                return None
            elif layer not in layers:
                layers.add(layer)
                waiting += computed_inputs(layer)
        return LayerChain(sorted(layers, key=self._order.__getitem__), list(inputs))
