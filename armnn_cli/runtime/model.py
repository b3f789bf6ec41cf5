"""A parsed model on its backends: what the sessions of all its signatures share."""

import logging
from dataclasses import replace
from pathlib import Path
from time import perf_counter

from armnn_cli.backends.protocol import Backend, BackendOptions
from armnn_cli.errors import DeviceError, InputError, ModelError, UnsupportedError
from armnn_cli.network import Graph, Shape
from armnn_cli.optimizer import RUNTIME, assign, optimize, partition, require_supported, specialise
from armnn_cli.optimizer.resources import Resources, is_stateful
from armnn_cli.parsers import parse
from armnn_cli.runtime.entry import Entry
from armnn_cli.runtime.plan import Assignment, Plan
from armnn_cli.runtime.program import CompiledPart
from armnn_cli.runtime.selection import Compute, open_backends
from armnn_cli.runtime.state import State

log = logging.getLogger("armnn_cli")
Source = str | Path | bytes


class Model:
    def __init__(self, source: Source, compute: Compute, options: BackendOptions) -> None:
        self.source, self.compute, self.options = source, compute, options
        start = perf_counter()
        self.network = parse(source)
        self.parse_ms = _milliseconds_since(start)
        self.stateful = is_stateful(self.network)
        self.state = State(Resources(self.network).initial)
        self._backends: list[Backend] = []

    @property
    def backends(self) -> list[Backend]:
        if not self._backends:
            self._backends = open_backends(self.compute, self.options)
        return self._backends

    def assign(self, entry: Entry, shapes: tuple[Shape, ...]) -> Assignment:
        backends = self.backends
        start = perf_counter()
        graph = self._specialise(entry, shapes)
        optimize(graph, self.options.fusion)
        placements = assign(graph, backends)
        optimize_ms = _milliseconds_since(start)
        return Assignment(self.network, entry, graph, backends, placements, self.parse_ms, optimize_ms)

    def compile(self, assignment: Assignment) -> Plan:
        """A backend that fails is dropped with a note, and its layers go to the next ones."""
        require_supported(assignment.placements)
        start = perf_counter()
        backends = {backend.id: backend for backend in assignment.backends}
        parts = {graph: partition(graph, assignment.placements) for _, graph in assignment.graphs}
        for each in parts.values():
            for position, part in enumerate(each):
                if part.backend == RUNTIME:
                    continue
                try:
                    workload = backends[part.backend].compile(part.graph)
                except (DeviceError, UnsupportedError) as error:
                    return self.compile(self._without(part.backend, error, assignment))
                each[position] = CompiledPart(part.backend, part.graph, workload)
        return Plan(assignment, parts, _milliseconds_since(start))

    def _without(self, failed: str, error: Exception, assignment: Assignment) -> Assignment:
        others = [backend for backend in assignment.backends if backend.id != failed]
        placements = assign(assignment.graph, others)
        if any(placement.backend is None for placement in placements.values()):
            raise error
        log.warning("using %s: %s failed: %s", others[0].id, failed, error)
        for layer, before in assignment.placements.items():
            if before.backend == failed:
                placements[layer].refusals[failed] = str(error)
        return replace(assignment, backends=others, placements=placements)

    def _specialise(self, entry: Entry, shapes: tuple[Shape, ...]) -> Graph:
        try:
            return specialise(self.network, entry.index, shapes, self.options)
        except ModelError as error:
            if shapes == tuple(tensor.shape for tensor in self.network.graphs[entry.index].inputs):
                raise
            listed = ", ".join(str(list(shape)) for shape in shapes)
            raise InputError(f"the model cannot take inputs of shape {listed}: {error}") from error


def _milliseconds_since(start: float) -> float:
    return (perf_counter() - start) * 1e3
