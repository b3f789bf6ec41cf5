"""Gives each layer to the first backend that accepts it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from armnn_cli.backends.protocol import Backend
from armnn_cli.errors import UnsupportedError
from armnn_cli.network import Graph, Layer
from armnn_cli.optimizer.control import RUNTIME_OPS, walk_graphs

RUNTIME = "Runtime"
"""Stands for a backend's id on control flow and state, which the runtime runs under any list of backends."""
DYNAMIC_BACKEND = "CpuRef"
OPERATORS_NAMED = 4


@dataclass(frozen=True)
class Placement:
    backend: str | None
    """The id of the backend that takes the layer, or None if all refuse it."""
    refusals: dict[str, str] = field(default_factory=dict)
    """The reason of each backend that was asked before."""


def assign(graph: Graph, backends: Sequence[Backend]) -> dict[Layer, Placement]:
    """Place the layers of a graph and of all that it runs."""
    return {layer: _place(layer, backends) for _, each in walk_graphs(graph) for layer in each.layers}


def require_supported(placements: Mapping[Layer, Placement]) -> None:
    """Raise one error that lists every layer that has no backend, with the reasons."""
    refused: dict[tuple[str, str], list[Layer]] = {}
    for layer, placement in placements.items():
        if placement.backend is None:
            refused.setdefault((layer.op, join_reasons(placement.refusals)), []).append(layer)
    if refused:
        kinds = [f"{_name_layers(layers)} [{reasons}]" for (_, reasons), layers in refused.items()]
        raise UnsupportedError(f"no listed backend can run {'; '.join(kinds)}")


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


def join_reasons(refusals: Mapping[str, str], verdict: str = "") -> str:
    """One line, in which the backends that give the same reason are named together."""
    backends: dict[str, list[str]] = {}
    for backend, reason in refusals.items():
        backends.setdefault(reason, []).append(backend)
    return "; ".join(f"{', '.join(ids)}{verdict}: {reason}" for reason, ids in backends.items())


def _name_layers(layers: Sequence[Layer]) -> str:
    numbers = [str(layer.operators[0]) for layer in layers if layer.operators]
    if len(numbers) < 2:
        return layers[0].describe()
    more = f" and {len(numbers) - OPERATORS_NAMED} more" if len(numbers) > OPERATORS_NAMED else ""
    return f"{layers[0].op} (operators {', '.join(numbers[:OPERATORS_NAMED])}{more})"
