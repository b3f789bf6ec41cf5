"""Groups a graph's layers into as few single-backend parts as their dependencies allow."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from armnn_cli.network import Graph, Layer, Tensor
from armnn_cli.network.control import STATE_OPS, contains, resource_of
from armnn_cli.optimizer.assignment import RUNTIME, Placement


@dataclass(frozen=True)
class Part:
    """Layers that one backend runs in one go. Its inputs are the non-constant tensors made elsewhere."""

    backend: str
    graph: Graph


def partition(graph: Graph, placements: Mapping[Layer, Placement]) -> list[Part]:
    """The parts in running order."""
    backends = [str(placements[layer].backend) for layer in graph.layers]
    dependencies = _dependencies(graph.layers)
    starts = [backend for backend in dict.fromkeys(backends) if backend != RUNTIME] or [RUNTIME]
    schedules = (_schedule(backends, dependencies, start) for start in starts)
    groups = min(schedules, key=lambda groups: sum(backends[group[0]] != RUNTIME for group in groups))

    wanted = set(graph.outputs)
    parts = []
    for group in reversed(groups):
        part = _cut_out([graph.layers[position] for position in group], wanted, graph.name)
        wanted.update(part.inputs)
        parts.append(Part(backends[group[0]], part))
    if parts and all(layer.op == "CALL_ONCE" for part in parts[1:] for layer in part.graph.layers):
        _match_order(parts[0].graph, graph)
    return parts[::-1]


def _dependencies(layers: Sequence[Layer]) -> list[set[int]]:
    """For each layer, the positions of those that must run before it."""
    producers = {tensor: position for position, layer in enumerate(layers) for tensor in layer.outputs}
    dependencies = [{producers[t] for t in layer.inputs if t in producers} for layer in layers]
    # Uses of one variable keep their order. None stands for a layer that may use any of them.
    last_use: dict[int | None, int] = {}
    for position, layer in enumerate(layers):
        if contains(layer, STATE_OPS):
            resource = resource_of(layer)
            if resource is None:
                dependencies[position].update(last_use.values())
                last_use.clear()
            else:
                dependencies[position].update(last_use[key] for key in (resource, None) if key in last_use)
            last_use[resource] = position
    return dependencies


def _schedule(backends: Sequence[str], dependencies: Sequence[set[int]], start: str) -> list[list[int]]:
    """Stay on a backend while it has a layer that is ready, and do the runtime's layers in between."""
    waiting = [len(earlier) for earlier in dependencies]
    dependents: list[list[int]] = [[] for _ in backends]
    ready: dict[str, list[int]] = {backend: [] for backend in (RUNTIME, *backends)}
    for position, earlier in enumerate(dependencies):
        for other in earlier:
            dependents[other].append(position)
        if not earlier:
            ready[backends[position]].append(position)

    def drain(backend: str) -> list[int]:
        group = []
        while ready[backend]:
            group.append(heapq.heappop(ready[backend]))
            for later in dependents[group[-1]]:
                waiting[later] -= 1
                if not waiting[later]:
                    heapq.heappush(ready[backends[later]], later)
        return group

    groups = [drain(RUNTIME), drain(start)]
    while candidates := [backend for backend, queue in ready.items() if queue]:
        groups.append(drain(min(candidates, key=lambda backend: (backend != RUNTIME, ready[backend][0]))))
    return [group for group in groups if group]


def _cut_out(layers: list[Layer], wanted: set[Tensor], name: str) -> Graph:
    made = dict.fromkeys(tensor for layer in layers for tensor in layer.outputs)
    taken = dict.fromkeys(tensor for layer in layers for tensor in layer.inputs)
    inputs = [tensor for tensor in taken if tensor not in made and tensor.data is None]
    return Graph(inputs, [tensor for tensor in made if tensor in wanted], layers, name)


def _match_order(part: Graph, whole: Graph) -> None:
    """A part with the whole graph's inputs and outputs can be called in its place."""
    part.inputs.sort(key={tensor: position for position, tensor in enumerate(whole.inputs)}.__getitem__)
    part.outputs.sort(key={tensor: position for position, tensor in enumerate(whole.outputs)}.__getitem__)
