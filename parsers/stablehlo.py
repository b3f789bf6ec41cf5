"""The StableHLO operators that converters emit where TFLite has none of its own."""

from armnn_cli.network import Graph, Network

_TFLITE_NAMES = {
    "STABLEHLO_ADD": "ADD",
    "STABLEHLO_MAXIMUM": "MAXIMUM",
    "STABLEHLO_MINIMUM": "MINIMUM",
    "STABLEHLO_MULTIPLY": "MUL",
}
_BODY_OPTIONS = {
    "STABLEHLO_REDUCE_WINDOW": "body_subgraph_index",
    "STABLEHLO_SCATTER": "update_computation_subgraph_index",
}


def translate_stablehlo(network: Network) -> None:
    """Give elementwise operators TFLite's names, and those that have a body the option `combiner`."""
    layers = [layer for graph in network.graphs for layer in graph.layers]
    for layer in layers:
        if layer.op in _TFLITE_NAMES:
            layer.op = _TFLITE_NAMES[layer.op]
            layer.options = {"fused_activation_function": "NONE", "saturates": False}
    for layer in layers:
        if layer.op in _BODY_OPTIONS:
            index = layer.options[_BODY_OPTIONS[layer.op]]
            is_there = 0 <= index < len(network.graphs)
            layer.options["combiner"] = _combiner(network.graphs[index]) if is_there else None


def _combiner(body: Graph) -> str | None:
    """The one operator that the body applies to its two inputs, or `REPLACE` if it returns the second."""
    if len(body.inputs) != 2:
        return None
    if not body.layers:
        return "REPLACE" if body.outputs == body.inputs[1:] else None
    layer, *others = body.layers
    is_plain = layer.options.get("fused_activation_function", "NONE") == "NONE"
    return layer.op if is_plain and not others and set(layer.inputs) == set(body.inputs) else None
