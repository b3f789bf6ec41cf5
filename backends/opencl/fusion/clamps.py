"""Drops the clamp to the finite floats where a value cannot overflow, as in x * sigmoid(x) for a finite x."""

import math
from collections.abc import Iterable

import numpy as np

from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, rewriter
from armnn_cli.backends.opencl.ir.stages import Stage
from armnn_cli.network.quantization.layers import GREATEST_FLOAT

Range = tuple[float, float]
"""The least and the greatest value. A NaN is left out, since a clamp lets it through."""

_ANY = (-math.inf, math.inf)
_OVERFLOW = GREATEST_FLOAT + 2.0**103
"""The least number that float32 rounds to infinity."""
_FUNCTION_RANGES = {"logistic": (0.0, 1.0), **dict.fromkeys(("tanh", "sin", "cos"), (-1.0, 1.0))}
_MOST_SCANNED = 2**16


def drop_needless_clamps(stages: list[Stage], outputs: set[Buffer]) -> list[Stage]:
    ranges = _Ranges()
    return [ranges.simplified(stage) for stage in stages]


class _Ranges:
    """Of the float32 buffers, as the stages so far have written them."""

    def __init__(self) -> None:
        self._written: dict[Buffer, Range] = {}
        self._known: dict[Expr, Range] = {}

    def simplified(self, stage: Stage) -> Stage:
        if any(map(self._is_needless, stage.nodes)):
            stage = stage.rewritten(rewriter(lambda node: node.args[0] if self._is_needless(node) else node))
        for store in stage.stores:
            if store.buffer.dtype == np.float32:
                # Zero is what a guarded load gives.
                so_far = self._written.get(store.buffer, (0.0, 0.0))
                self._written[store.buffer] = _hull([*so_far, *self._of(store.value)])
        return stage

    def _is_needless(self, node: Expr) -> bool:
        if node.type != "float" or node.op not in ("min", "max") or node.args[1].op != "const":
            return False
        side, limit = (0, -GREATEST_FLOAT) if node.op == "max" else (1, GREATEST_FLOAT)
        return node.args[1].value == limit and math.isfinite(self._of(node.args[0])[side])

    def _of(self, node: Expr) -> Range:
        if node not in self._known:
            self._known[node] = self._derived(node) if node.type == "float" else _ANY
        return self._known[node]

    def _derived(self, node: Expr) -> Range:
        match node.op:
            case "const":
                return _hull([node.value])
            case "load":
                data = node.value.data
                if data is not None and data.size <= _MOST_SCANNED:
                    return _hull([float(data.min(initial=0)), float(data.max(initial=0))])
                return self._written.get(node.value, _ANY)
            case "cast" if node.args[0].type == "int":
                return node.args[0].low, node.args[0].high
            case "select":
                return _hull([*self._of(node.args[1]), *self._of(node.args[2])])
            case "min" | "max":
                return _hull(map(min if node.op == "min" else max, *map(self._of, node.args)))
            case "add" | "sub" | "mul" | "exact_mul":
                left, right = map(self._of, node.args)
                pairs = [(a, -b if node.op == "sub" else b) for a in left for b in right]
                return _hull(a + b if node.op in ("add", "sub") else a * b for a, b in pairs)
        return _FUNCTION_RANGES.get(node.op, _ANY)


def _hull(values: Iterable[float]) -> Range:
    ends = list(values)
    return _ANY if any(map(math.isnan, ends)) else (_rounded(min(ends)), _rounded(max(ends)))


def _rounded(value: float) -> float:
    return float(np.float32(value)) if abs(value) < _OVERFLOW else value * math.inf
