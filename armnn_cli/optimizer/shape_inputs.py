"""Finds the inputs whose values settle shapes, such as the sizes for a FILL."""

from armnn_cli.network import Graph, Tensor
from armnn_cli.network.shapes import awaited_operand, has_rule

MAX_VALUES = 16


def shape_inputs(graph: Graph) -> set[int]:
    """The positions of inputs that would fix an open shape if they were constants.

    An operator may wait for several operands in turn, so the next specialisation can show more of them.
    """
    sources = {tensor: {position} for position, tensor in enumerate(graph.inputs) if _is_small(tensor)}
    found: set[int] = set()
    for layer in graph.layers:
        if not has_rule(layer.op):
            continue
        if layer.output.dynamic and (awaited := awaited_operand(layer)):
            found.update(sources.get(awaited, ()))
        computed = [tensor for tensor in layer.inputs if tensor.data is None]
        if all(tensor in sources for tensor in computed):
            origins = {position for tensor in computed for position in sources[tensor]}
            sources.update((tensor, origins) for tensor in layer.outputs if _is_small(tensor))
    return found


def _is_small(tensor: Tensor) -> bool:
    return not tensor.dynamic and not tensor.dtype.hasobject and tensor.size <= MAX_VALUES
