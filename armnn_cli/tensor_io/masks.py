"""Seeing the class of each pixel in an output."""

import numpy as np

from armnn_cli.network import Tensor
from armnn_cli.tensor_io.layout import COLOUR_MODES, picture_layout
from armnn_cli.tensor_io.values import is_quantized, widened


def class_map(tensor: Tensor, array: np.ndarray, classes: int | None = None) -> np.ndarray | None:
    """The classes as [height, width], if the output holds class numbers or their scores.

    3 or 4 channels are colours, unless the model is known to have that many `classes`.
    """
    layout = picture_layout(array.shape)
    if layout is None or not array.size or array.dtype.kind in "cOSU":
        return None
    if layout.channels == 1:
        is_numbers = array.dtype.kind in "biu" and not is_quantized(tensor)
        return array.reshape(layout.height, layout.width).astype(np.int64) if is_numbers else None
    scores = widened(array).reshape(array.shape[-3:])
    axis = class_axis(scores.shape, classes)
    if scores.shape[axis] in COLOUR_MODES and scores.shape[axis] != classes:
        return None
    return scores.argmax(axis)


def class_axis(shape: tuple[int, ...], classes: int | None) -> int:
    """-3 for scores such as [21,512,512], and -1 for [512,512,21]."""
    first, middle, last = shape[-3:]
    if (first == classes) != (last == classes):
        return -3 if first == classes else -1
    is_planar = middle == last or (first in COLOUR_MODES and last not in COLOUR_MODES)
    return -3 if is_planar and middle != first else -1


def class_colour(index: int) -> tuple[int, ...]:
    """As in Pascal VOC: a class's bits go to red, green and blue in turn, from the top bit down."""
    return tuple(
        sum((index >> (3 * bit + channel) & 1) << (7 - bit) for bit in range(8)) for channel in range(3)
    )
