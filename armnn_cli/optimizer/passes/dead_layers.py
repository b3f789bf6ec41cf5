"""Drops the layers whose results nothing uses."""

from armnn_cli.network import Graph
from armnn_cli.optimizer.control import STATE_WRITERS, contains


def remove_dead_layers(graph: Graph) -> None:
    needed = set(graph.outputs)
    kept = []
    for layer in reversed(graph.layers):
        if not layer.outputs or not needed.isdisjoint(layer.outputs) or contains(layer, STATE_WRITERS):
            needed.update(layer.inputs)
            kept.append(layer)
    graph.layers = kept[::-1]
