"""Attention with a query in each lane.

Keys and values are then broadcast one number at a time, which suits either layout of a cache, and the softmax
never has to combine lanes. The price is a transpose of the queries, the results and any mask.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from armnn_cli.backends.opencl.ir.attention import Attention
from armnn_cli.backends.opencl.ir.expr import (
    TRUE,
    Buffer,
    Expr,
    apply,
    const,
    lanes,
    load,
    substitute,
    variable,
)
from armnn_cli.backends.opencl.ir.indexing import runs_along, stride_along
from armnn_cli.backends.opencl.ir.stages import Store
from armnn_cli.backends.opencl.targets.cpu.isa.micro_kernel import FLOAT
from armnn_cli.backends.opencl.targets.cpu.kernels.attention.masks import matrices
from armnn_cli.backends.opencl.targets.cpu.kernels.attention.panel import (
    LOWEST,
    Panel,
    Rows,
    pinned,
    sums_of_products,
)
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter
from armnn_cli.backends.opencl.targets.cpu.kernels.float_functions import exp_of_negative
from armnn_cli.backends.opencl.targets.cpu.kernels.loops import (
    Span,
    block_start,
    ceil_div,
    counting,
    looping,
)
from armnn_cli.backends.opencl.targets.cpu.kernels.transposes import copy_matrix, store_transposed, transpose
from armnn_cli.backends.opencl.targets.cpu.processor import Processor

_KEYS_PER_BLOCK = 96
_ROUND_BLOCK = 64
"""Where it divides a cache's length, prompts of the usual lengths end with a block."""
_CONFLICTING_DISTANCE = 256
_MOST_BROADCASTS = 12
_SOFTMAX_CYCLES = 7
"""For a vector of scores."""

Element = Callable[[Expr, Expr], Expr]
"""A staged key or value, by the key's place in its block and by the channel."""


@dataclass(frozen=True)
class Strip:
    """The rows whose sums are in registers together."""

    processor: Processor
    vectors: int

    @property
    def rows(self) -> int:
        return self.vectors * self.processor.lanes

    def group(self, count: int) -> int:
        """How many of that many keys or columns to take at once."""
        room = (self.processor.instructions.registers - self.vectors - 1) // self.vectors
        sizes = range(1, min(room, _MOST_BROADCASTS, count) + 1)
        return min(sizes, key=lambda size: ceil_div(count, size) * self._turn_cycles(size))

    def cycles_per_key(self, stage: Attention) -> float:
        keys, columns = self.group(block_size(stage)), self.group(stage.shape[2])
        scores = stage.depth.extent * self._turn_cycles(keys) / keys
        values = ceil_div(stage.shape[2], columns) * self._turn_cycles(columns)
        return scores + values + self.vectors * _SOFTMAX_CYCLES

    def _turn_cycles(self, size: int) -> float:
        """A core does two loads and two multiply-adds a cycle, and each of those is ready four later."""
        loads = size + self.vectors
        return max(size * self.vectors / 2, loads / 2, 4) + loads / 10 + 0.2


def block_size(stage: Attention) -> int:
    keys = stage.key.extent
    return _ROUND_BLOCK if keys % _ROUND_BLOCK == 0 else ceil_div(keys, ceil_div(keys, _KEYS_PER_BLOCK))


def _is_usable_in_place(value: Expr, key: Expr, channel: Expr) -> bool:
    """Whether it is plain floats, a row for each key, at a distance at which rows do not evict each other."""
    if value.op != "load" or value.value.dtype != FLOAT or value.args[1] is not TRUE:
        return False
    distance = stride_along(value.args[0], key) or 0
    return stride_along(value.args[0], channel) == 1 and distance % _CONFLICTING_DISTANCE != 0


class ManyRows(Panel):
    """Queries, scores and sums are held strip by strip, each as [depth, key or column][row of the strip]."""

    def __init__(
        self, code: CpuEmitter, stage: Attention, rows: Rows, strip: Strip, transposed: dict[Expr, Buffer]
    ) -> None:
        super().__init__(code, stage, rows)
        self.unit, self.block = 1, block_size(stage)
        self._strip, self._strips, self._transposed = strip, rows.most // strip.rows, transposed
        lane = lanes(code.processor.lanes)
        self._vectors = [lane + vector * lane.width for vector in range(strip.vectors)]
        self._key_group, self._column_group = strip.group(self.block), strip.group(self.columns)
        self._pitch = self._whole(ceil_div(self.columns, self._column_group) * self._column_group)
        self._sums = self.filled(rows.most * self._pitch, 0.0)
        self._results = code.scratch(rows.most * self._pitch, FLOAT)
        self._scores = code.scratch(self.block * strip.rows, FLOAT)
        self._queries = code.scratch(rows.most * self._whole(self.depth), FLOAT)
        with self._each_strip() as strip_number:
            start = strip_number * strip.rows
            self._transpose(stage.queries, start, stage.depth, self._queries, start * self._whole(self.depth))

    def _whole(self, count: int) -> int:
        """Rounded up to whole vectors."""
        return count + -count % self.code.processor.lanes

    def _each_strip(self) -> AbstractContextManager[Expr]:
        size = self._strip.rows
        return counting(self.code, self._strips, (0, (self.rows.count + (size - 1)) // size))

    def _transpose(self, value: Expr, top: Expr, along: Expr, target: Buffer, start: Expr | int) -> None:
        """Store a value of a strip's rows and of one more variable, with the rows in lanes."""
        row = variable("row", self._strip.rows)
        placed = substitute(value, {self.stage.axes[1]: self.row_at(top + row)})
        store_transposed(self.code, placed, row, along, (target, start, row.extent))

    def absorb(self, first: Expr, stop: Expr) -> None:
        code, stage, last_start = self.code, self.stage, self.stage.key.extent - self.block
        # The last block is moved back to fit, and leaves out the keys that it has in common with another.
        start = code.let(code.value(apply("min", first, last_start)), last_start + 1)
        low, high = (code.let(code.value(end - start), self.block + 1) for end in (first, stop))
        span, key = (low, high), variable("key", self.block)
        keys = self._staged(substitute(stage.keys, {stage.key: start + key}), key, stage.depth)
        values = self._staged(substitute(stage.values, {stage.key: start + key}), key, stage.axes[2])
        with self._each_strip() as strip:
            top = strip * self._strip.rows
            self._multiply_by_keys(top, keys, span, start)
            greatest = self._score(top, start, key, span)
            self._multiply_by_values(top, values, self._weigh(top, greatest, key, span), span)

    def _staged(self, value: Expr, key: Expr, channel: Expr) -> Element:
        """A block as it lies, or else a dense copy in the order of its source."""
        if _is_usable_in_place(value, key, channel):
            return lambda *place: substitute(value, dict(zip((key, channel), place, strict=True)))
        is_by_key = runs_along(value, channel) or not runs_along(value, key)
        outer, inner = (key, channel) if is_by_key else (channel, key)
        pitch = self._whole(inner.extent)
        copy = self.code.scratch((outer.extent + _MOST_BROADCASTS) * pitch, FLOAT)
        copy_matrix(self.code, value, outer, inner, copy, pitch)
        return lambda key, channel: load(copy, key * pitch + channel if is_by_key else channel * pitch + key)

    def _score_index(self, key: Expr, vector: Expr) -> Expr:
        return key * self._strip.rows + vector

    def _multiply_by_keys(self, top: Expr, keys: Element, span: Span, start: Expr) -> None:
        code, stage, size, depth = self.code, self.stage, self._key_group, variable("depth", self.depth)
        queries = top * self._whole(self.depth) + depth * self._strip.rows
        groups = (const(span[0]) // size, (const(span[1]) + (size - 1)) // size)
        with counting(code, ceil_div(self.block, size), groups) as group:
            first = block_start(group, size, self.block)
            with code.block(f"if ({code.value(top < 1)})"), counting(code, size) as key:
                self.prefetch(stage.keys, stage.depth, start + first + key + 2 * size)
                self.prefetch(stage.values, stage.axes[2], start + first + key)
            places = [(first + key, vector) for key in range(size) for vector in self._vectors]
            factors = [(keys(key, depth), load(self._queries, queries + vector)) for key, vector in places]
            sums = sums_of_products(code, [0.0] * len(places), factors, depth, (0, self.depth))
            for place, total in zip(places, sums, strict=True):
                code.store(Store(self._scores, self._score_index(*place), total))

    def _score(self, top: Expr, start: Expr, key: Expr, span: Span) -> list[Expr]:
        """Turn products into scores, and give the greatest of each row."""
        code, stage, score, width = self.code, self.stage, self.stage.score, self.code.processor.lanes
        masks: dict[Expr, tuple[Buffer, Expr | int]] = {}
        for node, dtype in matrices(score, stage, stage.key).items():
            if node in self._transposed:
                masks[node] = (
                    self._transposed[node],
                    (self.rows.top + top) * stage.key.extent + start * self._strip.rows,
                )
            else:
                masks[node] = code.scratch(self._whole(self.block) * self._strip.rows, dtype), 0
                self._transpose(substitute(node, {stage.key: start + key}), top, key, *masks[node])
        names = [code.mutable(f"{LOWEST!r}f", "float", width) for _ in self._vectors]
        with looping(code, key, span):
            for name, vector in zip(names, self._vectors, strict=True):
                index = self._score_index(key, vector)
                known = {node: load(buffer, index + corner) for node, (buffer, corner) in masks.items()}
                known[stage.key] = start + key
                known |= {stage.product: load(self._scores, index), stage.axes[1]: self.row_at(top + vector)}
                value = pinned(code, substitute(score, known))
                if score is not stage.product:
                    code.store(Store(self._scores, index, value))
                code.line(
                    f"{name} = {code.operation('max', [name, code.value(value, width)], 'float', width)};"
                )
        return [code.let(name, None, "float", width) for name in names]

    def _weigh(self, top: Expr, greatest: list[Expr], key: Expr, span: Span) -> list[Expr]:
        """Turn scores into weights, and give the factors for the sums so far."""
        code, width = self.code, self.code.processor.lanes
        raised = [self.raise_maximum(top + v, each) for v, each in zip(self._vectors, greatest, strict=True)]
        names = [code.mutable("0.0f", "float", width) for _ in self._vectors]
        with looping(code, key, span):
            for name, vector, (maximum, _) in zip(names, self._vectors, raised, strict=True):
                index = self._score_index(key, vector)
                weight = exp_of_negative(load(self._scores, index) - maximum)
                code.store(Store(self._scores, index, weight))
                code.line(f"{name} += {code.value(weight)};")
        for name, vector, (_, factor) in zip(names, self._vectors, raised, strict=True):
            self.add_to_total(top + vector, factor, code.let(name, None, "float", width))
        return [factor for _, factor in raised]

    def _multiply_by_values(self, top: Expr, values: Element, factors: list[Expr], span: Span) -> None:
        code, size, key = self.code, self._column_group, variable("key", self.block)
        with counting(code, ceil_div(self.columns, size)) as group, code.block():
            places = [(group * size + column, vector) for column in range(size) for vector in self._vectors]
            indices = [top * self._pitch + column * self._strip.rows + vector for column, vector in places]
            starts = [load(self._sums, index) * by for index, by in zip(indices, factors * size, strict=True)]
            pairs = [(values(key, at), load(self._scores, self._score_index(key, v))) for at, v in places]
            for index, total in zip(indices, sums_of_products(code, starts, pairs, key, span), strict=True):
                code.store(Store(self._sums, index, total))

    def close(self) -> None:
        size = self._strip.rows
        with self._each_strip() as strip:
            start = strip * size * self._pitch
            source, target = (self._sums, start, size), (self._results, start, self._pitch)
            transpose(self.code, source, target, self._whole(self.columns), size)

    def weighted_values(self, row: Expr, column: Expr) -> Expr:
        return load(self._results, row * self._pitch + column)
