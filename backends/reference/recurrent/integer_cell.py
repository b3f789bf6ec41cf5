"""The integer LSTM cell."""

import numpy as np

from armnn_cli.backends.reference.contraction import dense, integer_product
from armnn_cli.backends.reference.number_types import require_type
from armnn_cli.backends.reference.recurrent.recurrence import (
    Recurrence,
    State,
    by_gate,
    stacked,
    stacked_tensor,
)
from armnn_cli.network import Layer, Rounding, Tensor
from armnn_cli.network.quantization import fixed_point, transcendental
from armnn_cli.network.quantization.fixed_point import divide_towards_zero, saturate, shift_right
from armnn_cli.network.quantization.lstm import GATE_EXPONENT, logistic_table, lstm_arithmetic, tanh_table
from armnn_cli.network.recurrent import Cell

_ONE = 2**15 - 1


class IntegerLstm:
    """Its tables are indexed by signed values: the negative ones count from the end."""

    def __init__(self, layer: Layer, cell: Cell[Tensor], rounding: Rounding) -> None:
        output, memory = cell.states
        matrices = [*cell.weights.values(), *cell.recurrent_weights.values()]
        require_type([cell.source, output, layer.output], ("quantized int8", "quantized int16"))
        require_type(matrices + ([cell.projection] if cell.projection else []), ("quantized int8",))
        require_type([memory, *cell.peepholes.values(), *cell.norm_weights.values()], ("quantized int16",))
        require_type(list(cell.biases.values()), ("int32", "int64"))
        weights, recurrent_weights = stacked_tensor(cell.weights), stacked_tensor(cell.recurrent_weights)
        self._from_input = integer_product(cell.source, weights, dense(weights))
        self._from_output = integer_product(output, recurrent_weights, dense(recurrent_weights))
        self._arithmetic = lstm_arithmetic(layer, cell, rounding)
        self._output_zero_point, self._output_bits = output.zero_point, 8 * output.dtype.itemsize

    def __call__(self, values: Cell[np.ndarray]) -> Recurrence:
        arithmetic = self._arithmetic
        from_output = self._from_output(stacked(values.recurrent_weights))
        input_sums = self._from_input(stacked(values.weights))(values.source)
        if not values.norm_weights:
            input_sums += stacked(values.biases)

        def step(driven: np.ndarray, state: State) -> State:
            output, cell = state[0], state[1].astype(np.int64)
            recurrent = arithmetic.from_output(from_output(output))
            if arithmetic.rounding == "micro":
                recurrent = saturate(recurrent, 16)
            sums = by_gate(saturate(driven + recurrent, 16), values.weights, cell.shape[1])
            cell = self._next_cell(values, sums, cell)
            squashed = tanh_table(arithmetic.rounding, arithmetic.cell_exponent)[cell]
            hidden = arithmetic.to_hidden(self._gate("output", values, sums, cell) * squashed)
            return [self._output(values, hidden), cell]

        return Recurrence(saturate(arithmetic.from_input(input_sums), 16), step)

    def _gate(
        self, name: str, values: Cell[np.ndarray], sums: dict[str, np.ndarray], cell: np.ndarray
    ) -> np.ndarray:
        arithmetic, total = self._arithmetic, sums[name]
        if name in values.peepholes:
            total = saturate(total + arithmetic.from_cell[name](values.peepholes[name] * cell), 16)
        if name in values.norm_weights:
            weighted = _standardized(total, arithmetic.least_variances[name]) * values.norm_weights[name]
            total = saturate(arithmetic.norms[name](shift_right(weighted + values.biases[name], 10)), 16)
        if name == "cell":
            return tanh_table(arithmetic.rounding, GATE_EXPONENT)[total]
        return logistic_table(arithmetic.rounding)[total]

    def _next_cell(
        self, values: Cell[np.ndarray], sums: dict[str, np.ndarray], cell: np.ndarray
    ) -> np.ndarray:
        kept = self._gate("forget", values, sums, cell)
        admitted = self._gate("input", values, sums, cell) if "input" in sums else _ONE - kept
        news = admitted * self._gate("cell", values, sums, cell)
        cell = self._shifted(kept * cell, 15) + self._shifted(news, 30 + self._arithmetic.cell_exponent)
        return _clipped(saturate(cell, 16), self._arithmetic.cell_limit)

    def _shifted(self, products: np.ndarray, places: int) -> np.ndarray:
        if self._arithmetic.rounding == "micro":
            # Micro multiplies by a half, and so rounds twice.
            return shift_right((products + 1) >> 1, places - 1)
        return shift_right(products, places)

    def _output(self, values: Cell[np.ndarray], hidden: np.ndarray) -> np.ndarray:
        arithmetic, zero_point = self._arithmetic, self._arithmetic.hidden_zero_point
        if values.projection is None:
            return saturate(hidden + zero_point, self._output_bits)
        # LiteRT gives the zero point the opposite sign here, which shows only where values saturate.
        sums = (saturate(hidden - zero_point, 8) + zero_point) @ values.projection.T
        if values.projection_bias is not None:
            sums = sums + values.projection_bias
        output = saturate(arithmetic.projection(sums) + self._output_zero_point, self._output_bits)
        return _clipped(output, arithmetic.projection_limit)


def _standardized(rows: np.ndarray, least_variance: int) -> np.ndarray:
    """Each row less its mean, over its standard deviation, times 1024."""
    width = rows.shape[1]
    mean = divide_towards_zero(rows.sum(1, keepdims=True) << 10, width)
    variance = (np.square(rows).sum(1, keepdims=True) * (2**20 // width) - mean * mean) >> 20
    multiplier, shift = transcendental.inverse_square_root(np.where(variance < 1, least_variance, variance))
    return fixed_point.multiply((rows << 10) - mean, multiplier, shift)


def _clipped(values: np.ndarray, limit: int) -> np.ndarray:
    return values.clip(-limit, limit) if limit else values
