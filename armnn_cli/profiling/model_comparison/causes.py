"""Why a layer has the error that it has, in figures and in words."""

import math

from armnn_cli.network import cost
from armnn_cli.profiling.model_comparison.layer_sums import LayerSums
from armnn_cli.profiling.model_comparison.records import Cause
from armnn_cli.profiling.model_comparison.sums import ErrorSum, RangeSum
from armnn_cli.tensor_io.values import real_range

LEAST_DEFECT = 4
"""A range or a step that is off by this factor does not come from ordinary calibration."""
WIDE_RANGE_SHARE = 0.5
FEW_STEPS = 8
MOST_AMPLIFICATION = 100
"""A gated or recurrent layer whose error exceeds that of its constants by more has another cause."""


def cause(sums: LayerSums) -> Cause | None:
    """Independent errors add up in their squares, so what the measured ones leave is due to the rest."""
    own = sums.own
    if not own.noise:
        return None
    parts: dict[Cause, float] = {"input rounding": sums.input_rounding.noise}
    if sums.range:
        parts |= {"clipping": sums.range.clipping_noise, "range": sums.range.rounding_noise}
    rest = own.noise - sum(parts.values())
    from_biases, from_weights = sums.bias_noise, sums.weight_noise
    is_product = sums.layer and cost.has_macs(sums.layer) and len(sums.layer.outputs) == 1
    from_constants = from_biases + from_weights
    if from_constants and (is_product or rest < MOST_AMPLIFICATION * from_constants):
        is_bias = from_biases > from_weights and sums.weights.excess < LEAST_DEFECT
        parts["bias" if is_bias else "weights"] = rest
    else:
        parts["arithmetic"] = rest
    if sums.range and sums.range.used_share * LEAST_DEFECT < 1:
        parts["range"] *= LEAST_DEFECT  # It is the part that can be mended, even if not quite the greatest.
    return max(parts, key=parts.__getitem__)


def explanation(sums: LayerSums) -> str:
    match cause(sums):
        case "clipping" if sums.range:
            held, cut = _held(sums.range), f"{sums.range.clipped_share * 100:.2g}% of them are cut off"
            return f"Clipping: it holds {held}, but its values span {_met(sums.range)}, and {cut}."
        case "range" if sums.range:
            return _explain_range(sums.range, _typical_steps(sums))
        case "weights":
            factor = sums.weights.excess
            excess = f", which is {factor:.0f} times what rounding explains" if factor >= 2 else ""
            return f"Coarse weights: they are {_distance(sums.weights)} from the original's{excess}."
        case "bias":
            return f"A wrong bias: it is {_distance(sums.biases)} from the original's."
        case "input rounding":
            return "Its float input is rounded to 8 bits as it runs, and that loses more than its weights do."
        case "arithmetic":
            return "Its arithmetic differs from the original's by more than its range and weights explain."
    return ""


def has_outliers(sums: LayerSums) -> bool:
    if not sums.range or cause(sums) != "range":
        return False
    return sums.range.used_share >= WIDE_RANGE_SHARE and _typical_steps(sums) < FEW_STEPS


def _typical_steps(sums: LayerSums) -> float:
    """The root mean square of its values."""
    return math.sqrt(sums.own.signal / sums.own.count) / sums.tensor.scale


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
