"""Which value a model's input takes for each value of a pixel."""

from functools import lru_cache

import numpy as np

from armnn_cli.errors import ModelError
from armnn_cli.network import Tensor
from armnn_cli.tensor_io.spec import AskForOption, Normalization, SampleSpec, describe
from armnn_cli.tensor_io.values import fit_type, has_range, is_quantized, quantize_checked, real_range

_USUAL_RANGES = ((0, 1), (-1, 1), (0, 255))
_FEWEST_LEVELS = 8
_CHOICES = "pass --normalize MEAN,STD: 127.5,127.5 gives -1..1, 0,255 gives 0..1, and 0,1 gives 0..255"


@lru_cache(maxsize=16)
def pixel_table(spec: SampleSpec, channels: int) -> np.ndarray | None:
    """As [channel, 256]; None where uint8 takes the pixel, or int8 the pixel less 128."""
    tensor = spec.tensors[0]
    if spec.normalize:
        return _normalized(spec.normalize, tensor, channels)
    if tensor.dtype == np.uint8 and not is_quantized(tensor):
        return None
    is_usual = tensor.dtype.itemsize == 1 and is_quantized(tensor) and has_range(tensor, _USUAL_RANGES)
    try:
        metadata = spec.metadata(tensor)
    except ModelError as error:
        if is_usual:
            return None
        raise AskForOption(f"{error}; {_CHOICES}") from error
    if not metadata.mean:
        if is_usual:
            return None
        spans = " ({:.4g}..{:.4g})".format(*real_range(tensor)) if is_quantized(tensor) else ""
        raise AskForOption(
            f"the model does not say how to scale pixels for {describe(tensor)}{spans}; {_CHOICES}"
        )
    table = _normalized((metadata.mean, metadata.std), tensor, channels)
    if len(np.unique(table)) < _FEWEST_LEVELS:
        raise AskForOption(f"the metadata's normalization does not suit {describe(tensor)}; {_CHOICES}")
    # A mean of 127.5 with a scale of 1/128 means the pixels themselves, and differs only by its rounding.
    if is_usual and np.abs(table - (np.arange(256) + np.iinfo(tensor.dtype).min)).max() <= 1:
        return None
    return table


def _normalized(normalization: Normalization, tensor: Tensor, channels: int) -> np.ndarray:
    mean, deviation = (np.array(values, np.float32)[:, np.newaxis] for values in normalization)
    if not {len(mean), len(deviation)} <= {1, channels}:
        count = max(len(mean), len(deviation))
        raise AskForOption(
            f"the normalization is for {count} channels, but {describe(tensor)} has {channels}"
        )
    real = (np.arange(256, dtype=np.float32) - mean) / deviation
    return quantize_checked(real, tensor) if is_quantized(tensor) else fit_type(real, tensor)
