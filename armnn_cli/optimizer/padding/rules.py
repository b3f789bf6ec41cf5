"""For each kind of operator: where the real values of its result lie, and what must be masked for that."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from armnn_cli.network import Layer, indexing
from armnn_cli.network.geometry import slides_2d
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
from armnn_cli.optimizer.passes.any_layout import ELEMENTWISE

Fill = Literal["zero", "one", "lowest", "highest"]

_MAY_FAIL_ON_INTEGERS = ("DIV", "FLOOR_DIV", "FLOOR_MOD", "POW", "RIGHT_SHIFT", "RSQRT")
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


class Mask(NamedTuple):
    """Before a layer reads this operand, the padding along one of its axes is set to a harmless value."""

    operand: int
    axis: int
    fill: Fill


@dataclass
class Twins:
    """One layer with its real shapes and constants, and with its padded ones. A rule notes its needs here."""

    real: Layer
    padded: Layer
    layout_of: Callable[[int], Layout]
    """Of an operand whose values the layer computes with. It must not be asked of axes or sizes."""
    masks: list[Mask] = field(default_factory=list)
    factor: float | None = None
    """What the result must be multiplied by."""

    def mask(self, operand: int, axis: int, fill: Fill) -> None:
        layout = self.layout_of(operand)
        if is_padded(layout[axis]):
            self.masks.append(Mask(operand, axis % len(layout), fill))

    def as_output(self, layout: Layout, position: int = 0) -> Layout:
        return reshaped(layout, self.real.outputs[position].shape, self.padded.outputs[position].shape)

    def require_whole(self, *operands: int) -> None:
        given = [operand for operand in operands if self.real.optional(operand)]
        require(not any(is_padded(axis) for operand in given for axis in self.layout_of(operand)))

    def same(self, setting: Callable[[Layer], object]) -> None:
        require(setting(self.real) == setting(self.padded))

    def output_extent(self, axis: int) -> Axis:
        return corner(self.real.output.shape, self.padded.output.shape)[axis]


Rule = Callable[[Twins], Layout]
"""Its layout is that of each output, but for axes of size one."""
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
        require(size.real % real == size.padded % padded == 0)
        result.append(merged([Extent(size.real // real, size.padded // padded), *axis]))
    return tuple(result)


@rule("SLICE", "STRIDED_SLICE")
def _slice(twins: Twins) -> Layout:
    result = []
    ranges = [indexing.slice_ranges(layer) for layer in (twins.real, twins.padded)]
    for axis, real, padded in zip(twins.layout_of(0), *ranges, strict=True):
        whole = [range(size) for size in np.prod(axis, axis=0).tolist()]
        require([real, padded] == whole or (len(axis) == 1 and real == padded[: len(real)]))
        result.append(axis if [real, padded] == whole else (Extent(len(real), len(padded)),))
    return tuple(result)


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
        # A position in the padding would have been an error.
        known = layer.inputs[indices].data
        require(len(source[axis]) == 1 and known is not None and known.max() < source[axis][0].real)
    require(source[:shared] == positions[:shared])
    for each in range(len(positions)):
        twins.mask(indices, each, "zero")
    return _with_axis(source, axis, *positions[shared:])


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
        require(real.before == padded.before)
        if is_padded(layout[axis]) and (real.after or is_rounded):
            require(layer.op != "AVERAGE_POOL_2D")  # It counts the values under its window.
            twins.mask(0, axis, "lowest" if layer.op == "MAX_POOL_2D" else "zero")
    return (layout[0], *map(twins.output_extent, (1, 2, 3)))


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
            twins.factor = padded / real
    return tuple(each for axis, each in enumerate(layout) if axis not in axes)
