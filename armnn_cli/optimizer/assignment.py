"""Gives each layer to the first backend that accepts it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile

from armnn_cli.backends.protocol import Backend
from armnn_cli.errors import UnsupportedError
from armnn_cli.network import Graph, Layer
from armnn_cli.network.control import (
    RUNTIME_OPS,
    VARIABLE_OPS,
    ControlLayer,
    child_indices,
    resource_of,
    variable_value,
    variables_of,
    walk_graphs,
)

RUNTIME = "Runtime"
"""Stands for a backend's id on control flow and state, which the runtime runs if no backend can."""
DYNAMIC_BACKEND = "CpuRef"
OPERATORS_NAMED = 4
_FLEX_ADVICE = (
    "Flex operators need TensorFlow itself: export again with target_spec.supported_ops = [TFLITE_BUILTINS]. "
    "For a recurrent layer (FlexTensorList...), fix the batch size and the length, or set unroll=True"
)


@dataclass(frozen=True)
class Placement:
    backend: str | None
    """The id of the backend that takes the layer, or None if all refuse it."""
    refusals: dict[str, str] = field(default_factory=dict)
    """The reason of each backend that was asked before."""


def assign(graph: Graph, backends: Sequence[Backend]) -> dict[Layer, Placement]:
    """Place the layers of a graph and of all that it runs."""
    layers = [layer for _, each in walk_graphs(graph) for layer in each.layers]
    if backends and backends[0].has_compiled(graph):
        return {layer: Placement(backends[0].id) for layer in layers}
    placements = {layer: _place(layer, backends) for layer in layers}
    for backend in backends:
        if backend.runs_control_flow:
            # Inner loops come last, and must be placed before those around them.
            for layer in reversed(placements):
                if placements[layer].backend == RUNTIME and _can_run_inside(layer, backend, placements):
                    placements[layer] = Placement(backend.id)
        if backend.keeps_state and _can_keep_variables(graph, backend, placements):
            placements |= {layer: Placement(backend.id) for layer in graph.layers if layer.op in VARIABLE_OPS}
    return placements


def require_supported(placements: Mapping[Layer, Placement]) -> None:
    """Raise one error that lists every layer that has no backend, with the reasons."""
    refused: dict[tuple[str, int, str], list[Layer]] = {}
    for layer, placement in placements.items():
        if placement.backend is None:
            refused.setdefault((layer.op, layer.subgraph, join_reasons(placement.refusals)), []).append(layer)
    if refused:
        kinds = [f"{_name_layers(layers)} [{reasons}]" for (*_, reasons), layers in refused.items()]
        advice = f". {_FLEX_ADVICE}" if any(op.startswith("Flex") for op, *_ in refused) else ""
        raise UnsupportedError(f"no listed backend can run {'; '.join(kinds)}{advice}")


def _place(layer: Layer, backends: Sequence[Backend]) -> Placement:
    if layer.op in RUNTIME_OPS:
        return Placement(RUNTIME)
    dynamic = layer.dynamic
    refusals: dict[str, str] = {}
    for backend in backends:
        if dynamic and backend.id != DYNAMIC_BACKEND:
            reason: str | None = f"a shape is not known before the run, which needs {DYNAMIC_BACKEND}"
        else:
            reason = backend.refusal(layer)
        if reason is None:
            return Placement(backend.id, refusals)
        refusals[backend.id] = reason
    return Placement(None, refusals)


def _can_run_inside(layer: Layer, backend: Backend, placements: Mapping[Layer, Placement]) -> bool:
    """Whether this is a loop or a branch of fixed shapes, all of whose layers the backend has taken."""
    if not isinstance(layer, ControlLayer) or layer.op == "CALL_ONCE" or layer.dynamic:
        return False
    children = layer.children.values()
    conditions = layer.inputs[:1] if layer.op == "IF" else layer.children[child_indices(layer)[0]].outputs
    return (
        [tensor.size for tensor in conditions] == [1]
        and not any(tensor.dynamic for child in children for tensor in child.inputs + child.outputs)
        and all(placements[inner].backend == backend.id for child in children for inner in child.layers)
        and backend.refusal(layer) is None
    )


def _can_keep_variables(graph: Graph, backend: Backend, placements: Mapping[Layer, Placement]) -> bool:
    """Only a workload that is the whole run can promise that a failed run changes nothing."""
    layers = list(dropwhile(lambda layer: layer.op == "CALL_ONCE", graph.layers))
    others = {placements[layer].backend for layer in layers if layer.op not in VARIABLE_OPS}
    uses = [layer for layer in layers if layer.op in VARIABLE_OPS]
    if others != {backend.id} or any(layer.dynamic or resource_of(layer) is None for layer in uses):
        return False
    forms = {(resource_of(layer), variable_value(layer).shape, variable_value(layer).dtype) for layer in uses}
    return len(forms) == len(variables_of(graph)) and all(backend.refusal(layer) is None for layer in uses)


def join_reasons(refusals: Mapping[str, str], verdict: str = "") -> str:
    """One line, in which the backends that give the same reason are named together."""
    backends: dict[str, list[str]] = {}
    for backend, reason in refusals.items():
        backends.setdefault(reason, []).append(backend)
    return "; ".join(f"{', '.join(ids)}{verdict}: {reason}" for reason, ids in backends.items())


def _name_layers(layers: Sequence[Layer]) -> str:
    first, numbers = layers[0], [str(layer.operators[0]) for layer in layers if layer.operators]
    more = f" and {len(numbers) - OPERATORS_NAMED} more" if len(numbers) > OPERATORS_NAMED else ""
    listed = f"{first.op} (operators {', '.join(numbers[:OPERATORS_NAMED])}{more})"
    where = f" in subgraph {first.subgraph}" if first.subgraph or first.op.startswith("Flex") else ""
    return (listed if len(numbers) > 1 else first.describe()) + where
