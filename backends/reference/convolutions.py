"""Convolutions: 2-D, grouped, depthwise, 3-D and transposed."""

import math
from collections.abc import Sequence

import numpy as np

from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.backends.reference.contraction import ContractionKernel, contraction_kernel
from armnn_cli.backends.reference.registry import Kernel, kernel
from armnn_cli.backends.reference.sliding import windows
from armnn_cli.network import Layer, Shape
from armnn_cli.network.geometry import Slide, slides_2d, slides_3d, transposed_slides

_BAND_SIZE = 2**20
"""About how many values of overlapping windows are copied out at a time."""


def _convolve(values: np.ndarray, weights: np.ndarray, slides: Sequence[Slide]) -> np.ndarray:
    """With weights of [filters, *taps, channels of one group], as matrix products over bands of rows."""
    filters, group_channels = len(weights), weights.shape[-1]
    groups, depth = values.shape[-1] // group_channels, weights[0].size
    matrices = weights.reshape(groups, -1, depth).mT
    patches = windows(values, slides)
    sums = np.empty((*patches.shape[: len(slides) + 1], filters), np.result_type(values, weights))
    rows = max(_BAND_SIZE * slides[0].output // max(patches.size, 1), 1)
    for start in range(0, slides[0].output, rows):
        band, target = patches[:, start : start + rows], sums[:, start : start + rows]
        by_group = np.moveaxis(band.reshape(*band.shape[:-1], groups, group_channels), -2, 0)
        products = by_group.reshape(groups, -1, depth) @ matrices
        target[...] = products.swapaxes(0, 1).reshape(target.shape)
    return sums


def _per_filter(layer: Layer, channel_axis: int) -> int:
    weights = layer.inputs[1]
    return 1 if weights.dynamic else weights.size // weights.shape[channel_axis]


@kernel("CONV_2D")
def convolution(layer: Layer, options: BackendOptions) -> Kernel:
    def combine(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return _convolve(values, weights, slides_2d(layer, *values.shape[1:3]))

    form = ContractionKernel(combine, _per_filter(layer, 0), 0, sample_axes=(1, 2, 3))
    return contraction_kernel(layer, options.rounding, form)


@kernel("CONV_3D")
def convolution_3d(layer: Layer, options: BackendOptions) -> Kernel:
    def combine(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return _convolve(values, np.moveaxis(weights, -1, 0), slides_3d(layer, values.shape[1:4]))

    form = ContractionKernel(combine, _per_filter(layer, 4), 4, sample_axes=(1, 2, 3, 4))
    return contraction_kernel(layer, options.rounding, form)


def _convolve_each_channel(values: np.ndarray, weights: np.ndarray, slides: Sequence[Slide]) -> np.ndarray:
    """With weights of [*taps, filters], where each channel has a run of filters to itself."""
    multiplier = weights.shape[-1] // values.shape[-1]
    patches = windows(values.repeat(multiplier, -1) if multiplier > 1 else values, slides)
    batch, height, width, *taps, filters = patches.shape
    # With a stride of 1, what one tap reads for a whole row is contiguous: that makes one long inner loop.
    joined = max(width, 1) if slides[1].stride == 1 else 1
    runs = patches.transpose(0, 1, 3, 4, 2, 5).reshape(
        batch, height, *taps, width // joined, joined * filters
    )
    return np.einsum("nyijxc,ijc->nyxc", runs, np.tile(weights, joined)).reshape(
        batch, height, width, filters
    )


@kernel("DEPTHWISE_CONV_2D")
def depthwise_convolution(layer: Layer, options: BackendOptions) -> Kernel:
    def combine(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return _convolve_each_channel(values, weights[0], slides_2d(layer, *values.shape[1:3]))

    form = ContractionKernel(combine, _per_filter(layer, 3), 3, sample_axes=(1, 2, 3))
    return contraction_kernel(layer, options.rounding, form)


def _scatter(values: np.ndarray, weights: np.ndarray, slides: Sequence[Slide], shape: Shape) -> np.ndarray:
    """With weights of [*taps, filters, channels]: each tap adds to the outputs that it reaches."""
    sums = np.zeros(shape, np.result_type(values, weights))
    pixels = values.reshape(math.prod(values.shape[:-1]), values.shape[-1])
    for tap in np.ndindex(weights.shape[:-2]):
        sources, targets = zip(*map(_reach_of_tap, slides, tap), strict=True)
        products = (pixels @ weights[tap].T).reshape(*values.shape[:-1], shape[-1])
        sums[:, *targets] += products[:, *sources]
    return sums


def _reach_of_tap(axis: Slide, tap: int) -> tuple[slice, slice]:
    """The inputs whose products with this tap land inside the output, and where they land."""
    offset = tap * axis.dilation - axis.before
    first = max(-(offset // axis.stride), 0)
    end = max(min((axis.input - 1 - offset) // axis.stride + 1, axis.output), first)
    return slice(first, end), slice(first * axis.stride + offset, end * axis.stride + offset, axis.stride)


@kernel("TRANSPOSE_CONV", "CONV_3D_TRANSPOSE", "Convolution2DTransposeBias")
def transposed_convolution(layer: Layer, options: BackendOptions) -> Kernel:
    filter_axis, rank = (3, 5) if layer.op == "CONV_3D_TRANSPOSE" else (0, 4)

    def combine(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        shape = layer.output.shape
        slides = transposed_slides(layer, values.shape[1:-1], shape[1:-1])
        return _scatter(values, np.moveaxis(weights, filter_axis, -2), slides, shape)

    form = ContractionKernel(combine, _per_filter(layer, filter_axis), filter_axis, tuple(range(1, rank)))
    source_at = 0 if layer.op == "Convolution2DTransposeBias" else 2
    return contraction_kernel(layer, options.rounding, form, source_at)
