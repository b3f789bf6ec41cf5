"""SVDF: each filter keeps its last few responses to the input, and weighs them over time."""

import numpy as np

from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.backends.reference.contraction import dense, float_product, integer_product
from armnn_cli.backends.reference.number_types import (
    FLOATS,
    fused_activation,
    is_float,
    real_weights,
    require_type,
    widened,
)
from armnn_cli.backends.reference.registry import Kernel, kernel
from armnn_cli.network import Layer
from armnn_cli.network.quantization.affine import centered
from armnn_cli.network.quantization.fixed_point import saturate
from armnn_cli.network.quantization.layers import svdf_rescales


@kernel("SVDF")
def svdf(layer: Layer, options: BackendOptions) -> Kernel:
    return _float_svdf(layer) if is_float(layer.inputs[0]) else _integer_svdf(layer)


def _float_svdf(layer: Layer) -> Kernel:
    source, feature_tensor, time_tensor, _, state_tensor = layer.inputs
    require_type([source, state_tensor, layer.output], FLOATS)
    bind = float_product(feature_tensor, dense(feature_tensor), layer.options["asymmetric_quantize_inputs"])
    activate = fused_activation(layer)

    def run(*arrays: np.ndarray) -> list[np.ndarray]:
        values, feature_weights, time_weights, bias, state = arrays
        memory = _remember(layer, widened(state), bind(feature_weights)(widened(values)))
        sums = _over_time(layer, memory, real_weights(time_weights, time_tensor), widened(bias))
        return [activate(sums), memory.reshape(state.shape)]

    return run


def _integer_svdf(layer: Layer) -> Kernel:
    """As in LiteRT and Micro, no activation is applied: the output's range stands in for it."""
    source, feature_tensor, time_tensor, _, state_tensor = layer.inputs
    require_type([source, feature_tensor, layer.output], ("quantized int8",))
    require_type([time_tensor, state_tensor], ("quantized int16", "quantized int8"))
    bind = integer_product(source, feature_tensor, dense(feature_tensor))
    to_state, to_output = svdf_rescales(layer)

    def run(*arrays: np.ndarray) -> list[np.ndarray]:
        values, feature_weights, time_weights, bias, state = arrays
        responses = saturate(to_state(bind(feature_weights)(values)), 8 * state.itemsize)
        memory = _remember(layer, state, (responses + state_tensor.zero_point).astype(state.dtype))
        sums = _over_time(layer, centered(memory, state_tensor), time_weights, bias)
        return [saturate(to_output(sums) + layer.output.zero_point, 8), memory.reshape(state.shape)]

    return run


def _remember(layer: Layer, state: np.ndarray, responses: np.ndarray) -> np.ndarray:
    """The state as [batch, filters, time], less its oldest responses and with these."""
    earlier = state.reshape(len(responses), *layer.inputs[2].shape)[..., 1:]
    return np.concatenate([earlier, responses[..., np.newaxis]], -1)


def _over_time(layer: Layer, memory: np.ndarray, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
    sums = (memory * weights).sum(-1).reshape(*layer.output.shape, layer.options["rank"]).sum(-1)
    return sums + bias.ravel() if layer.optional(3) else sums
