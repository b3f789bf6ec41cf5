"""Attention for a token or two, whose time goes on reading keys and values.

They are read in place, once, with vectors along whichever of their axes runs through memory.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from armnn_cli.backends.opencl.ir.attention import Attention
from armnn_cli.backends.opencl.ir.expr import Expr, apply, lanes, load, select, substitute, variable
from armnn_cli.backends.opencl.ir.indexing import runs_along
from armnn_cli.backends.opencl.ir.stages import Store
from armnn_cli.backends.opencl.targets.cpu.isa.micro_kernel import FLOAT
from armnn_cli.backends.opencl.targets.cpu.kernels.attention.panel import (
    LOWEST,
    Panel,
    Rows,
    pinned,
    sums_of_products,
)
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter
from armnn_cli.backends.opencl.targets.cpu.kernels.float_functions import exp_of_negative
from armnn_cli.backends.opencl.targets.cpu.kernels.loops import block_start, ceil_div, counting, vector_width
from armnn_cli.backends.opencl.targets.cpu.kernels.transposes import copy_matrix
from armnn_cli.backends.opencl.targets.cpu.processor import Processor

MOST_ROWS = 6
_KEYS_PER_BLOCK = 256
_MOST_SUMS = 12
_KEYS_AHEAD = 16


def cycles_per_key(stage: Attention, processor: Processor) -> float:
    return stage.shape[1] * ((stage.depth.extent + stage.shape[2]) / processor.lanes * 0.7 + 3)


class FewRows(Panel):
    """All rows of a batch. A unit is a vector of keys, and the last one is moved back to fit."""

    def __init__(self, code: CpuEmitter, stage: Attention, rows: Rows) -> None:
        super().__init__(code, stage, rows)
        self.unit = vector_width(stage.key.extent, code.processor.lanes)
        self.block = ceil_div(min(stage.key.extent, _KEYS_PER_BLOCK), self.unit)
        self._rows, self._lane = range(rows.most), lanes(self.unit)
        self._sums = self.filled(rows.most * self.columns, 0.0)
        self._scores = code.scratch(rows.most * self.block * self.unit, FLOAT)
        self._factors = code.scratch(rows.most, FLOAT)
        self._queries = code.scratch(rows.most * self.depth, FLOAT)
        copy_matrix(code, stage.queries, stage.axes[1], stage.depth, self._queries, self.depth)

    def absorb(self, first: Expr, stop: Expr) -> None:
        self._first, self._count = first, stop - first
        is_by_key = runs_along(self.stage.keys, self.stage.depth)
        with self.code.block():
            self._dot_with_keys() if is_by_key else self._multiply_by_keys()
        with counting(self.code, self.rows.most) as row, self.code.block():
            self._weigh(row)
        with self.code.block():
            self._multiply_by_values()

    @contextmanager
    def _each_unit(self) -> Iterator[Expr]:
        with counting(self.code, self.block, (0, self._count)) as unit:
            yield unit

    def _key(self, unit: Expr, offset: Expr) -> Expr:
        return block_start(self._first + unit, self.unit, self.stage.key.extent) + offset

    def _unless_repeated(self, unit: Expr, offset: Expr, value: Expr, otherwise: float) -> Expr:
        if self.stage.key.extent % self.unit == 0:
            return value
        return select(self._key(unit, offset) >= (self._first + unit) * self.unit, value, otherwise)

    def _score_index(self, row: Expr | int, unit: Expr, offset: Expr) -> Expr:
        return (unit + row * self.block) * self.unit + offset

    def _combined(self, op: str, vector: Expr) -> Expr:
        return self.code.let(self.code.across_lanes(op, self.code.value(vector), vector), None, "float")

    def _look_ahead(self, key: Expr) -> None:
        self.prefetch(self.stage.keys, self.stage.depth, key + _KEYS_AHEAD)
        self.prefetch(self.stage.values, self.stage.axes[2], key)

    def _dot_with_keys(self) -> None:
        """For keys that run along their depth."""
        code, stage = self.code, self.stage
        # Several registers for a row, where there is room, so that one addition need not wait for the last.
        width = math.gcd(self.depth, vector_width(code.processor.lanes * (_MOST_SUMS // self.rows.most)))
        part = variable("part", self.depth // width)
        depth = part * width + lanes(width)
        with self._each_unit() as unit, counting(code, self.unit) as offset:
            self._look_ahead(self._key(unit, offset))
            keys = substitute(stage.keys, {stage.key: self._key(unit, offset), stage.depth: depth})
            factors = [(load(self._queries, depth + row * self.depth), keys) for row in self._rows]
            sums = sums_of_products(code, [0.0] * len(factors), factors, part, (0, part.extent))
            for row, total in enumerate(sums):
                code.store(
                    Store(self._scores, self._score_index(row, unit, offset), self._combined("add", total))
                )

    def _multiply_by_keys(self) -> None:
        code, stage = self.code, self.stage
        with self._each_unit() as unit:
            with counting(code, self.unit) as offset:
                self._look_ahead(self._key(unit, offset))
            keys = substitute(stage.keys, {stage.key: self._key(unit, self._lane)})
            factors = [(load(self._queries, stage.depth + row * self.depth), keys) for row in self._rows]
            sums = sums_of_products(code, [0.0] * len(factors), factors, stage.depth, (0, self.depth))
            for row, total in enumerate(sums):
                code.store(Store(self._scores, self._score_index(row, unit, self._lane), total))

    def _weigh(self, row: Expr) -> None:
        """Turn a row's products into weights."""
        code, stage, lane, width = self.code, self.stage, self._lane, self.unit
        greatest = code.mutable(f"{LOWEST!r}f", "float", width)
        with self._each_unit() as unit:
            index = self._score_index(row, unit, lane)
            known = {
                stage.axes[1]: row,
                stage.key: self._key(unit, lane),
                stage.product: load(self._scores, index),
            }
            score = pinned(code, self._unless_repeated(unit, lane, substitute(stage.score, known), -math.inf))
            code.store(Store(self._scores, index, score))
            code.line(
                f"{greatest} = {code.value(apply('max', code.let(greatest, None, 'float', width), score))};"
            )
        maximum, factor = self.raise_maximum(
            row, self._combined("max", code.let(greatest, None, "float", width))
        )
        total = code.mutable("0.0f", "float", width)
        with self._each_unit() as unit:
            index = self._score_index(row, unit, lane)
            weight = exp_of_negative(load(self._scores, index) - maximum)
            code.store(Store(self._scores, index, weight))
            code.line(f"{total} += {code.value(weight)};")
        self.add_to_total(row, factor, self._combined("add", code.let(total, None, "float", width)))
        code.store(Store(self._factors, row, factor))

    def _multiply_by_values(self) -> None:
        code, stage, column_axis = self.code, self.stage, self.stage.axes[2]
        is_by_key = runs_along(stage.values, column_axis)
        width = math.gcd(self.columns, code.processor.lanes) if is_by_key else 1
        vectors = self.columns // width
        size = max(n for n in range(1, min(_MOST_SUMS // self.rows.most, 8) + 1) if vectors % n == 0)
        turn = variable("turn", self.block * (self.unit if is_by_key else 1))
        unit, offset = (turn // self.unit, turn % self.unit) if is_by_key else (turn, self._lane)
        values = substitute(stage.values, {stage.key: self._key(unit, offset)})
        values = self._unless_repeated(unit, offset, values, 0.0)
        with counting(code, vectors // size) as group:
            lane = lanes(width)
            places = [(row, (group * size + n) * width + lane) for n in range(size) for row in self._rows]
            factors = [
                (
                    load(self._scores, self._score_index(row, unit, offset)),
                    substitute(values, {column_axis: at}),
                )
                for row, at in places
            ]
            span = (0, self._count * (turn.extent // self.block))
            sums = sums_of_products(code, [0.0] * len(places), factors, turn, span)
            for (row, column), total in zip(places, sums, strict=True):
                index, added = (
                    column + row * self.columns,
                    total if is_by_key else self._combined("add", total),
                )
                code.store(
                    Store(self._sums, index, load(self._sums, index) * load(self._factors, row) + added)
                )

    def weighted_values(self, row: Expr, column: Expr) -> Expr:
        return load(self._sums, row * self.columns + column)
