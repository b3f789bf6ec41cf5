"""Operators that make a tensor from a few numbers or from a shape."""

import numpy as np

from armnn_cli.network.graph import Layer
from armnn_cli.network.indexing import option_axis
from armnn_cli.network.operands import (
    constant,
    require,
    require_integers,
    require_min_rank,
    require_rank,
    require_shape,
    require_size,
    sizes,
)
from armnn_cli.network.shapes.layout import inserted
from armnn_cli.network.shapes.registry import rule
from armnn_cli.network.tensor import Shape


@rule("SHAPE")
def shape_of(layer: Layer) -> Shape:
    return (len(layer.inputs[0].shape),)


@rule("RANK")
def rank_of(layer: Layer) -> Shape:
    return ()


@rule("BROADCAST_ARGS", inputs=2)
def broadcast_args(layer: Layer) -> Shape:
    return max(require_rank(layer, tensor, 1) for tensor in layer.inputs)


@rule("FILL", inputs=2)
def fill(layer: Layer) -> Shape:
    require_size(layer, layer.inputs[1], 1)
    return sizes(layer, 0)


@rule("RANGE", inputs=3)
def number_range(layer: Layer) -> Shape:
    for tensor in layer.inputs:
        require_size(layer, tensor, 1)
        require(layer, tensor, tensor.dtype.kind in "if", "must hold a signed number")
    start, limit, step = (constant(tensor).ravel()[0] for tensor in layer.inputs)
    advances = step != 0 and (start <= limit if step > 0 else start >= limit)
    require(layer, layer.inputs[2], advances, f"does not lead from {start} to {limit} in steps of {step}")
    if layer.output.dtype.kind == "i" and all(tensor.dtype.kind == "i" for tensor in layer.inputs):
        return (-((int(start) - int(limit)) // int(step)),)
    # The division is in the operands' own precision, as in LiteRT.
    with np.errstate(all="ignore"):
        count = np.ceil((limit - start) / step)
    require(layer, layer.inputs[1], np.isfinite(count), "gives a range without an end")
    return (int(count),)


@rule("ONE_HOT", inputs=4)
def one_hot(layer: Layer) -> Shape:
    indices, _, on, off = layer.inputs
    require_integers(layer, indices)
    require_size(layer, on, 1)
    require_size(layer, off, 1)
    return inserted(indices.shape, option_axis(layer, added=1), sizes(layer, 1, 1)[0])


@rule("MATRIX_DIAG")
def matrix_diag(layer: Layer) -> Shape:
    shape = require_min_rank(layer, layer.inputs[0], 1)
    return (*shape, shape[-1])


@rule("MATRIX_SET_DIAG", inputs=2)
def matrix_set_diag(layer: Layer) -> Shape:
    shape = require_min_rank(layer, layer.inputs[0], 2)
    require_shape(layer, layer.inputs[1], (*shape[:-2], min(shape[-2:])))
    return shape


@rule("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL")
def random_values(layer: Layer) -> Shape:
    return sizes(layer, 0)


@rule("MULTINOMIAL", inputs=2)
def multinomial(layer: Layer) -> Shape:
    batch, classes = require_rank(layer, layer.inputs[0], 2)
    require(layer, layer.inputs[0], classes > 0, "has no classes to draw from")
    return (batch, *sizes(layer, 1, 1))
