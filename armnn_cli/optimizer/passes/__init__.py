"""The rewrites of a specialised graph, in the order in which they are made."""

from armnn_cli.network import Graph
from armnn_cli.optimizer.control import walk_graphs
from armnn_cli.optimizer.passes.dead_layers import remove_dead_layers

PASSES = [remove_dead_layers]


def optimize(graph: Graph, fusion: bool = True) -> None:
    """Rewrite a graph, and those that it runs, in place."""
    for _, each in walk_graphs(graph):
        for rewrite in PASSES:
            rewrite(each)
