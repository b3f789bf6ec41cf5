"""LiteRT, as a second opinion on a session's outputs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from armnn_cli.errors import ArmnnError
from armnn_cli.network import FedBack, Layer, Network
from armnn_cli.network.control import ControlLayer
from armnn_cli.parsers import parse
from armnn_cli.profiling.accounting import all_layers
from armnn_cli.profiling.comparing import Comparison
from armnn_cli.profiling.differences import Difference
from armnn_cli.profiling.excuses import downstream, is_like_drift, tie_excuse
from armnn_cli.profiling.litert_faults import known_fault
from armnn_cli.profiling.model_comparison.real_values import converted
from armnn_cli.profiling.replay import Replay
from armnn_cli.runtime import Session
from armnn_cli.runtime.entry import find_entry

_DEFAULT_RESOLVERS = ("AUTO", "BUILTIN_WITHOUT_DEFAULT_DELEGATES")
"""XNNPACK, and the optimized kernels for a model that XNNPACK fails on."""


class LiteRtComparison(Comparison):
    """With its reference kernels. Its default ones show how far two right results can lie apart."""

    def __init__(self, session: Session, signature: str | None) -> None:
        super().__init__("LiteRT")
        for _, layer in all_layers(session.assignment):
            if (fault := known_fault(layer)) and fault.crashes:
                raise ArmnnError(
                    f"LiteRT is known to crash on {layer.describe()}: it {fault.what}; use -B CpuRef"
                )
        self._session = session
        self._reference = _Interpreter(session, signature, "BUILTIN_REF")
        self._defaults = [_Interpreter(session, signature, each) for each in _DEFAULT_RESOLVERS]

    def reset(self) -> None:
        for interpreter in (self._reference, *self._defaults):
            interpreter.reset()

    def add(self, run: Replay) -> None:
        expected, tolerances = self._reference.run(run.inputs), run.tolerances
        defaults = cache(partial(self._run_default, run))
        if self._session.stateful and any(map(tolerances.is_inexact, run.plan.graph.outputs)):
            defaults()  # Its state has to follow every run, in case it is wanted.

        def excuse(position: int, difference: Difference) -> str | None:
            if found := _fault_excuse(run, position) or tie_excuse(run, position, difference):
                return found
            tensor = run.plan.graph.outputs[position]
            if run.tolerance is None and tolerances.is_inexact(tensor) and defaults():
                spread = tolerances.compare(defaults()[position], expected[position], tensor)
                if is_like_drift(run, tensor, difference, spread):
                    return f"LiteRT's default and reference kernels differ as much: {spread}"
            return None

        self.add_outputs(run, dict(enumerate(expected)), excuse)

    def _run_default(self, run: Replay) -> list[np.ndarray]:
        """Nothing, if those kernels cannot run the model."""
        while self._defaults:
            try:
                return self._defaults[0].run(run.inputs)
            except ArmnnError:
                del self._defaults[0]
        return []


def _fault_excuse(run: Replay, position: int) -> str | None:
    graph = run.plan.graph
    for outer in graph.layers:
        for layer in _with_inner_layers(outer):
            if (fault := known_fault(layer)) and graph.outputs[position] in downstream(graph, outer):
                return f"this is a known fault of LiteRT's, which at {layer.describe()} {fault.what}"
    return None


def _with_inner_layers(layer: Layer) -> Iterator[Layer]:
    yield layer
    for child in layer.children.values() if isinstance(layer, ControlLayer) else ():
        for inner in child.layers:
            yield from _with_inner_layers(inner)


class _Interpreter:
    """Runs the session's entry point, and keeps a state of its own. It is loaded at its first run."""

    def __init__(self, session: Session, signature: str | None, resolver: str) -> None:
        try:
            from ai_edge_litert import interpreter
        except ImportError as error:
            raise ArmnnError("comparing with LiteRT needs it: pip install ai-edge-litert") from error
        if session.graph_index and signature is None:
            raise ArmnnError("LiteRT runs a subgraph other than the first only by its --signature")
        self._module, self._session, self._signature = interpreter, session, signature
        self._resolver = interpreter.OpResolverType[resolver]
        self._fed_back = session.network.fed_back.get(session.graph_index, FedBack())
        self.reset()

    def reset(self) -> None:
        self._interpreter: Any = None
        self._state: dict[int, np.ndarray] = {}

    @cached_property
    def _network(self) -> Network:
        """As LiteRT sees it: without feedback or inner outputs."""
        return parse(self._session.network.file)

    def run(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        graph, given = self._network.graphs[self._session.graph_index], iter(arrays)
        inputs = [
            self._state.get(position, np.full(tensor.shape, tensor.zero_point, tensor.dtype))
            if position in self._fed_back.inputs
            else next(given)
            for position, tensor in enumerate(graph.inputs)
        ]
        with _litert_errors():
            self._interpreter = self._interpreter or self._loaded()
            outputs = (
                self._run_first_graph(inputs) if self._signature is None else self._run_signature(inputs)
            )
        for target, source in self._fed_back.sources:
            fed = converted(outputs[source], graph.outputs[source], graph.inputs[target])
            self._state[target] = fed.reshape(inputs[target].shape)
        return [array for position, array in enumerate(outputs) if position not in self._fed_back.outputs]

    def _loaded(self) -> Any:
        content = self._session.network.file.to_bytes()
        interpreter = self._module.Interpreter(
            model_content=content, experimental_op_resolver_type=self._resolver
        )
        if self._signature is None:
            interpreter.allocate_tensors()
        return interpreter

    def _run_first_graph(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        interpreter = self._interpreter
        inputs = list(zip(interpreter.get_input_details(), arrays, strict=True))
        if any(tuple(detail["shape"]) != array.shape for detail, array in inputs):
            for detail, array in inputs:
                interpreter.resize_tensor_input(detail["index"], np.array(array.shape, np.int32))
            interpreter.allocate_tensors()
        for detail, array in inputs:
            interpreter.set_tensor(detail["index"], array)
        interpreter.invoke()
        return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]

    def _run_signature(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        entry = find_entry(self._network, self._signature, None, None)
        named = {tensor.name: array for tensor, array in zip(entry.inputs, arrays, strict=True)}
        results = self._interpreter.get_signature_runner(self._signature)(**named)
        return [results[tensor.name] for tensor in entry.outputs]


@contextmanager
def _litert_errors() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:
        raise ArmnnError(f"LiteRT cannot run the model: {' '.join(str(error).split())}") from error
