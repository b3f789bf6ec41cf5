"""RNN and LSTM layers: a cell stepped through time, in one direction or both."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, apply, load, select
from armnn_cli.backends.opencl.ir.indexing import coordinates
from armnn_cli.backends.opencl.lowering.builder import Builder
from armnn_cli.backends.opencl.lowering.numerics.contraction import LayerOperands, float_contraction
from armnn_cli.backends.opencl.lowering.numerics.numbers import FLOATS
from armnn_cli.backends.opencl.lowering.registry import rule
from armnn_cli.backends.opencl.lowering.rules.layout import place_side_by_side
from armnn_cli.backends.opencl.lowering.rules.matrices import dense
from armnn_cli.backends.opencl.lowering.rules.recurrent.float_cells import FloatLstmStages, FloatRnnStages
from armnn_cli.backends.opencl.lowering.rules.recurrent.integer_cell import IntegerLstmStages
from armnn_cli.backends.opencl.lowering.rules.recurrent.parts import Field, Stepper, field_of
from armnn_cli.backends.reference.number_types import is_float, require_type
from armnn_cli.errors import UnsupportedError
from armnn_cli.network import Layer, Tensor
from armnn_cli.network.recurrent import PADDED_SEQUENCE, Cell, cells

MOST_STEPS = 1024
"""Each step is a stage or more, which takes milliseconds to generate."""


@dataclass(frozen=True)
class _Sequence:
    """Where one direction's steps are in its input and in its output."""

    steps: int
    batch: int
    time_major: bool
    output: Tensor
    first_column: int
    real_steps: Expr | None
    """Of a padded sequence."""

    def row(self, time: Expr, sample: Expr) -> Expr:
        return time * self.batch + sample if self.time_major else sample * self.steps + time


@rule("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN")
@rule("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM")
@rule(PADDED_SEQUENCE)
def sequence(layer: Layer, build: Builder) -> None:
    real_steps = None
    if layer.op == PADDED_SEQUENCE:
        real_steps = build.read(layer.inputs[-1])
        layer = build.layer = replace(layer, op=layer.options["op"], inputs=layer.inputs[:-1])
    if layer.options.get("kernel_type") == "BASIC":
        _basic_lstm(layer, build)
        return
    time_major, shape = layer.options.get("time_major", True), layer.inputs[0].shape
    steps, batch = (1, shape[0]) if len(shape) == 2 else shape[:2] if time_major else shape[1::-1]
    if not 0 < steps <= MOST_STEPS:
        raise UnsupportedError(f"no kernel for {steps} steps: it takes from 1 to {MOST_STEPS}")
    if not all(tensor.size for tensor in layer.given_inputs):
        raise UnsupportedError("no kernel for an empty input")
    directions = cells(layer, layer.inputs)
    count = len(directions[0].states)
    last_states = layer.outputs[-count * len(directions) :]
    for number, cell in enumerate(directions):
        is_merged = bool(number and layer.options.get("merge_outputs"))
        first_column = directions[0].states[0].size // batch if is_merged else 0
        output = layer.outputs[0 if is_merged else number]
        places = _Sequence(steps, batch, time_major, output, first_column, real_steps)
        times = range(steps)[:: -1 if number else 1]
        last = last_states[number * count : (number + 1) * count]
        build.defer(partial(_unroll, build, _stepper(build, cell), places, times, cell.states, last))


def _stepper(build: Builder, cell: Cell[Tensor]) -> Stepper:
    if "LSTM" not in build.layer.op:
        return FloatRnnStages(build, cell)
    return FloatLstmStages(build, cell) if is_float(cell.source) else IntegerLstmStages(build, cell)


def _unroll(
    build: Builder, stepper: Stepper, places: _Sequence, times: range, first: list[Tensor], last: list[Tensor]
) -> None:
    def as_rows(tensors: list[Tensor]) -> list[Tensor]:
        return [build.reshaped(tensor, (places.batch, tensor.size // places.batch)) for tensor in tensors]

    state = as_rows(first)
    for number in times:
        # The time is loaded and not written into the source, so that all steps share one function.
        time = load(Buffer.constant(np.array([number, places.steps - 1], np.int32)), 0)
        fields = stepper.step(partial(places.row, time), state)
        if places.real_steps is not None:
            pairs = zip(fields, state, strict=True)
            fields = [_either(time < places.real_steps, new, field_of(build, old)) for new, old in pairs]
        state = [build.temporary(part.shape, np.float32 if is_float(part) else part.dtype) for part in state]
        state = as_rows(last) if number == times[-1] else state
        _store_step(build, fields, state, places, time)


def _either(holds: Expr, then: Field, otherwise: Field) -> Field:
    return lambda *at: select(holds, then(*at), otherwise(*at))


def _store_step(
    build: Builder, fields: Sequence[Field], state: list[Tensor], places: _Sequence, time: Expr
) -> None:
    """The output and the cell share a Map, and so their gates, unless a projection changes the width."""
    for shape in dict.fromkeys(part.shape for part in reversed(state)):
        sample, unit = coordinates(shape)
        stores = []
        for field, part in zip(fields, state, strict=True):
            if part.shape != shape:
                continue
            value = field(sample, unit)
            stores.append(build.store(part, sample * shape[1] + unit, value))
            if part is state[0]:
                index = places.row(time, sample) * places.output.shape[-1] + places.first_column + unit
                stores.append(build.store(places.output, index, value))
        build.map((sample, unit), *stores)


def _basic_lstm(layer: Layer, build: Builder) -> None:
    """The first converters' form, with one matrix for all gates. It also returns its working values."""
    require_type([*layer.inputs, *layer.outputs], FLOATS)
    source, old_output, weights, bias, old_cell = layer.inputs
    output, cell, joined, sums, *copies = layer.outputs
    batch, units = output.shape
    place_side_by_side(build, [source, old_output], joined, batch)
    dense(
        build,
        float_contraction(build, LayerOperands(joined, weights, bias, 0, batch), asymmetric=False),
        sums,
    )
    sample, unit = at = coordinates(output.shape)
    admitted, news, kept, shown = (build.read(sums, (sample, gate * units + unit)) for gate in range(4))
    memory = apply("logistic", admitted) * apply("tanh", news) + apply("logistic", kept) * build.read(
        old_cell, at
    )
    hidden = apply("logistic", shown) * apply("tanh", memory)
    build.map(
        at,
        build.store(output, sample * units + unit, hidden),
        build.store(cell, sample * units + unit, memory),
    )
    for copy, original in zip(copies, (output, cell), strict=False):
        build.view(copy, original)
