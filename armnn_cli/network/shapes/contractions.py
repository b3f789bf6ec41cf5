"""Matrix products and reductions."""

from armnn_cli.network.graph import Layer
from armnn_cli.network.indexing import operand_axes, operand_axis
from armnn_cli.network.operands import (
    require,
    require_min_rank,
    require_rank,
    require_size,
)
from armnn_cli.network.shapes.elementwise import broadcast
from armnn_cli.network.shapes.registry import rule
from armnn_cli.network.tensor import Shape


@rule("FULLY_CONNECTED", inputs=2, optional=1)
def fully_connected(layer: Layer) -> Shape:
    source, weights = layer.inputs[:2]
    units, depth = require_rank(layer, weights, 2)
    require(layer, weights, depth > 0, "holds no weights")
    require_size(layer, layer.optional(2), units)
    if layer.options.get("keep_num_dims"):
        require(layer, source, source.shape[-1:] == (depth,), f"must end in the weights' depth of {depth}")
        return (*source.shape[:-1], units)
    require(layer, source, source.size % depth == 0, f"does not divide into rows of {depth}")
    return (source.size // depth, units)


@rule("BATCH_MATMUL", inputs=2)
def batch_matmul(layer: Layer) -> Shape:
    left, right = (require_min_rank(layer, tensor, 2) for tensor in layer.inputs)
    rows, left_depth = left[:-3:-1] if layer.options["adj_x"] else left[-2:]
    right_depth, columns = right[:-3:-1] if layer.options["adj_y"] else right[-2:]
    require(layer, layer.inputs[1], left_depth == right_depth, f"does not fit rows of {left_depth} values")
    return (*broadcast(layer, layer.inputs[1], right[:-2], left[:-2]), rows, columns)


@rule("MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ANY", "REDUCE_ALL", inputs=2)
def reduction(layer: Layer) -> Shape:
    axes = operand_axes(layer)
    shape = layer.inputs[0].shape
    if layer.options["keep_dims"]:
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


@rule("ARG_MAX", "ARG_MIN", inputs=2)
def arg_extreme(layer: Layer) -> Shape:
    axis = operand_axis(layer)
    shape = layer.inputs[0].shape
    require(layer, layer.inputs[0], shape[axis] > 0, f"has no values along axis {axis}")
    return shape[:axis] + shape[axis + 1 :]


@rule("CUMSUM", inputs=2)
def cumulative_sum(layer: Layer) -> Shape:
    operand_axis(layer)
    return layer.inputs[0].shape
