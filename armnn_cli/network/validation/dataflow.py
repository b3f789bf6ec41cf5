"""Each tensor is written once, and before it is read. That also rules out cycles."""

from armnn_cli.errors import ModelError
from armnn_cli.network.graph import Graph, Layer
from armnn_cli.network.operands import misfit
from armnn_cli.network.tensor import Tensor
from armnn_cli.network.validation.operand_types import is_known


def check_dataflow(graph: Graph) -> None:
    sources: dict[Tensor, Layer | None] = {}
    for tensor in graph.inputs:
        if tensor in sources:
            raise ModelError(f"tensor {tensor.name!r} is listed twice as an input")
        sources[tensor] = None
    for layer in graph.layers:
        # An accelerator's custom operator takes scratch tensors that nothing writes.
        for tensor in layer.inputs if is_known(layer.op) else ():
            if tensor.data is None and tensor not in sources:
                raise misfit(layer, tensor, _why_unwritten(tensor, graph))
        for tensor in layer.outputs:
            if tensor.data is not None:
                raise misfit(layer, tensor, "is a constant, and cannot be written")
            if tensor in sources:
                writer = sources[tensor]
                already = f"written by {writer.describe()}" if writer else "an input"
                raise misfit(layer, tensor, f"is already {already}")
            sources[tensor] = layer
    for tensor in graph.outputs:
        if tensor.data is None and tensor not in sources:
            raise ModelError(f"no operator writes the output {tensor.name!r}")


def _why_unwritten(tensor: Tensor, graph: Graph) -> str:
    if writer := graph.producers().get(tensor):
        return f"is read before {writer.describe()} writes it: the graph has a cycle or is out of order"
    return "has no values: it is not an input, a constant or a result"
