"""RESIZE_BILINEAR."""

import numpy as np

from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.backends.reference.number_types import FLOATS, QUANTIZED, require_type, widened
from armnn_cli.backends.reference.registry import Kernel, kernel
from armnn_cli.network import Layer
from armnn_cli.network.quantization.fixed_point import shift_right
from armnn_cli.network.quantization.resizing import FRACTION_BITS, Samples, bilinear_samples


@kernel("RESIZE_BILINEAR")
def resize_bilinear(layer: Layer, options: BackendOptions) -> Kernel:
    require_type([layer.inputs[0], layer.output], (*FLOATS, *QUANTIZED, "int8", "uint8", "int16"))

    def run(values: np.ndarray, _sizes: np.ndarray) -> np.ndarray:
        rows, columns = bilinear_samples(layer)
        if values.dtype == np.uint8:
            return np.trunc(_blend_corners(values, rows, columns) + 0.5)
        if values.dtype.kind == "i":
            wide = values.astype(np.int32 if values.itemsize == 1 else np.int64)
            return shift_right(_blend(_blend(wide, columns, 2), rows, 1), 2 * FRACTION_BITS)
        return _blend(_blend(widened(values), columns, 2), rows, 1)

    return run


def _ends(samples: Samples, axis: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The lower and the upper neighbours, with weights that broadcast along that axis."""
    upper_weights = samples.weights.reshape(-1, *[1] * (3 - axis))
    return [(samples.lower, samples.one - upper_weights), (samples.upper, upper_weights)]


def _blend(values: np.ndarray, samples: Samples, axis: int) -> np.ndarray:
    lower, upper = (values.take(positions, axis) * weights for positions, weights in _ends(samples, axis))
    return lower + upper


def _blend_corners(values: np.ndarray, rows: Samples, columns: Samples) -> np.ndarray:
    """In the order of LiteRT's float32 operations, which decides how uint8 values near a half round."""
    first, second, third, fourth = (
        (values.take(y, 1) * y_weights).take(x, 2) * x_weights
        for x, x_weights in _ends(columns, 2)
        for y, y_weights in _ends(rows, 1)
    )
    return first + second + third + fourth
