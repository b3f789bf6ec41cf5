"""Fourier and Hadamard transforms, complex numbers and audio features."""

from collections.abc import Callable

import numpy as np

from armnn_cli.backends.reference.number_types import widened
from armnn_cli.backends.reference.registry import plain_kernel
from armnn_cli.errors import InputError
from armnn_cli.network import Layer

PARTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "REAL": np.real,
    "IMAG": np.imag,
    "COMPLEX_ABS": np.abs,
}
LEAST_BAND_MAGNITUDE = 1e-12


@plain_kernel(*PARTS)
def complex_part(layer: Layer, values: np.ndarray) -> np.ndarray:
    return PARTS[layer.op](values)


@plain_kernel("RFFT2D")
def real_fft(layer: Layer, values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return np.fft.rfft2(values.astype(np.float64), lengths.ravel().tolist())


@plain_kernel("aeq.hadamard_rotation")
def hadamard_rotation(layer: Layer, values: np.ndarray) -> np.ndarray:
    """As in LiteRT, the option `random_binary_vector` plays no part. The quantizer fills it with ones."""
    size, result = layer.options["hadamard_size"], widened(values)
    for bit in range(size.bit_length() - 1):
        first, second = result.reshape(-1, 2, 1 << bit).swapaxes(0, 1)
        result = np.stack([first + second, first - second], 1)
    return result.reshape(values.shape) * size**-0.5


@plain_kernel("AudioSpectrogram")
def spectrogram(layer: Layer, samples: np.ndarray) -> np.ndarray:
    _, count, bins = layer.output.shape
    if not layer.output.size:
        return np.empty(layer.output.shape)
    size = layer.options["window_size"]
    frames = samples.T[:, np.arange(count)[:, None] * layer.options["stride"] + np.arange(size)]
    periodic_hann = np.hanning(size + 1)[:-1]
    magnitudes = np.abs(np.fft.rfft(frames * periodic_hann, 2 * (bins - 1)))
    return magnitudes**2 if layer.options.get("magnitude_squared") else magnitudes


@plain_kernel("Mfcc")
def cepstrum(layer: Layer, powers: np.ndarray, sample_rate: np.ndarray) -> np.ndarray:
    """The cosine transform of the logarithms of the magnitudes in bands that are even on the mel scale."""
    bands = np.sqrt(powers.astype(np.float64)) @ _mel_filters(layer, powers.shape[2], sample_rate.item())
    count = bands.shape[2]
    angles = np.outer(np.arange(count) + 0.5, np.arange(layer.output.shape[2])) * np.pi / count
    return np.log(np.maximum(bands, LEAST_BAND_MAGNITUDE)) @ np.cos(angles) * np.sqrt(2 / count)


def _mel_filters(layer: Layer, bins: int, sample_rate: int) -> np.ndarray:
    """[bins, bands]: overlapping triangles, each of which ends at its neighbours' peaks."""
    if sample_rate <= 0:
        raise InputError(f"{layer.describe()}: the sample rate must be positive, not {sample_rate}")
    lowest, highest = (int(layer.options[f"{end}_frequency_limit"]) for end in ("lower", "upper"))
    peaks, spacing = np.linspace(
        _mel(lowest), _mel(highest), layer.options["filterbank_channel_count"] + 2, retstep=True
    )
    hertz_per_bin = sample_rate / 2 / (bins - 1)
    weights = np.maximum(
        1 - np.abs(_mel(np.arange(bins) * hertz_per_bin)[:, None] - peaks[1:-1]) / spacing, 0
    )
    # LiteRT starts one bin above the one that is nearest to the lower limit.
    weights[: int(1.5 + lowest / hertz_per_bin)] = 0
    return weights


def _mel(hertz: np.ndarray | int) -> np.ndarray:
    return 1127 * np.log1p(np.divide(hertz, 700))
