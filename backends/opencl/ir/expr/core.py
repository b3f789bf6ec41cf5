"""Nodes and their arithmetic, which simplifies as it builds."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterable
from functools import cache
from operator import attrgetter
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from armnn_cli.backends.opencl.ir.expr.bounds import bounds, terms
from armnn_cli.backends.opencl.ir.expr.buffer import INT_MAX, INT_MIN, Type
from armnn_cli.backends.opencl.ir.expr.operations import OPERATIONS

_NO_VARIABLES: frozenset[Expr] = frozenset()
_ORDER = attrgetter("order")


class Expr:
    """A node. Make nodes with the functions below, and with Python's operators."""

    __slots__ = (
        "__weakref__",
        "args",
        "depth",
        "form",
        "free",
        "high",
        "low",
        "op",
        "order",
        "type",
        "value",
        "width",
    )

    def __init__(self, op: str, args: tuple[Expr, ...], type: Type, value: Any = None) -> None:
        self.op, self.args, self.type, self.value = op, args, type, value
        free, width, depth = _NO_VARIABLES, 1, 0
        for arg in args:
            free = arg.free if free <= arg.free else free | arg.free
            width = arg.width if arg.width > width else width
            depth = arg.depth + 1 if arg.depth >= depth else depth
        self.free: frozenset[Expr] = free
        self.width: int = width
        self.depth: int = depth
        self.low, self.high = INT_MIN, INT_MAX
        # Sorts terms alike in every process, so that the same model gives the same, cacheable, source.
        self.order: int = hash((_code(op), *[arg.order for arg in args]))
        # The same without regard to numbers or names, for nodes that are written in the same way.
        self.form: int = hash((_code(op), sum(arg.form for arg in args)))

    @property
    def extent(self) -> int:
        """How many values a variable takes."""
        return self.high + 1

    # Most arithmetic is on indices, with plain numbers. That goes straight to the linear form.

    def __add__(self, other: Operand) -> Expr:
        if type(other) is int and self.type == "int":
            return linear([(self, 1)], other)
        return apply("add", self, other)

    def __sub__(self, other: Operand) -> Expr:
        if type(other) is int and self.type == "int":
            return linear([(self, 1)], -other)
        return apply("sub", self, other)

    def __rsub__(self, other: Operand) -> Expr:
        return apply("sub", other, self)

    def __mul__(self, other: Operand) -> Expr:
        if type(other) is int and self.type == "int":
            return linear([(self, other)])
        return apply("mul", self, other)

    def __truediv__(self, other: Operand) -> Expr:
        return apply("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Expr:
        return apply("divide", other, self)

    def __floordiv__(self, divisor: int) -> Expr:
        return _floor_divide(self, divisor)

    def __mod__(self, divisor: int) -> Expr:
        rest = self - self // divisor * divisor
        rest.low, rest.high = max(rest.low, 0), min(rest.high, divisor - 1)
        return rest

    def __neg__(self) -> Expr:
        return self * -1

    def __lshift__(self, other: Operand) -> Expr:
        return apply("shift_left", self, other)

    def __rshift__(self, other: Operand) -> Expr:
        return apply("shift_right", self, other)

    def __and__(self, other: Operand) -> Expr:
        return apply("and", self, other)

    def __or__(self, other: Operand) -> Expr:
        return apply("or", self, other)

    def __xor__(self, other: Operand) -> Expr:
        return apply("xor", self, other)

    def __lt__(self, other: Operand) -> Expr:
        return apply("less", self, other)

    def __le__(self, other: Operand) -> Expr:
        return apply("less_equal", self, other)

    def __gt__(self, other: Operand) -> Expr:
        return apply("less", other, self)

    def __ge__(self, other: Operand) -> Expr:
        return apply("less_equal", other, self)

    __radd__ = __add__
    __rmul__ = __mul__


Operand = Expr | int | float
_nodes: WeakValueDictionary[tuple[Any, ...], Expr] = WeakValueDictionary()


@cache
def _code(text: str) -> int:
    return zlib.crc32(text.encode())


def intern(op: str, args: tuple[Expr, ...], type: Type, value: Any = None) -> Expr:
    """The one node with these parts, unsimplified."""
    key = (op, args, type, repr(value) if op == "const" else value)
    node = _nodes.get(key)
    if node is None:
        node = Expr(op, args, type, value)
        if op in ("const", "linear", "floor_divide"):
            node.order = hash((node.order, _code(repr(value))))
        if op == "reduce":
            node.free = args[0].free.difference(args[1:])
            node.width = max([variable.width for variable in node.free], default=1)
        if type == "int":
            low, high = bounds(node)
            if low >= INT_MIN and high <= INT_MAX:
                node.low, node.high = low, high
        node = _nodes.setdefault(key, node)
    return node


def const(value: Operand, type: Type | None = None) -> Expr:
    """A number as an expression; an expression passes through."""
    if isinstance(value, Expr):
        return value
    type = type or ("int" if isinstance(value, int | np.integer) else "float")
    return intern("const", (), type, float(value) if type in ("float", "double") else int(value))


TRUE, FALSE = const(1, "bool"), const(0, "bool")


def variable(name: str, extent: int | None = None, type: Type = "int", width: int = 1) -> Expr:
    """A new unknown: a coordinate in `range(extent)`, or any value, or a vector of values."""
    node = Expr("variable", (), type, name)
    node.free = frozenset({node})
    node.order = hash((_code(name), extent or 0))
    if extent is not None:
        node.low, node.high = 0, extent - 1
    node.width = width
    return node


def bounded(name: str, low: int, high: int) -> Expr:
    """A new `int` unknown, such as an accumulator, whose values are known to lie in that range."""
    node = variable(name)
    if INT_MIN <= low < high <= INT_MAX:
        node.low, node.high = low, high
    return node


def lanes(width: int) -> Expr:
    """The vector (0, 1, ..., width - 1). Whatever depends on it is computed for all lanes at once."""
    if width == 1:
        return const(0)
    node = variable("lane", width, width=width)
    node.op = "lanes"
    return node


def linear(parts: Iterable[tuple[Expr, int]], offset: int = 0) -> Expr:
    """`offset` plus the sum of each part times its factor."""
    factors: dict[Expr, int] = {}
    for part, scale in parts:
        if part.op == "linear":  # Its terms are neither constants nor sums.
            offset += part.value[1] * scale
            for term, factor in zip(part.args, part.value[0], strict=False):
                factors[term] = factors.get(term, 0) + factor * scale
        elif part.op == "const":
            offset += part.value * scale
        elif part.low == part.high:
            offset += part.low * scale
        else:
            factors[part] = factors.get(part, 0) + scale
    kept = sorted([term for term, factor in factors.items() if factor % 2**32], key=_ORDER)
    if not kept:
        return const(_wrap(offset))
    if len(kept) == 1 and factors[kept[0]] == 1 and offset == 0:
        return kept[0]
    return intern(
        "linear", tuple(kept), "int", (tuple([_wrap(factors[term]) for term in kept]), _wrap(offset))
    )


def _wrap(number: int) -> int:
    return (number - INT_MIN) % 2**32 + INT_MIN


def _split(index: Expr, divisor: int) -> tuple[Expr, Expr]:
    """`whole` and `rest`, with index = whole * divisor + rest, taking every term that divides."""
    factors, offset = terms(index)
    whole = linear([(t, k // divisor) for t, k in factors.items() if k % divisor == 0], offset // divisor)
    return whole, linear([(t, k) for t, k in factors.items() if k % divisor], offset % divisor)


def _floor_divide(index: Expr, divisor: int) -> Expr:
    """For coordinates, whose arithmetic never overflows; data is divided with `divide`."""
    if divisor == 1:
        return index
    whole, rest = _split(index, divisor)
    if rest.low // divisor == rest.high // divisor:
        return whole + rest.low // divisor
    if rest.op == "floor_divide":
        return whole + rest.args[0] // (rest.value * divisor)
    for common in sorted({math.gcd(k, divisor) for k in terms(rest)[0].values()} - {1}, reverse=True):
        coarse, fine = _split(rest, common)
        if fine.low >= 0 and fine.high < common:
            return whole + coarse // (divisor // common)
    return whole + intern("floor_divide", (rest,), "int", divisor)


def apply(op: str, *operands: Operand) -> Expr:
    """One of `OPERATIONS`. Numbers take the type of the expressions."""
    types = {operand.type for operand in operands if isinstance(operand, Expr)}
    type = next(iter(types), None)
    args = tuple([operand if isinstance(operand, Expr) else const(operand, type) for operand in operands])
    if len(types or {arg.type for arg in args}) > 1:
        raise TypeError(f"{op} of {[arg.type for arg in args]}")
    simpler = _simplify(op, *args) if len(args) == 2 else None
    return simpler or intern(op, args, "bool" if OPERATIONS[op].compares else args[0].type)


def _simplify(op: str, left: Expr, right: Expr) -> Expr | None:
    if left.type == "bool" and op in ("and", "or"):
        neutral, decisive = (TRUE, FALSE) if op == "and" else (FALSE, TRUE)
        if decisive in (left, right):
            return decisive
        return right if left in (neutral, right) else left if right is neutral else None
    if left.type != "int":
        neutral_value = {"add": 0, "sub": 0, "mul": 1, "divide": 1}.get(op)
        return left if right.op == "const" and right.value == neutral_value else None
    match op:
        case "add" | "sub":
            return linear([(left, 1), (right, 1 if op == "add" else -1)])
        case "mul" if "const" in (left.op, right.op):
            return linear([(right, left.value) if left.op == "const" else (left, right.value)])
        case "shift_left" | "shift_right" if right is const(0):
            return left
        case "min" | "max" if left.high <= right.low or right.high <= left.low:
            return left if (left.high <= right.low) == (op == "min") else right
        case "less" if left.high < right.low or left.low >= right.high:
            return TRUE if left.high < right.low else FALSE
        case "less_equal" if left.high <= right.low or left.low > right.high:
            return TRUE if left.high <= right.low else FALSE
        case "less" | "less_equal" if left.width != right.width:
            return _compare_whole_vector(op, left, right)
        case "equal" | "not_equal" if left is right or left.high < right.low or right.high < left.low:
            return TRUE if (left is right) == (op == "equal") else FALSE
    return None


def _compare_whole_vector(op: str, left: Expr, right: Expr) -> Expr | None:
    """A scalar comparison, if the limit cannot fall between two lanes."""
    if left.high - right.low >= INT_MAX or left.low - right.high <= INT_MIN:
        return None
    excess = left - right - int(op == "less_equal")
    vectors = excess // max(left.width, right.width)
    return vectors < 0 if vectors.width == 1 and excess.op == "linear" else None
