"""Signs that a layer was quantized wrongly, as opposed to the losses that any quantization has."""

from collections.abc import Callable, Collection
from statistics import median

from armnn_cli.optimizer.editor import stored_alike
from armnn_cli.profiling.model_comparison.layer_sums import LayerSums
from armnn_cli.tensor_io.values import real_range

LEAST_SHARE_OF_ERROR = 0.1
"""A defect that makes less of the layer's own squared error is harmless."""
MOST_OUTLIERS = 0.02
"""Any calibration misses a few values, or clips them on purpose."""


def find_defects(layers: Collection[LayerSums]) -> dict[LayerSums, float]:
    """The layers that have one, and by what factor each is worse than the model's typical layer.

    What all layers have in common comes from the inputs or from the quantizer's method, and blames none.
    """
    found: dict[LayerSums, float] = {}
    for measure, least in _MEASURES.items():
        factors = {sums: factor for sums in layers if (factor := measure(sums)) is not None}
        typical = max(median([1, *factors.values()]), 1)
        for sums, factor in factors.items():
            if factor / typical > max(least, found.get(sums, 0)):
                found[sums] = factor / typical
    return found


def _has_own_range(sums: LayerSums) -> bool:
    """A pooling has to keep its input's range, and SOFTMAX's is fixed."""
    layer = sums.layer
    return not (layer and (layer.op == "SOFTMAX" or stored_alike(layer.inputs[0], layer.output)))


def _unused_range(sums: LayerSums) -> float | None:
    if not (sums.range and sums.range.count and sums.range.used_share and _has_own_range(sums)):
        return None
    return 1 / sums.range.used_share


def _missing_range(sums: LayerSums) -> float | None:
    if not (sums.range and sums.range.count and _has_own_range(sums)):
        return None
    if sums.range.clipped_share <= MOST_OUTLIERS:
        return 1
    low, high = real_range(sums.tensor)
    return (max(sums.range.highest, high) - min(sums.range.lowest, low)) / (high - low)


def _range_below_zero(sums: LayerSums) -> float | None:
    """After a ReLU it can never be used, whatever the inputs."""
    if not (sums.range and sums.range.lowest == 0 and _has_own_range(sums)):
        return None
    low, high = real_range(sums.tensor)
    return (high - low) / max(high, sums.tensor.scale)


def _weights_off(sums: LayerSums) -> float | None:
    return sums.weights.excess if sums.weights.count else None


def _biases_off(sums: LayerSums) -> float | None:
    if not sums.biases.count:
        return None
    return sums.biases.excess if sums.bias_noise > LEAST_SHARE_OF_ERROR * sums.own.noise else 1


_MEASURES: dict[Callable[[LayerSums], float | None], float] = {
    _unused_range: 2.5,
    _missing_range: 1.5,
    _range_below_zero: 1.1,
    _weights_off: 2,
    _biases_off: 4,
}
"""Each gives a factor, which is 1 at best. With it is the least that ordinary quantization does not reach."""
