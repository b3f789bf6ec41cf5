"""Holds each layer against other backends. Rounding adds up, so a layer is judged by its own result."""

from dataclasses import replace

import numpy as np

from armnn_cli.network import Graph, Layer, Tensor
from armnn_cli.network.control import STATE_OPS, contains, resource_of
from armnn_cli.profiling.comparing import Comparison, TensorDifference, keep_worse
from armnn_cli.profiling.differences import Difference
from armnn_cli.profiling.excuses import is_like_drift, tie_excuse
from armnn_cli.profiling.replay import Replay, layer_outputs
from armnn_cli.runtime import Plan, Session


class BackendComparison(Comparison):
    def __init__(self, against: str, other: Session) -> None:
        super().__init__(against)
        self._other = other
        self._apart: _LayersApart | None = None
        self._assigned: dict[int | None, np.ndarray] = {}
        """What the run has last put into each variable, and so should read from it."""

    def reset(self) -> None:
        self._other.reset()
        self._assigned.clear()

    def add(self, run: Replay) -> None:
        """Run the other session on the same inputs, whole and then layer by layer."""
        with self._other.preserved_state():
            expected = self._other.run(*run.inputs)
        # The optimizer's passes know no backend, so both sessions have the same layers.
        theirs = layer_outputs(self._other.intermediates(*run.inputs))
        drifts = {
            got.tensor: run.tolerances.compare(got.values, want.values, got.tensor)
            for got, want in zip(run.layer_outputs, theirs, strict=True)
        }
        own = self._variables_read(run)
        if not all(drift.identical for drift in drifts.values()):
            own |= self._results_alone(run)
        findings = []
        for position, got in enumerate(run.layer_outputs):
            difference = drift = drifts[got.tensor]
            if got.tensor in own:
                difference = run.tolerances.compare_alone(
                    got.values, own[got.tensor], got.layer, got.slot, run.values_of
                )
            findings.append(TensorDifference(got.tensor, got.layer, difference, run.number, drift))
            keep_worse(self.layers, position, findings[-1])
        all_match = all(finding.difference.matches for finding in findings)

        def excuse(position: int, difference: Difference) -> str | None:
            tensor = run.plan.graph.outputs[position]
            # The user who sets a limit or gives up precision wants to hear what the errors add up to.
            may_drift = all_match and run.tolerance is None and not run.has_reduced_precision
            if may_drift and tensor in drifts and is_like_drift(run, tensor, difference, drifts[tensor]):
                return "that is rounding which adds up: each layer matches when it is given the same inputs"
            return tie_excuse(run, position, difference) if all_match else None

        self.add_outputs(run, dict(enumerate(expected)), excuse)

    def _results_alone(self, run: Replay) -> dict[Tensor, np.ndarray]:
        """What the other backends make of each layer's inputs in this run."""
        if self._apart is None or self._apart.whole is not run.plan:
            self._apart = _LayersApart(run.plan, self._other)
        plan = self._apart.plan
        results = plan.run([run.values_of(tensor) for tensor in self._apart.sources])
        return dict(zip(plan.graph.outputs, results, strict=True))

    def _variables_read(self, run: Replay) -> dict[Tensor, np.ndarray]:
        expected = {}
        for layer in run.plan.graph.layers:
            variable = resource_of(layer)
            if layer.op == "READ_VARIABLE":
                if variable in self._assigned:
                    expected[layer.output] = self._assigned[variable]
            elif layer.op == "ASSIGN_VARIABLE" and variable is not None:
                self._assigned[variable] = np.array(run.values_of(layer.inputs[1]))
            elif contains(layer, frozenset({"ASSIGN_VARIABLE"})):
                self._assigned.clear()
        return expected


class _LayersApart:
    """A plan's layers on another session's backends, with every tensor between them cut."""

    def __init__(self, whole: Plan, session: Session) -> None:
        self.whole = whole
        layers = [layer for layer in whole.graph.layers if not contains(layer, STATE_OPS)]
        inputs = {t: replace(t) for layer in layers for t in layer.inputs if t.data is None}
        cut: list[Layer] = [
            replace(layer, inputs=[inputs.get(t, t) for t in layer.inputs]) for layer in layers
        ]
        outputs = [tensor for layer in layers for tensor in layer.outputs]
        self.sources = list(inputs)
        self.plan = session.plan_of(Graph(list(inputs.values()), outputs, cut))
