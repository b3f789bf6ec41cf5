"""Convolutions, pools and resizing."""

from armnn_cli.errors import ModelError
from armnn_cli.network.geometry import Slide, slides_2d, slides_3d, transposed_slides
from armnn_cli.network.graph import Layer
from armnn_cli.network.limits import check_window_padding
from armnn_cli.network.operands import (
    positive_option,
    require,
    require_rank,
    require_shape,
    require_size,
    sizes,
)
from armnn_cli.network.shapes.registry import rule
from armnn_cli.network.tensor import Shape, Tensor


@rule("CONV_2D", inputs=2, optional=1)
def convolution(layer: Layer) -> Shape:
    source, weights = layer.inputs[:2]
    batch, height, width, channels = require_rank(layer, source, 4)
    filters, _, _, group_channels = _filter_shape(layer, 4)
    groups = channels // group_channels
    fits = groups > 0 and channels % group_channels == 0 and filters % groups == 0
    require(layer, weights, fits, f"does not fit an input of {channels} channels")
    require_size(layer, layer.optional(2), filters)
    _check_window(layer, "hw")
    return (batch, *_outputs(layer, slides_2d(layer, height, width)), filters)


@rule("DEPTHWISE_CONV_2D", inputs=2, optional=1)
def depthwise_convolution(layer: Layer) -> Shape:
    """As in LiteRT, the weights settle the depth multiplier: some converters store a wrong one."""
    source, weights = layer.inputs[:2]
    batch, height, width, channels = require_rank(layer, source, 4)
    one, _, _, filters = _filter_shape(layer, 4)
    fits = one == 1 and channels > 0 and filters % channels == 0
    require(layer, weights, fits, f"does not fit an input of {channels} channels")
    require_size(layer, layer.optional(2), filters)
    _check_window(layer, "hw")
    return (batch, *_outputs(layer, slides_2d(layer, height, width)), filters)


@rule("CONV_3D", inputs=2, optional=1)
def convolution_3d(layer: Layer) -> Shape:
    shape = require_rank(layer, layer.inputs[0], 5)
    channels, filters = _filter_shape(layer, 5)[3:]
    _check_channels(layer, layer.inputs[0], channels)
    require_size(layer, layer.optional(2), filters)
    _check_window(layer, "dhw")
    return (shape[0], *_outputs(layer, slides_3d(layer, shape[1:4])), filters)


@rule("TRANSPOSE_CONV", "CONV_3D_TRANSPOSE", inputs=3, optional=1)
def transposed_convolution(layer: Layer) -> Shape:
    axes = "hw" if layer.op == "TRANSPOSE_CONV" else "dhw"
    rank = len(axes) + 2
    source = layer.inputs[2]
    batch = require_rank(layer, source, rank)[0]
    weights = _filter_shape(layer, rank)
    filters = weights[0] if rank == 4 else weights[3]
    _check_channels(layer, source, weights[-1])
    require_size(layer, layer.optional(3), filters)
    _check_window(layer, axes)
    shape = sizes(layer, 0, rank)
    fits = (shape[0], shape[-1]) == (batch, filters)
    require(layer, layer.inputs[0], fits, f"is {list(shape)}, for a batch of {batch} and {filters} filters")
    check_window_padding(layer.describe(), transposed_slides(layer, source.shape[1:-1], shape[1:-1]))
    return shape


@rule("Convolution2DTransposeBias", inputs=3)
def transposed_convolution_with_bias(layer: Layer) -> Shape:
    batch, height, width, _ = require_rank(layer, layer.inputs[0], 4)
    filters, filter_height, filter_width, channels = _filter_shape(layer, 4)
    _check_channels(layer, layer.inputs[0], channels)
    require_size(layer, layer.inputs[2], filters)
    _check_window(layer, "hw")
    return (
        batch,
        _spread(layer, height, filter_height, "h"),
        _spread(layer, width, filter_width, "w"),
        filters,
    )


@rule("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
def pool(layer: Layer) -> Shape:
    batch, height, width, channels = _pool_input(layer)
    return (batch, *_outputs(layer, slides_2d(layer, height, width)), channels)


@rule("MaxPoolingWithArgmax2D")
def pool_with_positions(layer: Layer) -> list[Shape]:
    return [pool(layer)] * 2


@rule("MaxUnpooling2D", inputs=2)
def unpool(layer: Layer) -> Shape:
    batch, height, width, channels = _pool_input(layer)
    require_shape(layer, layer.inputs[1], layer.inputs[0].shape)
    return (batch, height * layer.options["filter_height"], width * layer.options["filter_width"], channels)


@rule("AveragePool3D", "MaxPool3D")
def pool_3d(layer: Layer) -> Shape:
    shape = require_rank(layer, layer.inputs[0], 5)
    for name in ("ksize", "strides"):
        match layer.options.get(name):
            case [1, int(depth), int(height), int(width), 1] if min(depth, height, width) > 0:
                pass
            case other:
                raise ModelError(
                    f"{layer.describe()}: {name} must be [1, depth, height, width, 1], not {other}"
                )
    if layer.options.get("data_format", "NDHWC") != "NDHWC":
        raise ModelError(f"{layer.describe()}: data_format must be NDHWC")
    _check_window(layer, "")
    return (shape[0], *_outputs(layer, slides_3d(layer, shape[1:4])), shape[4])


@rule("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", inputs=2)
def resize(layer: Layer) -> Shape:
    batch, height, width, channels = require_rank(layer, layer.inputs[0], 4)
    require(layer, layer.inputs[0], height * width > 0, "has no pixels to resize")
    new_sizes = sizes(layer, 1, 2)
    require(layer, layer.inputs[1], min(new_sizes) > 0, "must hold a positive height and width")
    return (batch, *new_sizes, channels)


def _outputs(layer: Layer, slides: tuple[Slide, ...]) -> Shape:
    check_window_padding(layer.describe(), slides)
    return tuple(axis.output for axis in slides)


def _spread(layer: Layer, size: int, taps: int, axis: str) -> int:
    stride = layer.options[f"stride_{axis}"]
    return size * stride if layer.options["padding"] == "SAME" else max((size - 1) * stride + taps, 0)


def _filter_shape(layer: Layer, rank: int) -> Shape:
    require(layer, layer.inputs[1], layer.inputs[1].size > 0, "holds no weights")
    return require_rank(layer, layer.inputs[1], rank)


def _pool_input(layer: Layer) -> Shape:
    positive_option(layer, "filter_height")
    positive_option(layer, "filter_width")
    _check_window(layer, "hw")
    return require_rank(layer, layer.inputs[0], 4)


def _check_channels(layer: Layer, source: Tensor, channels: int) -> None:
    require(layer, source, source.shape[-1] == channels, f"must have the weights' {channels} channels")


def _check_window(layer: Layer, axes: str) -> None:
    for axis in axes:
        positive_option(layer, f"stride_{axis}")
        if f"dilation_{axis}_factor" in layer.options:
            positive_option(layer, f"dilation_{axis}_factor")
    padding = layer.options.get("padding")
    # A tuple is the amounts that the optimizer has folded in.
    if padding not in ("SAME", "VALID") and not isinstance(padding, tuple):
        raise ModelError(f"{layer.describe()}: padding must be SAME or VALID, not {padding!r}")
