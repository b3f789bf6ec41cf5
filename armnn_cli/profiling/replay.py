"""A look inside one inference."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from armnn_cli.network import Layer, Tensor
from armnn_cli.profiling.differences import Tolerances, is_float
from armnn_cli.runtime import Plan, Session


@dataclass(frozen=True)
class LayerOutput:
    layer: Layer
    slot: int
    values: np.ndarray

    @property
    def tensor(self) -> Tensor:
        return self.layer.outputs[self.slot]


def layer_outputs(intermediates: Mapping[Layer, Sequence[np.ndarray]]) -> list[LayerOutput]:
    return [
        LayerOutput(layer, slot, values)
        for layer, arrays in intermediates.items()
        for slot, values in enumerate(arrays)
    ]


@dataclass
class Replay:
    """A run that is over. Its layers' values come from running it again, on `session`.

    For a stateful model, that session must be in the state from which the run began.
    """

    session: Session
    number: int
    inputs: Sequence[np.ndarray]
    outputs: Sequence[np.ndarray]
    tolerance: float | None = None
    can_look_inside: bool = True
    """False if `session` has a state that the run has changed."""

    @cached_property
    def plan(self) -> Plan:
        return self.session.plan_for(*self.inputs)

    @cached_property
    def layer_outputs(self) -> list[LayerOutput]:
        return layer_outputs(self.session.intermediates(*self.inputs))

    @cached_property
    def _values(self) -> dict[Tensor, np.ndarray]:
        given = dict(zip(self.plan.graph.inputs, self.inputs, strict=True))
        return given | {output.tensor: output.values for output in self.layer_outputs}

    def values_of(self, tensor: Tensor) -> np.ndarray:
        return self._values[tensor] if tensor.data is None else np.asarray(tensor.data)

    @property
    def has_reduced_precision(self) -> bool:
        """An option that no backend of the session heeds is no excuse for a difference."""
        heeded = {name for backend in self.session.backends for name in backend.heeded_options}
        return any(getattr(self.session.options, name) for name in heeded & {"fp16", "fast_math"})

    @cached_property
    def tolerances(self) -> Tolerances:
        return Tolerances(self.plan.graph, self.has_reduced_precision, self.tolerance)

    def non_finite_output(self) -> str | None:
        return _first_non_finite("the output", self.session.outputs, self.outputs)

    def non_finite_source(self) -> str | None:
        """Where the first NaN or infinity comes from, even if it never reaches an output."""
        if found := _first_non_finite("the input", self.session.inputs, self.inputs):
            return found
        for output in self.layer_outputs:
            if found := _first_non_finite("its output", [output.tensor], [output.values]):
                return f"{output.layer.describe()} is the first layer at fault: {found}{_cause(output.layer)}"
        return self.non_finite_output()


def _cause(layer: Layer) -> str:
    constants = {tensor: tensor.data for tensor in layer.inputs if tensor.data is not None}
    found = _first_non_finite("its constant", list(constants), list(constants.values()))
    return f", and {found}" if found else ""


def _first_non_finite(role: str, tensors: Sequence[Tensor], arrays: Sequence[np.ndarray]) -> str | None:
    for tensor, values in zip(tensors, arrays, strict=True):
        if is_float(tensor) and not np.isfinite(values).all():
            counts = {"NaN": np.isnan(values).sum(), "infinite": np.isinf(values).sum()}
            listed = " and ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
            return f"{role} '{tensor.name}' has {listed} among {values.size:,} values"
    return None
