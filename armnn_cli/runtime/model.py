"""A parsed model on its backends: what the sessions of all its signatures share."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from time import perf_counter
from typing import Any

from armnn_cli.backends.protocol import Backend, BackendOptions
from armnn_cli.errors import ArmnnError, DeviceError, InputError, ModelError, UnsupportedError
from armnn_cli.network import Graph, Tensor
from armnn_cli.network.quantization import dynamic_range
from armnn_cli.optimizer import RUNTIME, assign, optimize, partition, require_supported, specialise
from armnn_cli.optimizer.resources import Resources, is_stateful
from armnn_cli.parsers import parse
from armnn_cli.parsers.source import Source
from armnn_cli.runtime import forking
from armnn_cli.runtime.entry import Entry
from armnn_cli.runtime.feedback import Feedback, feed_back
from armnn_cli.runtime.inner_outputs import InnerOutputs, expose
from armnn_cli.runtime.plan import Assignment, Plan
from armnn_cli.runtime.program import CompiledPart
from armnn_cli.runtime.selection import Compute, open_backends
from armnn_cli.runtime.state import State, Values

log = logging.getLogger("armnn_cli")


class Model:
    def __init__(
        self,
        source: Source,
        compute: Compute,
        options: BackendOptions,
        feedback: Feedback | None = None,
        inner: InnerOutputs | None = None,
    ) -> None:
        self.source, self.options, self._compute, self._feedback = source, options, compute, feedback
        start = perf_counter()
        with memory_errors():
            self.network = parse(source)
        if options.dynamic_range:
            dynamic_range.impose(self.network, options.dynamic_range)
        self._inner = inner
        if inner:
            expose(self.network, inner)
        if feedback:
            feed_back(self.network, feedback)
        self._parse_ms = _milliseconds_since(start)
        self.stateful = is_stateful(self.network)
        self.state = State(Resources(self.network).initial)
        self.forget_devices()
        forking.watch(self)
        forking.watch_state(self.state)

    def forget_devices(self) -> None:
        self._backends: list[Backend] = []
        self.planning = threading.RLock()

    @property
    def backends(self) -> list[Backend]:
        if not self._backends:
            self._backends = open_backends(self._compute, self.options)
        return self._backends

    def preview(self, entry: Entry) -> Assignment:
        """For the entry's own shapes; or for open ones, if those are placeholders too small to work."""
        if entry.awaits_shapes:
            with suppress(InputError):
                return self.assign(entry, entry.inputs)
            return self.assign(entry, [replace(each, dynamic=bool(each.signature)) for each in entry.inputs])
        return self.assign(entry, entry.inputs)

    def assign(self, entry: Entry, arguments: Sequence[Tensor]) -> Assignment:
        self.backends  # noqa: B018  Opening them is no part of the time.
        with self.planning, memory_errors(), self.network.file.reading():
            start = perf_counter()
            return self.assign_graph(entry, self._specialise(entry, arguments), start)

    def assign_graph(self, entry: Entry, graph: Graph, start: float | None = None) -> Assignment:
        """The caller holds `planning`, and is reading the model's file."""
        backends, start = self.backends, start or perf_counter()
        optimize(graph, self.options.fusion)
        placements = assign(graph, backends)
        optimize_ms = _milliseconds_since(start)
        return Assignment(self.network, entry, graph, backends, placements, self._parse_ms, optimize_ms)

    def compile(self, assignment: Assignment) -> Plan:
        """A backend that fails is dropped with a note, if the others can do without it."""
        require_supported(assignment.placements)
        start = perf_counter()
        backends = {backend.id: backend for backend in assignment.backends}
        parts = {graph: partition(graph, assignment.placements) for graph in assignment.graphs_run_by_host()}
        for in_graph in parts.values():
            for position, part in enumerate(in_graph):
                if part.backend == RUNTIME:
                    continue
                try:
                    with self.planning, memory_errors(), self.network.file.reading():
                        workload = backends[part.backend].compile(part.graph)
                except (DeviceError, UnsupportedError) as error:
                    return self.compile(_without(part.backend, error, assignment))
                in_graph[position] = CompiledPart(part.backend, part.graph, workload)
        return Plan(assignment, parts, self.state, _milliseconds_since(start))

    def __reduce__(self) -> tuple[Any, ...]:
        """The model travels as its bytes and its state, and is compiled again where it arrives."""
        content = self.network.file.to_bytes()
        options = replace(self.options, save_cached_network=False, dump_kernels=None)
        return (
            Model,
            (content, self._compute, options, self._feedback, self._inner),
            {"values": self.state.values},
        )

    def __setstate__(self, saved: dict[str, Values]) -> None:
        self.state.values = saved["values"]

    def _specialise(self, entry: Entry, arguments: Sequence[Tensor]) -> Graph:
        """A misfit is the model's fault unless the caller has had a say in the shapes."""
        try:
            return specialise(self.network, entry.index, arguments, self.options)
        except ModelError as error:
            if any(tensor.data is not None for tensor in arguments):
                raise InputError(str(error)) from error
            shapes = [tensor.shape for tensor in arguments]
            as_declared = shapes == [tensor.shape for tensor in self.network.graphs[entry.index].inputs]
            if any(tensor.dynamic for tensor in arguments) or (as_declared and not entry.awaits_shapes):
                raise
            listed = ", ".join(str(list(shape)) for shape in shapes)
            raise InputError(f"the model cannot take inputs of shape {listed}: {error}") from error


def out_of_memory(error: MemoryError) -> DeviceError:
    return DeviceError(f"the machine ran out of memory{f': {error}' if str(error) else ''}")


@contextmanager
def memory_errors() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise out_of_memory(error) from error


def _without(failed: str, error: ArmnnError, assignment: Assignment) -> Assignment:
    others = [backend for backend in assignment.backends if backend.id != failed]
    placements = assign(assignment.graph, others)
    if any(placement.backend is None for placement in placements.values()):
        raise error
    log.warning("using %s: %s failed: %s", others[0].id, failed, error)
    for layer, before in assignment.placements.items():
        if before.backend == failed:
            placements[layer].refusals[failed] = str(error)
    return replace(assignment, backends=others, placements=placements)


def _milliseconds_since(start: float) -> float:
    return (perf_counter() - start) * 1e3
