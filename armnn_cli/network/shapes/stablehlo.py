"""StableHLO's general forms of padding, pooling, gathering and scattering."""

from armnn_cli.errors import ModelError
from armnn_cli.network.geometry import Slide, slide
from armnn_cli.network.graph import Layer
from armnn_cli.network.operands import require, require_integers, require_size
from armnn_cli.network.shapes.registry import rule
from armnn_cli.network.tensor import Shape


@rule("STABLEHLO_PAD", inputs=2)
def pad(layer: Layer) -> Shape:
    """A negative amount at an edge crops."""
    source = layer.inputs[0]
    require_size(layer, layer.inputs[1], 1)
    lows, highs, gaps = (
        _numbers(layer, name, len(source.shape))
        for name in ("edge_padding_low", "edge_padding_high", "interior_padding")
    )
    require(layer, source, min(gaps, default=0) >= 0, "has a negative interior padding")
    axes = zip(source.shape, lows, highs, gaps, strict=True)
    return tuple(max(low + size + max(size - 1, 0) * gap + high, 0) for size, low, high, gap in axes)


@rule("STABLEHLO_REDUCE_WINDOW", inputs=2)
def reduce_window(layer: Layer) -> Shape:
    require_size(layer, layer.inputs[1], 1)
    return tuple(axis.output for axis in window_slides(layer))


def window_slides(layer: Layer) -> list[Slide]:
    """Over every axis of the input, once `base_dilations` has spread it out."""
    source = layer.inputs[0]
    rank = len(source.shape)
    taps, strides, dilations, spreads = (
        _numbers(layer, name, rank, default=1)
        for name in ("window_dimensions", "window_strides", "window_dilations", "base_dilations")
    )
    is_positive = min(taps + strides + dilations + spreads, default=1) > 0
    require(layer, source, is_positive, "needs a window with positive sizes, strides and dilations")
    amounts = _numbers(layer, "padding", 2 * rank)
    sizes = [max((size - 1) * spread + 1, 0) for size, spread in zip(source.shape, spreads, strict=True)]
    return list(map(slide, sizes, taps, strides, dilations, zip(amounts[::2], amounts[1::2], strict=True)))


@rule("STABLEHLO_GATHER", inputs=2)
def gather(layer: Layer) -> Shape:
    source = layer.inputs[0]
    slice_sizes = _numbers(layer, "slice_sizes", len(source.shape))
    dropped = _axes(layer, "collapsed_slice_dims", len(source.shape))
    for axis, (size, length) in enumerate(zip(slice_sizes, source.shape, strict=True)):
        fits = 0 <= size <= length and (size == 1 or axis not in dropped)
        require(layer, source, fits, f"has no slices of the shape {list(slice_sizes)}")
    window = [size for axis, size in enumerate(slice_sizes) if axis not in dropped]
    batch = _batch_shape(layer, "start_index_map")
    placed = _axes(layer, "offset_dims", len(batch) + len(window))
    require(layer, source, len(placed) == len(window), "has slices that do not fit offset_dims")
    return tuple((window if axis in placed else batch).pop(0) for axis in range(len(batch) + len(window)))


@rule("STABLEHLO_SCATTER", inputs=3)
def scatter(layer: Layer) -> Shape:
    target, _, updates = layer.inputs
    placed = _axes(layer, "update_window_dims", len(updates.shape))
    dropped = _axes(layer, "inserted_window_dims", len(target.shape))
    batch = [size for axis, size in enumerate(updates.shape) if axis not in placed]
    fits = len(placed) + len(dropped) == len(target.shape)
    fits = fits and batch == _batch_shape(layer, "scatter_dims_to_operand_dims")
    require(layer, updates, fits, f"does not fit the indices and {target.describe()}")
    return target.shape


def _batch_shape(layer: Layer, mapping: str) -> list[int]:
    """The indices' shape without the axis that holds each start. `mapping` gives the axes that it is for."""
    source, indices = layer.inputs[:2]
    require_integers(layer, indices)
    shape, axis = list(indices.shape), layer.options["index_vector_dim"]
    require(layer, indices, 0 <= axis <= len(shape), f"has no axis {axis}")
    depth = shape.pop(axis) if axis < len(shape) else 1
    require(layer, indices, depth == len(_axes(layer, mapping, len(source.shape))), f"does not fit {mapping}")
    return shape


def _numbers(layer: Layer, name: str, count: int, default: int = 0) -> Shape:
    values = layer.options[name] or (default,) * count
    if len(values) != count:
        raise ModelError(f"{layer.describe()}: {name} must hold {count} values, not {len(values)}")
    return values


def _axes(layer: Layer, name: str, rank: int) -> set[int]:
    axes = set(layer.options[name])
    if len(axes) != len(layer.options[name]) or not axes <= set(range(rank)):
        raise ModelError(f"{layer.describe()}: {name} must hold distinct axes below {rank}")
    return axes
