"""What must hold of a network before anything is generated from it.

Shapes, strides and axes are left to the shape rules, since they depend on the shapes of the inputs.
"""

from armnn_cli.errors import ArmnnError
from armnn_cli.network.graph import Graph, Network
from armnn_cli.network.validation.calls import check_calls
from armnn_cli.network.validation.dataflow import check_dataflow
from armnn_cli.network.validation.operand_types import check_operands
from armnn_cli.network.validation.scales import check_scales
from armnn_cli.network.validation.sizes import check_memory, check_shaped

__all__ = ["check_memory", "check_shaped", "validate"]


def validate(network: Network) -> None:
    """Raise a `ModelError` that names the first faulty operator and tensor."""
    for index, graph in enumerate(network.graphs):
        try:
            _check_graph(graph)
        except ArmnnError as error:
            raise error.within(f"subgraph {index}") if index else error from None
    check_calls(network)


def _check_graph(graph: Graph) -> None:
    check_dataflow(graph)
    for layer in graph.layers:
        check_operands(layer)
    check_scales(graph)
