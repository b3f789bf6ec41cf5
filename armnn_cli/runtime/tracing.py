"""The timed events of one run, across its backends and subgraphs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from time import perf_counter_ns

import numpy as np

from armnn_cli.backends.protocol import Arrays, Event, Workload
from armnn_cli.network import Layer
from armnn_cli.optimizer import RUNTIME

Layers = tuple[Layer, ...]


@dataclass(frozen=True)
class TracedEvent(Event):
    """An event whose times count from the start of the whole run."""

    backend: str = ""
    graph: int = 0
    """The index of the graph that its layers' `operators` point into."""


@dataclass(frozen=True)
class Span:
    """One call of a workload, as the host saw it."""

    backend: str
    start_ns: float
    end_ns: float


@dataclass
class Trace:
    outputs: list[np.ndarray] = field(default_factory=list)
    events: list[TracedEvent] = field(default_factory=list)
    """In order. Those of a WHILE or IF cover only the time between those of its subgraphs."""
    workloads: list[Span] = field(default_factory=list)
    total_ns: float = 0


class Recorder:
    """Takes the clock during a run, and leaves building the events until after it."""

    def __init__(self) -> None:
        self._records: list[tuple[str, Mapping[Layer, int], int, int, list[Event] | Layers]] = []
        self._open_layers: list[tuple[Layers, int]] = []
        self._start = self._last = perf_counter_ns()

    def run(
        self, workload: Workload, inputs: Arrays, backend: str, graph_of: Mapping[Layer, int]
    ) -> list[np.ndarray]:
        """`graph_of` has the index of each layer's graph: a workload may hold loops and branches."""
        start = self._charge_open_layers()
        outputs, events = workload.profile(inputs)
        self._last = perf_counter_ns()
        self._records.append((backend, graph_of, start, self._last, events))
        return outputs

    @contextmanager
    def runtime_layers(self, layers: Layers, graph: int) -> Iterator[None]:
        self._charge_open_layers()
        self._open_layers.append((layers, graph))
        yield
        self._charge_open_layers()
        self._open_layers.pop()

    def finish(self, outputs: list[np.ndarray]) -> Trace:
        trace = Trace(outputs, total_ns=perf_counter_ns() - self._start)
        for backend, graph_of, start, end, what in self._records:
            start, end = start - self._start, end - self._start
            if isinstance(what, tuple):
                trace.events.append(
                    TracedEvent("layer", start, end, what, backend=backend, graph=graph_of[what[0]])
                )
                continue
            trace.workloads.append(Span(backend, start, end))
            for event in what:
                shifted = replace(event, start_ns=start + event.start_ns, end_ns=start + event.end_ns)
                graph = graph_of[event.layers[0]] if event.layers else next(iter(graph_of.values()))
                trace.events.append(TracedEvent(**vars(shifted), backend=backend, graph=graph))
        return trace

    def _charge_open_layers(self) -> int:
        start, self._last = self._last, perf_counter_ns()
        if self._open_layers:
            layers, graph = self._open_layers[-1]
            self._records.append((RUNTIME, {layers[0]: graph}, start, self._last, layers))
        return self._last
