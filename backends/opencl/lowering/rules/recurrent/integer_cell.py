"""The integer LSTM cell."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from armnn_cli.backends.opencl.ir.expr import Expr, cast, select
from armnn_cli.backends.opencl.lowering.builder import Builder, constant
from armnn_cli.backends.opencl.lowering.numerics import fixed_point
from armnn_cli.backends.opencl.lowering.numerics.contraction import IntegerSums, LayerOperands
from armnn_cli.backends.opencl.lowering.numerics.numbers import saturated
from armnn_cli.backends.opencl.lowering.numerics.requantizing import rescaled, shifted_right
from armnn_cli.backends.opencl.lowering.rules.matrices import dense
from armnn_cli.backends.opencl.lowering.rules.recurrent.parts import (
    Field,
    Matrices,
    across_row,
    clipped,
    field_of,
    stacked,
    stored,
)
from armnn_cli.backends.reference.number_types import require_type
from armnn_cli.network import Shape, Tensor
from armnn_cli.network.operands import constant as values_of
from armnn_cli.network.quantization.lstm import GATE_EXPONENT, logistic_table, lstm_arithmetic, tanh_table
from armnn_cli.network.recurrent import Cell

_ONE = 2**15 - 1


class IntegerLstmStages:
    def __init__(self, build: Builder, cell: Cell[Tensor]) -> None:
        output, memory = cell.states
        matrices = [*cell.weights.values(), *cell.recurrent_weights.values()]
        require_type([cell.source, output, build.layer.output], ("quantized int8", "quantized int16"))
        require_type(matrices + ([cell.projection] if cell.projection else []), ("quantized int8",))
        require_type([memory, *cell.peepholes.values(), *cell.norm_weights.values()], ("quantized int16",))
        require_type(list(cell.biases.values()), ("int32", "int64"))
        self._build, self._cell, self._units = build, cell, cell.weights["forget"].shape[0]
        self._arithmetic = lstm_arithmetic(build.layer, cell, build.options.rounding)
        self._driven = self._drive()
        recurrent_weights = values_of(stacked(cell.recurrent_weights))
        is_long = output.dtype == np.int16 and recurrent_weights.shape[1] >= 2**9
        self._from_output = Matrices(
            build, recurrent_weights, len(cell.weights), "long" if is_long else "int"
        )
        self._projection = Matrices(build, values_of(cell.projection), 1, "int") if cell.projection else None

    @cached_property
    def _logistic(self) -> Tensor:
        return _as_table(logistic_table(self._arithmetic.rounding))

    @cached_property
    def _gate_tanh(self) -> Tensor:
        return _as_table(tanh_table(self._arithmetic.rounding, GATE_EXPONENT))

    @cached_property
    def _cell_tanh(self) -> Tensor:
        return _as_table(tanh_table(self._arithmetic.rounding, self._arithmetic.cell_exponent))

    def _drive(self) -> Tensor:
        build, cell = self._build, self._cell
        weights, rows = stacked(cell.weights), cell.source.size // cell.source.shape[-1]
        biases = None if cell.norm_weights else stacked(cell.biases)
        driven = build.temporary((rows, weights.shape[0]), np.int16)

        def to_gate(total: Expr, column: Expr) -> Expr:
            return saturated(rescaled(total, self._arithmetic.from_input, column), 16)

        dense(
            build, IntegerSums(build, LayerOperands(cell.source, weights, biases, 0, rows), to_gate), driven
        )
        return driven

    def step(self, input_row: Callable[[Expr], Expr], state: list[Tensor]) -> list[Field]:
        build, shape = self._build, state[1].shape
        sums, old_cell = self._sums(input_row, state[0]), field_of(build, state[1])
        gates = {name: self._gate(name, sums[name], old_cell, shape) for name in sums if name != "output"}

        def next_cell(*at: Expr) -> Expr:
            kept = gates["forget"](*at)
            news = (gates["input"](*at) if "input" in gates else _ONE - kept) * gates["cell"](*at)
            places = 30 + self._arithmetic.cell_exponent
            total = self._shifted(kept * old_cell(*at), 15) + self._shifted(news, places)
            return clipped(saturated(total, 16), self._arithmetic.cell_limit)

        is_staged = self._projection or self._cell.norm_weights
        cell = field_of(build, stored(build, next_cell, shape, np.int16)) if is_staged else next_cell
        shown = self._gate("output", sums["output"], cell, shape)

        def hidden(*at: Expr) -> Expr:
            return rescaled(
                shown(*at) * self._look_up(self._cell_tanh, cell(*at)), self._arithmetic.to_hidden
            )

        return [self._output(hidden, shape), cell]

    def _sums(self, input_row: Callable[[Expr], Expr], output: Tensor) -> dict[str, Field]:
        build, arithmetic, zero_point = self._build, self._arithmetic, self._cell.states[0].zero_point

        def total(gate: int, sums: Field, sample: Expr, unit: Expr) -> Expr:
            column = gate * self._units + unit
            recurrent = rescaled(sums(sample, unit), arithmetic.from_output, column)
            if arithmetic.rounding == "micro":
                recurrent = saturated(recurrent, 16)
            return saturated(build.read(self._driven, (input_row(sample), column)) + recurrent, 16)

        products = self._from_output.times(lambda *at: build.read(output, at) - zero_point, output.shape[0])
        gates = zip(self._cell.weights, products, strict=True)
        return {name: partial(total, gate, sums) for gate, (name, sums) in enumerate(gates)}

    def _gate(self, name: str, sums: Field, cell: Field, shape: Shape) -> Field:
        def with_peephole(sample: Expr, unit: Expr) -> Expr:
            seen = self._build.element(self._cell.peepholes[name], unit) * cell(sample, unit)
            return saturated(sums(sample, unit) + rescaled(seen, self._arithmetic.from_cell[name]), 16)

        total: Field = with_peephole if name in self._cell.peepholes else sums
        if name in self._cell.norm_weights:
            normalized = partial(self._normalized, name, stored(self._build, total, shape, np.int16))
            total = field_of(self._build, stored(self._build, normalized, shape, np.int16))
        return lambda *at: self._look_up(self._gate_tanh if name == "cell" else self._logistic, total(*at))

    def _normalized(self, name: str, rows: Tensor, sample: Expr, unit: Expr) -> Expr:
        build, width = self._build, self._units
        value = partial(field_of(build, rows), sample)
        mean = (across_row(width, lambda other: cast(value(other), "long")) << 10) / width
        squares = across_row(width, lambda other: cast(value(other) * value(other), "long"))
        variance = cast((squares * (2**20 // width) - mean * mean) >> 20, "int")
        variance = select(variance < 1, self._arithmetic.least_variances[name], variance)
        standard = fixed_point.multiplied(
            value(unit) * 1024 - cast(mean, "int"), *fixed_point.inverse_square_root(variance)
        )
        weight, bias = (
            cast(build.element(part[name], unit), "long")
            for part in (self._cell.norm_weights, self._cell.biases)
        )
        weighted = cast(standard, "long") * weight + bias
        shifted = cast((weighted + (weighted >> 63) + 512) >> 10, "int")
        return saturated(rescaled(shifted, self._arithmetic.norms[name]), 16)

    def _shifted(self, product: Expr, places: int) -> Expr:
        if self._arithmetic.rounding == "micro":
            # Micro multiplies by a half, and so rounds twice.
            return shifted_right((product + 1) >> 1, places - 1)
        return shifted_right(product, places)

    def _look_up(self, table: Tensor, value: Expr) -> Expr:
        return self._build.element(table, value & 0xFFFF)

    def _output(self, hidden: Field, shape: Shape) -> Field:
        build, arithmetic, state = self._build, self._arithmetic, self._cell.states[0]
        zero_point, bits, bias = (
            arithmetic.hidden_zero_point,
            8 * state.dtype.itemsize,
            self._cell.projection_bias,
        )
        if self._projection is None:
            return lambda *at: saturated(hidden(*at) + zero_point, bits)
        # LiteRT gives the zero point the opposite sign here, which shows only where values saturate.
        rows = stored(build, lambda *at: saturated(hidden(*at) - zero_point, 8), shape, np.int8)
        (sums,) = self._projection.times(lambda *at: build.read(rows, at) + zero_point, shape[0])

        def output(sample: Expr, unit: Expr) -> Expr:
            total = sums(sample, unit) + (cast(build.element(bias, unit), "int") if bias else 0)
            value = saturated(rescaled(total, arithmetic.projection) + state.zero_point, bits)
            return clipped(value, arithmetic.projection_limit)

        return output


def _as_table(values: np.ndarray) -> Tensor:
    return constant(values.astype(np.int16))
