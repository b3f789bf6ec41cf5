"""Choices, conversions and loads."""

from armnn_cli.backends.opencl.ir.expr.buffer import Buffer, Type
from armnn_cli.backends.opencl.ir.expr.core import FALSE, TRUE, Expr, Operand, apply, const, intern
from armnn_cli.network.quantization.layers import GREATEST_FLOAT


def select(condition: Expr, then: Operand, otherwise: Operand) -> Expr:
    """Both sides are computed, so neither may load out of bounds."""
    type = next((side.type for side in (then, otherwise) if isinstance(side, Expr)), None)
    then, otherwise = const(then, type), const(otherwise, type)
    if condition.op == "const" or then is otherwise:
        return otherwise if condition is FALSE else then
    if then.op == "select" and then.args[0] is condition:
        then = then.args[1]
    if then.op == "load" and then.args[1] is condition and otherwise is const(0, then.type):
        return then
    return intern("select", (condition, then, otherwise), then.type)


def cast(value: Expr, type: Type) -> Expr:
    """As C converts: toward zero from floating point, which must be in range."""
    if value.type == type:
        return value
    if type == "bool" and value.op == "select" and value.args[1:] == (const(1), const(0)):
        return value.args[0]
    if value.op == "const" and value.type in ("bool", "int") and type != "bool":
        return const(value.value, type)
    if type == "bool":
        return apply("not_equal", value, 0)
    if value.type == "bool":
        return select(value, const(1, type), const(0, type))
    return intern("cast", (value,), type)


def bitcast(value: Expr, type: Type) -> Expr:
    return intern("bitcast", (value,), type)


def clamp(value: Expr, low: Operand, high: Operand) -> Expr:
    return apply("min", apply("max", value, low), high)


def load(buffer: Buffer, index: Operand, guard: Expr = TRUE) -> Expr:
    """An element, or zero where `guard` is false. Wherever it is true, the index must be in bounds."""
    if guard is FALSE:
        return const(0, buffer.type)
    return intern("load", (const(index), guard), buffer.type, buffer)


def unsaturated(node: Expr) -> Expr:
    """What the node clamps to the finite floats, as most layers do to their result, or else the node."""
    inner = node
    for op, limit in (("min", GREATEST_FLOAT), ("max", -GREATEST_FLOAT)):
        if inner.op != op or inner.args[1] is not const(limit):
            return node
        inner = inner.args[0]
    return inner
