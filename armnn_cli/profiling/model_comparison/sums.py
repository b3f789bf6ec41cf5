"""Running sums over all inputs, so that memory does not grow with their number."""

import math
from dataclasses import dataclass, field

import numpy as np

from armnn_cli.network import Tensor
from armnn_cli.profiling.model_comparison.real_values import as_float32, is_real
from armnn_cli.tensor_io.values import real_range

LEAST_DB = -200.0
"""Stands for minus infinity, which JSON lacks: an error on a signal of zero, or a NaN in one model only."""
MASK_MAGNITUDE = 1e30
"""Attention masks use the largest floats for infinity. They would drown out every other value."""


@np.errstate(all="ignore")
def energy(values: np.ndarray) -> float:
    """The sum of squares."""
    flat = values.ravel()
    total = float(flat @ flat)
    return total if math.isfinite(total) else float(np.square(flat, dtype=np.float64).sum())


def decibels(signal: float, noise: float) -> float | None:
    """None where there is no noise."""
    if noise == 0:
        return None
    ratio = signal / noise
    return max(10 * math.log10(ratio), LEAST_DB) if ratio > 0 else LEAST_DB


@dataclass
class ErrorSum:
    signal: float = 0.0
    noise: float = 0.0
    count: int = 0

    @np.errstate(all="ignore")
    def add(self, got: np.ndarray, want: np.ndarray) -> None:
        signal = energy(want)
        if not signal < MASK_MAGNITUDE**2:
            got, want = comparable(got, want)
            signal = energy(want)
        noise = energy(got - want)
        self.signal += signal
        self.noise += math.inf if math.isnan(noise) else noise
        self.count += want.size

    @property
    def sqnr_db(self) -> float | None:
        return decibels(self.signal, self.noise)


def comparable(got: np.ndarray, want: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Without the places at which the original is NaN, infinite or masked."""
    kept = np.abs(want) < MASK_MAGNITUDE
    return got[kept], want[kept]


@dataclass
class RangeSum:
    """What it does to the original's values to store them in a quantized tensor."""

    tensor: Tensor
    lowest: float = math.inf
    highest: float = -math.inf
    count: int = 0
    clipped: int = 0
    clipping_noise: float = 0.0
    rounding_noise: float = 0.0

    def add(self, values: np.ndarray) -> None:
        if not np.abs([values.min(initial=0), values.max(initial=0)]).max() < MASK_MAGNITUDE:
            values = comparable(values, values)[1]
        if not values.size:
            return
        scale, (low, high) = self.tensor.scale, real_range(self.tensor)
        lowest, highest = float(values.min()), float(values.max())
        self.lowest, self.highest = min(self.lowest, lowest), max(self.highest, highest)
        self.count += values.size
        # SOFTMAX's 1 lies a step past its range by design.
        if lowest < low - scale or highest > high + scale:
            self.clipped += int(np.count_nonzero((values < low - scale) | (values > high + scale)))
            inside = values.clip(low, high)
            self.clipping_noise += energy(values - inside)
            values = inside
        steps = values / np.float32(scale)
        self.rounding_noise += energy(steps - np.rint(steps)) * scale**2

    @property
    def clipped_share(self) -> float:
        return float(self.clipped / self.count) if self.count else 0.0

    @property
    def used_share(self) -> float:
        low, high = real_range(self.tensor)
        return max(min(self.highest, high) - max(self.lowest, low), 0) / (high - low)


@dataclass
class OutputSum:
    error: ErrorSum = field(default_factory=ErrorSum)
    """For indices, flags and text, each value is a unit of signal, and one of noise too if it differs."""
    energy: float = 0.0
    choices: int = 0
    agreements: int = 0

    def add(self, got: np.ndarray, tensor: Tensor, want: np.ndarray, twin: Tensor) -> None:
        if got.size == want.size and is_real(tensor) and is_real(twin):
            got, want = as_float32(got, tensor).reshape(want.shape), as_float32(want, twin)
            self.error.add(got, want)
            self.energy += energy(comparable(got, want)[0])
            if classes := _class_count(want.shape):
                self._add_choices(got.reshape(-1, classes).argmax(1) == want.reshape(-1, classes).argmax(1))
            return
        # A size that depends on data may have come out differently.
        equal = (
            got.ravel() == want.ravel() if got.size == want.size else np.zeros(max(got.size, want.size), bool)
        )
        self._add_choices(equal)
        self.error.add(equal.astype(np.float32), np.ones(equal.size, np.float32))

    def _add_choices(self, equal: np.ndarray) -> None:
        self.choices += equal.size
        self.agreements += int(np.count_nonzero(equal))

    @property
    def relative_error(self) -> float:
        sqnr_db = self.error.sqnr_db
        return 0.0 if sqnr_db is None else math.pow(10, -sqnr_db / 20)

    @property
    def cosine(self) -> float | None:
        signal, noise = self.error.signal, self.error.noise
        if not 0 < signal * self.energy < math.inf:
            return None
        return min(max((signal + self.energy - noise) / (2 * math.sqrt(signal * self.energy)), -1.0), 1.0)


def _class_count(shape: tuple[int, ...]) -> int:
    """0 unless the shape is that of scores: one row of them, or a row for each item of a batch."""
    sizes = [size for size in shape if size != 1]
    if len(sizes) == 1 or (len(shape) == len(sizes) == 2):
        return sizes[-1]
    return 0
