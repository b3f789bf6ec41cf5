"""Operators whose output has the shape of their input, or of their inputs broadcast together."""

from itertools import zip_longest

from armnn_cli.network.graph import Layer
from armnn_cli.network.operands import misfit, require, require_min_rank, require_rank, require_shape
from armnn_cli.network.shapes.registry import ANY_NUMBER, rule
from armnn_cli.network.tensor import Shape, Tensor

UNARY = """
    ABS BUCKETIZE CAST CEIL COMPLEX_ABS COS DENSIFY DEQUANTIZE ELU EXP FAKE_QUANT FLOOR GELU HARD_SWISH IMAG
    LEAKY_RELU LOG LOGICAL_NOT LOGISTIC NEG QUANTIZE REAL RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND RSQRT SIGN
    SIN SQRT SQUARE TANH ZEROS_LIKE
"""
BINARY = """
    ADD ATAN2 BITWISE_XOR DIV EQUAL FLOOR_DIV FLOOR_MOD GREATER GREATER_EQUAL LESS LESS_EQUAL LOGICAL_AND
    LOGICAL_OR MAXIMUM MINIMUM MUL NOT_EQUAL POW PRELU RIGHT_SHIFT SQUARED_DIFFERENCE SUB
"""


def broadcast(layer: Layer, tensor: Tensor, shape: Shape, other: Shape) -> Shape:
    """Two shapes broadcast together. A misfit is laid at the door of `tensor`."""
    pairs = list(zip_longest(shape[::-1], other[::-1], fillvalue=1))[::-1]
    if any(left != right and 1 not in (left, right) for left, right in pairs):
        raise misfit(layer, tensor, f"does not broadcast: {list(shape)} against {list(other)}")
    return tuple(right if left == 1 else left for left, right in pairs)


@rule(*UNARY.split())
def unchanged(layer: Layer) -> Shape:
    return layer.inputs[0].shape


@rule("SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION")
def along_last_axis(layer: Layer) -> Shape:
    return require_min_rank(layer, layer.inputs[0], 1)


@rule("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(layer: Layer) -> Shape:
    require(layer, layer.inputs[0], layer.options["radius"] >= 0, "is normalized over a negative radius")
    return require_rank(layer, layer.inputs[0], 4)


@rule(*BINARY.split(), inputs=2)
@rule("SELECT_V2", inputs=3)
def broadcast_together(layer: Layer) -> Shape:
    shape = layer.inputs[0].shape
    for tensor in layer.inputs[1:]:
        shape = broadcast(layer, tensor, tensor.shape, shape)
    return shape


@rule("ADD_N", optional=ANY_NUMBER)
def all_alike(layer: Layer) -> Shape:
    for tensor in layer.inputs[1:]:
        require_shape(layer, tensor, layer.inputs[0].shape)
    return layer.inputs[0].shape


@rule("SELECT", inputs=3)
def select(layer: Layer) -> Shape:
    """The condition is one for all values, one for each row, or one for each value."""
    condition, chosen, other = layer.inputs
    if all(tensor.size == 1 for tensor in layer.inputs):
        return chosen.shape
    require_shape(layer, other, chosen.shape)
    fits = condition.shape in ((), chosen.shape[:1], chosen.shape)
    require(layer, condition, fits, f"does not select from {chosen.describe()}")
    return chosen.shape


@rule("BITCAST")
def bitcast(layer: Layer) -> Shape:
    source = layer.inputs[0]
    old, new = source.dtype.itemsize, layer.output.dtype.itemsize
    if old == new:
        return source.shape
    if old > new:
        return (*source.shape, old // new)
    require(layer, source, source.shape[-1:] == (new // old,), f"must end in a dimension of {new // old}")
    return source.shape[:-1]
