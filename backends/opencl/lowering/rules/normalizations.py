"""Operators that scale each row by a sum over it: softmax, L2 and local response normalization."""

from collections.abc import Callable

import numpy as np

from armnn_cli.backends.opencl.ir import attention
from armnn_cli.backends.opencl.ir.expr import (
    INT_MAX,
    INT_MIN,
    TRUE,
    Combine,
    Expr,
    apply,
    cast,
    clamp,
    const,
    reduce,
    select,
    variable,
)
from armnn_cli.backends.opencl.ir.indexing import coordinates, within
from armnn_cli.backends.opencl.ir.stages import Map
from armnn_cli.backends.opencl.lowering.builder import Builder, constant, looked_up
from armnn_cli.backends.opencl.lowering.numerics import fixed_point
from armnn_cli.backends.opencl.lowering.numerics.numbers import FLOATS, bit_length, raised
from armnn_cli.backends.opencl.lowering.numerics.requantizing import rescaled, shifted_right, shifted_right_by
from armnn_cli.backends.opencl.lowering.registry import rule
from armnn_cli.backends.reference.number_types import QUANTIZED, is_quantized, require_type
from armnn_cli.errors import UnsupportedError
from armnn_cli.network import Layer, Rounding
from armnn_cli.network.quantization import Rescale, type_bounds
from armnn_cli.network.quantization import softmax as softmax_tables

_BYTES = QUANTIZED[:2]
_LEAST_NORM = 1e-6


class _Rows:
    """A Map over the rows of a layer's input and the columns within them."""

    def __init__(self, build: Builder) -> None:
        self.build, self._source = build, build.layer.inputs[0]
        self.length = self._source.shape[-1]
        self._row, self.column = coordinates((self._source.size // self.length, self.length))
        self.value = self.at(self.column)

    def at(self, column: Expr, guard: Expr = TRUE) -> Expr:
        return self.build.element(self._source, self._row * self.length + column, guard)

    def combined(self, op: Combine, term: Callable[[Expr], Expr]) -> Expr:
        other = variable("other", self.length)
        return reduce(op, term(self.at(other)), other)

    def total(self, term: Callable[[Expr], Expr]) -> Expr:
        """Of terms that are not negative. An `int` sum saturates."""
        total = self.combined("add", term)
        if total.type != "int" or total.low >= 0:
            return total
        wide = self.combined("add", lambda value: cast(term(value), "long"))
        return cast(apply("min", wide, INT_MAX), "int")

    def distances(self) -> Callable[[Expr], Expr]:
        """A function from a value to its distance below the row's greatest."""
        greatest = self.combined("max", lambda value: value)
        if greatest.type == "float":
            return lambda value: greatest - value
        # The mask changes no distance, but keeps a table's index in bounds in a vector's unused lanes too.
        return lambda value: (greatest - value) & (256**self._source.dtype.itemsize - 1)

    def stage(self, value: Expr) -> Map:
        store = self.build.store(self.build.layer.output, self._row * self.length + self.column, value)
        return Map(axes=(self._row, self.column), stores=(store,))

    def fill(self, value: Expr) -> None:
        self.build.add(self.stage(value))


@rule("SOFTMAX")
def softmax(layer: Layer, build: Builder) -> None:
    source, rows = layer.inputs[0], _Rows(build)
    if is_quantized(source) and layer.options["beta"] < 0:
        raise UnsupportedError("no quantized kernel for a negative beta")
    if is_quantized(source) and source.dtype.itemsize == 1:
        require_type([source], _BYTES)
        require_type([layer.output], QUANTIZED)
        rows.fill(_softmax_8_bits(layer, rows))
        return
    require_type([source, layer.output], FLOATS + QUANTIZED)
    if is_quantized(source):
        rows.fill(_softmax_16_bits(layer, rows, build.options.rounding))
        return
    beta = layer.options["beta"]
    stage = rows.stage(attention.softmax(rows.at, rows.column, beta))
    build.add(stage.as_kind(attention.Softmax, length=rows.length, beta=beta))


def _softmax_8_bits(layer: Layer, rows: _Rows) -> Expr:
    """As in LiteRT, the output's range stands for [0, 1), whatever its scale says."""
    table, distance = softmax_tables.exponentials(layer), rows.distances()
    total = rows.total(lambda value: looked_up(table.terms, distance(value)))
    inverse, excess = fixed_point.reciprocal(apply("max", total, 1), softmax_tables.SUM_BITS)
    weights = fixed_point.high_multiply(looked_up(table.values, distance(rows.value)), inverse)
    # From 32 places on, every weight rounds to zero.
    steps = shifted_right_by(weights, apply("min", excess + 31 - 8 * layer.output.dtype.itemsize, 32))
    lowest, highest = type_bounds(layer.output)
    return clamp(steps + lowest, lowest, highest)


def _softmax_16_bits(layer: Layer, rows: _Rows, rounding: Rounding) -> Expr:
    table, distance = (
        constant(softmax_tables.exponentials_int16(layer, rounding).astype(np.int16)),
        rows.distances(),
    )

    def power(value: Expr) -> Expr:
        return rows.build.element(table, distance(value))

    total = apply("max", rows.total(power), 1)
    length = bit_length(total)
    normalized = (((total << (31 - length)) >> 13) + 1) >> 1
    position = clamp(normalized - 2**16, 0, 2**16 - 1)
    points = softmax_tables.reciprocal_points(rounding)
    start, end = (looked_up(points, (position >> 7) + step) for step in (0, 1))
    inverse = start + (((end - start) * (position & 127) + 64) >> 7)
    return clamp(shifted_right_by(power(rows.value) * inverse, apply("max", length - 1, 1)), 0, 32767)


@rule("LOG_SOFTMAX")
def log_softmax(layer: Layer, build: Builder) -> None:
    require_type([layer.inputs[0], layer.output], FLOATS + _BYTES)
    rows = _Rows(build)
    if is_quantized(layer.output):
        rows.fill(_log_softmax_8_bits(layer, rows))
        return
    distance = rows.distances()
    total = rows.total(lambda value: apply("exp", -distance(value)))
    rows.fill(-distance(rows.value) - apply("log", total))


def _log_softmax_8_bits(layer: Layer, rows: _Rows) -> Expr:
    """The output's range stands for (-16, 0]."""
    table, distances = softmax_tables.exponentials(layer), rows.distances()
    to_distance = Rescale.by(2.0 ** (31 - table.rescale.shift) / np.maximum(table.rescale.multiplier, 1))
    total = rows.total(lambda value: looked_up(table.terms, distances(value)))
    log_sum = fixed_point.log(total, softmax_tables.SUM_BITS)
    # Beyond this distance the difference below would not fit 32 bits.
    limit = apply("min", -rescaled(log_sum ^ INT_MIN, to_distance), table.radius + 1)
    distance, (lowest, highest) = distances(rows.value), type_bounds(layer.output)
    exponent = select(distance < limit, looked_up(table.exponents, distance), 0)
    steps = shifted_right(exponent - log_sum, 31 - softmax_tables.DISTANCE_BITS - 4, offset=highest)
    return select(distance < limit, clamp(steps, lowest, highest), lowest)


@rule("L2_NORMALIZATION")
def l2_normalization(layer: Layer, build: Builder) -> None:
    source, rows = layer.inputs[0], _Rows(build)
    require_type([source, layer.output], FLOATS + _BYTES)
    if not is_quantized(source):
        norm = apply("sqrt", rows.total(lambda value: value * value))
        rows.fill(rows.value * (1.0 / apply("max", norm, _LEAST_NORM)))
        return
    if rows.length * 255**2 > INT_MAX:
        raise UnsupportedError("no kernel for a row whose sum outgrows 32 bits")
    total = rows.combined("add", lambda value: (value - source.zero_point) * (value - source.zero_point))
    multiplier, shift = fixed_point.inverse_square_root(total)
    steps = rows.value - source.zero_point
    # The output's range stands for [-1, 1).
    if source.dtype == np.uint8:
        rows.fill(clamp(fixed_point.multiplied(steps * 128, multiplier, shift), -128, 127) + 128)
    else:
        rows.fill(clamp(fixed_point.multiplied(steps, multiplier, shift + 7), -128, 127))


@rule("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(layer: Layer, build: Builder) -> None:
    require_type([layer.inputs[0], layer.output], FLOATS)
    radius, bias, alpha, beta = (layer.options[name] for name in ("radius", "bias", "alpha", "beta"))
    rows = _Rows(build)
    radius = min(radius, rows.length - 1)
    offset = variable("offset", 2 * radius + 1)
    column = rows.column + offset - radius
    neighbour = rows.at(column, within(column, rows.length))
    base = reduce("add", neighbour * neighbour, offset) * alpha + bias
    rows.fill(rows.value * raised(base, const(-beta, "float")))
