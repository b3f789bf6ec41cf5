"""Which layers are most to blame, and why."""

import heapq
import math
from collections.abc import Iterable
from operator import itemgetter

from armnn_cli.network import Tensor, cost
from armnn_cli.optimizer.editor import stored_alike
from armnn_cli.profiling.model_comparison.layer_sums import LayerSums
from armnn_cli.profiling.model_comparison.records import Cause
from armnn_cli.profiling.model_comparison.sums import ErrorSum, RangeSum
from armnn_cli.profiling.model_comparison.weights import rounding_noise
from armnn_cli.tensor_io.values import real_range

SUSPECTS, TRIED = 5, 20
MOST_DAMPING_DB = 30
"""An output that is saturated on the inputs tried hides even a ruined layer."""
HARMLESS_DB = 100
"""About what the order of a float32 sum makes."""
WASTE_OF_A_DEFECT = 5
"""A step that is this many times coarser than it need be does not come from ordinary calibration."""
WIDE_RANGE_SHARE = 0.5
FEW_STEPS = 8
MOST_GROWTH = 4
"""A layer whose range is within this factor of an input's has inherited it."""
MOST_AMPLIFICATION = 100
"""A gated or recurrent layer whose error exceeds that of its constants by more has another cause."""


def likely_suspects(layers: Iterable[LayerSums]) -> list[LayerSums]:
    """By their own error, which a plain defect multiplies by what it wastes."""
    erring = [sums for sums in layers if sums.own.noise and _own_db(sums) < HARMLESS_DB]
    return heapq.nsmallest(TRIED, erring, key=lambda sums: _own_db(sums) - _defect_db(sums))


def suspects(likely: Iterable[LayerSums]) -> list[LayerSums]:
    """The effect on the outputs counts as much as the own error. It comes from a few inputs only."""

    def rank(sums: LayerSums) -> float:
        own_db, effect_db = _own_db(sums), sums.effect_db
        if effect_db is None:
            effect_db = math.inf if sums.effect else own_db
        return (own_db + min(effect_db, own_db + MOST_DAMPING_DB)) / 2 - _defect_db(sums)

    return heapq.nsmallest(SUSPECTS, likely, key=rank)


def cause(sums: LayerSums) -> Cause | None:
    """Independent errors add up in their squares, so what the measured ones leave is due to the rest."""
    own = sums.own
    if not own.noise:
        return None
    parts: dict[Cause, float] = {"input rounding": sums.input_rounding.noise}
    if sums.range:
        parts |= {"clipping": sums.range.clipping_noise, "range": sums.range.rounding_noise}
    rest = own.noise - sum(parts.values())
    from_biases = sums.biases.noise / max(sums.biases.count, 1) * own.count
    from_weights = sums.weights.noise / (sums.weights.signal or 1) * own.signal
    is_product = sums.layer and cost.has_macs(sums.layer) and len(sums.layer.outputs) == 1
    from_constants = from_biases + from_weights
    if from_constants and (is_product or rest < MOST_AMPLIFICATION * from_constants):
        parts["bias" if from_biases > from_weights else "weights"] = rest
    else:
        parts["arithmetic"] = rest
    return max(parts, key=parts.__getitem__)


def explanation(sums: LayerSums) -> str:
    match cause(sums):
        case "clipping" if sums.range:
            held, cut = _held(sums.range), f"{sums.range.clipped_share * 100:.2g}% of them are cut off"
            return f"Clipping: it holds {held}, but its values span {_met(sums.range)}, and {cut}."
        case "range" if sums.range:
            return _explain_range(sums.range, _typical_steps(sums))
        case "weights":
            defect = _defect(sums)
            excess = f", which is {defect:.0f} times what rounding explains" if defect > 1 else ""
            return f"Coarse weights: they are {_distance(sums.weights)} from the original's{excess}."
        case "bias":
            return f"A wrong bias: it is {_distance(sums.biases)} from the original's."
        case "input rounding":
            return "Its float input is rounded to 8 bits as it runs, and that loses more than its weights do."
        case "arithmetic":
            return "Its arithmetic differs from the original's by more than its range and weights explain."
    return ""


def outlier_origins(layers: Iterable[LayerSums]) -> dict[LayerSums, LayerSums]:
    """For layers that only inherit a range that outliers have stretched, the first layer to have it."""
    starts: dict[Tensor, tuple[int, LayerSums]] = {}
    origins = {}
    for position, sums in enumerate(layers):
        layer, tensor = sums.layer, sums.tensor
        passed_on = layer.inputs if layer and not cost.has_macs(layer) else []
        wide = (
            starts[each] for each in passed_on if each in starts and each.scale * MOST_GROWTH > tensor.scale
        )
        _, origin = starts[tensor] = min(wide, key=itemgetter(0), default=(position, sums))
        if origin is not sums and _has_outliers(sums) and _has_outliers(origin):
            origins[sums] = origin
    return origins


def _has_outliers(sums: LayerSums) -> bool:
    if not sums.range or cause(sums) != "range":
        return False
    return sums.range.used_share >= WIDE_RANGE_SHARE and _typical_steps(sums) < FEW_STEPS


def _typical_steps(sums: LayerSums) -> float:
    """The root mean square of its values."""
    return math.sqrt(sums.own.signal / sums.own.count) / sums.tensor.scale


def _own_db(sums: LayerSums) -> float:
    return sums.own.sqnr_db or 0


def _defect_db(sums: LayerSums) -> float:
    return 20 * math.log10(_defect(sums))


def _defect(sums: LayerSums) -> float:
    """How many times coarser its range or its weights are than they need be; 1 if that is usual."""
    layer, waste = sums.layer, 1.0
    match cause(sums):
        case "range" if sums.range and sums.range.used_share:
            # A pooling has to keep its input's range, and SOFTMAX's is fixed.
            is_bound = layer and (layer.op == "SOFTMAX" or stored_alike(layer.inputs[0], layer.output))
            waste = 1 if is_bound else 1 / sums.range.used_share
        case "weights" if layer and (least := rounding_noise(layer)):
            waste = math.sqrt(sums.weights.noise / least)
    return waste if WASTE_OF_A_DEFECT < waste < math.inf else 1


def _explain_range(sums: RangeSum, steps: float) -> str:
    result = f"so a typical value is {steps:.{int(steps < 10)}f} steps"
    if sums.used_share < WIDE_RANGE_SHARE:
        return f"A range too wide: it holds {_held(sums)}, but its values span only {_met(sums)}, {result}."
    if steps < FEW_STEPS:
        return f"A range too wide for most values: outliers stretch it over {_held(sums)}, {result}."
    return f"Ordinary rounding: it holds {_held(sums)}, {result}."


def _held(sums: RangeSum) -> str:
    return " to ".join(map(_figure, real_range(sums.tensor)))


def _met(sums: RangeSum) -> str:
    return f"{_figure(sums.lowest)} to {_figure(sums.highest)}"


def _figure(value: float) -> str:
    return f"{float(f'{value:.3g}'):g}"


def _distance(error: ErrorSum) -> str:
    return f"{math.sqrt(error.noise / error.signal):.1%}" if error.signal else "far"
