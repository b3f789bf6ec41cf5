"""Moves a clamp into the layer before it."""

from dataclasses import replace

from armnn_cli.network import Layer
from armnn_cli.optimizer.editor import Editor, for_layers, stored_alike

CLAMPING_OPS = frozenset(
    {"ADD", "AVERAGE_POOL_2D", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "MAX_POOL_2D", "MUL", "SUB"}
)


@for_layers("RELU", "RELU6", "RELU_N1_TO_1")
def fuse_activations(graph: Editor, clamp: Layer) -> None:
    """A quantized clamp that also rescales rounds a second time, so it stays a layer."""
    source = clamp.inputs[0]
    before = graph.producer(source, CLAMPING_OPS)
    if not (before and graph.has_one_use(source) and stored_alike(source, clamp.output)):
        return
    if before.options["fused_activation_function"] == "NONE":
        options = before.options | {"fused_activation_function": clamp.op}
        graph.replace(clamp, [replace(before, outputs=clamp.outputs, options=options)])
