"""Products of two computed matrices: each tile packs its part of them, then works as for a convolution."""

from collections.abc import Callable
from dataclasses import replace

from armnn_cli.backends.opencl.codegen.emitter import c_type
from armnn_cli.backends.opencl.codegen.linker import Step
from armnn_cli.backends.opencl.ir.expr import (
    TRUE,
    Buffer,
    Expr,
    apply,
    const,
    lanes,
    select,
    substitute,
    variable,
)
from armnn_cli.backends.opencl.ir.indexing import stride_along, unflatten
from armnn_cli.backends.opencl.ir.stages import MatrixProduct, Store
from armnn_cli.backends.opencl.targets.cpu.isa.micro_kernel import FLOAT, SHORT
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter
from armnn_cli.backends.opencl.targets.cpu.kernels.epilogue import Epilogue
from armnn_cli.backends.opencl.targets.cpu.kernels.loops import (
    block_start,
    blocks,
    ceil_div,
    counting,
    share,
    vector_width,
)
from armnn_cli.backends.opencl.targets.cpu.kernels.product import Operand, Product
from armnn_cli.backends.opencl.targets.cpu.kernels.tiling import Sizes, Tile, best_cut
from armnn_cli.backends.opencl.targets.cpu.processor import Processor

_FEWEST_ROWS = 4
"""With fewer, packing the right operand takes longer than the product."""


def is_worth_packing(stage: MatrixProduct) -> bool:
    operands = (stage.left, stage.right)
    fits = stage.accumulator.type == "float" or all(max(-side.low, side.high) < 2**15 for side in operands)
    return fits and stage.shape[1] >= _FEWEST_ROWS and stage.shape[2] > 1 and stage.depth.extent > 1


def matrix_step(stage: MatrixProduct, processor: Processor) -> Step:
    return _Multiplier(stage, processor).step()


class _Multiplier:
    def __init__(self, stage: MatrixProduct, processor: Processor) -> None:
        self._stage, self._processor, self._code = stage, processor, CpuEmitter(processor)
        self._shape = (*stage.shape[1:], stage.depth.extent)
        self._product = Product.fitting(
            processor, FLOAT if stage.accumulator.type == "float" else SHORT, self._shape
        )
        self._words = ceil_div(stage.depth.extent, self._product.pack)

    def step(self) -> Step:
        code, product, batches = self._code, self._product, self._stage.shape[0]
        rows, columns, depth = self._shape
        grid = (ceil_div(rows, product.rows), ceil_div(columns, product.columns))
        # Packing costs far more than reading, so the right operand counts for more than its bytes.
        sizes = Sizes(0, 4 * rows * depth, 32 * depth * columns)
        sharing = replace(self._processor, workers=ceil_div(self._processor.workers, batches))
        cut = best_cut(sharing, product.cycles(*self._shape), grid, sizes)
        pieces = batches * cut.tiles
        tiles = self._processor.tile_count(product.cycles(*self._shape) * batches, pieces)
        with counting(code, pieces, share(code.let("tile", tiles), tiles, pieces)) as piece:
            batch, number = unflatten(piece, (batches, cut.tiles))
            tile = cut.tile(code, number)
            left = self._left(batch, tile)
            with counting(code, grid[1], tile.panels) as panel:
                column = block_start(panel, product.columns, columns)
                right = self._pack_right(batch, column)
                with counting(code, grid[0], tile.blocks) as block:
                    self._block(left, right, (batch, block_start(block, product.rows, rows), column))
        return Step(code, tiles, self._stage.layers, "matrix product")

    def _block(self, left: "_Rows", right: Buffer, origin: tuple[Expr, Expr, Expr]) -> None:
        product, width = self._product, self._processor.lanes
        word = variable("word", self._words)
        buffer, start_of = left
        rows = Operand(
            buffer, [start_of(origin[1] + row) + word * product.pack for row in range(product.rows)]
        )
        vectors = [
            (word * product.columns + vector * width) * product.pack for vector in range(product.vectors)
        ]
        sums = product.emit(
            self._code, [const(0, product.type)] * product.vectors, rows, Operand(right, vectors), [word]
        )
        used = min(product.columns, self._shape[1])
        epilogue = Epilogue(
            self._code, self._stage, origin, (product.rows, product.columns), (product.rows, used)
        )
        epilogue.take(0, 0, sums)
        epilogue.finish(product.rows)

    def _left(self, batch: Expr, tile: Tile) -> "_Rows":
        code, stage, product = self._code, self._stage, self._product
        batch_axis, row_axis, _ = stage.axes
        left = substitute(stage.left, {batch_axis: batch})
        is_in_order = (
            left.op == "load" and left.args[1] is TRUE and stride_along(left.args[0], stage.depth) == 1
        )
        if is_in_order and left.value.dtype == FLOAT:
            return left.value, lambda row: substitute(left.args[0], {row_axis: row, stage.depth: 0})
        rows, _, depth = self._shape
        band = code.scratch(tile.most_blocks * product.rows * depth, product.dtype)
        top, last = tile.ends(product.rows, rows)
        width = vector_width(depth)
        with counting(code, rows, (top, last + 1)) as row, blocks(code, depth, width) as inner:
            inner += lanes(width)
            code.store(
                Store(
                    band, (row - top) * depth + inner, substitute(left, {row_axis: row, stage.depth: inner})
                )
            )
        return band, lambda row: (row - top) * depth

    def _pack_right(self, batch: Expr, first_column: Expr) -> Buffer:
        code, stage, product = self._code, self._stage, self._product
        panel = code.scratch(self._words * product.columns * product.pack, product.dtype)
        used = min(product.columns, self._shape[1])
        width = vector_width(used)
        with counting(code, self._words) as word, blocks(code, used, width) as column:
            position = {stage.axes[0]: batch, stage.axes[2]: first_column + column + lanes(width)}
            value = substitute(stage.right, {**position, stage.depth: word * product.pack})
            if product.pack == 2:
                last = stage.depth.extent - 1
                second = substitute(stage.right, {**position, stage.depth: apply("min", word * 2 + 1, last)})
                value = (value & 0xFFFF) | (select(word * 2 < last, second, 0) << 16)
            index = (word * product.columns + column) * product.pack
            code.line(
                f"{code.memory(panel, index, c_type(product.type, width))} = {code.value(value, width)};"
            )
        return panel


_Rows = tuple[Buffer, Callable[[Expr], Expr]]
"""A left operand: its buffer, and the index at which a row starts."""
