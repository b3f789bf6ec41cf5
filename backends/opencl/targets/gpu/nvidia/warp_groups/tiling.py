"""The ways to cut a contraction into tiles for groups of warps, and the work that each takes."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from armnn_cli.backends.opencl.targets.gpu.machine import Machine, ceil_divide, rounded_up
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.tiling import (
    CHUNK_BYTES,
    SUMS_PADDING,
    TABLE_BYTES,
    Problem,
)

GROUP_THREADS, GROUP_CHANNELS, PRODUCT_BYTES = 128, 64, 32
"""A group multiplies that many channels at a time, that many bytes deep."""
PRODUCT_WEIGHT_BYTES = GROUP_CHANNELS * PRODUCT_BYTES
SWIZZLE_BYTES = 1024
"""The swizzle of local memory repeats after this."""
_MOST_GROUPS = 3
"""That multiply. The other warps copy."""
_MOST_ROWS = {1: 160, 2: 160, 4: 64}
"""That a group has registers for, by the bytes of an element."""
_MOST_AHEAD = 8
_STAGE_BYTES = (20_000, 44_000)
_FEWEST_BYTES_MULTIPLIED = 1 << 27
"""A smaller contraction is over before a pipeline would be full."""


@dataclass(frozen=True)
class GroupTiling:
    channel_groups: int
    row_groups: int
    depth_groups: int
    group_rows: int
    slab: int
    """The bytes of a row of inputs that lie together in local memory."""
    slabs: int
    """In a stage of the pipeline."""
    ahead: int
    """Stages that are being copied while one is multiplied."""
    width: int
    """Channels that a thread finishes at once."""
    in_patches: bool
    """Whether a group's rows are a patch of an image, 8 pixels wide, that is copied once for all taps."""

    @property
    def channels(self) -> int:
        return GROUP_CHANNELS * self.channel_groups

    @property
    def rows(self) -> int:
        return self.group_rows * self.row_groups

    @property
    def groups(self) -> int:
        return self.channel_groups * self.row_groups * self.depth_groups

    @property
    def slices(self) -> int:
        return self.depth_groups

    @property
    def patch(self) -> tuple[int, int]:
        """The height and width of a tile's outputs."""
        return self.group_rows // 8, 8 * self.row_groups


@dataclass(frozen=True)
class Stages:
    """The sizes of a tiling's pipeline. A stage's memory holds its inputs, their tails and its weights."""

    problem: Problem
    tiling: GroupTiling

    @property
    def taps(self) -> int:
        return math.prod(slide.taps for slide in self.problem.filter or ()) if self.tiling.in_patches else 1

    @property
    def reach(self) -> tuple[int, int]:
        """The height and width of the inputs that a tile copies."""
        if not (self.tiling.in_patches and self.problem.filter):
            return self.tiling.rows, 1
        (height, width), (down, across) = self.tiling.patch, self.problem.filter
        return height + down.span - 1, width + across.span - 1

    @property
    def row_bytes(self) -> int:
        return self.problem.pixel_bytes if self.tiling.in_patches else self.problem.chunks * CHUNK_BYTES

    @property
    def count(self) -> int:
        return ceil_divide(self.row_bytes, self.tiling.slab * self.tiling.slabs)

    @property
    def products(self) -> int:
        """For one block of channels in one stage."""
        return self.tiling.slabs * self.tiling.slab // PRODUCT_BYTES * self.taps

    @property
    def slab_bytes(self) -> int:
        return rounded_up(math.prod(self.reach) * self.tiling.slab, SWIZZLE_BYTES)

    @property
    def input_bytes(self) -> int:
        return self.tiling.slabs * self.slab_bytes

    @property
    def weight_bytes(self) -> int:
        return self.tiling.channel_groups * self.products * PRODUCT_WEIGHT_BYTES

    @property
    def weights_start(self) -> int:
        return self.input_bytes * (2 if self.problem.element_bytes == 4 else 1)

    @property
    def nbytes(self) -> int:
        return self.weights_start + self.weight_bytes

    @property
    def slots(self) -> int:
        return min(self.tiling.ahead + 1, self.count)

    @property
    def tiles(self) -> int:
        problem, tiling = self.problem, self.tiling
        if tiling.in_patches and problem.filter:
            sizes = [slide.output for slide in problem.filter]
            runs = problem.rows // math.prod(sizes) * math.prod(map(ceil_divide, sizes, tiling.patch))
        else:
            runs = ceil_divide(problem.rows, tiling.rows)
        return runs * ceil_divide(problem.channels, tiling.channels)


def group_tilings(problem: Problem, machine: Machine) -> Iterator[GroupTiling]:
    """Those that fit the machine. There may be none."""
    size = problem.rows * problem.channels * problem.chunks * CHUNK_BYTES
    is_large = size >= _FEWEST_BYTES_MULTIPLIED and problem.rows >= 32 and problem.channels >= 32
    if not (machine.warp_groups and problem.pixel_bytes and is_large):
        return
    room = machine.most_local_bytes - TABLE_BYTES - SWIZZLE_BYTES
    for shape in _shapes(problem):
        if 4 * shape.depth_groups * shape.rows * (shape.channels + SUMS_PADDING) <= room:
            yield from dict.fromkeys(_pipelines(problem, shape, room))


def _shapes(problem: Problem) -> Iterator[GroupTiling]:
    width = math.gcd(problem.channels, 4)
    can_patch = problem.filter is not None and problem.pixel_bytes % PRODUCT_BYTES == 0
    heights = range(16, _MOST_ROWS[problem.element_bytes] + 1, 8)
    for across, down, deep in itertools.product((1, 2, 3), (1, 2, 3), (1, 2)):
        if across * down * deep > _MOST_GROUPS or (across - 1) * GROUP_CHANNELS >= problem.channels:
            continue
        if problem.groups > 1 and problem.channels // problem.groups % (across * GROUP_CHANNELS):
            continue
        for in_patches in (False, True)[: 1 + can_patch]:
            counts = set()
            for rows in heights:
                shape = GroupTiling(across, down, deep, rows, 128, 1, 1, width, in_patches)
                tiles = Stages(problem, shape).tiles
                exists = problem.element_bytes > 1 or rows % 16 == 0 or rows == 24
                if exists and tiles not in counts:  # A higher tile gains nothing unless there are fewer.
                    counts.add(tiles)
                    yield shape


def _pipelines(problem: Problem, shape: GroupTiling, room: int) -> Iterator[GroupTiling]:
    if shape.in_patches:
        slabs = [slab for slab in (128, 64, 32) if slab >= PRODUCT_BYTES * shape.depth_groups]
        cuts = [replace(shape, slab=slab) for slab in slabs if problem.pixel_bytes % slab == 0]
    else:
        one = Stages(problem, shape)
        counts = [ceil_divide(one.count, max(size // one.nbytes, 1)) for size in _STAGE_BYTES]
        cuts = [replace(shape, slabs=ceil_divide(one.count, count)) for count in counts]
    for cut in cuts:
        stages = Stages(problem, cut)
        slots = room // stages.nbytes
        ahead = min(stages.count if slots >= stages.count else slots - 1, _MOST_AHEAD)
        if ahead > 0:
            yield replace(cut, ahead=ahead)


def group_work(problem: Problem, tiling: GroupTiling, machine: Machine) -> dict[str, float]:
    """What the busiest work-group does, by kind. Rates are an H100's, in nanoseconds."""
    stages, splits = Stages(problem, tiling), problem.element_bytes == 4
    busy = min(stages.tiles / machine.groups, 1)
    copied = stages.input_bytes + stages.weight_bytes
    copying = copied * max(busy, 0.7) / 80
    products = stages.products * tiling.channel_groups * tiling.row_groups * (3 if splits else 1)
    multiplying = products * max(tiling.group_rows / 2, (0 if splits else 16) + tiling.group_rows / 4) / 1.755
    copiers = machine.group_size - tiling.groups * GROUP_THREADS
    results = min(tiling.rows, problem.rows) * tiling.channels
    a_stage = {
        "stages": 1,
        "slower": max(copying, multiplying),
        "faster": min(copying, multiplying),
        "copies": (copied + stages.input_bytes * (1 + 3 * splits)) / 16 / copiers,
        "splits": splits * stages.products / tiling.depth_groups,
    }
    a_tile = {
        **{kind: amount * stages.count for kind, amount in a_stage.items()},
        "tiles": 1,
        "filling": min(copying, multiplying),
        "sums": tiling.depth_groups * tiling.rows * tiling.channels,
        "finishing": results * (3 if problem.element_bytes == 1 else 1),
    }
    waves = ceil_divide(stages.tiles, machine.groups)
    return {**{kind: amount * waves for kind, amount in a_tile.items()}, "step": 1}
