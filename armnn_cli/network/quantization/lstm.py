"""The factors and activation tables of an integer LSTM: int8 weights, int16 gates and an int16 cell."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from armnn_cli.errors import UnsupportedError
from armnn_cli.network.graph import Layer
from armnn_cli.network.quantization import sigmoids, tables, transcendental
from armnn_cli.network.quantization.fixed_point import INT32_MAX
from armnn_cli.network.quantization.layers import power_of_two
from armnn_cli.network.quantization.rescale import Rescale, Rule
from armnn_cli.network.recurrent import GATES, Cell
from armnn_cli.network.tensor import Rounding, Tensor

GATE_EXPONENT = -12
"""Before its activation, a gate's scale is two to this power. After it, the scale is 2**-15."""

_INT16 = np.dtype(np.int16)


@dataclass(frozen=True, eq=False)
class LstmArithmetic:
    rounding: Rounding
    from_input: Rescale
    """For each row of the gates' weights, one gate after another."""
    from_output: Rescale
    from_cell: dict[str, Rescale]
    norms: dict[str, Rescale]
    """For a normalized value times its weight, over 1024."""
    least_variances: dict[str, int]
    cell_exponent: int
    cell_limit: int
    """Zero for none, as for `projection_limit`."""
    to_hidden: Rescale
    hidden_zero_point: int
    projection: Rescale
    projection_limit: int


def lstm_arithmetic(layer: Layer, cell: Cell[Tensor], rounding: Rounding) -> LstmArithmetic:
    output, memory = cell.states
    exponent = power_of_two(memory.scale)
    if exponent is None or not -15 <= exponent <= -9:
        raise UnsupportedError(f"no kernel for a cell state with the scale {memory.scale:g}")
    rounding = _whose_kernel(cell, rounding)
    scales, hidden = _intermediates(layer, cell, rounding)
    projection_scale = cell.projection.scale if cell.projection else 1.0
    return LstmArithmetic(
        rounding=rounding,
        from_input=_to_gates(cell.source, cell.weights, scales, rounding),
        from_output=_to_gates(output, cell.recurrent_weights, scales, rounding),
        from_cell={
            gate: Rescale.by(_factor(2.0**exponent, weights.scale, scales[gate], rounding))
            for gate, weights in cell.peepholes.items()
        },
        norms={gate: Rescale.by(weights.scale * 2**12) for gate, weights in cell.norm_weights.items()},
        least_variances={
            gate: int(np.clip(10000 * weights.scale, 1, INT32_MAX))
            for gate, weights in cell.norm_weights.items()
        },
        cell_exponent=exponent,
        cell_limit=_limit(layer.options["cell_clip"], memory.scale, 32767),
        to_hidden=Rescale.by(_factor(2.0**-15, 2.0**-15, hidden.scale, rounding)),
        hidden_zero_point=hidden.zero_point,
        projection=Rescale.by(_factor(projection_scale, hidden.scale, output.scale, rounding)),
        projection_limit=_limit(layer.options["proj_clip"], layer.output.scale, 127),
    )


def _whose_kernel(cell: Cell[Tensor], rounding: Rounding) -> Rounding:
    """Only LiteRT has the optional parts, and only Micro takes int16 inputs."""
    if "input" not in cell.weights or cell.peepholes or cell.norm_weights or cell.projection:
        return "litert"
    return "micro" if cell.source.dtype == np.int16 else rounding


def _intermediates(layer: Layer, cell: Cell[Tensor], rounding: Rounding) -> tuple[dict[str, float], Tensor]:
    """The scale of each gate's sum, and the tensor that describes the output before any projection."""
    scales = dict.fromkeys(GATES, 2.0**GATE_EXPONENT)
    if rounding == "micro":
        return scales, cell.states[0]
    intermediates = layer.options.get("intermediates", [])
    if len(intermediates) != 5:
        raise UnsupportedError(
            f"no kernel for an integer LSTM with {len(intermediates)} intermediate tensors"
        )
    if cell.norm_weights:
        scales = {gate: tensor.scale for gate, tensor in zip(GATES, intermediates, strict=False)}
    return scales, intermediates[4]


@np.errstate(over="ignore")
def _factor(first: float, second: float, divisor: float, rounding: Rounding) -> float:
    """LiteRT derives this operator's factors in float32."""
    real = np.float32 if rounding == "litert" else np.float64
    return float(real(first) * real(second) / real(divisor))


def _to_gates(
    source: Tensor, weights: dict[str, Tensor], scales: dict[str, float], rounding: Rounding
) -> Rescale:
    rule: Rule = "wide" if source.dtype == np.int16 else "twice"
    factors = [
        _factor(source.scale, matrix.scale, scales[gate], rounding) for gate, matrix in weights.items()
    ]
    return Rescale.by(np.repeat(factors, weights["forget"].shape[0]), rule)


def _limit(clip: float, scale: float, greatest: int) -> int:
    return int(np.float32(min(clip / scale, greatest))) if clip > 0 else 0


@cache
def logistic_table(rounding: Rounding) -> np.ndarray:
    """A gate's activation on `tables.all_values` of int16."""
    values = tables.all_values(_INT16).astype(np.int64)
    if rounding == "litert":
        return transcendental.logistic(values, 15 + GATE_EXPONENT, bits=16)
    return sigmoids.logistic(sigmoids.arguments(values, 2.0**GATE_EXPONENT))


@cache
def tanh_table(rounding: Rounding, exponent: int) -> np.ndarray:
    """The same for tanh, of values whose scale is two to that power."""
    values = tables.all_values(_INT16).astype(np.int64)
    if rounding == "litert":
        return transcendental.tanh(values, 15 + exponent, bits=16)
    return sigmoids.tanh(sigmoids.arguments(values, 2.0**exponent))
