"""SVDF and the RNN and LSTM family. After its own outputs, a layer has the new value of each state."""

from collections.abc import Sequence

from armnn_cli.errors import ModelError
from armnn_cli.network.graph import Layer
from armnn_cli.network.operands import (
    positive_option,
    require,
    require_rank,
    require_shape,
    require_size,
)
from armnn_cli.network.shapes.registry import rule
from armnn_cli.network.tensor import Shape, Tensor

Operands = Sequence[Tensor | None]


@rule("SVDF", inputs=3, optional=2)
def svdf(layer: Layer) -> list[Shape]:
    source, feature_weights, time_weights = layer.inputs[:3]
    batch, depth = require_rank(layer, source, 2)
    filters, memory = require_rank(layer, time_weights, 2)
    require_shape(layer, feature_weights, (filters, depth))
    units, left_over = divmod(filters, positive_option(layer, "rank"))
    require(layer, time_weights, memory > 0 and not left_over, "does not fit the layer's rank")
    require_size(layer, layer.optional(3), units)
    return [(batch, units), _state(layer, 4, batch * memory * filters)]


@rule("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", inputs=5)
def rnn(layer: Layer) -> list[Shape]:
    shape = require_rank(layer, layer.inputs[0], 2 if layer.op == "RNN" else 3)
    units = _rnn_cell(layer, 1, shape[-1])
    return [(*shape[:-1], units), _state(layer, 4, _batch(layer) * units)]


@rule("BIDIRECTIONAL_SEQUENCE_RNN", inputs=9, optional=3)
def bidirectional_rnn(layer: Layer) -> list[Shape]:
    forward_depth, backward_depth = _depths(layer, auxiliary=9)
    widths = _rnn_cell(layer, 1, forward_depth), _rnn_cell(layer, 5, backward_depth)
    _check_auxiliary_weights(layer, 9, {10: 1, 11: 5})
    states = [
        _state(layer, position, _batch(layer) * units) for position, units in zip((4, 8), widths, strict=True)
    ]
    return _both_directions(layer, *widths) + states


@rule("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", optional=23)
def lstm(layer: Layer) -> list[Shape]:
    if layer.options.get("kernel_type") == "BASIC":
        return _basic_lstm(layer)
    shape = require_rank(layer, layer.inputs[0], 2, 3)
    cells, width = _lstm_cell(layer, 1, shape[-1])
    for norm_weights in _operands(layer, 20, 4):
        require_shape(layer, norm_weights, (cells,))
    batch = _batch(layer)
    return [(*shape[:-1], width), _state(layer, 18, batch * width), _state(layer, 19, batch * cells)]


@rule("BIDIRECTIONAL_SEQUENCE_LSTM", optional=47)
def bidirectional_lstm(layer: Layer) -> list[Shape]:
    forward_depth, backward_depth = _depths(layer, auxiliary=39)
    forward_cells, forward_width = _lstm_cell(layer, 1, forward_depth)
    backward_cells, backward_width = _lstm_cell(layer, 18, backward_depth)
    _check_auxiliary_weights(layer, 39, dict(zip(range(40, 48), (1, 2, 3, 4, 18, 19, 20, 21), strict=True)))
    widths = (forward_width, forward_cells, backward_width, backward_cells)
    states = [_state(layer, position, _batch(layer) * width) for position, width in enumerate(widths, 35)]
    return _both_directions(layer, forward_width, backward_width) + states


def _rnn_cell(layer: Layer, first: int, depth: int) -> int:
    """Check the two matrices and the bias that start at input `first`. Returns the number of units."""
    weights, recurrent_weights, bias = layer.inputs[first : first + 3]
    units = require_rank(layer, weights, 2)[0]
    require_shape(layer, weights, (units, depth))
    require_shape(layer, recurrent_weights, (units, units))
    require_shape(layer, bias, (units,))
    return units


def _lstm_cell(layer: Layer, first: int, depth: int) -> tuple[int, int]:
    """Check the 17 parameters that start at input `first`. Returns the cell's and the output's width."""
    weights, recurrent_weights = _operands(layer, first, 4), _operands(layer, first + 4, 4)
    peepholes, biases = _operands(layer, first + 8, 3), _operands(layer, first + 11, 4)
    projection, projection_bias = _operands(layer, first + 15, 2)
    # Only the input gate may be left out: it is then one minus the forget gate.
    for gate in range(0 if weights[0] else 1, 4):
        for group in (0, 4, 11):
            _given(layer, first + group + gate)
    cells = require_rank(layer, _given(layer, first + 3), 2)[0]
    width = cells if projection is None else require_rank(layer, projection, 2)[0]
    recurrent_shape = (cells,) if layer.options.get("diagonal_recurrent_tensors") else (cells, width)
    expectations = [
        (weights, (cells, depth)),
        (recurrent_weights, recurrent_shape),
        ([*peepholes, *biases], (cells,)),
        ([projection], (width, cells)),
        ([projection_bias], (width,)),
    ]
    for tensors, shape in expectations:
        for tensor in tensors:
            require_shape(layer, tensor, shape)
    return cells, width


def _basic_lstm(layer: Layer) -> list[Shape]:
    """The old five-input form, whose last two outputs are its working values."""
    source, previous, weights, bias, cell = (_given(layer, position) for position in range(5))
    batch, depth = require_rank(layer, source, 2)
    width = require_rank(layer, previous, 2)[1]
    require_shape(layer, previous, (batch, width))
    require_shape(layer, cell, (batch, width))
    require_shape(layer, weights, (4 * width, depth + width))
    require_shape(layer, bias, (4 * width,))
    own: list[Shape] = [(batch, width), (batch, width), (batch, depth + width), (batch, 4 * width)]
    return own + own[:1] * (len(layer.outputs) - len(own))


def _depths(layer: Layer, auxiliary: int) -> tuple[int, int]:
    """Of the forward and the backward input. An auxiliary input without weights is the backward one."""
    shape = require_rank(layer, layer.inputs[0], 3)
    extra = layer.optional(auxiliary)
    if extra is None:
        return shape[2], shape[2]
    require_shape(layer, extra, (*shape[:2], require_rank(layer, extra, 3)[2]))
    has_weights = any(map(layer.optional, range(auxiliary + 1, len(layer.inputs))))
    return shape[2], shape[2] if has_weights else extra.shape[2]


def _check_auxiliary_weights(layer: Layer, auxiliary: int, counterparts: dict[int, int]) -> None:
    """`counterparts` gives, for each auxiliary matrix, the position of the main one whose sums it adds to."""
    if not any(map(layer.optional, counterparts)):
        return
    depth = _given(layer, auxiliary).shape[2]
    for position, main_position in counterparts.items():
        if main := layer.optional(main_position):
            require_shape(layer, _given(layer, position), (main.shape[0], depth))


def _both_directions(layer: Layer, forward: int, backward: int) -> list[Shape]:
    widths = [forward + backward] if layer.options["merge_outputs"] else [forward, backward]
    return [(*layer.inputs[0].shape[:2], width) for width in widths]


def _batch(layer: Layer) -> int:
    shape = layer.inputs[0].shape
    return shape[-2] if layer.options.get("time_major", True) else shape[0]


def _state(layer: Layer, position: int, size: int) -> Shape:
    tensor = _given(layer, position)
    require_size(layer, tensor, size)
    return tensor.shape


def _operands(layer: Layer, first: int, count: int) -> Operands:
    return [layer.optional(position) for position in range(first, first + count)]


def _given(layer: Layer, position: int) -> Tensor:
    tensor = layer.optional(position)
    if tensor is None:
        raise ModelError(f"{layer.describe()}: input {position} is missing")
    return tensor
