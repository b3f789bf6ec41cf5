"""Holds a session's results against others, over any number of inferences."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from armnn_cli.network import Layer, Tensor
from armnn_cli.profiling.differences import Difference
from armnn_cli.profiling.replay import Replay

Excuse = Callable[[int, Difference], str | None]
"""Why the output at a position may differ by more than the tolerance, if it may."""


@dataclass(frozen=True)
class TensorDifference:
    tensor: Tensor
    layer: Layer | None
    """None for one of the model's outputs."""
    difference: Difference
    """For a layer, that of its own result."""
    inference: int
    so_far: Difference


class Comparison:
    """For each output and each layer, its first mismatch, or else its largest difference."""

    def __init__(self, against: str) -> None:
        self.against = against
        self.outputs: dict[int, TensorDifference] = {}
        self.layers: dict[int, TensorDifference] = {}
        """By position in the run."""
        self.byte_errors: dict[int, float] = {}
        """ExecuteNetwork's measure for each output: the root mean square difference of the raw bytes."""

    def add_outputs(
        self, run: Replay, expected: Mapping[int, np.ndarray], excuse: Excuse | None = None
    ) -> None:
        """`expected` has values for some or all of the outputs, by position."""
        for position, want in expected.items():
            got = run.outputs[position]
            difference = run.tolerances.compare(got, want, run.plan.graph.outputs[position])
            if not difference.matches and excuse and (reason := excuse(position, difference)):
                difference = replace(difference, matches=True, excuse=reason)
            finding = TensorDifference(
                run.session.outputs[position], None, difference, run.number, difference
            )
            keep_worse(self.outputs, position, finding)
            error = 0.0 if difference.identical else _byte_error(got, want)
            self.byte_errors[position] = max(self.byte_errors.get(position, 0.0), error)

    @property
    def first_mismatch(self) -> TensorDifference | None:
        """The earliest layer that diverges; an output only if no layer does."""
        findings = [*self.layers.values(), *self.outputs.values()]
        mismatches = [finding for finding in findings if not finding.difference.matches]
        return min(mismatches, key=lambda finding: finding.inference, default=None)


def keep_worse(findings: dict[int, TensorDifference], position: int, finding: TensorDifference) -> None:
    kept = findings.setdefault(position, finding)
    is_worse = not finding.difference.matches or finding.so_far.severity > kept.so_far.severity
    if kept.difference.matches and is_worse:
        findings[position] = finding


def _byte_error(got: np.ndarray, want: np.ndarray) -> float:
    if got.nbytes != want.nbytes or got.dtype.hasobject or not got.size:
        return float("inf")
    ours, theirs = (np.frombuffer(array.tobytes(), np.uint8).astype(float) for array in (got, want))
    return float(np.sqrt(np.mean((ours - theirs) ** 2)))
