"""What becomes of each of the file's operators."""

from collections.abc import Iterable, Iterator

from armnn_cli.backends.protocol import Backend
from armnn_cli.network import Layer, Network
from armnn_cli.profiling.modules import ModulePaths
from armnn_cli.profiling.records import Fallback, Operator, Row
from armnn_cli.runtime import Assignment, Session


def model_name(session: Session) -> str:
    path = session.network.file.path
    return path.name if path else "model"


def operators_of(network: Network, graph: int, layers: Iterable[Layer]) -> tuple[Operator, ...]:
    """The file's operators that these layers of a graph stand for, in the file's order."""
    numbers = sorted({number for layer in layers for number in layer.operators})
    return tuple(_file_operator(network, graph, number) for number in numbers)


def operator_of(graph: int, layer: Layer) -> Operator:
    """What a layer is known by. One that the file does not spell out has no number."""
    return Operator(graph, layer.operators[0] if layer.operators else None, layer.op, layer.composite)


def all_layers(assignment: Assignment) -> Iterator[tuple[int, Layer]]:
    """The layers of the entry graph and of those that it runs, each with its graph's index."""
    return ((index, layer) for index, graph in assignment.graphs for layer in graph.layers)


def layer_ids(assignment: Assignment) -> dict[Layer, int]:
    """What joins the graph, the profile and the layers' values in Arm NN's formats."""
    return {layer: number for number, (_, layer) in enumerate(all_layers(assignment), 1)}


def running_backends(assignment: Assignment) -> list[Backend]:
    """Those that have a layer, best first; the first alone if none has."""
    used = {placement.backend for placement in assignment.placements.values()}
    return [backend for backend in assignment.backends if backend.id in used] or assignment.backends[:1]


def module_paths(assignment: Assignment) -> ModulePaths:
    return ModulePaths(layer for _, layer in all_layers(assignment))


def file_operators(assignment: Assignment) -> list[Operator]:
    """All those of the entry graph and of the graphs that it runs."""
    network = assignment.network
    return [
        _file_operator(network, index, number)
        for index in sorted({index for index, _ in assignment.graphs})
        for number in range(len(network.operator_names[index]))
    ]


def folded_operators(assignment: Assignment) -> list[Operator]:
    """Those that no layer stands for."""
    kept = _kept_operators(assignment)
    return [operator for operator in file_operators(assignment) if operator not in kept]


def unused_operators(assignment: Assignment, rows: Iterable[Row]) -> list[Operator]:
    """Those that a layer stands for, but that are in no row."""
    return sorted(_kept_operators(assignment) - {operator for row in rows for operator in row.operators})


def fallbacks(assignment: Assignment) -> list[Fallback]:
    return [
        Fallback(operator_of(index, layer), placement.backend, placement.refusals)
        for index, layer in all_layers(assignment)
        if (placement := assignment.placements[layer]).refusals
    ]


def _file_operator(network: Network, graph: int, number: int) -> Operator:
    composite = network.composites.get((graph, number), "")
    return Operator(graph, number, network.operator_names[graph][number], composite)


def _kept_operators(assignment: Assignment) -> set[Operator]:
    network = assignment.network
    return {op for index, graph in assignment.graphs for op in operators_of(network, index, graph.layers)}
