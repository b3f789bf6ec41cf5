"""Which positions an operator reads, resolved and checked once for the shape rules and every backend.

Each function raises `NotConstant` if an operand that it needs is not a constant.
"""

import numpy as np

from armnn_cli.network.graph import Layer
from armnn_cli.network.operands import (
    integer,
    integers,
    positive_option,
    require,
    require_rank,
    resolve_axis,
    sizes,
)
from armnn_cli.network.quantization.fixed_point import round_half_away
from armnn_cli.network.tensor import Shape

Margins = tuple[tuple[int, int], ...]
"""For each axis, an amount before and an amount after."""


def option_axis(layer: Layer, added: int = 0) -> int:
    """The `axis` option, counted from the front. PACK and ONE_HOT have `added=1`."""
    return resolve_axis(layer, layer.inputs[0], layer.options["axis"], added)


def operand_axis(layer: Layer, added: int = 0) -> int:
    """The one axis in input 1 (ARG_MAX, CUMSUM; EXPAND_DIMS with `added=1`), counted from the front."""
    return resolve_axis(layer, layer.inputs[0], integer(layer, 1), added)


def operand_axes(layer: Layer) -> tuple[int, ...]:
    """The axes in input 1 (reductions, REVERSE_V2): from the front, sorted, and each once."""
    source = layer.inputs[0]
    axes = integers(layer, 1)
    if not source.shape:
        return ()
    return tuple(sorted({resolve_axis(layer, source, axis) for axis in axes}))


def permutation(layer: Layer) -> tuple[int, ...]:
    """For each output axis of a TRANSPOSE, the input axis that it is."""
    source = layer.inputs[0]
    order = tuple(resolve_axis(layer, source, axis) for axis in integers(layer, 1, len(source.shape)))
    require(layer, layer.inputs[1], len(set(order)) == len(order), "names an axis twice")
    return order


def margins(layer: Layer, position: int, axes: int) -> Margins:
    """The paddings or crops in an input, for that many axes."""
    values = sizes(layer, position, 2 * axes)
    return tuple(zip(values[::2], values[1::2], strict=True))


def paddings(layer: Layer) -> Margins:
    """Of PAD, PADV2 or MIRROR_PAD."""
    return margins(layer, 1, len(layer.inputs[0].shape))


def blocks_and_margins(layer: Layer) -> tuple[Shape, Margins]:
    """For each spatial axis, the block size and SPACE_TO_BATCH_ND's paddings or BATCH_TO_SPACE_ND's crops."""
    spatial_axes = len(require_rank(layer, layer.inputs[0], 3, 4)) - 2
    blocks = integers(layer, 1, spatial_axes)
    require(layer, layer.inputs[1], min(blocks) > 0, "must hold positive block sizes")
    return blocks, margins(layer, 2, spatial_axes)


def split_sizes(layer: Layer) -> tuple[int, Shape]:
    """The axis of a SPLIT or SPLIT_V, and each output's size along it."""
    count = len(layer.outputs)
    source = layer.inputs[1 if layer.op == "SPLIT" else 0]
    fits = positive_option(layer, "num_splits") == count
    require(layer, source, fits, f"is split in {layer.options['num_splits']}, for {count} outputs")
    axis = resolve_axis(layer, source, integer(layer, 0 if layer.op == "SPLIT" else 2))
    total = source.shape[axis]
    parts = [total // count] * count if layer.op == "SPLIT" else list(integers(layer, 1, count))
    if parts.count(-1) == 1:
        parts[parts.index(-1)] = total - (sum(parts) + 1)
    fits = min(parts) >= 0 and sum(parts) == total
    require(layer, source, fits, f"does not split into {parts} along axis {axis}")
    return axis, tuple(parts)


def gather_axes(layer: Layer) -> tuple[int, int]:
    """GATHER's axis, and how many leading axes its table and its indices share."""
    table, indices = layer.inputs
    axis = option_axis(layer)
    shared = layer.options["batch_dims"]
    if shared < 0:
        shared += len(indices.shape)
    fits = 0 <= shared <= min(axis, len(indices.shape)) and table.shape[:shared] == indices.shape[:shared]
    require(layer, indices, fits, f"does not share {shared} leading dimensions with {table.describe()}")
    return axis, shared


def slice_ranges(layer: Layer) -> list[range]:
    """The positions that a SLICE or STRIDED_SLICE takes along each axis of its input."""
    if layer.op == "STRIDED_SLICE":
        return strided_slice(layer)[0]
    source = layer.inputs[0]
    rank = len(source.shape)
    ranges = []
    for length, start, size in zip(
        source.shape, integers(layer, 1, rank), integers(layer, 2, rank), strict=True
    ):
        stop = length if size == -1 else start + size
        require(layer, source, 0 <= start <= stop <= length, f"has no {size} values from position {start}")
        ranges.append(range(start, stop))
    return ranges


def strided_slice(layer: Layer) -> tuple[list[range], Shape]:
    """The positions taken along each input axis, and the output's shape, with its new and dropped axes."""
    source = layer.inputs[0]
    items = _subscript(layer)
    indexed = sum(isinstance(item, int | slice) for item in items)
    require(layer, source, indexed <= len(source.shape), f"has no {indexed} axes to slice")
    require(layer, source, items.count(...) <= 1, "is sliced with more than one ellipsis")
    rest = items.index(...) if ... in items else len(items)
    items[rest : rest + 1] = [slice(None)] * (len(source.shape) - indexed)

    ranges: list[range] = []
    shape: list[int] = []
    for item in items:
        if item is None:
            shape.append(1)
            continue
        positions = range(source.shape[len(ranges)])
        if isinstance(item, int):
            require(layer, source, -len(positions) <= item < len(positions), f"has no position {item}")
            ranges.append(range(positions[item], positions[item] + 1))
        elif isinstance(item, slice):
            ends_are_lengths = layer.options.get("offset") and item.stop is not None
            stop = positions[item].start + item.stop if ends_are_lengths else item.stop
            ranges.append(positions[item.start : stop : item.step] or range(0))
            shape.append(len(ranges[-1]))
    return ranges, tuple(shape)


def _subscript(layer: Layer) -> list[object]:
    """A STRIDED_SLICE's operands and masks as the items of the Python subscript that they spell."""
    count = layer.inputs[1].size
    begins, ends, strides = (integers(layer, position, count) for position in (1, 2, 3))
    items: list[object] = []
    for bit, (begin, end, stride) in enumerate(zip(begins, ends, strides, strict=True)):
        masks = {name for name, mask in layer.options.items() if name.endswith("_mask") and mask >> bit & 1}
        if "ellipsis_mask" in masks:
            items.append(...)
        elif "new_axis_mask" in masks:
            items.append(None)
        elif "shrink_axis_mask" in masks:
            items.append(0 if "begin_mask" in masks else begin)
        else:
            require(layer, layer.inputs[3], stride != 0, "holds a stride of 0")
            start, stop = None if "begin_mask" in masks else begin, None if "end_mask" in masks else end
            items.append(slice(start, stop, stride))
    return items


def nearest_positions(layer: Layer, size: int, new_size: int) -> np.ndarray:
    """For each output position along an axis of RESIZE_NEAREST_NEIGHBOR, the input position it copies."""
    aligned = layer.options["align_corners"]
    gaps = 1 if aligned and new_size > 1 else 0
    offset = 0.5 if layer.options["half_pixel_centers"] else 0.0
    # In float32, as in LiteRT: its rounding errors decide the positions that fall on a border.
    exact = (np.arange(new_size, dtype=np.float32) + offset) * (np.float32(size - gaps) / (new_size - gaps))
    return np.minimum(round_half_away(exact) if aligned else exact, size - 1).astype(np.intp)
