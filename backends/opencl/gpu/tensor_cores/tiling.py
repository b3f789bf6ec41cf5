"""The ways to cut a contraction into tiles and warps, and an estimate of each one's time."""

import itertools
import math
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from armnn_cli.backends.opencl.gpu.machine import WARP, Machine, ceil_divide
from armnn_cli.network.geometry import Slide

TABLE_BYTES = 1024
"""Local memory that is kept for look-up tables."""
SUMS_PADDING = 4
"""Words after each row of sums in local memory, which put a warp's stores in different banks."""
_REGISTERS = 65536
_MOST_AHEAD = 6


@dataclass(frozen=True)
class Problem:
    """All that the choice of a tiling depends on."""

    batches: int
    """Tiles never span two of these: the matrices of a product, or the images under a window."""
    rows: int
    channels: int
    chunks: int
    element_bytes: int
    loads_a_fragment: int
    guarded: bool
    constant_weights: bool
    window: tuple[Slide, Slide] | None = None
    prologue_operations: int = 0

    @property
    def key(self) -> str:
        """Its name in tuning files, which must stay the same from release to release."""
        slides = [
            f"{s.input}>{s.output} taps {s.taps} stride {s.stride} dilation {s.dilation}"
            for s in self.window or ()
        ]
        kind = "product" if not self.constant_weights else "padded" if self.guarded else "plain"
        kind = f"staged {kind}" if self.prologue_operations else kind
        sizes = f"{self.batches}x{self.rows}x{self.channels}x{self.chunks}"
        return ", ".join(
            [f"{kind} {sizes} bytes {self.element_bytes} loads {self.loads_a_fragment}", *slides]
        )


@dataclass(frozen=True)
class Tiling:
    blocks: int
    """Blocks of 16 channels a warp."""
    strips: int
    """Strips of 8 rows a warp."""
    channel_warps: int
    row_warps: int
    depth_warps: int
    ahead: int
    """Chunks that a warp has in flight."""
    width: int
    """Channels that a thread finishes at once."""
    patch_height: int = 0
    patch_width: int = 0
    """The window's outputs in a tile."""

    @property
    def channels(self) -> int:
        return 16 * self.blocks * self.channel_warps

    @property
    def rows(self) -> int:
        return 8 * self.strips * self.row_warps

    @property
    def warps(self) -> int:
        return self.channel_warps * self.row_warps * self.depth_warps

    @property
    def local_bytes(self) -> int:
        """Of the tables and the sums. Staged rows come after them."""
        return TABLE_BYTES + 4 * self.depth_warps * self.rows * (self.channels + SUMS_PADDING)


def staged_row_bytes(chunks: int) -> int:
    """An odd number of chunks, so that neighbouring rows are in different banks."""
    return (chunks | 1) * 64


def reach(slide: Slide, outputs: int) -> int:
    """How many inputs that many adjacent windows cover."""
    return min((outputs - 1) * slide.stride + slide.span, slide.input)


@cache
def _warp_layouts(warps: int) -> np.ndarray:
    """Rows of blocks, channel warps, row warps and depth warps."""
    counts = [count for count in (1, 2, 3, 4, 5, 7, 8, 16) if count <= warps]
    layouts = itertools.product((1, 2, 4), (1, 2, 4, 8, 16), counts, counts)
    return np.array([layout for layout in layouts if warps // 4 <= math.prod(layout[1:]) <= warps])


def _even_parts(size: int, most: int) -> list[int]:
    counts = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 28)
    parts = {ceil_divide(size, count) for count in counts} | {min(size, 4), min(size, 8), min(size, 16)}
    return sorted(part for part in parts if part <= most)


def _tile_shapes(problem: Problem) -> np.ndarray:
    """Rows of: rows to contract, tiles in a batch, and the patch's height and width."""
    if problem.window is None:
        heights = [
            8 * strips
            for strips in (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 28, 32, 40, 48, 64, 96, 128)
        ]
        useful = [rows for rows in heights if rows < 2 * problem.rows or rows == 8]
        return np.array([(rows, ceil_divide(problem.rows, rows), 0, 0) for rows in useful])
    down, across = problem.window
    return np.array(
        [
            (
                reach(down, height) * reach(across, width),
                ceil_divide(down.output, height) * ceil_divide(across.output, width),
                height,
                width,
            )
            for height, width in itertools.product(
                _even_parts(down.output, 32), _even_parts(across.output, 32)
            )
            if height <= width <= 4 * height or min(down.output, across.output) < 4
        ]
    )


class Candidates:
    """Every tiling that fits the machine, as columns of numbers."""

    def __init__(self, problem: Problem, machine: Machine) -> None:
        self.problem, self.machine = problem, machine
        layouts, shapes = _warp_layouts(machine.group_size // WARP), _tile_shapes(problem)
        layouts = layouts[(16 * layouts[:, 0] * layouts[:, 1] < 2 * max(problem.channels, 16))]
        layouts = layouts[layouts[:, 3] <= problem.chunks]
        table = np.hstack([np.repeat(layouts, len(shapes), 0), np.tile(shapes, (len(layouts), 1))])
        self._unpack(table)
        self._unpack(table[self._fits()])

    def _unpack(self, table: np.ndarray) -> None:
        problem, threads = self.problem, self.machine.group_size
        self.blocks, self.channel_warps, self.row_warps, self.depth_warps = table.T[:4]
        self.rows, row_tiles, self.patch_height, self.patch_width = table.T[4:]
        self.strips = -(-self.rows // (8 * self.row_warps))
        self.channels = 16 * self.blocks * self.channel_warps
        self.tiles = problem.batches * row_tiles * -(-problem.channels // self.channels)
        self.turns = -(-problem.chunks // self.depth_warps)
        spare = _REGISTERS // threads - 44 - self.strips * (4 * self.blocks + 2 + 2 * problem.guarded)
        spare = spare - (16 if problem.element_bytes == 4 else 0)
        per_chunk = 8 * self.blocks + self.strips * max(4, problem.loads_a_fragment)
        self._most_ahead = np.minimum(spare // per_chunk, _MOST_AHEAD)
        self.rounds = -(-self.turns // np.maximum(self._most_ahead, 1))
        self.ahead = -(-self.turns // self.rounds)
        self.results = (
            self.patch_height * self.patch_width if problem.window else np.minimum(self.rows, problem.rows)
        )
        each = self.results * self.channels / threads
        self.width = np.gcd(np.where(each > 3, 4, np.where(each > 1, 2, 1)), problem.channels)

    def _fits(self) -> np.ndarray:
        row_bytes = 4 * self.depth_warps * (self.channels + SUMS_PADDING)
        staged = self.problem.prologue_operations > 0
        row_bytes += staged * staged_row_bytes(self.problem.chunks)
        in_memory = 8 * self.strips * self.row_warps * row_bytes <= self.machine.local_bytes - TABLE_BYTES
        in_memory &= (self.rows <= self.machine.group_size) | (not staged)
        no_idle_warps = 8 * self.strips * (self.row_warps - 1) < np.maximum(self.rows, 8 * self.row_warps)
        return (
            in_memory
            & no_idle_warps
            & (self._most_ahead > 0)
            & (self.channels <= self.machine.group_size * self.width)
        )

    def __len__(self) -> int:
        return len(self.tiles)

    def __getitem__(self, index: int) -> Tiling:
        return Tiling(**{name: int(getattr(self, name)[index]) for name in Tiling.__dataclass_fields__})

    def work(self) -> dict[str, np.ndarray]:
        """What the busiest work-group does, by kind."""
        problem, threads = self.problem, self.machine.group_size
        warps = self.channel_warps * self.row_warps * self.depth_warps
        chunks, crowding = self.rounds * self.ahead, -(-warps // 4)
        fetches = self.strips * problem.loads_a_fragment * (1 + 2 * problem.guarded) + 2 * self.blocks
        products = self.blocks * self.strips * (6 if problem.element_bytes == 4 else 2)
        sweep = threads * self.width // self.channels
        first_passes, last_passes = -(-self.rows // sweep), -(-self.results // sweep)
        taps = math.prod(slide.taps for slide in problem.window) if problem.window else 0
        finishing = self.width * (4 if problem.element_bytes == 1 else 1)
        staged = problem.prologue_operations > 0
        per_tile = {
            "tiles": np.ones(len(self)),
            "rounds": self.rounds,
            "fetches": chunks * fetches * crowding,
            "products": chunks * products * crowding,
            "lone_products": chunks * products,
            "weight_bytes": problem.chunks * 64 * self.channels,
            "input_bytes": problem.chunks * 64 * self.rows * (0.4 if problem.guarded else 1),
            "cached_bytes": warps * chunks * 512 * (2 * self.blocks + self.strips),
            "sums": self.depth_warps * self.rows * self.channels,
            "passes": first_passes + (last_passes if taps else 0),
            "finishing": (first_passes + (last_passes if taps else 0)) * finishing,
            "staged_bytes": staged * problem.chunks * 64 * self.rows,
            "staging": staged * np.ones(len(self)),
            "staged_operations": self.rows
            * problem.chunks
            * 64
            // problem.element_bytes
            * problem.prologue_operations,
            "tap_lanes": last_passes * taps * self.width,
        }
        waves = -(-self.tiles // self.machine.groups)
        once = {
            "step": np.ones(len(self)),
            "code": self.ahead * (3 * fetches + products) * np.minimum(self.rounds, 2)
            + 4 * self.blocks * self.strips,
            "busy": np.minimum(self.tiles / self.machine.groups, 1),
        }
        return {**{kind: amount * waves for kind, amount in per_tile.items()}, **once}

    def nanoseconds(self) -> np.ndarray:
        return sum((_NANOSECONDS[kind] * amount for kind, amount in self.work().items()), np.zeros(len(self)))


_NANOSECONDS = {
    "tiles": 248,
    "rounds": 149,
    "fetches": 2.25,
    "products": 1.98,
    "lone_products": 9.66,
    "weight_bytes": 0.00123,
    "input_bytes": 0.00571,
    "cached_bytes": 0.00199,
    "sums": 0.03,
    "passes": 56.7,
    "finishing": 6.43,
    "tap_lanes": 9.33,
    "staged_bytes": 0.005,
    "staging": 150,
    "staged_operations": 0.003,
    "step": 545,
    "code": 2.54,
    "busy": 233,
}
"""A least-squares fit to the times of several thousand tilings on an H100."""


@lru_cache(maxsize=1024)
def ranked(problem: Problem, machine: Machine, count: int | None = 1) -> list[tuple[float, Tiling]]:
    """The most promising tilings with their estimated times, best first. There may be none."""
    candidates = Candidates(problem, machine)
    times = candidates.nanoseconds()
    return [(float(times[index]), candidates[index]) for index in np.argsort(times, kind="stable")[:count]]


def best_tiling(problem: Problem, machine: Machine) -> Tiling:
    return ranked(problem, machine)[0][1]
