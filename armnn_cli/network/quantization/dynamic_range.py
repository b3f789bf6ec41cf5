"""Layers with float inputs and integer weights, which quantize their inputs to int8 as they run."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from armnn_cli.network import cost
from armnn_cli.network.graph import Layer, Network
from armnn_cli.network.quantization.fixed_point import round_half_away

DynamicRange = Literal["symmetric", "asymmetric"]
"""Whether a float input is quantized around zero, or from its least to its greatest value."""

_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV")


@dataclass(frozen=True, eq=False)
class QuantizedRows:
    """real = steps * scales. The steps are whole float32 numbers, from which any zero point is taken."""

    steps: np.ndarray
    scales: np.ndarray


def impose(network: Network, dynamic_range: DynamicRange) -> None:
    """Have all layers quantize their float inputs in this way, whatever the file says."""
    for layer in (layer for graph in network.graphs for layer in graph.layers):
        if layer.op in _CONVOLUTIONS or "asymmetric_quantize_inputs" in layer.options:
            layer.options["dynamic_range"] = dynamic_range
            layer.options["asymmetric_quantize_inputs"] = dynamic_range == "asymmetric"


def is_dynamic_range(layer: Layer) -> bool:
    operands = layer.given_inputs
    takes_floats = any(tensor.data is None and tensor.dtype.kind == "f" for tensor in operands)
    return cost.has_macs(layer) and takes_floats and any(tensor.quantization for tensor in operands)


def is_asymmetric(layer: Layer) -> bool:
    """Whether the layer's input is quantized over its range, rather than symmetrically around zero."""
    if imposed := layer.options.get("dynamic_range"):
        return bool(imposed == "asymmetric")
    quantization = layer.inputs[1].quantization
    if layer.op in ("DEPTHWISE_CONV_2D", "TRANSPOSE_CONV") or (quantization and quantization.block_size):
        return True
    if layer.op == "CONV_2D":
        grouped = layer.inputs[0].shape[-1:] != layer.inputs[1].shape[-1:]
        return grouped or (quantization is not None and bool(np.ptp(quantization.scales)))
    return bool(layer.options.get("asymmetric_quantize_inputs"))


def quantize_rows(values: np.ndarray, asymmetric: bool, axes: tuple[int, ...] = (-1,)) -> QuantizedRows:
    """Quantize each slice over `axes` on a scale of its own."""
    low, high = values.min(axes, keepdims=True, initial=0), values.max(axes, keepdims=True, initial=0)
    if asymmetric:
        return _over_range(values, low.astype(np.float64), high.astype(np.float64))
    reach = np.maximum(-low, high)
    reach = np.where(reach == 0, np.float32(127), reach)
    return QuantizedRows(round_half_away(values * (127 / reach)), reach / 127)


def _over_range(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> QuantizedRows:
    scales = np.where(low == high, 1, (high - low) / 255)
    # The zero point is derived from the end of the range at which that loses less.
    from_low = 128 + np.abs(low / scales) < 127 + np.abs(high / scales)
    zero_points = np.where(from_low, -128 - low / scales, 127 - high / scales)
    zero_points = round_half_away(zero_points.clip(-128, 127)).astype(np.float32)
    scales = scales.astype(np.float32)
    stored = round_half_away(zero_points + values * (1 / scales)).clip(-128, 127)
    return QuantizedRows(stored - zero_points, scales)
