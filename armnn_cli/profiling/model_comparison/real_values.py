"""Between what a tensor stores and the real values that it stands for."""

import numpy as np

from armnn_cli.network import Tensor
from armnn_cli.network.quantization import dequantize, quantize
from armnn_cli.optimizer.editor import stored_alike
from armnn_cli.tensor_io.values import is_quantized

FLOAT = Tensor("", np.dtype(np.float32))


def is_real(tensor: Tensor) -> bool:
    """Whether it holds measures, rather than indices, flags or text."""
    return tensor.dtype.kind in "fV" or is_quantized(tensor)  # bfloat16 is of kind V.


def as_float32(stored: np.ndarray, tensor: Tensor) -> np.ndarray:
    return dequantize(stored, tensor) if is_quantized(tensor) else np.asarray(stored, np.float32)


@np.errstate(all="ignore")
def converted(stored: np.ndarray, source: Tensor, target: Tensor) -> np.ndarray:
    """The values of `source`, as `target` would store them."""
    if stored_alike(source, target):
        return stored
    if not is_real(source) and not is_real(target):
        return stored.astype(target.dtype)
    real = as_float32(stored, source)
    return quantize(real, target) if target.dtype.kind in "iu" else real.astype(target.dtype, copy=False)
