"""One layer's errors, added up over all inputs."""

from dataclasses import dataclass, field

import numpy as np

from armnn_cli.network import Layer, Tensor
from armnn_cli.network.quantization.dynamic_range import is_asymmetric, is_dynamic_range, quantize_rows
from armnn_cli.optimizer.editor import stored_alike
from armnn_cli.profiling.model_comparison.lockstep import LayerPair, Lockstep
from armnn_cli.profiling.model_comparison.real_values import as_float32
from armnn_cli.profiling.model_comparison.stepping import Values
from armnn_cli.profiling.model_comparison.sums import ErrorSum, RangeSum
from armnn_cli.profiling.model_comparison.trials import Effect
from armnn_cli.profiling.model_comparison.weights import ConstantError, constant_errors
from armnn_cli.tensor_io.values import is_quantized

_REARRANGING_OPS = {"EXPAND_DIMS", "RESHAPE", "SQUEEZE", "TRANSPOSE"}
_PICTURE_AXES = (1, 2, 3)
_ROUNDED_AXES = {
    "BATCH_MATMUL": (-1,),
    "CONV_2D": _PICTURE_AXES,
    "DEPTHWISE_CONV_2D": _PICTURE_AXES,
    "FULLY_CONNECTED": (-1,),
}
"""The axes of a float input that share one scale, where the weights are integers."""


@dataclass(eq=False)
class LayerSums:
    layer: Layer | None
    """None for one of the model's inputs."""
    tensor: Tensor
    twin_name: str | None
    so_far: ErrorSum = field(default_factory=ErrorSum)
    own: ErrorSum = field(default_factory=ErrorSum)
    weights: ConstantError = field(default_factory=ConstantError)
    biases: ConstantError = field(default_factory=ConstantError)
    input_rounding: ErrorSum = field(default_factory=ErrorSum)
    """The part of `own` that comes from rounding a float input for integer weights."""
    effect: Effect = field(default_factory=dict)
    """What this layer's error alone does to the outputs. Measured only for likely suspects."""

    def __post_init__(self) -> None:
        scales = self.tensor.quantization
        has_one_range = is_quantized(self.tensor) and scales and scales.per_tensor
        self.range = RangeSum(self.tensor) if has_one_range else None

    @classmethod
    def of(cls, pair: LayerPair, twins: dict[Tensor, Tensor]) -> "LayerSums":
        twin = twins.get(pair.layer.output)
        sums = cls(pair.layer, pair.layer.output, twin.name if twin else None)
        if pair.twin:
            sums.weights, sums.biases = constant_errors(pair.layer, pair.twin)
        return sums

    def add_input(self, got: np.ndarray, want: np.ndarray) -> None:
        self.so_far.add(got, want)
        self.own.add(got, want)
        if self.range:
            self.range.add(want)

    def add(self, lockstep: Lockstep, pair: LayerPair, ours: Values, theirs: Values) -> None:
        """Just after the layer has run."""
        layer = pair.layer
        _add_results(self.so_far, pair.results, ours, theirs)
        if not pair.ours or _only_rearranges(pair):
            return
        alone = lockstep.run_alone(pair, theirs)
        _add_results(self.own, pair.results, alone.results, alone.expected)
        if self.range and (twin := pair.results.get(layer.output)):
            self.range.add(as_float32(alone.expected[twin], twin))
        if (
            is_dynamic_range(layer)
            and layer.op in _ROUNDED_AXES
            and (source := layer.inputs[0]) in alone.given
        ):
            rounded = alone.given | {source: _rounded_input(layer, alone.given[source])}
            twins = {twin: twin for twin in pair.results.values()}
            _add_results(self.input_rounding, twins, lockstep.expected(pair, rounded, theirs), alone.expected)

    @property
    def weight_noise(self) -> float:
        """The part of `own` that the weights would make, on inputs that are independent of each other."""
        return self.weights.noise / (self.weights.signal or 1) * self.own.signal

    @property
    def bias_noise(self) -> float:
        """The part of `own` that the biases would make, if no activation hid any of it."""
        return self.biases.noise / max(self.biases.count, 1) * self.own.count

    @property
    def effect_db(self) -> float | None:
        """The worst among the outputs."""
        return min(
            (db for sums in self.effect.values() if (db := sums.error.sqnr_db) is not None), default=None
        )


def _add_results(error: ErrorSum, twins: dict[Tensor, Tensor], ours: Values, theirs: Values) -> None:
    for tensor, twin in twins.items():
        if ours[tensor].shape == theirs[twin].shape:  # One that depends on data may differ.
            error.add(as_float32(ours[tensor], tensor), as_float32(theirs[twin], twin))


def _only_rearranges(pair: LayerPair) -> bool:
    """Such a layer has no error of its own, and skipping a transformer's hundreds saves time."""
    layer = pair.layer
    is_single = all(segment and len(segment.layers) == 1 for segment in (pair.ours, pair.theirs))
    return is_single and layer.op in _REARRANGING_OPS and stored_alike(layer.inputs[0], layer.output)


def _rounded_input(layer: Layer, values: np.ndarray) -> np.ndarray:
    axes = (-2,) if layer.options.get("adj_x") else _ROUNDED_AXES[layer.op]
    rows = values.reshape(-1, layer.inputs[1].shape[-1]) if layer.op == "FULLY_CONNECTED" else values
    rounded = quantize_rows(rows, is_asymmetric(layer), axes)
    return np.asarray(rounded.steps * rounded.scales, values.dtype).reshape(values.shape)
