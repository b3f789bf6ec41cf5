"""Fourier transforms and complex numbers."""

import numpy as np

from armnn_cli.backends.reference.registry import plain_kernel
from armnn_cli.network import Layer

PARTS = {"REAL": np.real, "IMAG": np.imag, "COMPLEX_ABS": np.abs}


@plain_kernel(*PARTS)
def complex_part(layer: Layer, values: np.ndarray) -> np.ndarray:
    return PARTS[layer.op](values)


@plain_kernel("RFFT2D")
def real_fft(layer: Layer, values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return np.fft.rfft2(values.astype(np.float64), lengths.ravel().tolist())
