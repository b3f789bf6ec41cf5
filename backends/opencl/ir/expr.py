"""Expressions: the value of one element in terms of its coordinates.

Equal expressions are one object, so `is` compares them and the emitter computes each once. Arithmetic on
`int` is kept as a linear form with known bounds, which is what lets reshapes and transposes cancel.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal
from weakref import WeakValueDictionary

import numpy as np

Type = Literal["bool", "int", "long", "float", "double"]
INT_MIN, INT_MAX = -(2**31), 2**31 - 1
_LOADED_AS: dict[str, Type] = {"float16": "float", "float32": "float", "float64": "double", "int64": "long"}


@dataclass(eq=False)
class Buffer:
    """Flat memory of a signed or unsigned integer type, float16, float32 or float64. A constant has `data`."""

    size: int
    dtype: np.dtype
    data: np.ndarray | None = field(default=None, repr=False)

    @classmethod
    def constant(cls, data: np.ndarray) -> Buffer:
        return cls(data.size, data.dtype, data)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def type(self) -> Type:
        """What its elements widen to when loaded."""
        return _LOADED_AS.get(self.dtype.name, "int")


class Expr:
    """A node. Make nodes with the functions below, and with Python's operators."""

    __slots__ = ("__weakref__", "args", "free", "high", "low", "op", "order", "type", "value", "width")

    def __init__(self, op: str, args: tuple[Expr, ...], type: Type, value: Any = None) -> None:
        self.op, self.args, self.type, self.value = op, args, type, value
        self.free: frozenset[Expr] = frozenset().union(*[arg.free for arg in args])
        self.width: int = max([arg.width for arg in args], default=1)
        self.low, self.high = INT_MIN, INT_MAX
        # Sorts terms alike in every process, so that the same model gives the same, cacheable, source.
        self.order: int = hash((_code(op), *[arg.order for arg in args]))

    @property
    def extent(self) -> int:
        """How many values a variable takes."""
        return self.high + 1

    def __add__(self, other: Operand) -> Expr:
        return apply("add", self, other)

    def __sub__(self, other: Operand) -> Expr:
        return apply("sub", self, other)

    def __rsub__(self, other: Operand) -> Expr:
        return apply("sub", other, self)

    def __mul__(self, other: Operand) -> Expr:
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
COMPARISONS = frozenset({"less", "less_equal", "equal", "not_equal"})
_nodes: WeakValueDictionary[tuple[Any, ...], Expr] = WeakValueDictionary()


@cache
def _code(text: str) -> int:
    return zlib.crc32(text.encode())


def _node(op: str, args: tuple[Expr, ...], type: Type, value: Any = None) -> Expr:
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
            low, high = _bounds(node)
            if low >= INT_MIN and high <= INT_MAX:
                node.low, node.high = low, high
        node = _nodes.setdefault(key, node)
    return node


def _bounds(node: Expr) -> tuple[int, int]:
    args = node.args
    match node.op:
        case "const":
            return node.value, node.value
        case "linear":
            factors, offset = node.value
            ends = [sorted((arg.low * k, arg.high * k)) for arg, k in zip(args, factors, strict=True)]
            return offset + sum(end[0] for end in ends), offset + sum(end[1] for end in ends)
        case "floor_divide":
            return args[0].low // node.value, args[0].high // node.value
        case "load":
            limits = np.iinfo(node.value.dtype)
            return int(limits.min), int(limits.max)
        case "min":
            return min(args[0].low, args[1].low), min(args[0].high, args[1].high)
        case "max":
            return max(args[0].low, args[1].low), max(args[0].high, args[1].high)
        case "select":
            return min(args[1].low, args[2].low), max(args[1].high, args[2].high)
    return INT_MIN, INT_MAX


def const(value: Operand, type: Type | None = None) -> Expr:
    """A number as an expression; an expression passes through."""
    if isinstance(value, Expr):
        return value
    type = type or ("int" if isinstance(value, int | np.integer) else "float")
    return _node("const", (), type, float(value) if type in ("float", "double") else int(value))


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


def lanes(width: int) -> Expr:
    """The vector (0, 1, ..., width - 1). Whatever depends on it is computed for all lanes at once."""
    if width == 1:
        return const(0)
    node = variable("lane", width, width=width)
    node.op = "lanes"
    return node


def terms(index: Expr) -> tuple[dict[Expr, int], int]:
    """An `int` expression as factors by term, and an offset."""
    if index.op == "const":
        return {}, index.value
    if index.op == "linear":
        return dict(zip(index.args, index.value[0], strict=True)), index.value[1]
    return {index: 1}, 0


def linear(parts: Iterable[tuple[Expr, int]], offset: int = 0) -> Expr:
    """`offset` plus the sum of each part times its factor."""
    factors: dict[Expr, int] = {}
    for part, scale in parts:
        inner, constant = terms(part)
        offset += constant * scale
        for term, factor in inner.items():
            if term.low == term.high:
                offset += term.low * factor * scale
            else:
                factors[term] = factors.get(term, 0) + factor * scale
    kept = sorted([term for term in factors if _wrap(factors[term])], key=lambda term: term.order)
    if not kept:
        return const(_wrap(offset))
    if len(kept) == 1 and factors[kept[0]] == 1 and offset == 0:
        return kept[0]
    return _node("linear", tuple(kept), "int", (tuple(_wrap(factors[term]) for term in kept), _wrap(offset)))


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
    return whole + _node("floor_divide", (rest,), "int", divisor)


def apply(op: str, *operands: Operand) -> Expr:
    """One of the operations that `codegen.emitter` lists. Numbers take the type of the expressions."""
    type = next((operand.type for operand in operands if isinstance(operand, Expr)), None)
    args = tuple(const(operand, type) for operand in operands)
    if any(arg.type != args[0].type for arg in args):
        raise TypeError(f"{op} of {[arg.type for arg in args]}")
    simpler = _simplify(op, *args) if len(args) == 2 else None
    return simpler or _node(op, args, "bool" if op in COMPARISONS else args[0].type)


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
    return None


def select(condition: Expr, then: Operand, otherwise: Operand) -> Expr:
    """Both sides are computed, so neither may load out of bounds."""
    type = next((side.type for side in (then, otherwise) if isinstance(side, Expr)), None)
    then, otherwise = const(then, type), const(otherwise, type)
    if condition.op == "const" or then is otherwise:
        return otherwise if condition is FALSE else then
    return _node("select", (condition, then, otherwise), then.type)


def cast(value: Expr, type: Type) -> Expr:
    """As C converts: toward zero from floating point, which must be in range."""
    if value.type == type:
        return value
    if type == "bool":
        return apply("not_equal", value, 0)
    if value.type == "bool":
        return select(value, const(1, type), const(0, type))
    return _node("cast", (value,), type)


def bitcast(value: Expr, type: Type) -> Expr:
    return _node("bitcast", (value,), type)


def clamp(value: Expr, low: Operand, high: Operand) -> Expr:
    return apply("min", apply("max", value, low), high)


def load(buffer: Buffer, index: Operand, guard: Expr = TRUE) -> Expr:
    """An element, or zero where `guard` is false. Wherever it is true, the index must be in bounds."""
    if guard is FALSE:
        return const(0, buffer.type)
    return _node("load", (const(index), guard), buffer.type, buffer)


def reduce(op: Literal["add", "mul", "min", "max"], body: Expr, *over: Expr) -> Expr:
    """Combine `body` over all values of the variables, the last one changing fastest."""
    single = {axis: const(0) for axis in over if axis.extent == 1}
    loops = tuple(axis for axis in over if axis not in single)
    body = substitute(body, single) if single else body
    return _node("reduce", (body, *loops), body.type, op) if loops else body


def rebuild(node: Expr, args: tuple[Expr, ...]) -> Expr:
    """The same operation on other arguments, simplified again."""
    if args == node.args:
        return node
    match node.op:
        case "linear":
            return linear(zip(args, node.value[0], strict=True), node.value[1])
        case "floor_divide":
            return args[0] // node.value
        case "load":
            return load(node.value, *args)
        case "select":
            return select(*args)
        case "cast" | "bitcast" | "reduce":
            return _node(node.op, args, node.type, node.value)
    return apply(node.op, *args)


def rewriter(rule: Callable[[Expr], Expr]) -> Callable[[Expr], Expr]:
    """A function that passes each node of an expression through `rule` once, arguments first."""

    @cache
    def visit(node: Expr) -> Expr:
        return rule(rebuild(node, tuple(map(visit, node.args))))

    return visit


def substituter(replacements: Mapping[Expr, Operand]) -> Callable[[Expr], Expr]:
    """A function that replaces free variables, all at once."""
    done = {old: const(new, old.type) for old, new in replacements.items()}
    replaced = frozenset(done)

    def visit(node: Expr) -> Expr:
        if replaced.isdisjoint(node.free):
            return node
        if node not in done:
            done[node] = rebuild(node, tuple(map(visit, node.args)))
        return done[node]

    return visit


def substitute(expr: Expr, replacements: Mapping[Expr, Operand]) -> Expr:
    return substituter(replacements)(expr)


def walk(roots: Iterable[Expr]) -> Iterator[Expr]:
    """Every node once, each before its arguments' first visit."""
    seen: set[Expr] = set()
    pending = list(roots)[::-1]
    while pending:
        node = pending.pop()
        if node not in seen:
            seen.add(node)
            yield node
            pending.extend(node.args[::-1])
