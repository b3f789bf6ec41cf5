"""The range of an `int` node, from the ranges of its arguments."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from armnn_cli.backends.opencl.ir.expr.buffer import INT_MAX, INT_MIN

if TYPE_CHECKING:
    from armnn_cli.backends.opencl.ir.expr.core import Expr

Bounds = tuple[int, int]


def terms(index: Expr) -> tuple[dict[Expr, int], int]:
    """An `int` expression as factors by term, and an offset."""
    if index.op == "const":
        return {}, index.value
    if index.op == "linear":
        return dict(zip(index.args, index.value[0], strict=True)), index.value[1]
    return {index: 1}, 0


def bounds(node: Expr) -> Bounds:
    """As if nothing overflowed: the caller drops a range that does not fit."""
    args = node.args
    match node.op:
        case "const":
            return node.value, node.value
        case "linear":
            return _linear(node)
        case "floor_divide":
            return args[0].low // node.value, args[0].high // node.value
        case "load":
            return node.value.bounds
        case "min":
            return min(args[0].low, args[1].low), min(args[0].high, args[1].high)
        case "max":
            return max(args[0].low, args[1].low), max(args[0].high, args[1].high)
        case "select":
            return min(args[1].low, args[2].low), max(args[1].high, args[2].high)
        case "reduce" if node.value != "mul":
            count = math.prod(axis.extent for axis in args[1:]) if node.value == "add" else 1
            return args[0].low * count, args[0].high * count
        case "mul":
            return _corners(*args)
        case "mul_hi":
            low, high = _corners(*args)
            return low >> 32, high >> 32
        case "high_mul":
            low, high = _corners(*args)
            return (low + 2**30) >> 31, (high + 2**30) >> 31
        case "shift_left" | "shift_right" if args[1].low >= 0 and args[1].high < 32:
            shift = int.__lshift__ if node.op == "shift_left" else int.__rshift__
            ends = [shift(value, places) for value in _ends(args[0]) for places in _ends(args[1])]
            return min(ends), max(ends)
        case "scale_down" if args[1].high <= 0:
            ends = [
                (value + (1 << -power >> 1)) >> -power for value in _ends(args[0]) for power in _ends(args[1])
            ]
            return min(ends), max(ends)
        case "and" if args[1].low >= 0:
            return 0, args[1].high
        case "clz":
            return 0, 32
    return INT_MIN, INT_MAX


def _ends(node: Expr) -> Bounds:
    return node.low, node.high


def _corners(left: Expr, right: Expr) -> Bounds:
    products = [a * b for a in _ends(left) for b in _ends(right)]
    return min(products), max(products)


def _sum(factors: dict[Expr, int], offset: int) -> Bounds:
    low = high = offset
    for term, factor in factors.items():
        low += factor * (term.low if factor > 0 else term.high)
        high += factor * (term.high if factor > 0 else term.low)
    return low, high


def _linear(node: Expr) -> Bounds:
    factors, offset = terms(node)
    low, high = _sum(factors, offset)
    quotients = [term for term in factors if term.op == "floor_divide"]
    if not quotients:
        return low, high
    # In a remainder, x - x // d * d, the two terms cancel. Writing x // d as (x - rest) / d shows that.
    scale = math.lcm(*[quotient.value for quotient in quotients])
    scaled = {term: factor * scale for term, factor in factors.items() if term.op != "floor_divide"}
    offset *= scale
    rests = []
    for quotient in quotients:
        weight = factors[quotient] * scale // quotient.value
        inner, constant = terms(quotient.args[0])
        for term, factor in inner.items():
            scaled[term] = scaled.get(term, 0) + factor * weight
        offset += constant * weight
        rests.append(-weight * (quotient.value - 1))
    least, most = _sum(scaled, offset)
    least += sum(rest for rest in rests if rest < 0)
    most += sum(rest for rest in rests if rest > 0)
    return max(low, -(-least // scale)), min(high, most // scale)
