"""How far two results are apart, and how far they may be."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, sqrt

import numpy as np

from armnn_cli.network import Graph, Layer, Tensor
from armnn_cli.network.control import STATE_READERS, STATE_WRITERS, ControlLayer, contains
from armnn_cli.text import counted

FLOAT_TOLERANCE = 1e-4
LOSSY_TOLERANCE = 5e-2
"""For values that have passed through half precision, or through a quantization of computed floats."""
CANCELLED_SHARE = 1e-2
"""A sum that comes out smaller than this share of its terms is judged as if it were that large."""
_SUMS = {"ADD", "MEAN", "SUB", "SUM"}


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
    excuse: str = ""
    """Why it matches although it is past the tolerance."""

    @property
    def identical(self) -> bool:
        return not self.differing and not self.fault

    @property
    def severity(self) -> tuple[float, bool]:
        return self.relative, not self.identical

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
        self._graph, self._reduced_precision, self._relative = graph, reduced_precision, relative
        self._lossy = _lossy_tensors(graph, reduced_precision)
        self._inexact = spread_from(graph, lambda layer: any(map(is_float, layer.outputs)))

    def is_inexact(self, tensor: Tensor) -> bool:
        """Whether it comes from computed floats, whose last bits differ between right results."""
        return tensor in self._inexact

    def allowed(self, tensor: Tensor, is_lossy: bool | None = None) -> float | None:
        """The relative error; None if it has to be identical."""
        if not is_float(tensor) and not tensor.quantization:
            return None
        if self._relative is not None:
            return self._relative
        if tensor in self._lossy if is_lossy is None else is_lossy:
            return LOSSY_TOLERANCE
        return FLOAT_TOLERANCE if is_float(tensor) else None

    def compare(self, got: np.ndarray, want: np.ndarray, tensor: Tensor) -> Difference:
        return _difference(got, want, tensor, self.allowed(tensor))

    def compare_alone(
        self,
        got: np.ndarray,
        want: np.ndarray,
        layer: Layer,
        slot: int,
        values_of: Callable[[Tensor], np.ndarray],
    ) -> Difference:
        """Two results of one layer from the same inputs, so that no earlier loss of precision counts."""
        tensor, least_norm = layer.outputs[slot], 0.0
        if layer.op in _SUMS and tensor.dtype.kind == "f" and got.size:
            terms = values_of(layer.inputs[0]).astype(float)
            scale = sqrt(got.size / max(terms.size, 1)) if layer.op != "SUM" else 1
            least_norm = CANCELLED_SHARE * scale * float(np.linalg.norm(terms[np.isfinite(terms)]))
        is_lossy = _rounds_coarsely(layer, self._graph, self._reduced_precision)
        return _difference(got, want, tensor, self.allowed(tensor, is_lossy), least_norm)


def _difference(
    got: np.ndarray, want: np.ndarray, tensor: Tensor, allowed: float | None, least_norm: float = 0
) -> Difference:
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
        return Difference(False, inf, fault=f"{count:,} of {got.size:,} values are NaN or infinite in one")
    norm = np.linalg.norm(want[np.isfinite(want)].astype(wide) - tensor.zero_point)
    relative = float(np.linalg.norm(errors) / (max(float(norm), least_norm) or 1))
    matches = allowed is not None and relative <= allowed
    return Difference(matches, relative, float(errors.max()), differing, got.size, not is_float(tensor))


def is_float(tensor: Tensor) -> bool:
    return tensor.dtype.kind in "fcV"  # bfloat16 is of kind V.


def spread_from(graph: Graph, is_source: Callable[[Layer], bool]) -> set[Tensor]:
    """The outputs of some layers and all that is computed from them, in later runs too."""
    reached: set[Tensor] = set()
    is_in_state = False
    for _ in range(2):
        for layer in graph.layers:
            reads_state = is_in_state and contains(layer, STATE_READERS)
            if reads_state or reached.intersection(layer.inputs) or is_source(layer):
                reached.update(layer.outputs)
                is_in_state = is_in_state or contains(layer, STATE_WRITERS)
        if not is_in_state:
            break
    return reached


def _lossy_tensors(graph: Graph, reduced_precision: bool) -> set[Tensor]:
    """Those after a coarse rounding, which turns the last bit of a float into a whole step."""
    return spread_from(graph, lambda layer: _rounds_coarsely(layer, graph, reduced_precision))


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
