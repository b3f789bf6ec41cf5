"""FULLY_CONNECTED and BATCH_MATMUL."""

import numpy as np

from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.backends.reference.contraction import ContractionKernel, contraction_kernel, dense
from armnn_cli.backends.reference.registry import Kernel, kernel
from armnn_cli.errors import UnsupportedError
from armnn_cli.network import Layer


@kernel("FULLY_CONNECTED")
def fully_connected(layer: Layer, options: BackendOptions) -> Kernel:
    if layer.options.get("weights_format", "DEFAULT") != "DEFAULT":
        raise UnsupportedError("no kernel for shuffled weights")
    compute = contraction_kernel(layer, options.rounding, dense(layer.inputs[1]))

    def run(values: np.ndarray, weights: np.ndarray, *bias: np.ndarray) -> np.ndarray:
        return compute(values.reshape(-1, weights.shape[1]), weights, *bias).reshape(layer.output.shape)

    return run


@kernel("BATCH_MATMUL")
def batch_matmul(layer: Layer, options: BackendOptions) -> Kernel:
    left_is_transposed, right_is_transposed = layer.options["adj_x"], layer.options["adj_y"]
    channel_axis, depth_axis = (-2, -1) if right_is_transposed else (-1, -2)
    depth = 1 if layer.inputs[1].dynamic else layer.inputs[1].shape[depth_axis]
    compute = contraction_kernel(layer, options.rounding, ContractionKernel(np.matmul, depth, channel_axis))
    return lambda left, right: compute(
        left.mT if left_is_transposed else left, right.mT if right_is_transposed else right
    )
