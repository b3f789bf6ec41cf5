"""Where RESIZE_BILINEAR samples its input: in float32, or in fixed point for int8 and int16."""

from dataclasses import dataclass

import numpy as np

from armnn_cli.network.graph import Layer

FRACTION_BITS = 10


@dataclass(frozen=True, eq=False)
class Samples:
    """Along one axis, each output is `input[lower] * (one - weights) + input[upper] * weights`."""

    lower: np.ndarray
    upper: np.ndarray
    weights: np.ndarray
    one: int


def bilinear_samples(layer: Layer) -> tuple[Samples, Samples]:
    """The vertical and the horizontal samples."""
    source, output = layer.inputs[0].shape, layer.output.shape
    return _samples(layer, source[1], output[1]), _samples(layer, source[2], output[2])


def _samples(layer: Layer, size: int, new_size: int) -> Samples:
    corner = int(layer.options["align_corners"] and new_size > 1)
    span, new_span = size - corner, new_size - corner
    half = int(layer.options["half_pixel_centers"])
    positions: np.ndarray
    if layer.output.dtype.kind == "i":
        one = 1 << FRACTION_BITS
        step = (one * span + new_span // 2) // new_span
        positions = np.arange(new_size, dtype=np.int32) * step + half * (step // 2 - one // 2)
    else:
        one = 1
        centers = np.arange(new_size, dtype=np.float32) + half / 2
        positions = centers * (np.float32(span) / np.float32(new_span)) - half / 2
    lower, upper = (positions // one).clip(0, size - 1), (-(-positions // one)).clip(0, size - 1)
    return Samples(lower.astype(np.intp), upper.astype(np.intp), positions - lower * one, one)
