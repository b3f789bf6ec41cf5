"""RNN and LSTM cells on floats, with float or integer weights."""

from functools import partial

import numpy as np

from armnn_cli.backends.reference.contraction import Binder, dense, float_product
from armnn_cli.backends.reference.number_types import (
    FLOATS,
    fused_activation,
    logistic,
    real_weights,
    require_type,
    widened,
)
from armnn_cli.backends.reference.recurrent.recurrence import (
    Recurrence,
    State,
    by_gate,
    stacked,
    stacked_tensor,
)
from armnn_cli.network import Layer, Tensor
from armnn_cli.network.recurrent import Cell

VARIANCE_FLOOR = 1e-8


class FloatRnn:
    def __init__(self, layer: Layer, cell: Cell[Tensor]) -> None:
        require_type([cell.source, *cell.states, *cell.biases.values(), layer.output], FLOATS)
        self._cell, self._options = cell, layer.options
        self._activate = fused_activation(layer)
        self._from_input = self._product(stacked_tensor(cell.weights))
        self._from_output = self._product(stacked_tensor(cell.recurrent_weights))
        if cell.auxiliary is not None:
            require_type([cell.auxiliary], FLOATS)
            self._from_auxiliary = self._product(stacked_tensor(cell.auxiliary_weights))

    def __call__(self, values: Cell[np.ndarray]) -> Recurrence:
        from_output = self._from_output(stacked(values.recurrent_weights))

        def step(driven: np.ndarray, state: State) -> State:
            return [self._activate(driven + from_output(state[0]))]

        return Recurrence(self._driven(values), step)

    def _product(self, weights: Tensor) -> Binder:
        if len(weights.shape) == 1:
            return lambda diagonals: partial(_times_diagonals, real_weights(diagonals, weights))
        return float_product(weights, dense(weights), self._options["asymmetric_quantize_inputs"])

    def _driven(self, values: Cell[np.ndarray]) -> np.ndarray:
        sums = self._from_input(stacked(values.weights))(widened(values.source))
        if values.auxiliary is not None:
            sums += self._from_auxiliary(stacked(values.auxiliary_weights))(widened(values.auxiliary))
        # With layer normalization the biases come after it.
        return sums if values.norm_weights else sums + widened(stacked(values.biases))


class FloatLstm(FloatRnn):
    def __init__(self, layer: Layer, cell: Cell[Tensor]) -> None:
        super().__init__(layer, cell)
        if cell.projection is not None:
            self._projection = self._product(cell.projection)

    def __call__(self, values: Cell[np.ndarray]) -> Recurrence:
        from_output = self._from_output(stacked(values.recurrent_weights))
        project = None if values.projection is None else self._projection(values.projection)
        peepholes = {
            gate: real_weights(weights, self._cell.peepholes[gate])
            for gate, weights in values.peepholes.items()
        }

        def gate(name: str, sums: dict[str, np.ndarray], cell: np.ndarray) -> np.ndarray:
            total = sums[name] + peepholes[name] * cell if name in peepholes else sums[name]
            if name in values.norm_weights:
                total = _standardized(total) * widened(values.norm_weights[name]) + widened(
                    values.biases[name]
                )
            return self._activate(total) if name == "cell" else logistic(total)

        def step(driven: np.ndarray, state: State) -> State:
            output, cell = state
            sums = by_gate(driven + from_output(output), values.weights, cell.shape[1])
            kept = gate("forget", sums, cell)
            admitted = gate("input", sums, cell) if "input" in sums else 1 - kept
            cell = _clipped(kept * cell + admitted * gate("cell", sums, cell), self._options["cell_clip"])
            output = gate("output", sums, cell) * self._activate(cell)
            if project is not None:
                bias = 0 if values.projection_bias is None else widened(values.projection_bias)
                output = _clipped(project(output) + bias, self._options["proj_clip"])
            return [output, cell]

        return Recurrence(self._driven(values), step)


def _times_diagonals(diagonals: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.tile(rows, len(diagonals) // rows.shape[1]) * diagonals


def _standardized(rows: np.ndarray) -> np.ndarray:
    return (rows - rows.mean(1, keepdims=True)) / np.sqrt(rows.var(1, keepdims=True) + VARIANCE_FLOOR)


def _clipped(values: np.ndarray, limit: float) -> np.ndarray:
    return values.clip(-limit, limit) if limit > 0 else values
