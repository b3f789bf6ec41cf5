"""Fourier and Hadamard transforms, and audio features."""

from armnn_cli.network.geometry import slide
from armnn_cli.network.graph import Layer
from armnn_cli.network.operands import (
    number_option,
    positive_option,
    require,
    require_min_rank,
    require_rank,
    require_size,
    sizes,
)
from armnn_cli.network.shapes.registry import rule
from armnn_cli.network.tensor import Shape

MAX_MEL_BANDS = 4096


@rule("RFFT2D", inputs=2)
def real_fft(layer: Layer) -> Shape:
    shape = require_min_rank(layer, layer.inputs[0], 2)
    height, width = sizes(layer, 1, 2)
    require(layer, layer.inputs[1], height * width > 0, "must hold positive lengths")
    return (*shape[:-2], height, width // 2 + 1)


@rule("aeq.hadamard_rotation")
def hadamard_rotation(layer: Layer) -> Shape:
    """Each run of `hadamard_size` values is transformed by itself."""
    shape, size = require_min_rank(layer, layer.inputs[0], 1), positive_option(layer, "hadamard_size")
    fits = size.bit_count() == 1 and shape[-1] % size == 0
    require(
        layer,
        layer.inputs[0],
        fits,
        f"needs a hadamard_size that is a power of two and divides its rows, not {size}",
    )
    return shape


@rule("AudioSpectrogram")
def spectrogram(layer: Layer) -> Shape:
    """Each window is extended to a power of two."""
    samples, channels = require_rank(layer, layer.inputs[0], 2)
    window = positive_option(layer, "window_size")
    require(layer, layer.inputs[0], window > 1, "needs a window of two samples or more")
    frames = slide(samples, window, positive_option(layer, "stride"), 1, "VALID").output
    return (channels, frames, 2 ** (window - 1).bit_length() // 2 + 1)


@rule("Mfcc", inputs=2)
def cepstrum(layer: Layer) -> Shape:
    source = layer.inputs[0]
    channels, frames, bins = require_rank(layer, source, 3)
    require_size(layer, layer.inputs[1], 1)
    lowest, highest = (number_option(layer, f"{end}_frequency_limit") for end in ("lower", "upper"))
    require(layer, source, bins > 1 and 0 <= lowest < highest, f"has no band from {lowest} to {highest} Hz")
    bands, count = (
        positive_option(layer, f"{name}_count") for name in ("filterbank_channel", "dct_coefficient")
    )
    require(
        layer, source, count <= bands <= MAX_MEL_BANDS, f"cannot give {count} coefficients of {bands} bands"
    )
    return (channels, frames, count)
