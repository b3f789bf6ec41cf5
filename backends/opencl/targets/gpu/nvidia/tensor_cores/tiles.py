"""Which rows of a contraction a tile holds."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, apply, clamp
from armnn_cli.backends.opencl.ir.indexing import flatten, tap_position, unflatten
from armnn_cli.backends.opencl.ir.stages import Accumulating, Convolution, Map, Window
from armnn_cli.backends.opencl.targets.gpu.common.emitter import GpuEmitter
from armnn_cli.backends.opencl.targets.gpu.machine import ceil_divide
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.tiling import SUMS_PADDING, Tiling, reach
from armnn_cli.backends.opencl.targets.gpu.nvidia.warp_groups.tiling import GroupTiling

Place = tuple[dict[Expr, Expr], Expr]
"""Values for all axes but the channel, always in range, and whether the row really exists."""


class Tile(ABC):
    rows: int

    def __init__(
        self, code: GpuEmitter, stage: Accumulating, tiling: Tiling | GroupTiling, grid: list[int]
    ) -> None:
        self.code, self.stage = code, stage
        shape = [*grid, ceil_divide(stage.shape[-1], tiling.channels)]
        self.count = math.prod(shape)
        *self.position, column = (code.named(part) for part in unflatten(code.let("tile", self.count), shape))
        self.first_channel = column * tiling.channels

    @abstractmethod
    def place(self, row: Expr) -> Place: ...


class RunOfRows(Tile):
    def __init__(self, code: GpuEmitter, stage: Accumulating, tiling: Tiling | GroupTiling) -> None:
        *batches, rows, _ = stage.shape
        super().__init__(code, stage, tiling, [*batches, ceil_divide(rows, tiling.rows)])
        self.rows, self._stride = min(tiling.rows, rows), tiling.rows

    def place(self, row: Expr) -> Place:
        *batches, run = self.position
        index, extent = run * self._stride + row, self.stage.shape[-2]
        position = [*batches, self.code.named(apply("min", index, extent - 1))]
        return dict(zip(self.stage.axes, position, strict=False)), (index < extent) & (row < self.rows)


class Strips(Tile):
    """A rectangle of a convolution's outputs. Its rows go down a strip 8 pixels wide, then the next."""

    def __init__(self, code: GpuEmitter, stage: Convolution, tiling: GroupTiling) -> None:
        self._sizes = [stage.batch, stage.vertical.output, stage.horizontal.output]
        super().__init__(code, stage, tiling, [stage.batch, *map(ceil_divide, self._sizes[1:], tiling.patch)])
        self.corner = [index * size for index, size in zip(self.position[1:], tiling.patch, strict=True)]
        self.rows, self._shape = tiling.rows, (tiling.row_groups, tiling.patch[0], 8)

    def place(self, row: Expr) -> Place:
        strip, y, x = unflatten(self.code.named(apply("min", row, self.rows - 1)), self._shape)
        at = [self.corner[0] + y, self.corner[1] + 8 * strip + x]
        exists = (row < self.rows) & (at[0] < self._sizes[1]) & (at[1] < self._sizes[2])
        at = [
            self.code.named(apply("min", part, size - 1))
            for part, size in zip(at, self._sizes[1:], strict=True)
        ]
        return {self.stage.axes[0]: flatten([self.position[0], *at], self._sizes)}, exists


class Patch(Tile):
    """The pixels that a rectangle of a window's outputs looks at. Neighbouring patches overlap."""

    def __init__(self, code: GpuEmitter, stage: Accumulating, tiling: Tiling, window: Window) -> None:
        self.window, self._slides = window, (window.vertical, window.horizontal)
        self._outputs = (tiling.patch_height, tiling.patch_width)
        pairs = list(zip(self._slides, self._outputs, strict=True))
        super().__init__(code, stage, tiling, [window.batch, *[ceil_divide(s.output, n) for s, n in pairs]])
        self._first_outputs = [
            index * size for index, size in zip(self.position[1:], self._outputs, strict=True)
        ]
        self.shape = [reach(slide, size) for slide, size in pairs]
        # At a border the patch moves inward, so that all of it is inside the image.
        self.corner = [
            code.named(clamp(tap_position(slide, first, 0)[0], 0, slide.input - size))
            for slide, first, size in zip(self._slides, self._first_outputs, self.shape, strict=True)
        ]
        self.rows, self.results = math.prod(self.shape), math.prod(self._outputs)
        self.pitch = tiling.channels + SUMS_PADDING

    def place(self, row: Expr) -> Place:
        offsets = unflatten(self.code.named(apply("min", row, self.rows - 1)), self.shape)
        sizes = [slide.input for slide in self._slides]
        at = [
            self.code.let(self.code.value(c + o), n)
            for c, o, n in zip(self.corner, offsets, sizes, strict=True)
        ]
        pixel = flatten([self.position[0], *at], [self.window.batch, *sizes])
        return {self.stage.axes[0]: pixel}, row < self.rows

    def place_result(self, result: Expr) -> Place:
        offsets = unflatten(self.code.named(apply("min", result, self.results - 1)), self._outputs)
        sizes, exists, at = [slide.output for slide in self._slides], result < self.results, []
        for first, offset, size in zip(self._first_outputs, offsets, sizes, strict=True):
            exists &= first + offset < size
            at.append(self.code.let(self.code.value(apply("min", first + offset, size - 1)), size))
        return {self.window.axes[0]: flatten([self.position[0], *at], [self.window.batch, *sizes])}, exists

    def window_over(self, features: Buffer) -> Map:
        """The window, reading the patch from local memory, where the zero point has been taken off."""
        return self.window.as_kind(_WindowOverPatch, patch=self, source=features, input_zero_point=0).as_map()


@dataclass(frozen=True, eq=False, kw_only=True)
class _WindowOverPatch(Window):
    patch: Patch = field(repr=False)

    @property
    def input_channels(self) -> int:
        return self.shape[1]

    def tap(self, pixel: Expr, tap_y: Expr, tap_x: Expr) -> tuple[Expr, Expr]:
        _, y, x = unflatten(pixel, (self.batch, self.vertical.output, self.horizontal.output))
        (y, y_inside), (x, x_inside) = (
            tap_position(self.vertical, y, tap_y),
            tap_position(self.horizontal, x, tap_x),
        )
        patch = self.patch
        row = flatten((y - patch.corner[0], x - patch.corner[1]), patch.shape)
        return row * patch.pitch - patch.first_channel, y_inside & x_inside
