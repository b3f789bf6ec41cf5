"""FULLY_CONNECTED and BATCH_MATMUL."""

import math
from collections.abc import Callable

import numpy as np

from armnn_cli.backends.opencl.ir.expr import Expr, cast
from armnn_cli.backends.opencl.ir.indexing import broadcast_index, flatten, unflatten
from armnn_cli.backends.opencl.ir.stages import Store
from armnn_cli.backends.opencl.lowering.builder import Builder, looked_up
from armnn_cli.backends.opencl.lowering.numerics.contraction import (
    ContractionArithmetic,
    LayerOperands,
    contraction,
)
from armnn_cli.backends.opencl.lowering.numerics.products import (
    ONE_PIXEL,
    FilterPass,
    convolve,
    filling,
    multiply,
)
from armnn_cli.backends.opencl.lowering.registry import rule
from armnn_cli.backends.opencl.lowering.rules.layout import transposed
from armnn_cli.errors import UnsupportedError
from armnn_cli.network import Layer, Shape, Tensor


@rule("FULLY_CONNECTED")
def fully_connected(layer: Layer, build: Builder) -> None:
    if layer.options.get("weights_format", "DEFAULT") != "DEFAULT":
        raise UnsupportedError("no kernel for shuffled weights")
    source, weights = layer.inputs[:2]
    rows = source.size // weights.shape[1]
    dense(build, contraction(build, LayerOperands(source, weights, layer.optional(2), 0, rows)), layer.output)


def dense(build: Builder, form: ContractionArithmetic, output: Tensor) -> None:
    """Rows of values times weights of [units, depth]."""
    units, depth = form.weights.shape
    rows = form.source.size // depth
    if form.weights.data is not None:
        _by_constant(build, form, output, lambda values: values)
    else:
        left = build.reshaped(form.source, (rows, depth))
        _by_computed(build, form, left, _matrix_transpose(build, form.weights), output, (rows, units))


@rule("BATCH_MATMUL")
def batch_matmul(layer: Layer, build: Builder) -> None:
    left, right = layer.inputs
    is_transposed = layer.options["adj_y"]
    if layer.options["adj_x"]:
        left = _matrix_transpose(build, left)
    rows = math.prod(left.shape[:-1])
    form = contraction(build, LayerOperands(left, right, None, -2 if is_transposed else -1, rows))
    if right.data is not None and math.prod(right.shape[:-2]) == 1:
        _by_constant(build, form, layer.output, lambda values: values if is_transposed else values.mT)
    else:
        right = _matrix_transpose(build, form.weights) if is_transposed else form.weights
        _by_computed(build, form, form.source, right, layer.output, layer.output.shape)


def _matrix_transpose(build: Builder, matrices: Tensor) -> Tensor:
    rank = len(matrices.shape)
    return transposed(build, matrices, (*range(rank - 2), rank - 1, rank - 2))


def _by_constant(
    build: Builder, form: ContractionArithmetic, output: Tensor, by_unit: Callable[[np.ndarray], np.ndarray]
) -> None:
    units = len(form.initial)
    rows = output.size // units

    def arrange(values: np.ndarray, _: int) -> np.ndarray:
        return by_unit(values).reshape(units, 1, 1, -1)

    epilogue = filling(build, form, output, rows)
    convolve(build, form, FilterPass(form.source, rows, ONE_PIXEL, ONE_PIXEL, arrange, epilogue))


def _by_computed(
    build: Builder, form: ContractionArithmetic, left: Tensor, right: Tensor, output: Tensor, shape: Shape
) -> None:
    """[..., rows, depth] times [..., depth, columns], with the leading axes broadcast to those of `shape`."""
    *batches, rows, columns = shape
    depth = left.shape[-1]

    def sample(batch: Expr, row: Expr) -> Expr:
        return broadcast_index((*unflatten(batch, batches), row), left.shape[:-1])

    def left_value(batch: Expr, row: Expr, inner: Expr) -> Expr:
        return form.source_value(build, left, sample(batch, row) * depth + inner)

    def right_value(batch: Expr, inner: Expr, column: Expr) -> Expr:
        return build.read(right, (*unflatten(batch, batches), inner, column))

    def epilogue(total: Expr, batch: Expr, row: Expr, column: Expr) -> Store:
        total = total + cast(looked_up(form.initial, column, form.initial.dtype), total.type)
        index = flatten((batch, row, column), (batch.extent, rows, columns))
        return build.store(output, index, form.finish(total, sample(batch, row), column))

    multiply(build, form, (math.prod(batches), rows, depth, columns), left_value, right_value, epilogue)
