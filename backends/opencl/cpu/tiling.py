"""Cuts a grid of blocks into tiles."""

from armnn_cli.backends.opencl.cpu.loops import ceil_div
from armnn_cli.backends.opencl.cpu.processor import Processor

CACHED_BYTES = 256 << 10
"""What a tile may read again and again and expect to find in its core's own cache."""
_BYTES_PER_CYCLE = 24


def cut(
    processor: Processor, cycles: float, grid: tuple[int, int], sizes: tuple[int, int]
) -> tuple[int, int]:
    """How many parts to make of the rows and of the columns.

    `sizes` are the bytes of the rows' operand, which each part of the columns reads again, and the reverse.
    """
    (rows, columns), (row_bytes, column_bytes) = grid, sizes
    tiles, workers = processor.tile_count(cycles, rows * columns), processor.workers
    fewest_row_parts = min(ceil_div(row_bytes, CACHED_BYTES), rows)

    def time(parts: tuple[int, int]) -> float:
        count = parts[0] * parts[1]
        longest = cycles * ceil_div(rows, parts[0]) * ceil_div(columns, parts[1]) / (rows * columns)
        # Workers take each other's last tiles, so the truth lies between the worst split and a perfect one.
        balance = (ceil_div(count, workers) * longest + cycles / min(count, workers)) / 2 + longest / 8
        traffic = row_bytes * parts[1] + column_bytes * parts[0]
        return balance + traffic / _BYTES_PER_CYCLE / min(count, workers)

    most = max(tiles, fewest_row_parts + -fewest_row_parts % workers)
    choices = [
        (row_parts, column_parts)
        for row_parts in range(fewest_row_parts, min(most, rows) + 1)
        for column_parts in range(1, min(most // row_parts, columns) + 1)
    ]
    return min(choices, key=time)
