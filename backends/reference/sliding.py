"""The windows that convolutions and pools read."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from armnn_cli.network.geometry import Slide


def windows(values: np.ndarray, slides: Sequence[Slide], fill: float = 0) -> np.ndarray:
    """From [batch, *inputs, channels], a view of [batch, *outputs, *taps, channels]."""
    if any(axis.padded for axis in slides):
        values = _padded(values, slides, fill)
    batch_step, *steps, channel_step = values.strides
    shape = [axis.output for axis in slides] + [axis.taps for axis in slides]
    # A stride that is never taken may be too large for NumPy.
    strides = [step * axis.stride * (axis.output > 1) for step, axis in zip(steps, slides, strict=True)]
    strides += [step * axis.dilation * (axis.taps > 1) for step, axis in zip(steps, slides, strict=True)]
    return as_strided(
        values, (len(values), *shape, values.shape[-1]), (batch_step, *strides, channel_step), writeable=False
    )


def _padded(values: np.ndarray, slides: Sequence[Slide], fill: float) -> np.ndarray:
    sizes = [axis.before + axis.input + axis.after for axis in slides]
    padded = np.full((len(values), *sizes, values.shape[-1]), fill, values.dtype)
    padded[:, *(slice(axis.before, axis.before + axis.input) for axis in slides)] = values
    return padded
