"""The layers that can work with their axes in any order, and what each becomes in another order."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from armnn_cli.network import Layer, indexing
from armnn_cli.network.shapes.elementwise import BINARY, UNARY
from armnn_cli.optimizer.editor import has_one_scale, index_constant, is_static
from armnn_cli.optimizer.passes.layout import Order, permuted

ELEMENTWISE = frozenset({*UNARY.split(), *BINARY.split(), "ADD_N", "SELECT_V2"})
PADS = frozenset({"MIRROR_PAD", "PAD", "PADV2"})
# A quantized REDUCE_PROD rounds after each factor, so it depends on their order.
REDUCTIONS = frozenset({"MEAN", "REDUCE_ALL", "REDUCE_ANY", "REDUCE_MAX", "REDUCE_MIN", "SUM"})
SLICES = frozenset({"SLICE", "STRIDED_SLICE"})
OPS = ELEMENTWISE | PADS | REDUCTIONS | SLICES | {"CONCATENATION", "SPLIT", "SPLIT_V", "TILE"}


def works_in_any_layout(layer: Layer | None) -> bool:
    if layer is None or layer.op not in OPS or not is_static(layer):
        return False
    data = data_positions(layer)
    settings = [tensor for position, tensor in enumerate(layer.inputs) if position not in data]
    if layer.op == "STRIDED_SLICE" and (layer.options["new_axis_mask"] or layer.options["shrink_axis_mask"]):
        return False
    return all(tensor.data is not None for tensor in settings) and all(
        has_one_scale(tensor) and tensor.size for tensor in (*layer.given_inputs, *layer.outputs)
    )


def data_positions(layer: Layer) -> Sequence[int]:
    """Which inputs have the layout. The others are settings, such as axes."""
    if layer.op in ELEMENTWISE or layer.op == "CONCATENATION":
        return range(len(layer.inputs))
    return [1 if layer.op == "SPLIT" else 0]


def in_layout(layer: Layer, layout: Order) -> Layer:
    """A copy with the settings and new outputs for transposed data. A reduction keeps its axes, at size 1."""
    copy = replace(layer, inputs=list(layer.inputs), options=dict(layer.options))
    shapes = [tensor.shape for tensor in layer.outputs]
    if layer.op in PADS:
        copy.inputs[1] = index_constant(np.take(indexing.paddings(layer), layout, 0))
    elif layer.op in REDUCTIONS:
        axes = indexing.operand_axes(layer)
        shapes = [tuple(1 if axis in axes else size for axis, size in enumerate(layer.inputs[0].shape))]
        copy.inputs[1] = index_constant(sorted(map(layout.index, axes)))
        copy.options["keep_dims"] = True
    elif layer.op in SLICES:
        _slice_in_layout(copy, [indexing.slice_ranges(layer)[axis] for axis in layout])
    elif layer.op == "CONCATENATION":
        copy.options["axis"] = layout.index(indexing.option_axis(layer))
    elif layer.op in ("SPLIT", "SPLIT_V"):
        axis, _ = indexing.split_sizes(layer)
        copy.inputs[0 if layer.op == "SPLIT" else 2] = index_constant([layout.index(axis)])
    elif layer.op == "TILE":
        repeats = np.floor_divide(layer.output.shape, layer.inputs[0].shape)
        copy.inputs[1] = index_constant(repeats.take(layout))
    copy.outputs = [
        replace(tensor, shape=permuted(shape, layout), signature=None)
        for tensor, shape in zip(layer.outputs, shapes, strict=True)
    ]
    return copy


def _slice_in_layout(layer: Layer, ranges: Sequence[range]) -> None:
    starts = [axis.start for axis in ranges]
    if layer.op == "SLICE":
        layer.inputs[1:] = map(index_constant, (starts, [len(axis) for axis in ranges]))
        return
    stops, steps = [axis.stop for axis in ranges], [axis.step for axis in ranges]
    layer.inputs[1:] = map(index_constant, (starts, stops, steps))
    # A range that runs down to position 0 stops at -1, which only the mask can say.
    to_the_end = sum(1 << position for position, stop in enumerate(stops) if stop < 0)
    layer.options |= {"begin_mask": 0, "end_mask": to_the_end, "ellipsis_mask": 0, "offset": False}
