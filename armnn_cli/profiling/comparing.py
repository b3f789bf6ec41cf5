"""Holds a session's results against others, over any number of inferences."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from armnn_cli.network import Layer, Tensor
from armnn_cli.profiling.differences import Difference
from armnn_cli.profiling.replay import Replay, layer_outputs
from armnn_cli.runtime import Session


@dataclass(frozen=True)
class Finding:
    tensor: Tensor
    layer: Layer | None
    """None for one of the model's outputs."""
    difference: Difference
    inference: int


@dataclass
class Comparison:
    """For each output and each layer, its first mismatch, or else its largest difference."""

    against: str
    outputs: dict[int, Finding] = field(default_factory=dict)
    layers: dict[int, Finding] = field(default_factory=dict)
    """By position in the run."""
    byte_errors: dict[int, float] = field(default_factory=dict)
    """ExecuteNetwork's measure for each output: the root mean square difference of the raw bytes."""

    def add_outputs(self, run: Replay, expected: Mapping[int, np.ndarray]) -> None:
        """`expected` has values for some or all of the outputs, by position."""
        for position, want in expected.items():
            got = run.outputs[position]
            difference = run.tolerances.compare(got, want, run.plan.graph.outputs[position])
            finding = Finding(run.session.outputs[position], None, difference, run.number)
            _keep_worse(self.outputs, position, finding)
            error = 0.0 if difference.identical else _byte_error(got, want)
            self.byte_errors[position] = max(self.byte_errors.get(position, 0.0), error)

    def add_session(self, run: Replay, other: Session) -> None:
        """Run the other session on the same inputs, whole and then layer by layer."""
        with other.preserved_state():
            self.add_outputs(run, dict(enumerate(other.run(*run.inputs))))
        # The optimizer's passes know no backend, so both sessions have the same layers.
        theirs = layer_outputs(other.intermediates(*run.inputs))
        for position, (got, want) in enumerate(zip(run.layer_outputs, theirs, strict=True)):
            difference = run.tolerances.compare(got.values, want.values, got.tensor)
            _keep_worse(self.layers, position, Finding(got.tensor, got.layer, difference, run.number))

    @property
    def first_mismatch(self) -> Finding | None:
        """The earliest layer that diverges; an output only if no layer does."""
        findings = [*self.layers.values(), *self.outputs.values()]
        mismatches = [finding for finding in findings if not finding.difference.matches]
        return min(mismatches, key=lambda finding: finding.inference, default=None)


def _keep_worse(findings: dict[int, Finding], position: int, finding: Finding) -> None:
    kept = findings.setdefault(position, finding).difference
    if kept.matches and finding.difference.severity > kept.severity:
        findings[position] = finding


def _byte_error(got: np.ndarray, want: np.ndarray) -> float:
    if got.nbytes != want.nbytes or got.dtype.hasobject or not got.size:
        return float("inf")
    ours, theirs = (np.frombuffer(array.tobytes(), np.uint8).astype(float) for array in (got, want))
    return float(np.sqrt(np.mean((ours - theirs) ** 2)))
