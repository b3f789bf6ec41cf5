"""Lets an elementwise layer do the broadcasting that a layer before it spells out."""

from dataclasses import replace

import numpy as np

from armnn_cli.network import Layer
from armnn_cli.network.shapes.elementwise import BINARY
from armnn_cli.optimizer.editor import Editor, for_layers, stored_alike


@for_layers(*BINARY.split())
def drop_broadcasts(graph: Editor, layer: Layer) -> None:
    for position, operand in enumerate(layer.inputs):
        broadcast = graph.producer(operand, {"BROADCAST_TO"})
        if broadcast is None or not stored_alike(broadcast.inputs[0], operand):
            continue
        inputs = list(layer.inputs)
        inputs[position] = broadcast.inputs[0]
        if np.broadcast_shapes(*(tensor.shape for tensor in inputs)) == layer.output.shape:
            graph.replace(layer, [layer := replace(layer, inputs=inputs)])
