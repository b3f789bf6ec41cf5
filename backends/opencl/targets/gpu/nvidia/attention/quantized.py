"""Quantized attention as one step: a product, a map along its rows, and a product of the map's results.

A tile is some rows of one batch with all their keys, since an integer softmax cannot be taken in parts. Bytes
less their zero points are exact in float16, and their sums in float32 as long as they stay below 2^24.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from armnn_cli.backends.opencl.codegen.linker import Step
from armnn_cli.backends.opencl.ir.expr import (
    TRUE,
    Buffer,
    Expr,
    apply,
    const,
    load,
    rewriter,
    substituter,
    variable,
    walk,
)
from armnn_cli.backends.opencl.ir.indexing import flatten, unflatten
from armnn_cli.backends.opencl.ir.stages import Map, MatrixProduct, Stage, Store
from armnn_cli.backends.opencl.targets.gpu.common.teams import RowPass, Team, row_reductions
from armnn_cli.backends.opencl.targets.gpu.machine import (
    WARP,
    Machine,
    ceil_divide,
    power_of_two_below,
    rounded_up,
)
from armnn_cli.backends.opencl.targets.gpu.nvidia.attention.local_matrix import (
    HALF,
    Layout,
    LocalMatrix,
    small_as_float,
)
from armnn_cli.backends.opencl.targets.gpu.nvidia.emitter import NvidiaEmitter
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.operands import is_of_bytes
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.sweeps import Tables

_MOST_ROWS = 32
_EXACT_DEPTH = 256
_TABLE_BYTES, _SPARE_BYTES = 4096, 1024


@dataclass(frozen=True)
class QuantizedAttention:
    first: MatrixProduct
    middle: Map
    """Its axes are a row of any batch, and the key."""
    last: MatrixProduct
    rows: int
    """Of a tile."""

    @classmethod
    def of(cls, first: object, middle: object, last: object, machine: Machine) -> "QuantizedAttention | None":
        """The caller sees to it that no other stage reads what the first two write."""
        if not (
            isinstance(first, MatrixProduct) and isinstance(middle, Map) and isinstance(last, MatrixProduct)
        ):
            return None
        if not (is_of_bytes(first) and is_of_bytes(last)):
            return None
        (batches, rows, keys), scores, weights = first.shape, first.writes()[0], middle.writes()[0]
        if (*last.shape[:2], last.depth.extent) != first.shape or weights.size != scores.size:
            return None
        if len(first.stores + middle.stores) > 2 or not (
            first.sole_store_to(scores) and middle.sole_store_to(weights)
        ):
            return None
        line, key = variable("line", batches * rows), variable("key", keys)
        position = dict(zip(middle.axes, unflatten(line * keys + key, middle.shape), strict=True))
        middle = replace(middle.rewritten(substituter(position)), axes=(line, key))
        offsets = [node.args[0] - line * keys for node in middle.loads if node.value is scores]
        own = flatten((*last.axes[:2], last.depth), first.shape)
        others = [last.right, *[expr for store in last.stores for expr in store.expressions]]
        reductions = row_reductions(middle)
        fits = (
            all(offset.low >= 0 and offset.high < keys for offset in offsets)
            and all(node.args == (own, TRUE) for node in last.loads if node.value is weights)
            and not any(node.op == "load" and node.value is weights for node in walk(others))
            and scores not in last.reads()
            and reductions is not None
            and all(node.type in ("int", "float") for node in reductions)
        )
        whole = cls(
            first, middle, last, min(ceil_divide(rows, max(machine.groups // batches, 1)), _MOST_ROWS)
        )
        size = sum(layout.nbytes for layout in whole.layouts()) + whole.rows * keys * scores.dtype.itemsize
        return whole if fits and size + _TABLE_BYTES + _SPARE_BYTES <= machine.most_local_bytes else None

    @property
    def stages(self) -> list[Stage]:
        return [self.first, self.middle, self.last]

    @property
    def receivable(self) -> list[Buffer]:
        return []

    def layouts(self) -> list[Layout]:
        """The left and right operands of the first product, then those of the last."""
        layouts = []
        for product in (self.first, self.last):
            (_, row, column), deep = product.axes, rounded_up(product.depth.extent, 16)
            left = product.left if product is self.first else const(0)
            layouts.append(Layout(left, row, rounded_up(self.rows, 16), product.depth, deep, HALF))
            layouts.append(
                Layout(product.right, column, rounded_up(column.extent, 16), product.depth, deep, HALF)
            )
        return layouts

    def step(self, code: NvidiaEmitter) -> Step:
        first, last = self.first, self.last
        (batches, rows, keys), (scores,) = first.shape, first.writes()
        grid = (batches, ceil_divide(rows, self.rows))
        batch, run = map(code.named, unflatten(code.let("tile", math.prod(grid)), grid))
        top = run * self.rows
        tables = Tables(code, code.local_buffer(_TABLE_BYTES // 2, HALF).nbytes)
        local_scores = code.local_buffer(self.rows * keys, scores.dtype)
        queries, key_matrix, weights, values = (LocalMatrix(code, layout) for layout in self.layouts())
        middle = tables.localised(self.middle)
        weights.clear()
        code.await_inputs()
        for product, matrix in ((first, queries), (first, key_matrix), (last, values)):
            _, row, column = product.axes
            spans = {
                axis: (top if axis is row else const(0), axis.extent) for axis in (row, column, product.depth)
            }
            matrix.fill({product.axes[0]: batch}, spans)
        code.barrier()

        def locally(own_row: Expr) -> list[Store]:
            return [replace(first.stores[0], buffer=local_scores, index=own_row * keys + first.axes[2])]

        self._multiply(code, first, (queries, key_matrix), (batch, top), locally)
        code.barrier()
        self._map_rows(code, middle, local_scores, weights, (batch, top))
        code.barrier()
        self._multiply(code, last, (weights, values), (batch, top), lambda _: list(last.stores))
        layers = tuple(dict.fromkeys(layer for stage in self.stages for layer in stage.layers))
        return Step(code, math.prod(grid), layers, "attention")

    def _multiply(
        self,
        code: NvidiaEmitter,
        product: MatrixProduct,
        operands: tuple[LocalMatrix, LocalMatrix],
        corner: tuple[Expr, Expr],
        stores_of: Callable[[Expr], list[Store]],
    ) -> None:
        """Each warp takes squares of 16 by 16 results, and finishes them from its registers."""
        (left, right), (batch, top), (_, row, column) = operands, corner, product.axes
        grid, lane = (left.layout.lines // 16, right.layout.lines // 16), code.thread % WARP
        square = variable("square", math.prod(grid))
        with code.loop(square, code.value(code.thread // WARP), step=code.machine.group_size // WARP):
            down, across = (code.named(part) * 16 for part in unflatten(square, grid))
            code.line("int4 sums0 = 0, sums1 = 0;")
            for start in range(0, left.layout.deep, _EXACT_DEPTH):
                with code.block():
                    code.line("float4 part0 = 0.0f, part1 = 0.0f;")
                    turn = variable("turn", min(left.layout.deep - start, _EXACT_DEPTH) // 16)
                    code.line("#pragma unroll")
                    with code.loop(turn):
                        code.line(f"const uint4 left = {left.left(down, start + turn * 16)};")
                        for strip, fragment in enumerate(right.right(across, start + turn * 16)):
                            code.line(f"part{strip} = mma_float16(part{strip}, left, {fragment});")
                    code.line("sums0 += convert_int4(part0), sums1 += convert_int4(part1);")
            for below, (strip, beside) in itertools.product((0, 1), itertools.product((0, 1), repeat=2)):
                own_row, own_column = down + lane // 4 + 8 * below, across + lane % 4 * 2 + 8 * strip + beside
                exists = (own_row < self.rows) & (top + own_row < row.extent) & (own_column < column.extent)
                with code.block(f"if ({code.value(exists)})"):
                    code.bind(product.accumulator, f"sums{strip}.s{2 * below + beside}")
                    place = {
                        product.axes[0]: batch,
                        row: code.let(code.value(top + own_row), row.extent),
                        column: code.let(code.value(own_column), column.extent),
                    }
                    for store in stores_of(own_row):
                        code.store(store.rewritten(substituter(place)))

    def _map_rows(
        self,
        code: NvidiaEmitter,
        middle: Stage,
        scores: Buffer,
        weights: LocalMatrix,
        corner: tuple[Expr, Expr],
    ) -> None:
        (batch, top), (line, key), (store,) = corner, middle.axes, middle.stores
        team = Team.of(code, min(power_of_two_below(code.machine.group_size // self.rows), WARP))
        mine = code.named(apply("min", code.thread // team.size, self.rows - 1))
        row = code.named(apply("min", top + mine, self.first.axes[1].high))

        def local_loads(node: Expr) -> Expr:
            if node.op == "load" and node.value in self.first.writes():
                return load(scores, node.args[0] + (mine - line) * key.extent, node.args[1])
            return node

        value = rewriter(local_loads)(store.value)
        left = rewriter(lambda node: value if node.op == "load" and node.value is store.buffer else node)
        at = {self.last.axes[0]: batch, self.last.axes[1]: row, self.last.depth: key}
        weight = small_as_float(substituter(at)(left(self.last.left)))
        exists = code.thread // team.size < self.rows
        stores = (Store(weights.buffer, mine * weights.layout.pitch + key, weight, exists),)
        place = {line: batch * self.first.shape[1] + row}
        with code.first_threads(self.rows * team.size):
            stage = replace(middle, axes=(line, mine, key), stores=stores)
            RowPass(code, stage, place, team, math.gcd(key.extent, 4)).emit()
