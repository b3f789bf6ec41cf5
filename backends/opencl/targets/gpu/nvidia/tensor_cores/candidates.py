"""All tilings of a contraction that fit a machine. There are thousands, so they are columns of numbers."""

import itertools
import math
from dataclasses import asdict, fields
from functools import cache

import numpy as np

from armnn_cli.backends.opencl.targets.gpu.machine import WARP, Machine, ceil_divide
from armnn_cli.backends.opencl.targets.gpu.nvidia.mail import MAIL_BYTES
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.tiling import (
    SUMS_PADDING,
    TABLE_BYTES,
    Problem,
    Tiling,
    reach,
    staged_row_bytes,
)

_REGISTERS = 65536
_FIXED_REGISTERS, _SPLITTING_REGISTERS = 44, 16
"""What a thread needs for addresses and the epilogue's constants, and to split float32 into TF32."""
_ROW_VALUE_BYTES, _EXCHANGE_BYTES = 16, 1024
"""Local memory for a prologue: for what it tells the epilogue of a row, and to combine sums."""
_MOST_AHEAD = 6
_STRIPS_A_TILE = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 28, 32, 40, 48, 64, 96, 128)
_PATCHES_A_SIDE = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 28)
_LONGEST_PATCH_SIDE = 32


@cache
def _warp_layouts(warps: int) -> np.ndarray:
    """Rows of blocks, channel warps, row warps and depth warps."""
    counts = [count for count in (1, 2, 3, 4, 5, 7, 8, 16) if count <= warps]
    layouts = itertools.product((1, 2, 4), (1, 2, 4, 8, 16), counts, counts)
    return np.array([layout for layout in layouts if warps // 4 <= math.prod(layout[1:]) <= warps])


def _patch_sides(size: int) -> list[int]:
    sides = {ceil_divide(size, count) for count in _PATCHES_A_SIDE} | {min(size, side) for side in (4, 8, 16)}
    return sorted(side for side in sides if side <= _LONGEST_PATCH_SIDE)


def _tile_shapes(problem: Problem) -> np.ndarray:
    """Rows of: rows to contract, tiles in a batch, and the patch's height and width."""
    if problem.window is None:
        heights = [8 * strips for strips in _STRIPS_A_TILE if strips == 1 or 4 * strips < problem.rows]
        return np.array([(rows, ceil_divide(problem.rows, rows), 0, 0) for rows in heights])
    down, across = problem.window
    shapes = []
    for height, width in itertools.product(_patch_sides(down.output), _patch_sides(across.output)):
        if height <= width <= 4 * height or min(down.output, across.output) < 4:
            tiles = ceil_divide(down.output, height) * ceil_divide(across.output, width)
            shapes.append((reach(down, height) * reach(across, width), tiles, height, width))
    return np.array(shapes)


class Candidates:
    """Has a column for each field of `Tiling`, and for what follows from them."""

    def __init__(self, problem: Problem, machine: Machine, only: Tiling | None = None) -> None:
        self.problem, self.machine = problem, machine
        layouts, shapes = _warp_layouts(machine.group_size // WARP), _tile_shapes(problem)
        blocks, channel_warps, _, depth_warps = layouts.T
        half_used = 16 * blocks * channel_warps < 2 * max(problem.channels, 16)
        in_one_group = (problem.groups == 1) | (
            problem.channels // problem.groups % (16 * blocks * channel_warps) == 0
        )
        layouts = layouts[half_used & in_one_group & (depth_warps <= problem.chunks)]
        table = np.hstack([np.repeat(layouts, len(shapes), 0), np.tile(shapes, (len(layouts), 1))])
        self._unpack(table)
        wanted = [getattr(self, name) == value for name, value in (asdict(only) if only else {}).items()]
        self._unpack(table[np.all([self._fit(), *wanted], axis=0)])

    def _unpack(self, table: np.ndarray) -> None:
        problem = self.problem
        self.blocks, self.channel_warps, self.row_warps, self.depth_warps = table.T[:4]
        self.rows, row_tiles, self.patch_height, self.patch_width = table.T[4:]
        self.strips = -(-self.rows // (8 * self.row_warps))
        self.channels = 16 * self.blocks * self.channel_warps
        self.tiles = problem.batches * row_tiles * -(-problem.channels // self.channels)
        chunks_a_warp = -(-problem.chunks // self.depth_warps)
        self.rounds = -(-chunks_a_warp // np.maximum(self._most_ahead(), 1))
        self.ahead = -(-chunks_a_warp // self.rounds)
        patch = self.patch_height * self.patch_width
        self.results = patch if problem.window else np.minimum(self.rows, problem.rows)
        a_thread = self.results * self.channels / self.machine.group_size
        self.width = np.gcd(np.select([a_thread > 3, a_thread > 1], [4, 2], 1), problem.channels)

    def _most_ahead(self) -> np.ndarray:
        """How many chunks the registers have room for, beside the sums and each row's address."""
        problem = self.problem
        spare = _REGISTERS // self.machine.group_size - _FIXED_REGISTERS
        spare -= _SPLITTING_REGISTERS if problem.element_bytes == 4 or any(problem.weight_form) else 0
        held = self.strips * (4 * self.blocks + (4 if problem.guarded else 2))
        a_chunk = 4 * problem.weight_form.fragments * self.blocks + self.strips * max(
            4, problem.loads_a_fragment
        )
        return np.minimum((spare - held) // a_chunk, _MOST_AHEAD)

    def _fit(self) -> np.ndarray:
        threads, staged = self.machine.group_size, self.problem.prologue_operations > 0
        row_bytes = 4 * self.depth_warps * (self.channels + SUMS_PADDING)
        row_bytes += staged_row_bytes(self.problem.chunks) + _ROW_VALUE_BYTES if staged else 0
        fixed = TABLE_BYTES + staged * _EXCHANGE_BYTES + (MAIL_BYTES if self.problem.rows == 1 else 0)
        in_memory = fixed + 8 * self.strips * self.row_warps * row_bytes <= self.machine.local_bytes
        no_idle_warps = 8 * self.strips * (self.row_warps - 1) < np.maximum(self.rows, 8 * self.row_warps)
        enough_threads = (self.channels <= threads * self.width) & (self.rows * staged <= threads)
        return in_memory & no_idle_warps & enough_threads & (self._most_ahead() > 0)

    def __len__(self) -> int:
        return len(self.tiles)

    def __getitem__(self, index: int) -> Tiling:
        return Tiling(**{field.name: int(getattr(self, field.name)[index]) for field in fields(Tiling)})
