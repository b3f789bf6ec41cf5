"""How an attention is cut into tiles, and a tile among warps."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from armnn_cli.backends.opencl.ir.attention import Attention
from armnn_cli.backends.opencl.ir.expr import Expr, walk
from armnn_cli.backends.opencl.targets.gpu.machine import WARP, Machine, ceil_divide, rounded_up
from armnn_cli.backends.opencl.targets.gpu.nvidia.attention.local_matrix import FLOAT, HALF, Layout
from armnn_cli.backends.opencl.targets.gpu.nvidia.mail import MAIL_BYTES, MOST_ELEMENTS

SUMS_PADDING = 8
FEW_PARTS = MOST_ELEMENTS * 4 // 5
"""That many can go as mail to a step that has other mail too."""
_SPLITS = (1, 2, 3, 4, 6, 8, 12, 16)
_SPARE_REGISTERS = 76
"""For a warp's scores and results."""
# Nanoseconds on an H100.
_TILE, _BLOCK, _BYTE, _INSTRUCTION, _MERGING_STEP, _MERGING_MAIL = 600, 100, 0.016, 0.7, 1800, 300


@dataclass(frozen=True)
class Blocking:
    """A tile is some rows and columns of one batch, over one split of the keys, which it takes in blocks."""

    stage: Attention
    element: np.dtype
    row_warps: int
    """Each takes 16 rows."""
    key_warps: int
    strips: int
    """Of 8 keys, that a warp takes from a block."""
    columns: int
    splits: int

    @property
    def fragment(self) -> int:
        """The depth of one tensor-core product."""
        return 32 // self.element.itemsize

    @property
    def rows(self) -> int:
        return 16 * self.row_warps

    @property
    def keys(self) -> int:
        return 8 * self.strips * self.key_warps

    @property
    def depth(self) -> int:
        return rounded_up(self.stage.depth.extent, self.fragment)

    @property
    def grid(self) -> tuple[int, int, int, int]:
        batches, rows, columns = self.stage.shape
        return batches, ceil_divide(rows, self.rows), ceil_divide(columns, self.columns), self.splits

    @property
    def parts(self) -> int:
        """How many numbers the splits leave to be merged."""
        batches, rows, columns = self.stage.shape
        return self.splits * batches * rows * (columns + 2)

    @property
    def slots(self) -> int:
        """With two, the next block arrives while the warps work on this one."""
        return 2 if self._blocks(self.stage.key.extent) > 1 else 1

    def _blocks(self, keys: int) -> int:
        return ceil_divide(ceil_divide(keys, self.splits), self.keys)

    def layouts(self) -> tuple[Layout, Layout, Layout]:
        stage, (_, row, column) = self.stage, self.stage.axes
        return (
            Layout(stage.queries, row, self.rows, stage.depth, self.depth, self.element),
            Layout(stage.keys, stage.key, self.keys, stage.depth, self.depth, self.element),
            Layout(stage.values, column, self.columns, stage.key, self.keys, self.element),
        )

    def fits(self, machine: Machine) -> bool:
        half = self.element == HALF
        a_strip = (4 if half else 12) + (4 if _loads(self.stage.score) else 0)
        if self.columns // 2 + self.strips * a_strip > _SPARE_REGISTERS + (0 if half else 8):
            return False
        queries, keys, values = (layout.nbytes for layout in self.layouts())
        sums = 4 * self.key_warps * self.rows * (self.columns + SUMS_PADDING)
        return max(queries + self.slots * (keys + values), sums) + MAIL_BYTES <= machine.most_local_bytes

    def nanoseconds(self, machine: Machine, keys: int) -> float:
        """An estimate, if that many keys are not masked."""
        rows = self.stage.shape[1]
        width, half = self.depth + self.columns, self.element == HALF
        own = rounded_up(ceil_divide(keys, self.splits), 8)
        warps = self.row_warps * min(self.key_warps, ceil_divide(own, 8 * self.strips))
        a_block = self.strips * (26 + width * (0.3 if half else 2.2)) + 50 + width * (0.3 if half else 1.5)
        # A scheduler's first two warps hide each other's latency.
        computing = _INSTRUCTION * a_block * max(ceil_divide(warps, 4), 2)
        loading = _BYTE * min(own, self.keys) * width * self.element.itemsize
        merging = self.key_warps * (20 + min(rows, self.rows) * self.columns * 0.03)
        blocks = self._blocks(keys)
        a_tile = _TILE + min(loading, computing) + blocks * (_BLOCK + max(loading, computing)) + merging
        parts = self.parts
        joining = _MERGING_MAIL + 0.1 * parts if parts <= FEW_PARTS else _MERGING_STEP + 0.003 * parts
        waves = ceil_divide(int(np.prod(self.grid)), machine.groups)
        return waves * a_tile + (joining if self.splits > 1 else 0)


def _loads(value: Expr) -> list[Expr]:
    return [node for node in walk([value]) if node.op == "load"]


def blockings(stage: Attention, machine: Machine) -> Iterator[Blocking]:
    """All that fit the machine."""
    stored = {node.value.dtype for node in _loads(stage.keys) + _loads(stage.values)}
    element, warps = HALF if stored == {HALF} else FLOAT, machine.group_size // WARP
    fragment, (_, rows, columns), keys = 32 // element.itemsize, stage.shape, stage.key.extent
    widths = {rounded_up(ceil_divide(columns, ceil_divide(columns, most)), fragment) for most in (64, 128)}
    strip_counts = (2, 4, 6, 8) if element == HALF else (1, 2, 3, 4)
    for row_warps in range(1, min(ceil_divide(rows, 16), 8) + 1):
        key_warps = sorted({warps // row_warps, ceil_divide(warps // row_warps, 2), 4 // row_warps} - {0})
        for choice in itertools.product(key_warps, strip_counts, sorted(widths), _SPLITS):
            blocking = Blocking(stage, element, row_warps, *choice)
            tiles = int(np.prod(blocking.grid))
            is_needless = blocking.splits > 1 and (tiles > 2 * machine.groups or 32 * blocking.splits > keys)
            if not is_needless and blocking.fits(machine):
                yield blocking
