"""RNN and LSTM cells on floats, with float or integer weights."""

from collections.abc import Callable
from functools import partial

import numpy as np

from armnn_cli.backends.opencl.ir.expr import Expr, apply
from armnn_cli.backends.opencl.lowering.builder import Builder, constant, looked_up
from armnn_cli.backends.opencl.lowering.numerics.contraction import LayerOperands, float_contraction
from armnn_cli.backends.opencl.lowering.numerics.numbers import FLOATS, fused_activation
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
from armnn_cli.backends.opencl.lowering.storage import signed
from armnn_cli.backends.reference.number_types import real_weights, require_type
from armnn_cli.backends.reference.recurrent.float_cells import VARIANCE_FLOOR
from armnn_cli.network import Shape, Tensor
from armnn_cli.network.operands import constant as values_of
from armnn_cli.network.recurrent import Cell

Product = Callable[[Tensor], list[Field]]
"""From rows to each gate's sums."""


def _product(build: Builder, weights: Tensor, gates: int) -> Product:
    """Integer weights multiply the rows as they are, since quantizing them would double a step's stages."""
    if len(weights.shape) == 1:
        return partial(_times_diagonals, build, as_reals(weights), gates)
    scales = weights.quantization if weights.dtype.kind in "iu" else None
    values = values_of(signed(weights)) if scales else values_of(weights).astype(np.float32, copy=False)
    matrices = Matrices(build, values, gates, "float")

    def scaled(sums: Field, factors: np.ndarray) -> Field:
        return lambda sample, unit: sums(sample, unit) * looked_up(factors, unit, np.float32)

    factors = np.resize(scales.scales if scales else 1.0, len(values)).reshape(gates, -1)
    return lambda rows: list(map(scaled, matrices.times(field_of(build, rows), rows.shape[0]), factors))


def _times_diagonals(build: Builder, diagonals: Tensor, gates: int, rows: Tensor) -> list[Field]:
    def sums(gate: int, sample: Expr, unit: Expr) -> Expr:
        return build.read(rows, (sample, unit)) * build.element(diagonals, gate * rows.shape[1] + unit)

    return [partial(sums, gate) for gate in range(gates)]


def as_reals(weights: Tensor) -> Tensor:
    return constant(real_weights(values_of(weights), weights).astype(np.float32, copy=False))


class FloatRnnStages:
    def __init__(self, build: Builder, cell: Cell[Tensor]) -> None:
        require_type([cell.source, *cell.states, *cell.biases.values(), build.layer.output], FLOATS)
        self._build, self._cell, self._options = build, cell, build.layer.options
        self._units = next(iter(cell.weights.values())).shape[0]
        # With layer normalization the biases come after it.
        biases = None if cell.norm_weights else stacked(cell.biases)
        self._driven = [self._drive(cell.source, cell.weights, biases)]
        if cell.auxiliary is not None:
            require_type([cell.auxiliary], FLOATS)
            self._driven.append(self._drive(cell.auxiliary, cell.auxiliary_weights, None))
        self._from_output = _product(build, stacked(cell.recurrent_weights), len(cell.weights))

    def _drive(self, source: Tensor, gates: dict[str, Tensor], biases: Tensor | None) -> Tensor:
        weights, rows = stacked(gates), source.size // source.shape[-1]
        sums = self._build.temporary((rows, weights.shape[0]), np.float32)
        operands = LayerOperands(source, weights, biases, 0, rows)
        asymmetric = self._options["asymmetric_quantize_inputs"]
        dense(self._build, float_contraction(self._build, operands, asymmetric), sums)
        return sums

    def _sums(self, input_row: Callable[[Expr], Expr], output: Tensor) -> dict[str, Field]:
        def total(gate: int, recurrent: Field, sample: Expr, unit: Expr) -> Expr:
            position = (input_row(sample), gate * self._units + unit)
            return sum((self._build.read(part, position) for part in self._driven), recurrent(sample, unit))

        gates = zip(self._cell.weights, self._from_output(output), strict=True)
        return {name: partial(total, gate, recurrent) for gate, (name, recurrent) in enumerate(gates)}

    def step(self, input_row: Callable[[Expr], Expr], state: list[Tensor]) -> list[Field]:
        (sums,) = self._sums(input_row, state[0]).values()
        return [lambda *at: fused_activation(self._build.layer, sums(*at))]


class FloatLstmStages(FloatRnnStages):
    def __init__(self, build: Builder, cell: Cell[Tensor]) -> None:
        super().__init__(build, cell)
        require_type([*cell.norm_weights.values(), *filter(None, [cell.projection_bias])], FLOATS)
        self._peepholes = {gate: as_reals(weights) for gate, weights in cell.peepholes.items()}
        self._projection = _product(build, cell.projection, 1) if cell.projection else None

    def step(self, input_row: Callable[[Expr], Expr], state: list[Tensor]) -> list[Field]:
        build, shape = self._build, state[1].shape
        sums, old_cell = self._sums(input_row, state[0]), field_of(build, state[1])
        gates = {name: self._gate(name, sums[name], old_cell, shape) for name in sums if name != "output"}

        def next_cell(*at: Expr) -> Expr:
            kept = gates["forget"](*at)
            admitted = gates["input"](*at) if "input" in gates else 1.0 - kept
            return clipped(kept * old_cell(*at) + admitted * gates["cell"](*at), self._options["cell_clip"])

        is_staged = self._projection or self._cell.norm_weights
        cell = field_of(build, stored(build, next_cell, shape, np.float32)) if is_staged else next_cell
        shown = self._gate("output", sums["output"], cell, shape)

        def hidden(*at: Expr) -> Expr:
            return shown(*at) * fused_activation(build.layer, cell(*at))

        return [self._projected(hidden, shape), cell]

    def _gate(self, name: str, sums: Field, cell: Field, shape: Shape) -> Field:
        def with_peephole(sample: Expr, unit: Expr) -> Expr:
            return sums(sample, unit) + self._build.element(self._peepholes[name], unit) * cell(sample, unit)

        total: Field = with_peephole if name in self._peepholes else sums
        if name in self._cell.norm_weights:
            total = partial(self._normalized, name, stored(self._build, total, shape, np.float32))
        if name == "cell":
            return lambda *at: fused_activation(self._build.layer, total(*at))
        return lambda *at: apply("logistic", total(*at))

    def _normalized(self, name: str, rows: Tensor, sample: Expr, unit: Expr) -> Expr:
        build, width = self._build, float(self._units)
        value = partial(field_of(build, rows), sample)
        mean = across_row(self._units, value) / width
        variance = (
            across_row(self._units, lambda other: (value(other) - mean) * (value(other) - mean)) / width
        )
        standard = (value(unit) - mean) * apply("rsqrt", variance + VARIANCE_FLOOR)
        weight, bias = self._cell.norm_weights[name], self._cell.biases[name]
        return standard * build.element(weight, unit) + build.element(bias, unit)

    def _projected(self, hidden: Field, shape: Shape) -> Field:
        if self._projection is None:
            return hidden
        (sums,) = self._projection(stored(self._build, hidden, shape, np.float32))
        bias = self._cell.projection_bias

        def output(sample: Expr, unit: Expr) -> Expr:
            total = sums(sample, unit) + (self._build.element(bias, unit) if bias else 0.0)
            return clipped(total, self._options["proj_clip"])

        return output
