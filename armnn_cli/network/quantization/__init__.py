"""The integer arithmetic of quantized layers, derived once on the host for every backend."""

from armnn_cli.network.quantization.affine import dequantize, quantize, type_bounds
from armnn_cli.network.quantization.layers import (
    Addition,
    activation_bounds,
    addition,
    contraction,
    conversion,
    multiplication,
    rectifier,
    reduction,
)
from armnn_cli.network.quantization.rescale import Requantization, Rescale, Rule

__all__ = [
    "Addition",
    "Requantization",
    "Rescale",
    "Rule",
    "activation_bounds",
    "addition",
    "contraction",
    "conversion",
    "dequantize",
    "multiplication",
    "quantize",
    "rectifier",
    "reduction",
    "type_bounds",
]
