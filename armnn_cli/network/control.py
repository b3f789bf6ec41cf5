"""Control flow, variables and hash tables: the layers that do more than compute from their inputs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from armnn_cli.network.graph import Graph, Layer
from armnn_cli.network.tensor import Tensor

CHILD_OPTIONS = {
    "CALL_ONCE": ("init_subgraph_index",),
    "IF": ("then_subgraph_index", "else_subgraph_index"),
    "WHILE": ("cond_subgraph_index", "body_subgraph_index"),
}
HANDLE_OPS = frozenset({"VAR_HANDLE", "HASHTABLE"})
STATE_READERS = frozenset({"READ_VARIABLE", "HASHTABLE_FIND", "HASHTABLE_SIZE"})
STATE_WRITERS = frozenset({"ASSIGN_VARIABLE", "HASHTABLE_IMPORT"})
VARIABLE_OPS = frozenset({"READ_VARIABLE", "ASSIGN_VARIABLE"})
STATE_OPS = STATE_READERS | STATE_WRITERS
RUNTIME_OPS = STATE_OPS | frozenset(CHILD_OPTIONS)


@dataclass(eq=False)
class ControlLayer(Layer):
    """WHILE, IF or CALL_ONCE, with its own copies of the graphs that it runs."""

    children: dict[int, Graph] = field(default_factory=dict)
    """By their index in the network."""


def child_indices(layer: Layer) -> list[int]:
    return [layer.options[name] for name in CHILD_OPTIONS.get(layer.op, ())]


def walk_graphs(graph: Graph, index: int = 0) -> Iterator[tuple[int, Graph]]:
    """A graph and all that it runs, at any depth, each with its index in the network."""
    yield index, graph
    for layer in graph.layers:
        if isinstance(layer, ControlLayer):
            for child_index, child in layer.children.items():
                yield from walk_graphs(child, child_index)


def contains(layer: Layer, ops: frozenset[str]) -> bool:
    """Whether the layer is one of `ops` or runs one."""
    if isinstance(layer, ControlLayer):
        return any(contains(inner, ops) for child in layer.children.values() for inner in child.layers)
    return layer.op in ops


def resource_of(layer: Layer) -> int | None:
    """The variable or table that a layer uses, where that is known before the run."""
    handle = layer.inputs[0].data if layer.op in STATE_OPS else None
    return None if handle is None else int(handle.flat[0])


def variable_value(layer: Layer) -> Tensor:
    """What a READ_VARIABLE gives, or an ASSIGN_VARIABLE takes."""
    return layer.output if layer.op == "READ_VARIABLE" else layer.inputs[1]


def variable_uses(layers: Iterable[Layer]) -> Iterator[Layer]:
    """The reads and assignments in order, with those in loops and branches, but not those in initialisers."""
    for layer in layers:
        if layer.op in VARIABLE_OPS:
            yield layer
        elif isinstance(layer, ControlLayer) and layer.op != "CALL_ONCE":
            for child in layer.children.values():
                yield from variable_uses(child.layers)


def assigned_variables(layers: Iterable[Layer]) -> list[int | None]:
    assignments = (layer for layer in variable_uses(layers) if layer.op == "ASSIGN_VARIABLE")
    return list(dict.fromkeys(map(resource_of, assignments)))


def variables_of(graph: Graph) -> dict[int, Tensor]:
    """A value of each variable that a run uses, by rising number."""
    uses = [(resource_of(layer), variable_value(layer)) for layer in variable_uses(graph.layers)]
    return dict(sorted({number: value for number, value in uses if number is not None}.items()))
