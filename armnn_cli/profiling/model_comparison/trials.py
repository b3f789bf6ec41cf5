"""What a layer's own error does to the outputs: the original is run with that error, and no other."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from armnn_cli.network import Tensor, cost
from armnn_cli.profiling.model_comparison.lockstep import LayerPair, Lockstep
from armnn_cli.profiling.model_comparison.real_values import FLOAT, as_float32, converted
from armnn_cli.profiling.model_comparison.stepping import Values
from armnn_cli.profiling.model_comparison.sums import OutputSum

MAX_SAMPLES = 8
BUDGET = 1 << 34
"""The most MACs for one run through all the kept samples. A byte that is moved counts as several."""
MACS_PER_BYTE = 16

Effect = dict[Tensor, OutputSum]
"""The error at each of the original's outputs."""


def affordable_samples(lockstep: Lockstep) -> int:
    layers = lockstep.original.graph.layers
    work = sum(cost.macs(layer) + MACS_PER_BYTE * cost.traffic([layer]) for layer in layers)
    return min(max(BUDGET // max(work, 1), 1), MAX_SAMPLES)


@dataclass(frozen=True)
class EffectTrial:
    """A sample that is kept to be run again."""

    lockstep: Lockstep
    inputs: Values
    """The model's quantized inputs."""
    given: Values
    """The original's inputs, and what it has read from its state."""
    outputs: Values
    """The original's outputs."""

    @classmethod
    def of(cls, lockstep: Lockstep, inputs: Values, theirs: Values) -> "EffectTrial":
        """With copies, since a stream may fill the same arrays again."""
        given = {tensor: theirs[tensor].copy() for tensor in lockstep.original.sources}
        outputs = {tensor: theirs[tensor] for tensor in lockstep.original.graph.outputs if tensor in theirs}
        return cls(
            lockstep,
            {tensor: x.copy() for tensor, x in inputs.items() if tensor.quantization},
            given,
            outputs,
        )

    def add_effects(self, effects: Mapping[LayerPair | Tensor, Effect]) -> None:
        """Measure the effect of each of these layers and inputs of the model on this sample."""
        original, twins = self.lockstep.original, self.lockstep.twins
        due: dict[int, list[LayerPair | Tensor]] = {}
        kept: set[Tensor] = set()
        for suspect in effects:
            needed = suspect.needed if isinstance(suspect, LayerPair) else [twins[suspect]]
            due.setdefault(original.steps_to(needed), []).append(suspect)
            kept.update(needed)
        values = dict(self.given)
        for done in original.replay(values, 0, kept):
            for suspect in due.pop(done, ()):
                spoiled = values | dict(self._spoiled(suspect, values))
                for _ in original.replay(spoiled, done, set()):
                    pass
                for tensor, want in self.outputs.items():
                    effects[suspect].setdefault(tensor, OutputSum()).add(
                        spoiled[tensor], tensor, want, tensor
                    )
            if not due:
                break

    def _spoiled(self, suspect: LayerPair | Tensor, theirs: Values) -> Iterator[tuple[Tensor, np.ndarray]]:
        """The original's values, with the suspect's own error added."""
        if isinstance(suspect, Tensor):
            twin = self.lockstep.twins[suspect]
            yield twin, converted(self.inputs[suspect], suspect, twin)
            return
        alone = self.lockstep.run_alone(suspect, theirs)
        for tensor, twin in suspect.results.items():
            if alone.results[tensor].shape == alone.expected[twin].shape == theirs[twin].shape:
                expected = as_float32(alone.expected[twin], twin)
                # An input that was rounded to 0 can make the original's layer infinite, as in RSQRT.
                with np.errstate(invalid="ignore"):
                    error = np.where(
                        np.isfinite(expected), as_float32(alone.results[tensor], tensor) - expected, 0
                    )
                yield twin, converted(np.asarray(as_float32(theirs[twin], twin) + error), FLOAT, twin)
