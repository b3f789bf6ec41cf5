"""A contraction's sizes, and a way to cut it into tiles and warps."""

from dataclasses import dataclass
from typing import NamedTuple

from armnn_cli.network.geometry import Slide

CHUNK_BYTES = 64
"""The depth is taken in chunks of this size: two tensor-core products."""
TABLE_BYTES = 1024
"""Local memory that is kept for look-up tables."""
SUMS_PADDING = 4
"""Words after each row of sums in local memory, which put a warp's stores in different banks."""


class WeightForm(NamedTuple):
    in_nibbles: bool = False
    scaled: bool = False
    """Whether each product has scales of its own."""

    @property
    def fragments(self) -> int:
        """How many vectors a lane loads for a chunk."""
        return 2 - self.in_nibbles + self.scaled


PLAIN_WEIGHTS = WeightForm()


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
    groups: int = 1
    """Of channels, each with inputs of its own. No tile may span two."""
    weight_form: WeightForm = PLAIN_WEIGHTS
    pixel_bytes: int = 0
    """Of the source, if whole vectors of it can be copied and multiplied as they are. Otherwise 0."""
    filter: tuple[Slide, Slide] | None = None
    """If there are several taps, and neighbouring outputs have neighbouring inputs."""

    @property
    def key(self) -> str:
        """Its name in tuning files, which must stay the same from release to release."""
        slides = [
            f"{s.input}>{s.output} taps {s.taps} stride {s.stride} dilation {s.dilation}"
            for s in self.window or ()
        ]
        kind = "product" if not self.constant_weights else "padded" if self.guarded else "plain"
        kind = f"staged {kind}" if self.prologue_operations else kind
        kind += f" in {self.groups} groups" if self.groups > 1 else ""
        kind += " nibbles" * self.weight_form.in_nibbles + " scaled" * self.weight_form.scaled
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
    def slices(self) -> int:
        """Of the depth, each with sums of its own."""
        return self.depth_warps


def staged_row_bytes(chunks: int) -> int:
    """An odd number of chunks, so that neighbouring rows are in different banks."""
    return (chunks | 1) * CHUNK_BYTES


def reach(slide: Slide, outputs: int) -> int:
    """How many inputs that many adjacent windows cover."""
    return min((outputs - 1) * slide.stride + slide.span, slide.input)
