"""Tells which layers a rule treats alike, so that a transformer's many equal blocks are tried once."""

from collections.abc import Hashable

import numpy as np

from armnn_cli.network import ABSENT, Layer, Tensor

_MOST_VALUES_COMPARED = 64


def likeness(layer: Layer) -> Hashable | None:
    """Equal for layers that differ only in their names and in the values of their weights.

    None where more could decide whether a rule takes the layer: the scales of integer arithmetic, or many
    indices.
    """
    tensors = [_form(tensor) for tensor in layer.inputs + layer.outputs]
    key = (layer.op, tuple(layer.options.items()), len(layer.inputs), *tensors)
    try:
        hash(key)
    except TypeError:  # An option is a list or an array.
        return None
    return None if None in tensors else key


def _form(tensor: Tensor) -> Hashable | None:
    form = (tensor.dtype, tensor.shape, tensor.dynamic, tensor.packed_bits, tensor.sparse, tensor is ABSENT)
    data, scales = tensor.data, tensor.quantization
    if data is None:
        return None if scales else form
    if data.size <= _MOST_VALUES_COMPARED:
        return None if scales else (form, np.asarray(data).tobytes())
    if scales:
        return form, scales.scales.shape, scales.axis, scales.block_size, scales.is_symmetric
    return (form, type(data).__name__) if tensor.dtype.kind == "f" else None
