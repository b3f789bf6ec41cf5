"""Lets the byte instructions take weights with any zero point.

They multiply by int8 weights, and a weight less its zero point may need nine bits. So the weights are only
moved to int8. What is left of their zero point, times the sum of a row's activations, is taken off later.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, const, load
from armnn_cli.backends.opencl.ir.stages import Store
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter
from armnn_cli.backends.opencl.targets.cpu.kernels.loops import counting
from armnn_cli.backends.opencl.targets.cpu.kernels.product import Operand, Product
from armnn_cli.backends.opencl.targets.cpu.kernels.tiling import TileBounds


class RowSums:
    """Computes the corrections for a tile's rows, once for all of its panels."""

    def __init__(
        self,
        code: CpuEmitter,
        product: Product,
        loops: Sequence[Expr],
        run: int,
        zero_point: int,
        tile: TileBounds,
        rows_of: Callable[[Expr], Operand],
    ) -> None:
        """The last of `loops` covers `run` values. `rows_of` gives the activations of a block."""
        self._rows, (self._first_block, end) = product.rows, tile.blocks
        self._corrections = code.scratch(tile.most_blocks * product.rows, np.dtype(np.int32))
        # The sums are a product with weights of one, or of zero where a run of weights is padded.
        word, width = loops[-1], product.processor.lanes
        is_used = np.arange(word.extent * product.pack).reshape(-1, 1, product.pack) < run
        table = Buffer.constant(is_used.repeat(width, axis=1).astype(np.int8))
        ones = Operand(table, [word * width * product.pack])
        with counting(code, end.high, tile.blocks) as block:
            sums = replace(product, vectors=1).emit(code, [const(0)], rows_of(block), ones, loops)
            for row, (total,) in enumerate(sums):
                correction = code.let(f"{code.value(total)}.x") * -zero_point
                code.store(Store(self._corrections, self._index(block, row), correction))

    def corrected(self, block: Expr, sums: Sequence[Sequence[Expr]]) -> list[list[Expr]]:
        return [
            [total + load(self._corrections, self._index(block, row)) for total in vectors]
            for row, vectors in enumerate(sums)
        ]

    def _index(self, block: Expr, row: int) -> Expr:
        return (block - self._first_block) * self._rows + row
