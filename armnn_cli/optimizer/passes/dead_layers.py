"""Drops the layers whose results nothing uses."""

from armnn_cli.optimizer.editor import Editor


def remove_dead_layers(graph: Editor) -> None:
    for layer in reversed(list(graph.layers())):
        graph.remove_if_unused(layer)
