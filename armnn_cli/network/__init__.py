"""The internal form of a model: tensors, layers and graphs, their shapes and their arithmetic."""

from armnn_cli.network.graph import FedBack, Graph, Layer, Network, Signature
from armnn_cli.network.tensor import ABSENT, Quantization, Rounding, Shape, Tensor

__all__ = [
    "ABSENT",
    "FedBack",
    "Graph",
    "Layer",
    "Network",
    "Quantization",
    "Rounding",
    "Shape",
    "Signature",
    "Tensor",
]
