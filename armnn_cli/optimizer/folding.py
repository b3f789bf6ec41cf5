"""Computes, at load time, the layers whose results do not depend on the model's inputs."""

import numpy as np

from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.errors import ArmnnError
from armnn_cli.network import Layer, Network, limits
from armnn_cli.network.quantization.matrices import DequantizedArray

SHAPE_READERS = frozenset({"SHAPE", "RANK"})
RANDOM_OPS = frozenset({"MULTINOMIAL", "RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM"})
SMALL_BYTES = 1 << 20
MAX_GROWTH = 4
"""A result may be this many times larger than its operands, as when int8 weights become float32."""
SPARE_BYTES = 64 << 20
FEWEST_WEIGHTS_KEPT_QUANTIZED = 1 << 16
"""Smaller matrices stay in a cache, where floats are faster."""
SELECTING_OPS = frozenset({"UNIQUE", "WHERE"})
"""The shapes of their results show only when they have run, but are bounded by their operands'."""


class ConstantFolder:
    """Folds with the reference kernels, so that the result is the one that a run would give."""

    def __init__(self, network: Network, options: BackendOptions) -> None:
        self._options, self._widened = options, network.widened
        read = {tensor for graph in network.graphs for layer in graph.layers for tensor in layer.inputs}
        constant_bytes = sum(tensor.nbytes for tensor in read if tensor.data is not None)
        # Without a bound on the sum, a chain of small steps could grow without end. Weights may take two.
        self._budget = min(SPARE_BYTES + 2 * MAX_GROWTH * constant_bytes, limits.MAX_TOTAL_BYTES)

    def fold(self, layer: Layer) -> bool:
        """Make the layer's outputs constants, if they are known and cheap enough to keep."""
        if _known_operands(layer) is None or not (self._affordable(layer) and self.compute(layer)):
            return False
        self._budget -= sum(tensor.nbytes for tensor in layer.outputs)
        return True

    def compute(self, layer: Layer) -> bool:
        """As `fold`, whatever it costs."""
        operands = _known_operands(layer)
        if operands is None:
            return False
        if _dequantizes_large_matrix(layer):
            layer.output.data = DequantizedArray(layer.inputs[0]).as_data()
            return True
        is_widening = layer.op == "DEQUANTIZE" and layer.output.dtype == np.float32
        if is_widening and (known := self._widened.get(layer.inputs[0])) is not None:
            layer.output.data = known
            return True
        from armnn_cli.backends.reference import prepare  # Most models have nothing to fold.

        try:
            results = prepare(layer, self._options)(*map(np.asarray, operands))
        except ArmnnError:
            return False  # It is reported when the layer is assigned, or if it ever runs.
        for tensor, result in zip(layer.outputs, results, strict=True):
            tensor.data = np.asarray(result, tensor.dtype, order="C")
            tensor.shape, tensor.dynamic = tensor.data.shape, False
            if is_widening:
                self._widened[layer.inputs[0]] = tensor.data
        return True

    def _affordable(self, layer: Layer) -> bool:
        operand_bytes = sum(tensor.nbytes for tensor in layer.inputs)
        if any(tensor.dynamic for tensor in layer.outputs):
            return layer.op in SELECTING_OPS and operand_bytes <= min(SMALL_BYTES, self._budget)
        result_bytes = sum(tensor.nbytes for tensor in layer.outputs)
        return result_bytes <= min(max(SMALL_BYTES, MAX_GROWTH * operand_bytes), self._budget)


def _dequantizes_large_matrix(layer: Layer) -> bool:
    """As a weight-only model does. Products and lookups then read the integers, a quarter of the bytes."""
    if layer.op != "DEQUANTIZE" or layer.output.dtype != np.float32:
        return False
    source = layer.inputs[0]
    is_quantized = source.quantization is not None and source.dtype.itemsize == 1
    return is_quantized and len(source.shape) == 2 and source.size >= FEWEST_WEIGHTS_KEPT_QUANTIZED


def _known_operands(layer: Layer) -> list[np.ndarray] | None:
    if layer.op in RANDOM_OPS or not layer.inputs:
        return None
    if layer.op in SHAPE_READERS and not layer.inputs[0].dynamic:
        source = layer.inputs[0]
        return [np.broadcast_to(np.zeros((), source.dtype), source.shape)]
    operands = [tensor.data for tensor in layer.inputs if tensor.data is not None]
    return operands if len(operands) == len(layer.inputs) else None
