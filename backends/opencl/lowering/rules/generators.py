"""Operators that make a tensor from a few numbers or from a shape."""

from armnn_cli.backends.opencl.ir.expr import Expr, apply, cast, const, select
from armnn_cli.backends.opencl.lowering.builder import Builder, Position
from armnn_cli.backends.opencl.lowering.numerics.numbers import INTEGERS, require_one_dtype, unchanged
from armnn_cli.backends.opencl.lowering.registry import rule
from armnn_cli.backends.opencl.lowering.rules.padding import read_or
from armnn_cli.backends.opencl.lowering.storage import value_type
from armnn_cli.backends.reference.number_types import require_type
from armnn_cli.network import Layer
from armnn_cli.network.indexing import option_axis


@rule("FILL")
def fill(layer: Layer, build: Builder) -> None:
    build.elementwise(layer.output, unchanged, layer.inputs[1])


@rule("ZEROS_LIKE")
def zeros_like(layer: Layer, build: Builder) -> None:
    build.elementwise(layer.output, lambda: const(0, value_type(layer.output.dtype)))


@rule("BROADCAST_ARGS")
def broadcast_args(layer: Layer, build: Builder) -> None:
    require_type([*layer.inputs, layer.output], INTEGERS)
    (rank,) = layer.output.shape
    one = const(1, value_type(layer.output.dtype))

    def sizes(axis: Expr) -> list[Expr]:
        return [read_or(build, shape, [axis - (rank - shape.size)], one) for shape in layer.inputs]

    def size(at: Position) -> Expr:
        left, right = sizes(at[0])
        return select(apply("equal", left, 1), right, left)

    def clash(axis: Expr) -> Expr:
        left, right = sizes(axis)
        return apply("not_equal", left, right) & apply("not_equal", left, 1) & apply("not_equal", right, 1)

    build.check(rank, clash, "the shapes do not broadcast")
    build.compute(layer.output, size)


@rule("ONE_HOT")
def one_hot(layer: Layer, build: Builder) -> None:
    indices, _, on, off = layer.inputs
    require_type([indices], INTEGERS)
    require_one_dtype(on, off)
    axis = option_axis(layer, added=1)

    def value(at: Position) -> Expr:
        index = build.read(indices, [*at[:axis], *at[axis + 1 :]])
        is_hot = apply("equal", index, cast(at[axis], index.type))
        return select(is_hot, build.element(on, 0), build.element(off, 0))

    build.compute(layer.output, value)


@rule("MATRIX_DIAG", "MATRIX_SET_DIAG")
def matrix_diag(layer: Layer, build: Builder) -> None:
    diagonal = layer.inputs[-1]
    require_one_dtype(*layer.inputs)

    def value(at: Position) -> Expr:
        *batch, row, column = at
        on_diagonal = build.read(diagonal, (*batch, apply("min", row, diagonal.shape[-1] - 1)))
        others = build.read(layer.inputs[0], at) if layer.op == "MATRIX_SET_DIAG" else 0
        return select(apply("equal", row, column), on_diagonal, others)

    build.compute(layer.output, value)
