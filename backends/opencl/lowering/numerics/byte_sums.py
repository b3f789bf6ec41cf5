"""A short form of the quantized sum of two bytes.

LiteRT rescales each input and then their sum, with five roundings. But there are only 65536 pairs, and for
most scales a plain `(a * A + b * B + C) >> places` gives the same result for every one of them.
"""

import math
from dataclasses import dataclass

import numpy as np

from armnn_cli.backends.opencl.ir.expr import INT_MAX, Expr, clamp
from armnn_cli.network.quantization import Addition

_LEAST_PLACES = 16
_NEAR = 1024
"""How far a form may be from the real sum, in its last place. Rounding a factor makes up to 128 of that."""


@dataclass(frozen=True)
class _Form:
    first: int
    second: int
    offset: int
    places: int


def short_sum(addition: Addition, a: Expr, b: Expr, sign: int) -> Expr | None:
    """The stored result of `a + sign * b`, each a byte less its zero point, if a short form is exact."""
    form = _exact_form(addition, np.arange(a.low, a.high + 1), np.arange(b.low, b.high + 1), sign)
    if form is None:
        return None
    output = addition.output
    total = a * form.first + b * form.second + (form.offset + (output.zero_point << form.places))
    return clamp(total >> form.places, output.lowest, output.highest)


def _exact_form(addition: Addition, a: np.ndarray, b: np.ndarray, sign: int) -> _Form | None:
    output = addition.output
    gain = 2**addition.left_shift * float(output.rescale.factor)
    factors = (gain * float(addition.first.factor), sign * gain * float(addition.second.factor))
    places = math.floor(math.log2(INT_MAX / (256 * (abs(factors[0]) + abs(factors[1])) + 258)))
    # LiteRT's own roundings, too, must move a sum by no more than a part of _NEAR.
    if places < _LEAST_PLACES or 4 * float(output.rescale.factor) * 2**places > _NEAR / 4:
        return None
    a, b = _near_a_tie(a, b, factors, places)
    sums = addition.first(a << addition.left_shift) + sign * addition.second(b << addition.left_shift)
    stored, unit, leeway = output(sums).astype(np.int64), 1 << places, _NEAR // 4
    first, second = (round(factor * unit) for factor in factors)
    # The offset must lift each sum to its step, and none to the next.
    lifts = (stored - output.zero_point) * unit - a * first - b * second
    least = lifts.max(where=stored > output.lowest, initial=unit // 2 - leeway)
    beyond = lifts.min(where=stored < output.highest, initial=leeway - unit // 2) + unit
    return _Form(first, second, int(least), places) if least < beyond else None


def _near_a_tie(
    a: np.ndarray, b: np.ndarray, factors: tuple[float, float], places: int
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs whose real sum is so near the middle of two steps that its rounding is in doubt."""
    unit = 1 << places
    first, second = (
        np.rint(values * (factor * unit)).astype(np.int32)
        for values, factor in zip((a, b), factors, strict=True)
    )
    fractions = np.add.outer(first + (unit // 2 + _NEAR), second) & (unit - 1)
    rows, columns = np.divmod(np.flatnonzero(fractions <= 2 * _NEAR), len(b))
    return a[rows], b[columns]
