"""What every chart is drawn with."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from armnn_cli.reports.markup import tag


@dataclass(frozen=True)
class AxisScale:
    """From values between `low` and `high` to coordinates between `start` and `end`."""

    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        return self.start + self._fraction(value) * (self.end - self.start)

    def _fraction(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)


class LogScale(AxisScale):
    @classmethod
    def around(cls, values: Sequence[float], start: float, end: float) -> "LogScale":
        return cls(min(values) / 2, max(values) * 2, start, end)

    def decades(self) -> list[float]:
        powers = range(math.ceil(math.log10(self.low)), math.floor(math.log10(self.high)) + 1)
        return [10.0**power for power in powers]

    def _fraction(self, value: float) -> float:
        return math.log(value / self.low) / math.log(self.high / self.low)


def round_steps(end: float) -> list[float]:
    power = 10 ** math.floor(math.log10(end / 10))
    step = next(power * factor for factor in (1, 2, 5, 10) if end / (power * factor) <= 10)
    return [step * index for index in range(math.ceil(end * 0.98 / step))]


def svg(label: str, width: float, height: float) -> Element:
    return tag("svg", viewBox=f"0 0 {width} {height}", role="img", aria_label=label)


def svg_text(text: str, x: float, y: float, anchor: str) -> Element:
    return tag("text", text, x=x, y=y, text_anchor=anchor)
