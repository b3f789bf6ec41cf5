"""Masks and picture outputs as PNG."""

import io
import logging

import numpy as np
from PIL import Image

from armnn_cli.errors import InputError
from armnn_cli.network import Tensor
from armnn_cli.tensor_io.layout import COLOUR_MODES, PixelMeaning, picture_layout
from armnn_cli.tensor_io.masks import class_colour, class_map
from armnn_cli.tensor_io.spec import describe
from armnn_cli.tensor_io.values import is_quantized, real_values

log = logging.getLogger("armnn_cli")

_OVERSHOOT = 0.25
"""How far beyond a range, as a share of it, a generated picture may stray and still be taken as in it."""


def png_bytes(tensor: Tensor, array: np.ndarray, meaning: PixelMeaning) -> bytes:
    mask = class_map(tensor, array, meaning.classes)
    picture = _picture(tensor, array, meaning) if mask is None else _mask(tensor, mask)
    content = io.BytesIO()
    picture.save(content, "PNG")
    return content.getvalue()


def _mask(tensor: Tensor, classes: np.ndarray) -> Image.Image:
    """Each pixel's value is its class. Up to 256 classes get the colours of Pascal VOC."""
    if classes.min() < 0 or classes.max() > 65535:
        raise InputError(f"a PNG holds 0..65535, but {describe(tensor)} has {classes.min()}..{classes.max()}")
    if classes.max() > 255:
        return Image.fromarray(classes.astype(np.uint16))
    picture = Image.fromarray(classes.astype(np.uint8))
    picture.putpalette([part for index in range(256) for part in class_colour(index)])
    return picture


def _picture(tensor: Tensor, array: np.ndarray, meaning: PixelMeaning) -> Image.Image:
    layout = picture_layout(array.shape)
    if not layout or layout.channels not in COLOUR_MODES or not array.size or array.dtype.kind in "cOSU":
        raise InputError(f"{describe(tensor)} is neither a picture nor a mask, so it cannot be a PNG")
    pixels = _pixels(tensor, array, meaning)
    if layout.channels_first:
        pixels = pixels.reshape(layout.channels, layout.height, layout.width).transpose(1, 2, 0)
    pixels = pixels.reshape(layout.height, layout.width, layout.channels)
    return Image.fromarray(pixels[..., 0] if layout.channels == 1 else pixels)


def _pixels(tensor: Tensor, array: np.ndarray, meaning: PixelMeaning) -> np.ndarray:
    if array.dtype == np.uint8:
        return array
    if array.dtype == np.int8:
        return array.view(np.uint8) ^ 128
    is_stored = is_quantized(tensor) and array.dtype == tensor.dtype
    values = np.nan_to_num((real_values(array, tensor) if is_stored else array).astype(np.float32))
    low, high = meaning.black_and_white or _black_and_white(values)
    if not meaning.black_and_white:
        log.warning(f"{describe(tensor)} is drawn with {low} as black and {high} as white")
    return np.rint((values.clip(low, high) - low) * (255 / (high - low))).astype(np.uint8)


def _black_and_white(values: np.ndarray) -> tuple[int, int]:
    for low, high in ((0, 1), (-1, 1)):
        margin = _OVERSHOOT * (high - low)
        if low - margin <= values.min() and values.max() <= high + margin:
            return low, high
    return 0, 255
