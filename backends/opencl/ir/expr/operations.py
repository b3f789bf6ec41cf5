"""Every operation that a node of an expression can have."""

from typing import NamedTuple

from armnn_cli.backends.opencl.ir.expr.buffer import Type


class Operation(NamedTuple):
    """Its operands all have one of `types`, which is also the result's unless it `compares`."""

    arity: int
    types: tuple[Type, ...]
    symbol: str = ""
    """Its infix form, in print and in C. One without is written as a function."""
    compares: bool = False
    is_portable: bool = True
    """Otherwise it appears only for a target that asks for it, and only that target can spell it."""


_INT: tuple[Type, ...] = ("int",)
_INTEGER: tuple[Type, ...] = ("int", "long")
_REAL: tuple[Type, ...] = ("float", "double")
_NUMBER = _INTEGER + _REAL
_BITS: tuple[Type, ...] = ("bool", *_INTEGER)
_ANY = _BITS + _REAL

OPERATIONS = {
    "add": Operation(2, _NUMBER, "+"),
    "sub": Operation(2, _NUMBER, "-"),
    "mul": Operation(2, _NUMBER, "*"),
    "divide": Operation(2, _NUMBER, "/"),  # Integers round toward zero.
    "remainder": Operation(2, _INTEGER, "%"),
    "and": Operation(2, _BITS, "&"),
    "or": Operation(2, _BITS, "|"),
    "xor": Operation(2, _BITS, "^"),
    "shift_left": Operation(2, _INTEGER, "<<"),
    "shift_right": Operation(2, _INTEGER, ">>"),
    "less": Operation(2, _NUMBER, "<", compares=True),
    "less_equal": Operation(2, _NUMBER, "<=", compares=True),
    "equal": Operation(2, _ANY, "==", compares=True),
    "not_equal": Operation(2, _ANY, "!=", compares=True),
    # A NaN on the left is the result, as with C++'s std::min and std::max.
    **dict.fromkeys(["min", "max"], Operation(2, _NUMBER)),
    # As in OpenCL C.
    **dict.fromkeys(["exp", "log", "sqrt", "rsqrt", "sin", "cos", "tanh", "erf"], Operation(1, _REAL)),
    **dict.fromkeys(["floor", "ceil", "trunc", "rint", "round", "fabs"], Operation(1, _REAL)),
    **dict.fromkeys(["pow", "atan2", "fmod"], Operation(2, _REAL)),
    "clz": Operation(1, _INTEGER),
    "mul_hi": Operation(2, _INTEGER),
    "logistic": Operation(1, _REAL),  # 1 / (1 + exp(-x))
    "high_mul": Operation(2, _INT),  # (a * b + 2^30) >> 31, taken in 64 bits
    "exact_mul": Operation(2, _REAL),  # A product that is never fused with a sum.
    # The CPU's own.
    "multiply_add": Operation(3, _REAL, is_portable=False),  # Rounded once or twice, whichever is faster.
    "floored_fma": Operation(3, _REAL, is_portable=False),  # Rounded once, downward.
    "scale_down": Operation(2, _INT, is_portable=False),  # a * 2^b for b <= 0, with ties rounded up
    "apart": Operation(1, _INT, is_portable=False),  # The same value, which a sum takes as one term.
    "zip": Operation(4, _INT, is_portable=False),  # A word of the operands' lowest bytes.
    # The portable GPU kernels' own.
    "dot_bytes": Operation(2, _INT, is_portable=False),  # The sum of the products of four signed bytes each.
}
"""Those that `apply` makes."""

FORMS = {
    "const": "the number in `value`",
    "variable": "an unknown, named by `value`",
    "lanes": "the vector (0, 1, ...)",
    "linear": "a sum of the arguments; `value` is their factors and an offset",
    "floor_divide": "the argument divided by `value`, rounded down",
    "load": "an element of the buffer in `value`; the arguments are its index and a guard",
    "select": "the second argument where the first holds, else the third",
    "cast": "the argument as another type",
    "bitcast": "the argument's bits as another type",
    "reduce": "the first argument, combined by the operation in `value` over the variables that follow it",
}
"""The other nodes, which have functions of their own to make them."""

COMPARISONS = frozenset(name for name, operation in OPERATIONS.items() if operation.compares)
