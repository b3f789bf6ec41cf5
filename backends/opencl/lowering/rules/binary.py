"""Elementwise arithmetic, comparisons and logic of two inputs, with broadcasting."""

import operator
from collections.abc import Callable, Collection
from functools import partial, reduce

import numpy as np

from armnn_cli.backends.opencl.ir.expr import Expr, apply, cast, clamp, const, select
from armnn_cli.backends.opencl.lowering.builder import Builder
from armnn_cli.backends.opencl.lowering.numerics import quantized_binary
from armnn_cli.backends.opencl.lowering.numerics.numbers import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    fused_activation,
    product,
    raised,
)
from armnn_cli.backends.opencl.lowering.registry import rule
from armnn_cli.backends.opencl.lowering.storage import value_type
from armnn_cli.backends.reference.number_types import BOOL, QUANTIZED, is_quantized, require_type
from armnn_cli.network import Layer, Tensor

Binary = Callable[[Expr, Expr], Expr]

_ADDED_AT_ONCE = 32


def _quotient(a: Expr, b: Expr) -> Expr:
    if a.type == "float" or (b.op == "const" and b.value not in (0, -1)):
        return a / b
    # A processor traps on a division by zero, and on that of the lowest integer by -1.
    negates = apply("equal", b, -1)
    return select(negates, -a, a / select(negates | apply("equal", b, 0), 1, b))


def _floor_parts(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """The remainder that has the sign of `a`, and whether rounding down differs from cutting."""
    rest = apply("fmod", a, b) if a.type == "float" else a - _quotient(a, b) * b
    return rest, apply("not_equal", rest, 0) & ((rest < 0) ^ (b < 0))


def _floor_divide(a: Expr, b: Expr) -> Expr:
    rest, is_below = _floor_parts(a, b)
    if a.type != "float":
        return _quotient(a, b) - cast(is_below, a.type)
    # LiteRT divides in float64, which tells a quotient just under a whole number from that number.
    quotient = a / b
    whole = apply("floor", quotient)
    just_under = apply("fabs", select(is_below, rest + b, rest)) > apply("fabs", b) * 0.5
    is_whole = apply("equal", whole, quotient) & (apply("fabs", whole) < 2.0**23)
    return select(is_whole & just_under, whole - 1.0, whole)


def _floor_mod(a: Expr, b: Expr) -> Expr:
    rest, is_below = _floor_parts(a, b)
    return select(is_below, rest + b, rest)


def _power(base: Expr, exponent: Expr) -> Expr:
    if base.type == "float":
        return raised(base, exponent)
    # By squaring, with one step for each bit that the exponent can have.
    result = const(1, base.type)
    for bit in range(exponent.high.bit_length() if base.type == "int" else 63):
        result = result * select(cast((exponent >> bit) & 1, "bool"), base, 1)
        base = base * base
    return result


def _squared_difference(a: Expr, b: Expr) -> Expr:
    return product(a - b, a - b)


ARITHMETIC: dict[str, tuple[Binary, Collection[str]]] = {
    "ADD": (operator.add, (*NUMBERS, "float64")),
    "ATAN2": (partial(apply, "atan2"), FLOATS),
    "BITWISE_XOR": (operator.xor, (*INTEGERS, "uint32", "uint64")),
    "DIV": (_quotient, NUMBERS),
    "FLOOR_DIV": (_floor_divide, NUMBERS),
    "FLOOR_MOD": (_floor_mod, NUMBERS),
    "LOGICAL_AND": (operator.and_, BOOL),
    "LOGICAL_OR": (operator.or_, BOOL),
    "MAXIMUM": (partial(apply, "max"), (*NUMBERS, *QUANTIZED)),
    "MINIMUM": (partial(apply, "min"), (*NUMBERS, *QUANTIZED)),
    "MUL": (product, (*NUMBERS, "float64")),
    "POW": (_power, (*FLOATS, "int32")),
    "PRELU": (lambda x, slope: select(x >= 0, x, x * slope), FLOATS),
    "SQUARED_DIFFERENCE": (_squared_difference, NUMBERS),
    "SUB": (operator.sub, (*NUMBERS, "float64")),
}
COMPARISONS: dict[str, Binary] = {
    "EQUAL": partial(apply, "equal"),
    "GREATER": operator.gt,
    "GREATER_EQUAL": operator.ge,
    "LESS": operator.lt,
    "LESS_EQUAL": operator.le,
    "NOT_EQUAL": partial(apply, "not_equal"),
}


@rule(*ARITHMETIC)
def arithmetic(layer: Layer, build: Builder) -> None:
    first, second = layer.inputs
    if is_quantized(first) and layer.op in quantized_binary.FUNCTIONS:
        function = quantized_binary.function(layer, build.options.rounding, build.abilities)
        build.defer(partial(build.elementwise, layer.output, function, first, second))
    else:
        function, types = ARITHMETIC[layer.op]
        require_type([first, second, layer.output], types)
        build.elementwise(layer.output, lambda a, b: fused_activation(layer, function(a, b)), first, second)
    if second.dtype.kind in "iu":
        _check_second_operand(layer, build, second)


def _check_second_operand(layer: Layer, build: Builder, operand: Tensor) -> None:
    if layer.op in ("DIV", "FLOOR_DIV", "FLOOR_MOD"):
        zero = operand.zero_point if is_quantized(operand) else 0
        if operand.data is None or (operand.data == zero).any():
            problem = f"integer division by zero in {operand.name!r}"
            build.check(operand.size, lambda at: apply("equal", build.element(operand, at), zero), problem)
    elif layer.op == "POW":
        problem = f"negative integer exponent in {operand.name!r}"
        build.check(operand.size, lambda at: build.element(operand, at) < 0, problem)


@rule("RIGHT_SHIFT")
def shift_right(layer: Layer, build: Builder) -> None:
    require_type([*layer.inputs, layer.output], INTEGERS)
    most = 8 * layer.output.dtype.itemsize - 1
    build.elementwise(layer.output, lambda a, places: a >> clamp(places, 0, most), *layer.inputs)


@rule("ADD_N")
def add_all(layer: Layer, build: Builder) -> None:
    require_type([*layer.inputs, layer.output], NUMBERS)
    output, parts = layer.output, list(layer.inputs)
    wide = np.float32 if value_type(output.dtype) == "float" else output.dtype
    while parts:
        taken, parts = parts[:_ADDED_AT_ONCE], parts[_ADDED_AT_ONCE:]
        total = build.temporary(output.shape, wide) if parts else output
        build.elementwise(
            total, lambda *values: fused_activation(layer, reduce(operator.add, values)), *taken
        )
        parts = [total, *parts] if parts else []


@rule(*COMPARISONS)
def comparison(layer: Layer, build: Builder) -> None:
    has_no_order = layer.op in ("EQUAL", "NOT_EQUAL")
    require_type(layer.inputs, (*NUMBERS, *QUANTIZED, "float64", *(BOOL if has_no_order else ())))
    compare = COMPARISONS[layer.op]
    if is_quantized(layer.inputs[0]):
        compare = quantized_binary.on_one_scale(layer, compare)
    build.elementwise(layer.output, compare, *layer.inputs)
