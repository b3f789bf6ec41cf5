"""Numbers as people read them."""

import math
from dataclasses import dataclass


def significant(value: float) -> str:
    """Three figures, but no exponent and at most three decimals."""
    rounded = float(f"{value:.3g}")
    decimals = 2 - math.floor(math.log10(abs(rounded))) if rounded else 0
    return f"{value:.{min(max(decimals, 0), 3)}f}"


def amount(value: float) -> str:
    """As in `864`, `10.8k` and `4.09G`."""
    if value < 1000:
        return f"{value:.0f}"
    power = min(int(math.log10(float(f"{value:.3g}"))) // 3, 4)
    return significant(value / 1000**power) + " kMGT"[power]


def size(count: int) -> str:
    """As in `864 B` and `10.8 kB`."""
    text = amount(count)
    return f"{text} B" if text.isdigit() else f"{text[:-1]} {text[-1]}B"


def percent(fraction: float | None, decimals: int = 0) -> str:
    return "" if fraction is None else f"{fraction:.{decimals}%}"


@dataclass(frozen=True)
class TimeUnit:
    name: str
    per_ms: float

    @classmethod
    def fitting(cls, time_ms: float) -> "TimeUnit":
        return cls("us", 1e3) if time_ms < 1 else cls("ms", 1)

    @classmethod
    def for_parts_of(cls, time_ms: float) -> "TimeUnit":
        """Small enough for a layer that takes a ten-thousandth of that time."""
        return cls.fitting(time_ms / 10)

    def number(self, time_ms: float) -> str:
        return significant(time_ms * self.per_ms)


def duration(time_ms: float) -> str:
    """As in `412 us` and `4.18 ms`."""
    unit = TimeUnit.fitting(abs(time_ms))
    return f"{unit.number(time_ms)} {unit.name}"
