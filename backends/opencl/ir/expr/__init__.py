"""Expressions: the value of one element in terms of its coordinates.

Equal expressions are one object, so `is` compares them and the emitter computes each once. Arithmetic on
`int` is kept as a linear form with known bounds, which is what lets reshapes and transposes cancel.
"""

from armnn_cli.backends.opencl.ir.expr.bounds import terms
from armnn_cli.backends.opencl.ir.expr.buffer import INT_MAX, INT_MIN, Buffer, Type
from armnn_cli.backends.opencl.ir.expr.core import (
    FALSE,
    TRUE,
    Expr,
    Operand,
    apply,
    bounded,
    const,
    lanes,
    linear,
    variable,
)
from armnn_cli.backends.opencl.ir.expr.operations import COMPARISONS, FORMS, OPERATIONS
from armnn_cli.backends.opencl.ir.expr.traversal import (
    Combine,
    guarded_substituter,
    rebuild,
    reduce,
    rewriter,
    substitute,
    substituter,
    walk,
)
from armnn_cli.backends.opencl.ir.expr.values import bitcast, cast, clamp, load, select, unsaturated

__all__ = [
    "COMPARISONS",
    "FALSE",
    "FORMS",
    "INT_MAX",
    "INT_MIN",
    "OPERATIONS",
    "TRUE",
    "Buffer",
    "Combine",
    "Expr",
    "Operand",
    "Type",
    "apply",
    "bitcast",
    "bounded",
    "cast",
    "clamp",
    "const",
    "guarded_substituter",
    "lanes",
    "linear",
    "load",
    "rebuild",
    "reduce",
    "rewriter",
    "select",
    "substitute",
    "substituter",
    "terms",
    "unsaturated",
    "variable",
    "walk",
]
