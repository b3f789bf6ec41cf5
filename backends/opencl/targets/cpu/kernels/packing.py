"""A convolution's weights in the order in which the inner loop reads them."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from armnn_cli.backends.opencl.codegen.linker import Deferred
from armnn_cli.backends.opencl.codegen.pages import release_pages
from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, lanes, load
from armnn_cli.backends.opencl.ir.indexing import coordinates, flatten, unflatten
from armnn_cli.backends.opencl.ir.stages import Convolution, Window
from armnn_cli.backends.opencl.targets.cpu.isa.micro_kernel import FLOAT, SHORT, MicroKernel
from armnn_cli.backends.opencl.targets.cpu.kernels.loops import block_start, ceil_div
from armnn_cli.backends.opencl.targets.cpu.kernels.product import Operand, Product
from armnn_cli.backends.opencl.targets.cpu.processor import Processor
from armnn_cli.network.quantization.matrices import row_sums

_INT8 = np.dtype(np.int8)
_VALUES_PACKED_AT_ONCE = 1 << 18
_PIXELS_WORTH_WIDENING = 96
"""With this many uses of each weight, storing it in 16 bits beats taking off its zero point at each use."""


def centred_zero_point(stage: Convolution | Window) -> int | None:
    """The weights' zero point once they are moved to int8. None if they are too wide for that."""
    if stage.weights is None:
        return 0
    limits = np.iinfo(stage.weights.dtype)
    return stage.weight_zero_point - (limits.min + 128) if limits.bits == 8 else None


def left_type(stage: Convolution | Window, processor: Processor) -> np.dtype:
    """The type in which the inner loop takes activations."""
    if stage.accumulator.type == "float":
        return FLOAT
    quad_type, zero_point = processor.instructions.quad_type, centred_zero_point(stage)
    if quad_type is None or zero_point is None or stage.source.dtype.itemsize > 1:
        return SHORT
    has_row_sums = isinstance(stage, Convolution) and stage.groups == 1
    return quad_type if zero_point == 0 or has_row_sums else SHORT


def storage_offset(stage: Convolution, dtype: np.dtype) -> int:
    """What to add to the source's values to bring them into the range of `dtype`."""
    if dtype.itemsize > 1:
        return 0
    return int(np.iinfo(dtype).min) - int(np.iinfo(stage.source.dtype).min)


def offset_biases(stage: Convolution, zero_point: int) -> np.ndarray:
    """What sums start from, if the activations keep that zero point."""
    if zero_point == 0:
        return stage.bias
    sums = row_sums(stage.weights, stage.block_scales).astype(np.float64 if stage.block_scales else np.int64)
    return (stage.bias - (sums - stage.weight_zero_point * stage.depth) * zero_point).astype(stage.bias.dtype)


def panel_channels(channels: int, columns: int) -> np.ndarray:
    """For each column of each panel. The last panel overlaps, or else its spare columns repeat."""
    starts = np.minimum(np.arange(0, channels, columns), max(channels - columns, 0))
    return np.minimum(starts[:, None] + np.arange(columns), channels - 1)


def panel_rows(weights: np.ndarray, channels: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """`weights[channels]`, a few panels at a time, so that large weights are never copied whole."""
    count = max(_VALUES_PACKED_AT_ONCE * len(weights) // (weights.size * channels.shape[1]), 1)
    for first in range(0, len(channels), count):
        some = channels[first : first + count]
        yield slice(first, first + count), weights[some.min() : some.max() + 1][some - some.min()]


def by_word(values: np.ndarray) -> np.ndarray:
    """The last axis as one integer. Moving whole words is many times faster than moving their bytes."""
    return values.view(f"u{values.shape[-1] * values.itemsize}")[..., 0]


class PackedWeights:
    """Panels of `product.columns` output channels, each [taps down, taps across, words, columns, pack].

    Where the taps across read neighbouring memory they count as one, with all of their words.
    """

    def __init__(
        self, stage: Convolution, product: Product, make: Callable[[], np.ndarray] | None = None
    ) -> None:
        """`make` gives the weights, if the stage's have only their shape and type."""
        self._make = make or (lambda: stage.weights)
        self._stage, self._product = stage, product
        self._group_size = stage.axes[1].extent // stage.groups
        self._panels_per_group = ceil_div(self._group_size, product.columns)
        self.panels = stage.groups * self._panels_per_group
        _, down, across, self.run = stage.weights.shape
        if stage.groups == 1 and stage.horizontal.dilation == 1:
            across, self.run = 1, across * self.run
        self._turns = (down, across, ceil_div(self.run, product.pack))
        self.loops = coordinates(self._turns)
        self._turn_size = product.columns * product.pack
        self._dtype, self._zero_point = self._storage()
        self.uncorrected_zero_point = (product.dtype.itemsize == 1 and centred_zero_point(stage)) or 0
        """What the inner loop leaves in the weights, for `RowSums` to make up for."""
        self.nbytes = self.panels * math.prod(self._turns) * self._turn_size * self._dtype.itemsize
        self.buffer = Deferred(self.nbytes // self._dtype.itemsize, self._dtype, make=self._packed)

    def _storage(self) -> tuple[np.dtype, int]:
        """The type of the packed weights, and the zero point that they still have."""
        stage = self._stage
        if self._product.dtype == FLOAT:
            return FLOAT, 0
        if self._product.dtype.itemsize == 1 or centred_zero_point(stage) == 0:
            return _INT8, 0
        if stage.weights.dtype == SHORT or stage.axes[0].extent >= _PIXELS_WORTH_WIDENING:
            return SHORT, 0
        return stage.weights.dtype, stage.weight_zero_point

    def group_of(self, panel: Expr) -> Expr:
        return unflatten(panel, (self._stage.groups, self._panels_per_group))[0]

    def first_channel(self, panel: Expr) -> Expr:
        group, panel = unflatten(panel, (self._stage.groups, self._panels_per_group))
        return group * self._group_size + block_start(panel, self._product.columns, self._group_size)

    def operand(self, panel: Expr) -> Operand:
        start = flatten((panel, *self.loops), (self.panels, *self._turns)) * self._turn_size
        vector_size = self._turn_size // self._product.vectors
        indices = [start + vector * vector_size for vector in range(self._product.vectors)]
        return Operand(self.buffer, indices, self._zero_point, self._runs)

    def upcoming(self, panel: Expr, block: Expr, blocks: int, outer_loops: int = 0) -> Expr:
        """An index that passes through the next weights while up to that many blocks use the present ones.

        The first `outer_loops` of `loops` are outside the loop over blocks.
        """
        present = flatten((panel, *self.loops[:outer_loops]), (self.panels, *self._turns[:outer_loops]))
        turns = math.prod(self._turns[outer_loops:])
        turn = block * turns + flatten(self.loops[outer_loops:], self._turns[outer_loops:])
        return (present + 1) * turns * self._turn_size + turn * ceil_div(self._turn_size, max(blocks - 1, 1))

    @property
    def micro_kernel(self) -> MicroKernel:
        """The one that these values allow."""
        return self._product.kernel.for_weights(self._runs)

    def bias_table(self, zero_point: int) -> Buffer:
        """The biases also make up for the activations' zero point, which the inner loop leaves in."""
        return Buffer.constant(offset_biases(self._stage, zero_point)[self._channels])

    def biases(self, panel: Expr, table: Buffer) -> list[Expr]:
        """By vector."""
        width = self._product.processor.lanes
        start = panel * self._product.columns + lanes(width)
        return [load(table, start + vector * width) for vector in range(self._product.vectors)]

    @cached_property
    def _channels(self) -> np.ndarray:
        """The output channel of each column of each panel."""
        starts = np.arange(self._stage.groups)[:, None, None] * self._group_size
        return (starts + panel_channels(self._group_size, self._product.columns)).reshape(self.panels, -1)

    def _runs(self) -> np.ndarray:
        """[output channels, taps, run], with the values that are stored."""
        stage = self._stage
        runs = self._make().reshape(stage.shape[1], -1, self.run)
        shift = stage.weight_zero_point - self._zero_point - self.uncorrected_zero_point
        return np.subtract(runs, shift, dtype=SHORT) if shift else runs

    def _packed(self) -> np.ndarray:
        pack = self._product.pack
        packed = np.empty((self.panels, math.prod(self._turns), self._product.columns, pack), self._dtype)
        for panels, runs in panel_rows(self._runs(), self._channels):
            if self.run % pack:
                runs = np.pad(runs, [(0, 0)] * 3 + [(0, -self.run % pack)], constant_values=self._zero_point)
            words = np.ascontiguousarray(runs, self._dtype).reshape(*runs.shape[:2], -1, pack)
            by_word(packed)[panels] = by_word(words).swapaxes(1, 2)
        release_pages(self._stage.weights)
        return packed
