"""Subgraphs call subgraphs that exist, never themselves, and to a bounded depth."""

from dataclasses import dataclass

from armnn_cli.errors import ModelError
from armnn_cli.network import limits
from armnn_cli.network.graph import Graph, Layer, Network

_CALLERS = ("CALL_ONCE", "IF", "STABLEHLO_COMPOSITE", "WHILE")


@dataclass(frozen=True)
class _Extent:
    """Of a graph with each call written out."""

    depth: int
    layers: int


def check_calls(network: Network) -> None:
    extents: dict[int, _Extent] = {}
    for index in range(len(network.graphs)):
        _measure(network.graphs, (index,), extents)


def _measure(graphs: list[Graph], path: tuple[int, ...], extents: dict[int, _Extent]) -> _Extent:
    """The extent of the last graph of a chain of calls."""
    index = path[-1]
    if index in extents:
        return extents[index]
    depth, layers = 0, len(graphs[index].layers)
    for layer in graphs[index].layers:
        for callee in _callees(layer):
            where = f"subgraph {index}: {layer.describe()}"
            if not 0 <= callee < len(graphs):
                raise ModelError(f"{where} calls subgraph {callee}, and there are {len(graphs)}")
            if callee in path:
                raise ModelError(f"{where} calls subgraph {callee} recursively")
            extent = _measure(graphs, (*path, callee), extents) if len(path) <= limits.MAX_NESTING else None
            if extent is None or extent.depth >= limits.MAX_NESTING:
                raise ModelError(f"{where}: subgraphs are nested past the limit of {limits.MAX_NESTING}")
            depth, layers = max(depth, extent.depth + 1), layers + extent.layers
    limits.check_layer_count(layers)
    extents[index] = _Extent(depth, layers)
    return extents[index]


def _callees(layer: Layer) -> list[int]:
    if layer.op not in _CALLERS:
        return []
    return [value for name, value in layer.options.items() if name.endswith("subgraph_index")]
