"""How far two results are apart, and how far they may be."""

from dataclasses import dataclass
from math import inf

import numpy as np

from armnn_cli.network import Graph, Layer, Tensor
from armnn_cli.optimizer import ControlLayer
from armnn_cli.text import counted

FLOAT_TOLERANCE = 1e-4
LOSSY_TOLERANCE = 5e-2
"""For values that have passed through half precision, or through a quantization of computed floats."""


@dataclass(frozen=True)
class Difference:
    matches: bool
    relative: float = 0.0
    """The L2 norm of the error over that of the expected values."""
    largest: float = 0.0
    differing: int = 0
    size: int = 0
    in_steps: bool = False
    fault: str = ""
    """Why the two cannot be compared value by value."""

    @property
    def identical(self) -> bool:
        return not self.differing and not self.fault

    @property
    def severity(self) -> tuple[bool, float, bool]:
        return not self.matches, self.relative, not self.identical

    def __str__(self) -> str:
        if self.fault or self.identical:
            return self.fault or "identical"
        if self.in_steps:
            steps = counted(int(self.largest), "step")
            return f"{self.differing:,} of {self.size:,} values differ, by up to {steps}"
        return f"relative error {self.relative:.1e}, largest {self.largest:.2g}"


class Tolerances:
    """Integers must be identical and floats close, unless their way through the graph loses precision."""

    def __init__(self, graph: Graph, reduced_precision: bool, relative: float | None = None) -> None:
        """`relative` takes the place of the defaults, for floats and quantized values alike."""
        self._relative = relative
        self._lossy = _lossy_tensors(graph, reduced_precision)

    def compare(self, got: np.ndarray, want: np.ndarray, tensor: Tensor) -> Difference:
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            ours, theirs = (Tensor("", array.dtype, array.shape).describe() for array in (got, want))
            return Difference(False, inf, fault=f"{ours} in place of {theirs}")
        unequal = (got != want) & ((got == got) | (want == want))  # A NaN agrees with a NaN.
        differing = int(np.count_nonzero(unequal))
        if not differing:
            return Difference(True)
        if got.dtype.kind in "OSU":
            return Difference(False, inf, fault=f"{differing:,} of {got.size:,} strings differ")
        wide = complex if got.dtype.kind == "c" else float
        errors = np.abs(got[unequal].astype(wide) - want[unequal].astype(wide))
        if not np.isfinite(errors).all():
            count = np.count_nonzero(~np.isfinite(errors))
            return Difference(
                False, inf, fault=f"{count:,} of {got.size:,} values are NaN or infinite in one"
            )
        norm = np.linalg.norm(want[np.isfinite(want)].astype(wide) - tensor.zero_point)
        relative = float(np.linalg.norm(errors) / (norm or 1))
        allowed = self._allowed(tensor)
        matches = allowed is not None and relative <= allowed
        return Difference(matches, relative, float(errors.max()), differing, got.size, not is_float(tensor))

    def _allowed(self, tensor: Tensor) -> float | None:
        if not is_float(tensor) and not tensor.quantization:
            return None
        if self._relative is not None:
            return self._relative
        if tensor in self._lossy:
            return LOSSY_TOLERANCE
        return FLOAT_TOLERANCE if is_float(tensor) else None


def is_float(tensor: Tensor) -> bool:
    return tensor.dtype.kind in "fcV"  # bfloat16 is of kind V.


def _lossy_tensors(graph: Graph, reduced_precision: bool) -> set[Tensor]:
    """Those after a coarse rounding, which turns the last bit of a float into a whole step."""
    lossy: set[Tensor] = set()
    for layer in graph.layers:
        if lossy.intersection(layer.inputs) or _rounds_coarsely(layer, graph, reduced_precision):
            lossy.update(layer.outputs)
    return lossy


def _rounds_coarsely(layer: Layer, graph: Graph, reduced_precision: bool) -> bool:
    if isinstance(layer, ControlLayer):
        return any(_lossy_tensors(child, reduced_precision) for child in layer.children.values())
    floats = [tensor for tensor in layer.inputs if is_float(tensor) and tensor.data is None]
    if any(
        is_float(tensor) and (reduced_precision or tensor.dtype.itemsize == 2) for tensor in layer.outputs
    ):
        return True
    if layer.op == "QUANTIZE":  # All backends quantize the model's own input alike.
        return any(tensor not in graph.inputs for tensor in floats)
    return bool(floats) and any(tensor.quantization and not is_float(tensor) for tensor in layer.inputs)
