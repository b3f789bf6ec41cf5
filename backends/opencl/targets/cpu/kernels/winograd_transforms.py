"""The matrices of Winograd's minimal filtering for three taps, and their products as expressions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from armnn_cli.backends.opencl.ir.expr import Expr, linear
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import apart
from armnn_cli.backends.opencl.targets.cpu.kernels.float_functions import multiply_add

TAPS = 3


@dataclass(frozen=True)
class Transforms:
    """Toom and Cook's matrices for the points 0, each given one and its negative, and infinity."""

    inputs: np.ndarray
    filters: np.ndarray
    outputs: np.ndarray
    scale: int
    """What each of the two passes multiplies the result by."""

    @classmethod
    def at(cls, positive_points: Sequence[float], whole_numbers: bool) -> "Transforms":
        points = np.array([0, *(sign * point for point in positive_points for sign in (1, -1))])
        others = [np.delete(points, index) for index in range(len(points))]
        divisors = np.array([np.prod(point - rest) for point, rest in zip(points, others, strict=True)])
        scale = math.lcm(*divisors.astype(int).tolist()) if whole_numbers else 1
        inputs = [*(np.append(np.poly(rest)[::-1], 0) for rest in others), np.poly(points)[::-1]]
        filters = [*np.vander(points, TAPS, increasing=True) * scale / divisors[:, None], np.eye(TAPS)[-1]]
        side = len(points) - 1
        outputs = [*np.vander(points, side, increasing=True), np.eye(side)[-1] * scale]
        return cls(np.array(inputs), np.array(filters), np.array(outputs).T, scale)

    def of_inputs(self, values: Sequence[Expr]) -> list[Expr]:
        """A point and its negative share their even terms, and their odd ones but for the sign."""
        results = [_combination(self.inputs[0], values)]
        for row in self.inputs[1:-1:2]:
            even, odd = (_combination(row[start::2], values[start::2]) for start in (0, 1))
            results += [even + odd, even - odd]
        return [*results, _combination(self.inputs[-1], values)]

    def to_outputs(self, values: Sequence[Expr]) -> list[Expr]:
        pairs = list(zip(values[1:-1:2], values[2:-1:2], strict=True))
        by_parity = [[apart(a + b) for a, b in pairs], [apart(a - b) for a, b in pairs]]
        return [
            _combination([row[0], *row[1:-1:2], row[-1]], [values[0], *by_parity[power % 2], values[-1]])
            for power, row in enumerate(self.outputs)
        ]

    def to_taps(self, weights: Sequence[Expr]) -> list[Expr]:
        """Undoes `filters`, from the weights at 0, at the first point and its negative, and at infinity."""
        first, middle = 1 / self.filters[0, 0], 0.5 / self.filters[1, 1]
        return [weights[0] * float(first), (weights[1] - weights[2]) * float(middle), weights[-1]]


def _combination(factors: Sequence[float] | np.ndarray, values: Sequence[Expr]) -> Expr:
    terms = [(factor, value) for factor, value in zip(factors, values, strict=True) if factor]
    if values[0].type == "int":
        return apart(linear((apart(value), int(factor)) for factor, value in terms))
    terms.sort(key=lambda term: term[0] != 1)
    total = terms[0][1] * float(terms[0][0])
    for factor, value in terms[1:]:
        total = total + value if factor == 1 else multiply_add(value, float(factor), total)
    return total


def both_ways(transform: Callable[[Sequence[Expr]], list[Expr]], square: list[list[Expr]]) -> list[Expr]:
    """Along the columns, then the rows. The result is flat, row by row."""
    columns = [transform(column) for column in zip(*square, strict=True)]
    return [value for row in zip(*columns, strict=True) for value in transform(row)]
