"""A graph as a list of steps: workloads on backends, and between them control flow and state."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from armnn_cli.backends.protocol import Arrays, Workload
from armnn_cli.errors import ModelError
from armnn_cli.network import Graph, Layer, Tensor
from armnn_cli.network.limits import MAX_WHILE_ITERATIONS
from armnn_cli.optimizer import ControlLayer, Part
from armnn_cli.optimizer.control import child_indices
from armnn_cli.runtime.state import STATE_KERNELS, Values
from armnn_cli.runtime.tracing import Recorder


@dataclass(slots=True)
class Context:
    """What belongs to one run."""

    state: Values
    recorder: Recorder | None = None
    iterations: int = 0


@dataclass(frozen=True)
class CompiledPart(Part):
    workload: Workload


Step = Callable[[Arrays, Context], Sequence[np.ndarray]]
PartsOf = Callable[[Graph], Sequence[Part]]


class Program:
    """Runs the parts of one graph. Its results may be its inputs, its constants or variables themselves."""

    def __init__(self, graph: Graph, index: int, parts_of: PartsOf) -> None:
        self._graph = graph
        steps: list[tuple[Step, list[Tensor], list[Tensor]]] = []
        for part in parts_of(graph):
            if isinstance(part, CompiledPart):
                steps.append((_workload_step(part, index), part.graph.inputs, part.graph.outputs))
            else:
                for layer in part.graph.layers:
                    steps.append((_runtime_step(layer, index, parts_of), layer.inputs, layer.outputs))
        last_reader = {tensor: position for position, (_, inputs, _) in enumerate(steps) for tensor in inputs}
        last_reader.update(dict.fromkeys(graph.outputs, len(steps)))
        self._constants = {tensor: tensor.data for tensor in last_reader if tensor.data is not None}
        self._steps = [
            (step, inputs, outputs, {tensor for tensor in inputs if last_reader[tensor] == position})
            for position, (step, inputs, outputs) in enumerate(steps)
        ]

    def __call__(self, inputs: Arrays, context: Context) -> list[np.ndarray]:
        values = self._constants.copy()
        values.update(zip(self._graph.inputs, inputs, strict=True))
        for step, taken, made, finished in self._steps:
            values.update(zip(made, step([values[tensor] for tensor in taken], context), strict=True))
            for tensor in finished:
                del values[tensor]
        return [values[tensor] for tensor in self._graph.outputs]


def _workload_step(part: CompiledPart, index: int) -> Step:
    def run(inputs: Arrays, context: Context) -> list[np.ndarray]:
        if context.recorder is None:
            return part.workload.run(inputs)
        return context.recorder.run(part.workload, inputs, part.backend, index)

    return run


def _runtime_step(layer: Layer, index: int, parts_of: PartsOf) -> Step:
    if isinstance(layer, ControlLayer):
        children = {i: Program(child, i, parts_of) for i, child in layer.children.items()}
        step = _CONTROL_FLOW[layer.op](layer, *(children[i] for i in child_indices(layer)))
    else:
        step = _state_step(layer)

    def run(inputs: Arrays, context: Context) -> Sequence[np.ndarray]:
        if context.recorder is None:
            return step(inputs, context)
        with context.recorder.runtime_layer(layer, index):
            return step(inputs, context)

    return run


def _state_step(layer: Layer) -> Step:
    kernel = STATE_KERNELS[layer.op]
    return lambda inputs, context: kernel(layer, inputs, context.state)


def _while(layer: Layer, condition: Program, body: Program) -> Step:
    def run(values: Arrays, context: Context) -> Arrays:
        while _truth(layer, condition(values, context)):
            context.iterations += 1
            if context.iterations > MAX_WHILE_ITERATIONS:
                raise ModelError(f"{layer.describe()} did not end within {MAX_WHILE_ITERATIONS:,} iterations")
            values = body(values, context)
        return values

    return run


def _if(layer: Layer, then: Program, otherwise: Program) -> Step:
    return lambda inputs, context: (then if _truth(layer, inputs[:1]) else otherwise)(inputs[1:], context)


def _call_once(layer: Layer, initialiser: Program) -> Step:
    done = (layer.op, *child_indices(layer))

    def run(inputs: Arrays, context: Context) -> Arrays:
        if done not in context.state:
            initialiser((), context)
            context.state[done] = True
        return ()

    return run


def _truth(layer: Layer, condition: Arrays) -> bool:
    if len(condition) != 1 or condition[0].size != 1:
        raise ModelError(f"the condition of {layer.describe()} is not a single value")
    return bool(condition[0].item())


_CONTROL_FLOW: dict[str, Callable[..., Step]] = {"WHILE": _while, "IF": _if, "CALL_ONCE": _call_once}
