"""RNN and LSTM layers: a cell stepped through time, in one direction or both."""

import numpy as np

from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.backends.reference.number_types import FLOATS, is_float, logistic, require_type, widened
from armnn_cli.backends.reference.recurrent.float_cells import FloatLstm, FloatRnn
from armnn_cli.backends.reference.recurrent.integer_cell import IntegerLstm
from armnn_cli.backends.reference.recurrent.recurrence import Recurrence, Starter, State
from armnn_cli.backends.reference.registry import Kernel, kernel
from armnn_cli.network import Layer, Rounding, Tensor
from armnn_cli.network.recurrent import Cell, cells


@kernel("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN")
@kernel("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM")
def sequence(layer: Layer, options: BackendOptions) -> Kernel:
    if layer.options.get("kernel_type") == "BASIC":
        return _basic_lstm(layer)
    starters = [_starter(layer, cell, options.rounding) for cell in cells(layer, layer.inputs)]
    time_axis = 0 if layer.options.get("time_major", True) else 1

    def run(*arrays: np.ndarray) -> list[np.ndarray]:
        outputs, states = [], []
        for start, values, direction in zip(starters, cells(layer, arrays), (1, -1), strict=False):
            output, state = _scan(start(values), values.states, time_axis, direction)
            outputs.append(output)
            states += [new.reshape(old.shape) for new, old in zip(state, values.states, strict=True)]
        if layer.options.get("merge_outputs"):
            outputs = [np.concatenate(outputs, -1)]
        return outputs + states

    return run


def _starter(layer: Layer, cell: Cell[Tensor], rounding: Rounding) -> Starter:
    if "LSTM" not in layer.op:
        return FloatRnn(layer, cell)
    return FloatLstm(layer, cell) if is_float(cell.source) else IntegerLstm(layer, cell, rounding)


def _scan(recurrence: Recurrence, state: State, time_axis: int, direction: int) -> tuple[np.ndarray, State]:
    """Every step's output, and the last state. An input of two dimensions is one step."""
    is_sequence = recurrence.driven.ndim == 3
    steps = recurrence.driven.swapaxes(0, time_axis) if is_sequence else recurrence.driven[np.newaxis]
    count, batch = steps.shape[:2]
    state = [widened(part).reshape(batch, -1 if batch else part.shape[-1]) for part in state]
    outputs = np.empty((count, *state[0].shape), state[0].dtype)
    for time in range(count)[::direction]:
        state = recurrence.step(steps[time], state)
        outputs[time] = state[0]
    return outputs.swapaxes(0, time_axis) if is_sequence else outputs[0], state


def _basic_lstm(layer: Layer) -> Kernel:
    """The first converters' form, with one matrix for all gates. It also returns its working values."""
    require_type([*layer.inputs, *layer.outputs], FLOATS)

    def run(*arrays: np.ndarray) -> list[np.ndarray]:
        source, output, weights, bias, cell = map(widened, arrays)
        joined = np.concatenate([source, output], 1)
        sums = joined @ weights.T + bias
        admitted, news, kept, shown = np.split(sums, 4, 1)
        cell = logistic(admitted) * np.tanh(news) + logistic(kept) * cell
        output = logistic(shown) * np.tanh(cell)
        return [output, cell, joined, sums, output, cell][: len(layer.outputs)]

    return run
