"""Multiplying integers by a real factor, under each of the rounding rules in use."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from armnn_cli.errors import UnsupportedError
from armnn_cli.network.quantization import fixed_point

Rule = Literal["twice", "wide", "real"]
"""How `x * factor` is rounded.

- `twice`: `x << max(shift, 0)` in 32 bits; `(that * multiplier + 2**30) >> 31`; then a right shift by
  `max(-shift, 0)` with ties away from zero.
- `wide`, for 64-bit sums: `(x * multiplier + 2**(14 - shift)) >> (15 - shift)`, with a 15-bit multiplier.
- `real`: `x * factor` in float64, with ties away from zero.
"""

_WIDE_MAX_SHIFT = 14


@dataclass(frozen=True, eq=False)
class Rescale:
    """A factor and its fixed-point form: 0-d arrays, or one value for each channel of the last axis."""

    rule: Rule
    factor: np.ndarray
    multiplier: np.ndarray
    shift: np.ndarray

    @classmethod
    def by(cls, factor: ArrayLike, rule: Rule = "twice") -> Self:
        factor = np.asarray(factor, np.float64)
        if not np.isfinite(factor).all():
            raise UnsupportedError("its quantization scales are too far apart to compute with")
        multiplier, shift = fixed_point.split_factor(factor)
        if rule == "wide":
            multiplier, shift = fixed_point.shorten_multiplier(multiplier), np.minimum(shift, _WIDE_MAX_SHIFT)
        return cls(rule, factor, np.asarray(multiplier), np.asarray(shift))

    @classmethod
    def fixed(cls, multiplier: int, shift: int) -> Self:
        """From a 31-bit multiplier and a shift that are already known."""
        return cls("twice", np.array(multiplier * 2.0 ** (shift - 31)), np.array(multiplier), np.array(shift))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if self.rule == "twice":
            return fixed_point.multiply(values, self.multiplier, self.shift)
        if self.rule == "wide":
            scaled = (values * self.multiplier + (1 << (14 - self.shift))) >> (15 - self.shift)
            return scaled.astype(np.int32).astype(np.int64)
        return fixed_point.saturate(fixed_point.round_half_away(values * self.factor), 32).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Requantization:
    """From a sum to a stored value: rescale, add the zero point, clamp."""

    rescale: Rescale
    zero_point: int
    lowest: int
    highest: int
    dtype: np.dtype

    def __call__(self, sums: np.ndarray) -> np.ndarray:
        return self.store(self.rescale(sums))

    def store(self, steps: np.ndarray) -> np.ndarray:
        """The last two steps, for values that are already on the output's scale."""
        shifted = np.asarray(steps + self.zero_point)
        return shifted.clip(np.int64(self.lowest), np.int64(self.highest), out=shifted).astype(self.dtype)
