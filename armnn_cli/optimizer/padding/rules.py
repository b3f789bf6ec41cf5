"""For each kind of operator: where the real values of its result lie, and what must be masked for that."""

from collections.abc import Callable

import numpy as np

from armnn_cli.network import Layer, indexing
from armnn_cli.network.geometry import Slide, slides_2d, transposed_slides
from armnn_cli.optimizer.padding.edits import Fill
from armnn_cli.optimizer.padding.layouts import (
    ONE,
    Axis,
    Extent,
    Layout,
    broadcast,
    corner,
    is_padded,
    merged,
    require,
    reshaped,
)
from armnn_cli.optimizer.padding.twins import Twins
from armnn_cli.optimizer.passes.any_layout import ELEMENTWISE

_MAY_FAIL_ON_INTEGERS = ("DIV", "FLOOR_DIV", "FLOOR_MOD", "POW", "RIGHT_SHIFT", "RSQRT", "SQRT")
_NEUTRAL: dict[str, Fill] = {
    "ARG_MAX": "lowest",
    "ARG_MIN": "highest",
    "MEAN": "zero",
    "REDUCE_ALL": "one",
    "REDUCE_ANY": "zero",
    "REDUCE_MAX": "lowest",
    "REDUCE_MIN": "highest",
    "REDUCE_PROD": "one",
    "SUM": "zero",
}


Rule = Callable[[Twins], Layout | None]
"""Its layout is that of each output, but for axes of size one. With None, their real values come first."""
RULES: dict[str, Rule] = {}


def rule(*ops: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(ops, function))
        return function

    return register


def _with_axis(layout: Layout, position: int, *axes: Axis) -> Layout:
    return (*layout[:position], *axes, *layout[position + 1 :])


@rule(*ELEMENTWISE, "SELECT")
def _elementwise(twins: Twins) -> Layout:
    layer = twins.real
    if layer.op in _MAY_FAIL_ON_INTEGERS and layer.inputs[-1].dtype.kind != "f":
        twins.require_whole(len(layer.inputs) - 1)
    require(layer.op != "SELECT" or layer.inputs[0].shape == layer.output.shape)
    return broadcast([twins.layout_of(operand) for operand in range(len(layer.inputs))])


@rule("EXPAND_DIMS", "RESHAPE", "SQUEEZE")
def _reshape(twins: Twins) -> Layout:
    return twins.layout_of(0)


@rule("TRANSPOSE")
def _transpose(twins: Twins) -> Layout:
    twins.same(indexing.permutation)
    return tuple(twins.layout_of(0)[axis] for axis in indexing.permutation(twins.real))


@rule("BROADCAST_TO", "TILE")
def _repeat(twins: Twins) -> Layout:
    source, result = twins.layout_of(0), []
    sizes = corner(twins.real.output.shape, twins.padded.output.shape)
    for axis, (size,) in zip((ONE,) * (len(sizes) - len(source)) + source, sizes, strict=True):
        real, padded = np.prod(axis, axis=0).tolist()
        require(size.real % real == size.padded % padded == 0 and size.real // real <= size.padded // padded)
        result.append(merged([Extent(size.real // real, size.padded // padded), *axis]))
    return tuple(result)


@rule("SLICE", "STRIDED_SLICE")
def _slice(twins: Twins) -> Layout:
    result = []
    ranges = [indexing.slice_ranges(layer) for layer in (twins.real, twins.padded)]
    for position, (axis, real, padded) in enumerate(zip(twins.layout_of(0), *ranges, strict=True)):
        is_whole = [real, padded] == [range(size) for size in np.prod(axis, axis=0).tolist()]
        require(is_whole or len(axis) == 1)
        if real != padded[: len(real)]:  # Such as the last token.
            twins.move(0, position, real, padded)
        result.append(axis if is_whole else (Extent(len(real), len(padded)),))
    return tuple(result)


@rule("REVERSE_V2")
def _reverse(twins: Twins) -> Layout:
    twins.same(indexing.operand_axes)
    layout = twins.layout_of(0)
    for axis in indexing.operand_axes(twins.real):
        if is_padded(layout[axis]):
            real, padded = layout[axis][0]
            twins.move(0, axis, range(real), range(padded - real, padded))
    return layout


@rule("FILL")
def _fill(twins: Twins) -> Layout:
    twins.require_whole(1)
    return corner(twins.real.output.shape, twins.padded.output.shape)


@rule("DYNAMIC_UPDATE_SLICE")
def _update(twins: Twins) -> Layout:
    """Whole rows, as a loop writes its results."""
    twins.require_whole(1, 2)
    layout = twins.layout_of(0)
    if any(map(is_padded, layout)):
        require(twins.real.options.get("must_fit") and all(len(axis) == 1 for axis in layout))
        real, padded = (
            np.subtract(layer.inputs[0].shape, layer.inputs[1].shape) + 1
            for layer in (twins.real, twins.padded)
        )
        require(np.count_nonzero(padded > 1) == 1)
        twins.bound(2, real, padded)
    return layout


@rule("CONCATENATION")
def _concatenate(twins: Twins) -> Layout:
    """Only the last operand may be padded along the axis, as tokens are after a class token."""
    axis = indexing.option_axis(twins.real)
    *firsts, last = map(twins.layout_of, range(len(twins.real.inputs)))
    require(len(last[axis]) == 1 and not any(is_padded(each[axis]) for each in firsts))
    require(all(_with_axis(each, axis) == _with_axis(last, axis) for each in firsts))
    return _with_axis(last, axis, twins.output_extent(axis))


@rule("PACK")
def _pack(twins: Twins) -> Layout:
    axis = indexing.option_axis(twins.real, added=1)
    layout, *others = set(map(twins.layout_of, range(len(twins.real.inputs))))
    require(not others)
    return (*layout[:axis], twins.output_extent(axis), *layout[axis:])


@rule("SPLIT", "SPLIT_V", "UNPACK")
def _split(twins: Twins) -> Layout:
    layer = twins.real
    if layer.op != "UNPACK":
        twins.same(indexing.split_sizes)
    axis = indexing.option_axis(layer) if layer.op == "UNPACK" else indexing.split_sizes(layer)[0]
    layout = twins.layout_of(1 if layer.op == "SPLIT" else 0)
    require(not is_padded(layout[axis]) and len({each.shape for each in layer.outputs}) == 1)
    size = layer.inputs[1 if layer.op == "SPLIT" else 0].shape[axis] // len(layer.outputs)
    return _with_axis(layout, axis, (Extent(size, size),))


@rule("PAD")
def _pad(twins: Twins) -> Layout:
    twins.same(indexing.paddings)
    layout = twins.layout_of(0)
    for axis, (before, after) in enumerate(indexing.paddings(twins.real)):
        if before or after:
            require(len(layout[axis]) == 1)
            layout = _with_axis(layout, axis, twins.output_extent(axis))
        if after:
            twins.mask(0, axis, "zero")
    return layout


@rule("EMBEDDING_LOOKUP", "GATHER")
def _gather(twins: Twins) -> Layout:
    layer = twins.real
    table, indices = (0, 1) if layer.op == "GATHER" else (1, 0)
    axis, shared = indexing.gather_axes(layer) if layer.op == "GATHER" else (0, 0)
    source, positions = twins.layout_of(table), twins.layout_of(indices)
    if is_padded(source[axis]):
        require(len(source[axis]) == 1)
        known = layer.inputs[indices].data
        if known is None or known.max() >= source[axis][0].real:
            twins.bound(indices, *source[axis][0])
    require(source[:shared] == positions[:shared])
    for each in range(len(positions)):
        twins.mask(indices, each, "zero")
    return _with_axis(source, axis, *positions[shared:])


@rule("GATHER_ND")
def _gather_by_coordinates(twins: Twins) -> Layout:
    source, (*positions, coordinates) = twins.layout_of(0), twins.layout_of(1)
    addressed = source[: coordinates[0].real]
    require(not is_padded(coordinates) and all(len(axis) == 1 for axis in addressed))
    if any(map(is_padded, addressed)):
        twins.bound(1, [axis[0].real for axis in addressed], [axis[0].padded for axis in addressed])
    for each in range(len(positions)):
        twins.mask(1, each, "zero")
    return (*positions, *source[len(addressed) :])


@rule("ONE_HOT")
def _one_hot(twins: Twins) -> Layout:
    twins.require_whole(2, 3)
    layout, axis = twins.layout_of(0), indexing.option_axis(twins.real, added=1)
    return (*layout[:axis], twins.output_extent(axis), *layout[axis:])


@rule("FULLY_CONNECTED")
def _fully_connected(twins: Twins) -> Layout:
    twins.require_whole(1, 2)
    units, depth = twins.real.inputs[1].shape
    real, padded = ((layer.inputs[0].size // depth, depth) for layer in (twins.real, twins.padded))
    return reshaped(twins.layout_of(0), real, padded)[0], (Extent(units, units),)


@rule("BATCH_MATMUL")
def _batch_matmul(twins: Twins) -> Layout:
    left, right = twins.layout_of(0), twins.layout_of(1)
    row, left_depth = (-1, -2) if twins.real.options.get("adj_x") else (-2, -1)
    right_depth, column = (-1, -2) if twins.real.options.get("adj_y") else (-2, -1)
    require(left[left_depth] == right[right_depth])
    twins.mask(0, left_depth, "zero")
    twins.mask(1, right_depth, "zero")
    return (*broadcast([left[:-2], right[:-2]]), left[row], right[column])


@rule("AVERAGE_POOL_2D", "CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D")
def _window(twins: Twins) -> Layout:
    twins.require_whole(1, 2)
    layer, layout = twins.real, twins.layout_of(0)
    require(not is_padded(layout[3]) and len(layout[1]) == len(layout[2]) == 1)
    slides = [slides_2d(each, *each.inputs[0].shape[1:3]) for each in (layer, twins.padded)]
    # With integer weights, a float input is rounded by the range of the whole image.
    is_rounded = "CONV" in layer.op and layer.inputs[0].dtype.kind == "f" != layer.inputs[1].dtype.kind
    for axis, (real, padded) in enumerate(zip(*slides, strict=True), 1):
        if not is_padded(layout[axis]):
            continue
        shift, is_same = real.before - padded.before, layer.options["padding"] == "SAME"
        if layer.op == "AVERAGE_POOL_2D":
            if not is_same:
                continue
            # It divides by the number of values under its window, which rounds integers.
            require(layer.output.dtype == np.float32 and layer.options["fused_activation_function"] == "NONE")
            factors = np.ones(padded.output)
            factors[: real.output] = _window_sizes(padded)[: real.output] / _window_sizes(real)
            twins.scale(factors.reshape(-1, *[1] * (3 - axis)))
        # With a stride, where the first window starts depends on the length.
        if shift or (is_same and real.stride > 1 and real.span > 2):
            require(shift >= 0)
            twins.move(0, axis, range(real.input), range(shift, padded.input))
        # Winograd's method mixes into an output even the neighbours that are not under its window.
        if is_rounded or (real.span > 1 and (is_same or real.after or layer.op == "CONV_2D")):
            twins.mask(0, axis, "lowest" if layer.op == "MAX_POOL_2D" else "zero", shift)
    return (layout[0], *map(twins.output_extent, (1, 2, 3)))


def _window_sizes(slide: Slide) -> np.ndarray:
    starts = np.arange(slide.output) * slide.stride - slide.before
    return np.minimum(starts + slide.span, slide.input) - np.maximum(starts, 0)


@rule("TRANSPOSE_CONV")
def _transposed_convolution(twins: Twins) -> Layout:
    twins.require_whole(1, 3)
    layout = twins.layout_of(2)
    require(not is_padded(layout[3]) and len(layout[1]) == len(layout[2]) == 1)

    def starts(layer: Layer) -> list[int]:
        slides = transposed_slides(layer, layer.inputs[2].shape[1:3], layer.output.shape[1:3])
        return [each.before for each in slides]

    twins.same(starts)
    for axis in (1, 2):
        twins.mask(2, axis, "zero")
    return (layout[0], *map(twins.output_extent, (1, 2, 3)))


@rule("BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND")
def _blocks(twins: Twins) -> Layout:
    """They stand around a dilated convolution. Only the margins at the ends depend on the length."""

    def blocks_and_starts(layer: Layer) -> object:
        blocks, margins = indexing.blocks_and_margins(layer)
        return blocks, [before for before, _ in margins]

    twins.same(blocks_and_starts)
    batch, *spatial, channels = twins.layout_of(0)
    require(not is_padded(batch) and not is_padded(channels) and all(len(axis) == 1 for axis in spatial))
    for axis in range(len(spatial)) if twins.real.op == "SPACE_TO_BATCH_ND" else ():
        twins.mask(0, 1 + axis, "zero")
    return corner(twins.real.output.shape, twins.padded.output.shape)


@rule("UNIDIRECTIONAL_SEQUENCE_LSTM", "UNIDIRECTIONAL_SEQUENCE_RNN")
@rule("BIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_RNN")
def _recurrent(twins: Twins) -> None:
    twins.require_whole(*range(1, len(twins.real.inputs)))
    layout, time = twins.layout_of(0), 0 if twins.real.options.get("time_major", True) else 1
    require(len(layout) == 3 and len(layout[time]) == 1 and not any(map(is_padded, _with_axis(layout, time))))
    twins.count(layout[time][0])


@rule("L2_NORMALIZATION", "LOG_SOFTMAX", "SOFTMAX")
def _along_last_axis(twins: Twins) -> Layout:
    layer, layout = twins.real, twins.layout_of(0)
    if is_padded(layout[-1]):
        # No stored integer is low enough to have no weight at all.
        require(layer.inputs[0].dtype.kind == "f" and layer.options.get("beta", 1) > 0)
        twins.mask(0, -1, "zero" if layer.op == "L2_NORMALIZATION" else "lowest")
    return layout


@rule("CUMSUM")
def _cumulative_sum(twins: Twins) -> Layout:
    twins.same(indexing.operand_axis)
    axis = indexing.operand_axis(twins.real)
    if twins.real.options.get("reverse") or len(twins.layout_of(0)[axis]) > 1:
        twins.mask(0, axis, "zero")
    return twins.layout_of(0)


@rule(*_NEUTRAL)
def _reduce(twins: Twins) -> Layout:
    twins.same(indexing.operand_axes)
    layer, layout, axes = twins.real, twins.layout_of(0), indexing.operand_axes(twins.real)
    if any(is_padded(layout[axis]) for axis in axes):
        source = layer.inputs[0]
        # Quantized totals round by the number of their terms.
        require(source.quantization is None or layer.op.endswith(("MAX", "MIN")))
        require(not layer.op.startswith("ARG") or len(layout[axes[0]]) == 1)
        for axis in axes:
            twins.mask(0, axis, _NEUTRAL[layer.op])
        if layer.op == "MEAN":
            require(source.dtype == np.float32)
            real, padded = np.prod([extent for axis in axes for extent in layout[axis]], axis=0).tolist()
            twins.scale(padded / real)
    return tuple(each for axis, each in enumerate(layout) if axis not in axes)
