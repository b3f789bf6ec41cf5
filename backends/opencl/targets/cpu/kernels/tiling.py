"""Cuts a grid of blocks of rows by panels of columns into tiles."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from armnn_cli.backends.opencl.ir.expr import Expr, apply, const, variable
from armnn_cli.backends.opencl.ir.indexing import unflatten
from armnn_cli.backends.opencl.ir.stages import Convolution
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter
from armnn_cli.backends.opencl.targets.cpu.kernels.loops import block_start, ceil_div, share
from armnn_cli.backends.opencl.targets.cpu.processor import Processor

CACHED_BYTES = 256 << 10
"""What a tile may read again and again and expect to find in its core's own cache."""
MEMORY_BYTES_PER_CYCLE = 4
"""For one core."""
_MOST_TILE_BYTES = 4 * CACHED_BYTES
_SLOWDOWN_OUT_OF_CACHE = 1.08
BYTES_LEFT_IN_CACHE = 2 << 20
"""With more weights than this, a network is likely one that no cache holds from run to run."""
_BYTES_PER_CYCLE = 24
_BYTES_PER_CYCLE_FROM_OTHER_CORES = 3

Pair = tuple[int, int]


@dataclass(frozen=True)
class TileBounds:
    blocks: tuple[Expr, Expr]
    panels: tuple[Expr, Expr]
    most_blocks: int

    @classmethod
    def whole(cls, grid: Pair) -> "TileBounds":
        return cls((const(0), const(grid[0])), (const(0), const(grid[1])), grid[0])

    def ends(self, block_size: int, rows: int) -> tuple[Expr, Expr]:
        """Its first and last row."""
        start, stop = self.blocks
        return block_start(start, block_size, rows), apply("min", stop * block_size, rows) - 1

    @contextmanager
    def groups(self, code: CpuEmitter, size: int) -> Iterator["TileBounds"]:
        """A loop over its parts of up to that many blocks."""
        if size >= self.most_blocks:
            yield self
            return
        start, stop = self.blocks
        first = variable("first_block", stop.high)
        with code.loop(first, code.value(start), code.value(stop), size):
            end = first + 1 if size == 1 else apply("min", first + size, stop)
            yield TileBounds((first, end), self.panels, size)


@dataclass(frozen=True)
class Cut:
    grid: Pair
    parts: Pair

    @property
    def tiles(self) -> int:
        return self.parts[0] * self.parts[1]

    def tile(self, code: CpuEmitter, number: Expr | None = None) -> TileBounds:
        """By default, the tile that the step's function was called for."""
        position = unflatten(number or code.let("tile", self.tiles), self.parts)
        blocks, panels = map(share, position, self.parts, self.grid)
        return TileBounds(blocks, panels, ceil_div(self.grid[0], self.parts[0]))


@dataclass(frozen=True)
class Sizes:
    """The bytes of a product's operands."""

    source: int
    """As the step before wrote them, each worker its share of the rows."""
    rows: int
    """As each part of the columns prepares and reads them."""
    columns: int
    """As each part of the rows reads them."""
    preparation: int = 1
    """How many times as long preparing the rows takes as reading them."""
    from_memory: bool = False
    """The columns are known not to stay in a cache from run to run."""
    unpacking: int = 0
    """The cycles that each part of the rows takes to prepare the columns."""


def row_bytes(stage: Convolution) -> int:
    """For `Sizes.source`. The step after a matrix, such as a norm, shares out its results by row too."""
    return stage.source.nbytes + math.prod(stage.shape) * max(each.dtype.itemsize for each in stage.writes())


def best_cut(processor: Processor, cycles: float, grid: Pair, sizes: Sizes) -> Cut:
    rows, columns = grid
    if sizes.from_memory:
        cycles = max(cycles, sizes.columns / MEMORY_BYTES_PER_CYCLE)
    tiles, workers = processor.tile_count(cycles, rows * columns), processor.workers

    def time(parts: Pair) -> float:
        count = parts[0] * parts[1]
        active = min(count, workers)
        longest = cycles * ceil_div(rows, parts[0]) * ceil_div(columns, parts[1]) / (rows * columns)
        # Workers take each other's last tiles, so the truth lies between the worst split and a perfect one.
        balance = (ceil_div(count, workers) * longest + 2 * cycles / active) / 3 + longest / 16
        traffic = (sizes.rows * sizes.preparation * parts[1] + sizes.columns * parts[0]) / active
        foreign = sizes.source * (max(1 / parts[0], 1 / active) - 1 / workers)
        if sizes.rows > CACHED_BYTES * parts[0]:
            balance *= _SLOWDOWN_OUT_OF_CACHE
        if sizes.columns > BYTES_LEFT_IN_CACHE:
            balance = max(balance, sizes.columns / min(parts[1], active) / MEMORY_BYTES_PER_CYCLE)
        balance += sizes.unpacking * (parts[0] - 1) / active
        return balance + traffic / _BYTES_PER_CYCLE + foreign / _BYTES_PER_CYCLE_FROM_OTHER_CORES

    fewest = min(ceil_div(sizes.rows, _MOST_TILE_BYTES), rows)
    cached = min(ceil_div(sizes.rows, CACHED_BYTES), rows)
    most = max(tiles, cached + -cached % workers)
    choices = [
        (row_parts, column_parts)
        for row_parts in range(fewest, min(most, rows) + 1)
        for column_parts in range(1, min(most // row_parts, columns) + 1)
    ]
    return Cut(grid, min(choices, key=time))
