"""Attention as one step, block by block with a running maximum ("flash attention").

A warp keeps 16 rows of scores and of results in its registers. Warps that share rows take different keys, and
their results meet in local memory. If tiles share rows too, a further stage merges what each has found.
"""

import math
from dataclasses import dataclass

import numpy as np

from armnn_cli.backends.opencl.codegen.linker import Step
from armnn_cli.backends.opencl.ir.expr import (
    Buffer,
    Expr,
    apply,
    const,
    lanes,
    load,
    select,
    substitute,
    substituter,
    variable,
)
from armnn_cli.backends.opencl.ir.indexing import flatten, unflatten
from armnn_cli.backends.opencl.ir.stages import Map, Stage, Store
from armnn_cli.backends.opencl.targets.gpu.common.reductions import chain
from armnn_cli.backends.opencl.targets.gpu.machine import WARP, ceil_divide
from armnn_cli.backends.opencl.targets.gpu.nvidia.attention.blocking import FEW_PARTS, SUMS_PADDING, Blocking
from armnn_cli.backends.opencl.targets.gpu.nvidia.attention.local_matrix import FLOAT, HALF, LocalMatrix
from armnn_cli.backends.opencl.targets.gpu.nvidia.emitter import NvidiaEmitter

Part = tuple[Expr, Expr, Expr]
"""Over some of a row's keys: the greatest score, the sum of exp(score - greatest), and the weighted sum."""


def merged(parts: list[Part]) -> Part:
    greatest = chain("max", [part[0] for part in parts])
    base = select(greatest > -math.inf, greatest, 0.0)
    weights = [apply("exp", part[0] - base) for part in parts]
    total, mixed = (
        chain("add", [part[field] * weight for part, weight in zip(parts, weights, strict=True)])
        for field in (1, 2)
    )
    return greatest, total, mixed


class Splits:
    """The part that each split of the keys leaves in global memory."""

    def __init__(self, blocking: Blocking) -> None:
        self._stage, self.split = blocking.stage, variable("split", blocking.splits)
        size = blocking.splits * math.prod(self._stage.shape)
        self._mixed, self._statistics = Buffer(size, FLOAT), Buffer(2 * size // self._stage.shape[2], FLOAT)

    def _places(self, split: Expr | int) -> list[tuple[Buffer, Expr]]:
        batch, row, column = self._stage.axes
        line = flatten((split, batch, row), (self.split.extent, batch.extent, row.extent))
        statistics = [(self._statistics, 2 * line + field) for field in (0, 1)]
        return [*statistics, (self._mixed, line * column.extent + column)]

    def stores(self, part: Part, column: Expr) -> list[Store]:
        """The row's statistics are written where `column` is zero."""
        *statistics, mixed = (
            Store(*place, value) for place, value in zip(self._places(self.split), part, strict=True)
        )
        return [*[store.only_if(column < 1) for store in statistics], mixed]

    def merging_stage(self) -> Map:
        stage, loads = self._stage, [[load(*at) for at in self._places(i)] for i in range(self.split.extent)]
        _, total, mixed = merged([(greatest, total, mixed) for greatest, total, mixed in loads])
        finished = Map(axes=stage.axes, stores=stage.stores, layers=stage.layers)
        return finished.rewritten(substituter({stage.accumulator: mixed * (1.0 / total)}))


@dataclass(frozen=True)
class FlashAttention:
    blocking: Blocking
    live_keys: tuple[Buffer, Expr] | None
    """Where the first of a row's keys that count is found. The last one follows it."""
    splits: Splits | None

    @property
    def stages(self) -> list[Stage]:
        """A stage with the same loads and stores, for planning."""
        stage = self.blocking.stage
        sources = [stage.queries, stage.keys, stage.score, stage.values]
        sources += [load(*self.live_keys)] if self.live_keys else []
        axes, stores = stage.axes, list(stage.stores)
        if self.splits:
            axes, stores = (self.splits.split, *axes), self.splits.stores((const(0.0),) * 3, axes[2])
        return [_Reading(axes=axes, stores=tuple(stores), sources=sources)]

    @property
    def receivable(self) -> list[Buffer]:
        """A tile needs only a little of the rest."""
        queries = _Reading(axes=(), stores=(), sources=[self.blocking.stage.queries]).reads()
        return [*queries, self.live_keys[0]] if self.live_keys else queries

    @property
    def has_few_parts(self) -> bool:
        """Whether each tile of the next step could merge the splits for itself."""
        return bool(self.splits) and self.blocking.parts <= FEW_PARTS

    def step(self, code: NvidiaEmitter) -> Step:
        tile = _AttentionTile(code, self)
        tile.emit()
        return Step(code, math.prod(self.blocking.grid), self.blocking.stage.layers, "attention")


@dataclass(frozen=True, eq=False, kw_only=True)
class _Reading(Stage):
    sources: list[Expr]

    @property
    def expressions(self) -> list[Expr]:
        return [*self.sources, *super().expressions]


class _AttentionTile:
    def __init__(self, code: NvidiaEmitter, attention: FlashAttention) -> None:
        self.code, self.attention, self.blocking = code, attention, attention.blocking
        blocking, self.stage = self.blocking, self.blocking.stage
        place = unflatten(code.let("tile", math.prod(blocking.grid)), blocking.grid)
        batch, down, across, self.split = map(code.named, place)
        self.batch = {self.stage.axes[0]: batch}
        self.first_row, self.first_column = down * blocking.rows, across * blocking.columns
        warps = blocking.row_warps * blocking.key_warps
        warp = code.named(apply("min", code.thread // WARP, warps - 1))
        self.active = code.thread < warps * WARP
        self.key_warp, row_warp = map(code.named, unflatten(warp, (blocking.key_warps, blocking.row_warps)))
        self.warp_row = row_warp * 16
        self.strips, self.column_strips = range(blocking.strips), range(blocking.columns // 8)
        slots = (1, blocking.slots, blocking.slots)
        self.queries, self.keys, self.values = map(LocalMatrix, [code] * 3, blocking.layouts(), slots)
        # Once the keys are done with, their memory takes the warps' results.
        self.pitch = blocking.columns + SUMS_PADDING
        self.sums = code.local_buffer(blocking.key_warps * blocking.rows * self.pitch, FLOAT, offset=0)

    def emit(self) -> None:
        code, stage, blocking, live = self.code, self.stage, self.blocking, self.attention.live_keys
        code.receive(self.attention.receivable)
        knows_keys = live is None or live[0] in code.mailboxes
        if not knows_keys:
            code.await_inputs()
        start, stop = self._key_range()
        self.end = code.named(apply("min", stop * 8, stage.key.extent))
        if knows_keys:
            if live:
                self.keys.prefetch(self.batch, self._spans(start))
                self.values.prefetch(self.batch, self._spans(start))
            code.await_inputs()
        self._fill(start, 0)
        self.queries.fill(self.batch, self._spans(start))
        code.line("float2 greatest = -INFINITY, total = 0.0f;")
        code.line(f"float4 {', '.join(f'mixed{strip} = 0.0f' for strip in self.column_strips)};")
        code.line("#pragma unroll 1")
        head = f"int eighth = {code.value(start)}, slot = 0; eighth < {code.value(stop)}"
        with code.block(f"for ({head}; eighth += {blocking.keys // 8}, slot ^= 1)"):
            eighth, slot = code.let("eighth", stop.high + 1), code.let("slot", 2) if blocking.slots > 1 else 0
            first_key = (eighth + self.key_warp * blocking.strips) * 8
            products = [[variable("product", None, "float", 2) for _ in "lh"] for _ in self.strips]
            scores = [self._scores(first_key + 8 * strip, products[strip]) for strip in self.strips]
            code.preload([score for pair in scores for score in pair])
            code.line("await_copies();")
            code.barrier()
            if blocking.slots > 1:
                following = eighth + blocking.keys // 8
                with code.block(f"if ({code.value(following < stop)})"):
                    self._fill(following, 1 - slot)
            with code.block(f"if ({code.value(self.active & (first_key < self.end))})"):
                self._multiply_keys(slot, products)
                self._weigh(first_key, scores)
                self._multiply_values(slot)
        code.line("await_copies();")
        code.barrier()
        self._leave_results()
        code.barrier()
        self._finish()

    def _key_range(self) -> tuple[Expr, Expr]:
        """The tile's keys, in eights. The splits share those that any of its rows needs."""
        code, (_, row, _), keys = self.code, self.stage.axes, self.stage.key.extent
        low, high = const(0), const(ceil_divide(keys, 8))
        if self.attention.live_keys:
            buffer, index = self.attention.live_keys
            rows = [self.first_row + code.thread % WARP + at for at in range(0, self.blocking.rows, WARP)]
            last_row = apply("min", self.first_row + self.blocking.rows - 1, row.high)
            places = [substitute(index, {**self.batch, row: apply("min", at, last_row)}) for at in rows]
            first, last = (
                code.across_team(op, [chain(op, [load(buffer, at + end) for at in places])], WARP)[0]
                for end, op in enumerate(("min", "max"))
            )
            low, high = (code.let(code.value(end), keys) // 8 for end in (first, last))
            high += 1
        each = apply("max", high - low + self.blocking.splits - 1, 0) // self.blocking.splits
        start = low + self.split * each
        return code.named(start), code.named(apply("min", start + each, high))

    def _spans(self, eighth: Expr) -> dict[Expr, tuple[Expr, Expr | int]]:
        stage, (_, row, column) = self.stage, self.stage.axes
        return {
            row: (self.first_row, row.extent),
            column: (self.first_column, column.extent),
            stage.depth: (const(0), stage.depth.extent),
            stage.key: (eighth * 8, self.end),
        }

    def _fill(self, eighth: Expr, slot: Expr | int) -> None:
        for matrix in (self.keys, self.values):
            matrix.fill(self.batch, self._spans(eighth), slot)

    def _scores(self, first_key: Expr, products: list[Expr]) -> list[Expr]:
        """A lane has two keys of a strip, for two rows."""
        code, stage, row = self.code, self.stage, self.stage.axes[1]
        pair, keys = first_key // 2 + code.thread % 4, stage.key.extent
        if keys % 2:
            key = apply("min", pair * 2 + lanes(2), keys - 1)
        else:
            key = apply("min", pair, keys // 2 - 1) * 2 + lanes(2)
        top = self.first_row + self.warp_row + code.thread % WARP // 4
        at = {**self.batch, stage.key: key}
        return [
            substitute(stage.score, {**at, row: apply("min", top + below, row.high), stage.product: product})
            for below, product in zip((0, 8), products, strict=True)
        ]

    def _multiply_keys(self, slot: Expr | int, products: list[list[Expr]]) -> None:
        code, blocking = self.code, self.blocking
        half, first = blocking.element == HALF, self.key_warp * blocking.strips * 8
        sums = [f"{name}{strip}" for strip in self.strips for name in ["score", "fine"][: 2 - half]]
        code.line(f"float4 {', '.join(f'{name} = 0.0f' for name in sums)};")
        for depth in range(0, blocking.depth, blocking.fragment):
            left = code.fresh_name("left")
            code.line(f"const uint4 {left} = {self.queries.left(self.warp_row, depth)};")
            for group in self.strips[:: 1 + half]:
                for strip, right in enumerate(self.keys.right(first + 8 * group, depth, slot), group):
                    code.line(_product(half, f"score{strip}", f"fine{strip}", left, right))
        for strip in self.strips:
            if not half:
                code.line(f"score{strip} += fine{strip};")
            for product, part in zip(products[strip], ("lo", "hi"), strict=True):
                code.bind(product, f"score{strip}.{part}")

    def _weigh(self, first_key: Expr, scores: list[list[Expr]]) -> None:
        """Turn products into weights, relative to the greatest score so far."""
        code = self.code
        for strip, pair in enumerate(scores):
            code.line(f"score{strip} = (float4)({', '.join(code.value(score, 2) for score in pair)});")
        with code.block(f"if ({code.value(self.end < first_key + 8 * len(self.strips))})"):
            left = code.value(self.end - first_key - code.thread % 4 * 2)
            for strip in self.strips:
                code.line(f"score{strip} = without_keys_from(score{strip}, {left} - {8 * strip});")
        code.line("float2 highest = greatest;")
        for strip in self.strips:
            code.line(f"highest = greatest_by_row(highest, score{strip});")
        code.line("highest = greatest_in_quad(highest);")
        code.line("const float2 base = finite_base(highest), shrink = weights2(greatest, base);")
        code.line("greatest = highest, total *= shrink;")
        for strip in self.strips:
            code.line(f"score{strip} = weights4(score{strip}, base), total += sum_by_row(score{strip});")

    def _multiply_values(self, slot: Expr | int) -> None:
        code, blocking = self.code, self.blocking
        half, first = blocking.element == HALF, self.key_warp * blocking.strips * 8
        lefts = {strip: f"weights{strip}" for strip in self.strips[:: 1 + half]}
        for strip, left in lefts.items():
            score = f"score{strip}"
            halves = f"pack_half8((float8)({score}, score{strip + 1}))"
            code.line(f"const uint4 {left} = {halves if half else f'as_uint4({score}.xzyw)'};")
        for group in self.column_strips[:: 1 + half]:
            with code.block():
                # Tensor cores round sums toward zero, so in float32 they only ever sum one block.
                shrunk = "".join(f"mixed{strip} *= shrink.xxyy; " for strip in (group, group + 1))
                code.line(shrunk if half else "float4 coarse = 0.0f, fine = 0.0f;")
                for strip, left in lefts.items():
                    for at, right in enumerate(self.values.right(8 * group, first + 8 * strip, slot), group):
                        code.line(_product(half, f"mixed{at}" if half else "coarse", "fine", left, right))
                if not half:
                    code.line(f"mixed{group} = mixed{group} * shrink.xxyy + (coarse + fine);")

    def _leave_results(self) -> None:
        """As [key warp, row, column], with the row's greatest score and its total after the columns."""
        code, blocking = self.code, self.blocking
        row = self.key_warp * blocking.rows + self.warp_row + code.thread % WARP // 4
        with code.block(f"if ({code.value(self.active)})"):
            code.line("total = sum_in_quad(total);")
            for below, part, lane in [(0, "lo", "x"), (8, "hi", "y")][: 1 + (self.stage.shape[1] > 8)]:
                index = code.value((row + below) * self.pitch + code.thread % 4 * 2)
                mine = f"((local float2*)({code.pointer(self.sums)} + {index}))"
                for strip in self.column_strips:
                    code.line(f"{mine}[{4 * strip}] = mixed{strip}.{part};")
                code.line(f"{mine}[{blocking.columns // 2}] = (float2)(greatest.{lane}, total.{lane});")

    def _finish(self) -> None:
        code, stage, blocking, splits = self.code, self.stage, self.blocking, self.attention.splits
        _, row, column = stage.axes
        rows, size = min(blocking.rows, row.extent), code.machine.group_size
        width = int(np.gcd(column.extent, 4 if rows * blocking.columns > size else 1))
        across, lane = blocking.columns // width, lanes(width)
        turn = variable("turn", ceil_divide(rows * across, size))
        with code.loop(turn):
            item = turn * size + code.thread
            down, vector = code.named(item // across), code.named(item % across)
            own_row, own_vector = self.first_row + down, self.first_column // width + vector
            exists = (down < rows) & (own_row < row.extent) & (own_vector < column.extent // width)
            with code.block(f"if ({code.value(exists)})"):
                starts = [(warp * blocking.rows + down) * self.pitch for warp in range(blocking.key_warps)]
                offsets = (blocking.columns, blocking.columns + 1, vector * width + lane)
                loads = [[load(self.sums, start + offset) for offset in offsets] for start in starts]
                part = merged([(greatest, total, mixed) for greatest, total, mixed in loads])
                place = {
                    **self.batch,
                    row: code.let(code.value(own_row), row.extent),
                    column: code.let(code.value(own_vector), column.extent // width) * width + lane,
                }
                if splits:
                    place[splits.split], stores = self.split, splits.stores(part, own_vector)
                else:
                    place[stage.accumulator], stores = part[2] * (1.0 / part[1]), list(stage.stores)
                for store in stores:
                    code.store(store.rewritten(substituter(place)))


def _product(half: bool, sums: str, corrections: str, left: str, right: str) -> str:
    if half:
        return f"{sums} = mma_float16({sums}, {left}, {right});"
    return f"mma_float32(&{sums}, &{corrections}, {left}, {right});"
