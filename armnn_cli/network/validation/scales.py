"""Quantization parameters are numbers that make sense for their tensor."""

import functools

import numpy as np

from armnn_cli.errors import ModelError
from armnn_cli.network.graph import Graph, Layer
from armnn_cli.network.operands import misfit
from armnn_cli.network.tensor import Quantization, Tensor, without_repeats


def check_scales(graph: Graph) -> None:
    users: dict[Tensor, Layer | None] = dict.fromkeys(graph.inputs + graph.outputs)
    for layer in reversed(graph.layers):
        intermediates = layer.options.get("intermediates", ()) if layer.op.endswith("LSTM") else ()
        users.update(dict.fromkeys([*layer.inputs, *layer.outputs, *intermediates], layer))
    for tensor, user in users.items():
        if tensor.quantization and (problem := _problem(tensor, tensor.quantization)):
            raise misfit(user, tensor, problem) if user else ModelError(f"tensor {tensor.name!r} {problem}")


def check_scale_count(layer: Layer, tensor: Tensor) -> None:
    """Only a constant's shape is known before inference, so other tensors are checked after it."""
    if tensor.quantization and (problem := _count_problem(tensor, tensor.quantization)):
        raise misfit(layer, tensor, problem)


def _problem(tensor: Tensor, quantization: Quantization) -> str | None:
    scales, zero_points = quantization.scales, quantization.zero_points
    if zero_points.shape != scales.shape:
        return f"has {scales.size} scales and {zero_points.size} zero points"
    least, most = _extremes(scales)
    # Converters give an all-zero channel the scale 0, and put a block's sign in its scale.
    lowest = -np.inf if quantization.block_size else 0
    if not (np.isfinite(most - least) and least >= lowest):
        return f"has the scale {most if least >= 0 else least:g}, which is not a positive number"
    low, high = _bounds(tensor.dtype)
    for zero_point in _extremes(zero_points):
        if not low <= zero_point <= high:
            return f"has the zero point {zero_point}, outside the range of {tensor.dtype.name}"
    return None if tensor.data is None else _count_problem(tensor, quantization)


def _count_problem(tensor: Tensor, quantization: Quantization) -> str | None:
    count, axis = quantization.scales.size, quantization.axis
    if quantization.block_size:
        fits = tensor.data is not None and count * quantization.block_size == tensor.size
        return None if fits else "is quantized by blocks, and is not a constant with a scale for each"
    if count == 1 or (0 <= axis < len(tensor.shape) and tensor.shape[axis] == count):
        return None
    return f"has {count} scales along axis {axis}"


def _extremes(values: np.ndarray) -> tuple[float, float]:
    values = without_repeats(values)
    if values.size == 1:
        return (values.item(),) * 2
    if values.dtype == np.float16:
        # NumPy compares float16 slowly. As integers, the bits of each sign are in order of magnitude.
        signed, unsigned = values.view(np.int16), values.view(np.uint16)
        ends = [signed.min(), signed.max(), unsigned.min(), unsigned.max()]
        values = np.array(ends).astype(np.uint16).view(np.float16)
    return values.min().item(), values.max().item()


@functools.cache
def _bounds(dtype: np.dtype) -> tuple[int, int]:
    """Kernels hold a zero point in 32 bits."""
    return max(np.iinfo(dtype).min, -(2**31)), min(np.iinfo(dtype).max, 2**31 - 1)
