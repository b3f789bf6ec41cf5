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
    assigned_variables,
    child_indices,
    resource_of,
    variable_uses,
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
        placements = _with_control_flow(placements, backend)
        if backend.keeps_state and _can_keep_variables(graph, backend):
            uses = dict.fromkeys(variable_uses(graph.layers), Placement(backend.id))
            trial = _with_control_flow(placements | uses, backend)
            # Only a workload that is the whole run can promise that a failed run changes nothing.
            run = list(dropwhile(lambda layer: layer.op == "CALL_ONCE", graph.layers))
            computes = any(layer.op not in VARIABLE_OPS for layer in run)
            if computes and all(trial[layer].backend == backend.id for layer in run):
                placements = trial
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


def _with_control_flow(placements: Mapping[Layer, Placement], backend: Backend) -> dict[Layer, Placement]:
    result = dict(placements)
    # Inner loops come last, and must be placed before those around them.
    for layer in reversed(result) if backend.runs_control_flow else ():
        if result[layer].backend == RUNTIME and _can_run_inside(layer, backend, result):
            result[layer] = Placement(backend.id)
    return result


def _can_run_inside(layer: Layer, backend: Backend, placements: Mapping[Layer, Placement]) -> bool:
    """Whether this is a loop or a branch of fixed shapes, all of whose layers the backend has taken."""
    if not isinstance(layer, ControlLayer) or layer.op == "CALL_ONCE" or layer.dynamic:
        return False
    children = layer.children.values()
    conditions = layer.inputs[:1]
    if layer.op == "WHILE":
        test = layer.children[child_indices(layer)[0]]
        conditions = [] if assigned_variables(test.layers) else test.outputs
    return (
        [tensor.size for tensor in conditions] == [1]
        and not any(tensor.dynamic for child in children for tensor in child.inputs + child.outputs)
        and all(placements[inner].backend == backend.id for child in children for inner in child.layers)
        and backend.refusal(layer) is None
    )


def _can_keep_variables(graph: Graph, backend: Backend) -> bool:
    uses = list(variable_uses(graph.layers))
    if not uses or any(layer.dynamic or resource_of(layer) is None for layer in uses):
        return False
    forms = {(resource_of(layer), variable_value(layer).shape, variable_value(layer).dtype) for layer in uses}
    is_fixed = len(forms) == len(variables_of(graph))
    return is_fixed and _have_values_in_time(graph) and all(backend.refusal(layer) is None for layer in uses)


def _have_values_in_time(graph: Graph) -> bool:
    """Whether no loop or branch gets to a variable that may have no value, which a device cannot tell."""
    known: set[int | None] = set()
    for layer in graph.layers:
        if isinstance(layer, ControlLayer) and layer.op == "CALL_ONCE":
            inner = (each for child in layer.children.values() for each in child.layers)
            known.update(resource_of(each) for each in inner if each.op == "ASSIGN_VARIABLE")
        elif layer.op in VARIABLE_OPS:
            known.add(resource_of(layer))
        elif not known.issuperset(map(resource_of, variable_uses([layer]))):
            return False
    return True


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
