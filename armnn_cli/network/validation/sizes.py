"""The checks that have to wait until shapes are known."""

from itertools import accumulate

from armnn_cli.network import limits
from armnn_cli.network.graph import Graph, Layer
from armnn_cli.network.validation.scales import check_scale_count


def check_shaped(layer: Layer) -> None:
    """A layer's results are within the limits, and its tensors still fit their scales."""
    for tensor in layer.outputs:
        if not tensor.dynamic:
            what = f"{layer.describe()}: tensor {tensor.name!r}"
            limits.check_tensor_size(what, tensor.shape, tensor.dtype.itemsize)
    for tensor in (*layer.inputs, *layer.outputs):
        if not tensor.dynamic:
            check_scale_count(layer, tensor)


def check_memory(graph: Graph) -> None:
    """The tensors that are alive together are within the limits."""
    for tensor in graph.inputs:
        limits.check_tensor_size(f"input {tensor.name!r}", tensor.shape, tensor.dtype.itemsize)
    end = len(graph.layers)
    born = dict.fromkeys(graph.inputs, 0)
    born.update((tensor, step) for step, layer in enumerate(graph.layers) for tensor in layer.outputs)
    last_read = {tensor: step for step, layer in enumerate(graph.layers) for tensor in layer.inputs}
    last_read.update(dict.fromkeys(graph.inputs + graph.outputs, end))
    changes = [0] * (end + 2)
    for tensor, step in born.items():
        nbytes = 0 if tensor.dynamic else tensor.nbytes
        changes[step] += nbytes
        changes[last_read.get(tensor, step) + 1] -= nbytes
    limits.check_total_size("the tensors that are alive together", max(accumulate(changes)))
