"""What a layer costs by its shapes alone: multiply-accumulates, and bytes read and written.

MACs follow the usual convention: the products of convolutions and matrix products count, padding
included, and nothing else does. They are the model's, so a backend's shortcut does not lower them.
"""

import math
from collections.abc import Callable, Container, Sequence

from armnn_cli.network.graph import Layer
from armnn_cli.network.tensor import Tensor


def macs(layer: Layer) -> int:
    """The multiply-accumulates of one run; 0 while a shape that they depend on is unknown."""
    count = _MAC_RULES.get(layer.op)
    if count is None or layer.dynamic:
        return 0
    return count(layer)


def has_macs(layer: Layer) -> bool:
    return layer.op in _MAC_RULES


def reads_in_part(layer: Layer) -> bool:
    """Whether it leaves some of an input unread, as a look-up does."""
    return not layer.dynamic and any(_bytes_read(layer, t) < stored_bytes(t) for t in layer.given_inputs)


def stored_bytes(tensor: Tensor) -> int:
    """With int4 and int2 values packed; 0 while its shape is unknown."""
    return 0 if tensor.dynamic else _bytes_of(tensor.size, tensor)


def traffic(layers: Sequence[Layer], in_place: Container[Layer] = ()) -> int:
    """The least bytes that the layers read and write when run as one: what they pass on inside is free.

    The updates that are `in_place` touch only their slices.
    """
    written = {tensor: stored_bytes(tensor) for layer in layers for tensor in layer.outputs}
    read: dict[Tensor, int] = {}
    for layer in layers:
        is_in_place = layer in in_place
        for tensor in layer.given_inputs[is_in_place:]:
            read[tensor] = max(read.get(tensor, 0), _bytes_read(layer, tensor))
        if is_in_place:
            written[layer.output] = stored_bytes(layer.inputs[1])
    incoming = sum(size for tensor, size in read.items() if tensor not in written)
    return incoming + sum(size for tensor, size in written.items() if tensor not in read)


def _bytes_of(count: int, tensor: Tensor) -> int:
    return -(-count * (tensor.packed_bits or 8 * tensor.dtype.itemsize) // 8)


def _bytes_read(layer: Layer, tensor: Tensor) -> int:
    if layer.op in _READS_ONLY_SHAPES:
        return 0
    table = _PICKS_FROM_INPUT.get(layer.op)
    if table is not None and tensor is layer.inputs[table] and not layer.output.dynamic:
        return min(stored_bytes(tensor), _bytes_of(layer.output.size, tensor))
    return stored_bytes(tensor)


def _per_output(taps: slice) -> Callable[[Layer], int]:
    """Each output value is a sum over these axes of the weights."""
    return lambda layer: layer.output.size * math.prod(layer.inputs[1].shape[taps])


def _transpose_convolution(layer: Layer) -> int:
    """Each input position meets every weight once."""
    weights, image = layer.inputs[1:3]
    return math.prod(image.shape[:-1]) * weights.size


def _batch_matmul(layer: Layer) -> int:
    depth = layer.inputs[0].shape[-2 if layer.options.get("adj_x") else -1]
    return layer.output.size * depth


def _recurrent(*weight_positions: Sequence[int]) -> Callable[[Layer], int]:
    """Every weight at these positions is used once for each step of each sequence."""

    def count(layer: Layer) -> int:
        steps = math.prod(layer.inputs[0].shape[:-1])
        weights = (layer.optional(position) for positions in weight_positions for position in positions)
        return steps * sum(tensor.size for tensor in weights if tensor is not None)

    return count


_LSTM_WEIGHTS = (*range(1, 9), 16)  # four gates on the input, four on the state, and the projection
_BACKWARD_LSTM_WEIGHTS = (*range(18, 26), 33)
_AUXILIARY_LSTM_WEIGHTS = range(40, 48)


def _lstm(layer: Layer) -> int:
    is_basic = layer.options.get("kernel_type") == "BASIC"
    return _recurrent((2,) if is_basic else _LSTM_WEIGHTS)(layer)


_MAC_RULES: dict[str, Callable[[Layer], int]] = {
    "BATCH_MATMUL": _batch_matmul,
    "BIDIRECTIONAL_SEQUENCE_LSTM": _recurrent(_LSTM_WEIGHTS, _BACKWARD_LSTM_WEIGHTS, _AUXILIARY_LSTM_WEIGHTS),
    "BIDIRECTIONAL_SEQUENCE_RNN": _recurrent((1, 2), (5, 6), (10, 11)),
    "CONV_2D": _per_output(slice(1, None)),
    "CONV_3D": _per_output(slice(None, -1)),
    "CONV_3D_TRANSPOSE": _transpose_convolution,
    "DEPTHWISE_CONV_2D": _per_output(slice(1, 3)),
    "FULLY_CONNECTED": _per_output(slice(-1, None)),
    "LSTM": _lstm,
    "RNN": _recurrent((1, 2)),
    "SVDF": _recurrent((1, 2)),
    "TRANSPOSE_CONV": _transpose_convolution,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm,
    "UNIDIRECTIONAL_SEQUENCE_RNN": _recurrent((1, 2)),
}

_READS_ONLY_SHAPES = frozenset({"RANK", "SHAPE", "ZEROS_LIKE"})

# These read no more of the input at the given position than they write.
_PICKS_FROM_INPUT = {"EMBEDDING_LOOKUP": 1, "GATHER": 0, "GATHER_ND": 0, "SLICE": 0, "STRIDED_SLICE": 0}
