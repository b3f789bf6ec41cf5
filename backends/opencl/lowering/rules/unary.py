"""Elementwise functions of one input."""

import math
from collections.abc import Callable
from functools import partial

from armnn_cli.backends.opencl.ir.expr import TRUE, Expr, apply, clamp, select
from armnn_cli.backends.opencl.lowering.builder import Builder
from armnn_cli.backends.opencl.lowering.numerics.numbers import (
    FLOATS,
    activated,
    magnitude,
    product,
    signum,
)
from armnn_cli.backends.opencl.lowering.numerics.tables import tabulate
from armnn_cli.backends.opencl.lowering.registry import rule
from armnn_cli.backends.reference.number_types import BOOL, SIGNED, is_quantized, require_type
from armnn_cli.network import Layer


def _gelu(x: Expr, approximate: bool) -> Expr:
    if approximate:
        # (1 + tanh(y)) / 2 is the logistic function of 2y.
        return x * apply("logistic", (x * x * 0.044715 + 1.0) * x * math.sqrt(8 / math.pi))
    return x * 0.5 * (apply("erf", x * math.sqrt(0.5)) + 1.0)


def _elu(x: Expr) -> Expr:
    # Close to zero, exp(x) - 1 would lose its digits.
    series = ((x * (1 / 24) + 1 / 6) * x + 0.5) * x * x + x
    return select(x < 0, select(x > -0.03, series, apply("exp", x) - 1.0), x)


FUNCTIONS: dict[str, Callable[..., Expr]] = {
    "ABS": magnitude,
    "ELU": _elu,
    "GELU": _gelu,
    "HARD_SWISH": lambda x: x * clamp(x + 3.0, 0.0, 6.0) * (1 / 6),
    "LEAKY_RELU": lambda x, alpha: select(x > 0, x, x * alpha),
    "LOGICAL_NOT": lambda x: x ^ TRUE,
    "NEG": lambda x: -x,
    "ROUND": partial(apply, "rint"),
    "SIGN": signum,
    "SQUARE": lambda x: product(x, x),
    **{op.upper(): partial(apply, op) for op in ("ceil", "floor", "sqrt", "rsqrt", "cos", "sin")},
    **{op.upper(): partial(apply, op) for op in ("exp", "log", "logistic", "tanh")},
    **{op: partial(activated, activation=op) for op in ("RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1")},
}
_OPTIONS = {"GELU": ["approximate"], "LEAKY_RELU": ["alpha"]}
_TYPES = {"LOGICAL_NOT": BOOL, **dict.fromkeys(("ABS", "NEG", "SIGN", "SQUARE"), (*FLOATS, *SIGNED))}


@rule(*FUNCTIONS)
def unary(layer: Layer, build: Builder) -> None:
    source = layer.inputs[0]
    if is_quantized(source):
        tabulate(build)
        return
    require_type([source, layer.output], _TYPES.get(layer.op, FLOATS))
    settings = [layer.options[name] for name in _OPTIONS.get(layer.op, [])]
    build.elementwise(layer.output, lambda x: FUNCTIONS[layer.op](x, *settings), source)
