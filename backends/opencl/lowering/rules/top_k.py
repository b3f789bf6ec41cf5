"""TOPK_V2, without sorting. Of equal values the first wins, and NaN comes last."""

import numpy as np

from armnn_cli.backends.opencl.ir.expr import (
    INT_MAX,
    TRUE,
    Expr,
    Type,
    apply,
    bitcast,
    cast,
    reduce,
    select,
    variable,
)
from armnn_cli.backends.opencl.ir.indexing import coordinates
from armnn_cli.backends.opencl.ir.stages import Store
from armnn_cli.backends.opencl.lowering.builder import Builder
from armnn_cli.backends.opencl.lowering.data_indices import require_affordable
from armnn_cli.backends.opencl.lowering.numerics.numbers import NUMBERS
from armnn_cli.backends.opencl.lowering.registry import rule
from armnn_cli.backends.opencl.lowering.storage import value_type
from armnn_cli.backends.reference.number_types import QUANTIZED, require_type
from armnn_cli.network import Layer, Tensor

_MOST_PASSES = 128
_PASSES_A_STAGE = 8


@rule("TOPK_V2")
def top_k(layer: Layer, build: Builder) -> None:
    source, values = layer.inputs[0], layer.output
    require_type([source, values], NUMBERS + QUANTIZED)
    length, wanted = source.shape[-1], values.shape[-1]
    rows = build.reshaped(source, (source.size // length, length))
    if wanted <= min(_MOST_PASSES, length // 8) and source.dtype.itemsize <= 4:
        _by_passes(build, rows, wanted)
    else:
        _by_ranks(build, rows, wanted)


def _sort_key(value: Expr) -> Expr:
    """An integer in the order of the value."""
    if value.type != "float":
        return value
    size = bitcast(value, "int") & INT_MAX
    return select(value < 0, -size, select(value >= 0, size, -INT_MAX))


def _results(build: Builder, index: Expr, value: Expr, column: Expr, guard: Expr = TRUE) -> list[Store]:
    values, positions = build.layer.outputs
    position = cast(column, value_type(positions.dtype))
    return [build.store(values, index, value, guard), build.store(positions, index, position, guard)]


def _by_ranks(build: Builder, rows: Tensor, wanted: int) -> None:
    """Each value counts those that come before it, and is written to that place if it is among the first."""
    require_affordable(rows.size * rows.shape[1], rows.size)
    row, column = at = coordinates(rows.shape)
    other = variable("other", column.extent)
    value = build.read(rows, at)
    key, other_key = _sort_key(value), _sort_key(build.read(rows, (row, other)))
    place = reduce("add", cast(select(other < column, other_key >= key, other_key > key), "int"), other)
    build.map(at, *_results(build, row * wanted + place, value, column, place < wanted))


def _by_passes(build: Builder, rows: Tensor, wanted: int) -> None:
    """Each pass over a row finds the best key that is worse than the last. A key ends in its column."""
    count, length = rows.shape
    bits = length.bit_length()
    is_short = rows.dtype.kind in "iu" and 8 * rows.dtype.itemsize + bits < 31
    type: Type = "int" if is_short else "long"

    def best_after(row: Expr, last: Expr | None) -> Expr:
        column = variable("column", length)
        key = cast(_sort_key(build.read(rows, (row, column))), type) * -(2**bits) + cast(column, type)
        worst = INT_MAX if is_short else 2**63 - 1
        return reduce("min", key if last is None else select(key > last, key, worst), column)

    earlier = None
    for start in range(0, wanted, _PASSES_A_STAGE):
        row, place = at = coordinates((count, min(wanted - start, _PASSES_A_STAGE)))
        key = last = best_after(row, build.read(earlier, (row, _PASSES_A_STAGE - 1)) if earlier else None)
        for number in range(1, place.extent):
            last = best_after(row, last)
            key = select(place < number, key, last)
        column = apply("min", cast(key, "int") & (2**bits - 1), length - 1)
        stores = _results(build, row * wanted + start + place, build.read(rows, (row, column)), column)
        if start + _PASSES_A_STAGE < wanted:
            earlier = build.temporary((count, _PASSES_A_STAGE), np.int32 if is_short else np.int64)
            stores.append(build.store(earlier, row * _PASSES_A_STAGE + place, key))
        build.map(at, *stores)
