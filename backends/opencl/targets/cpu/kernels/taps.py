"""A window's arithmetic, on words that each hold one channel of a few neighbouring pixels.

With integers, one multiply-add instruction then does several taps, and the rows in use are small enough to
stay in the nearest cache. Floats and maxima take a word for each pixel.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from armnn_cli.backends.opencl.ir.expr import INT_MIN, Buffer, Expr, apply, const, load
from armnn_cli.backends.opencl.ir.indexing import flatten
from armnn_cli.backends.opencl.ir.stages import Window
from armnn_cli.backends.opencl.targets.cpu.isa.micro_kernel import FLOAT, LANE_BYTES, dot
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter
from armnn_cli.backends.opencl.targets.cpu.kernels.float_functions import multiply_add
from armnn_cli.backends.opencl.targets.cpu.kernels.loops import ceil_div
from armnn_cli.backends.opencl.targets.cpu.kernels.packing import left_type
from armnn_cli.backends.opencl.targets.cpu.processor import Processor

INT = np.dtype(np.int32)
_FEWEST_LANES_FOR_DOTS = 4
_MOST_TAPS_IN_LINE = 9

Use = tuple[int, int, int]
"""A word, where in it the first tap of an output pixel would fall, and that pixel."""


class Taps:
    """For vectors of `width` channels. Taps across are written out in runs of `in_line`."""

    def __init__(self, stage: Window, processor: Processor, width: int) -> None:
        self._stage, self._width, across = stage, width, stage.horizontal
        self.word_type = FLOAT if stage.accumulator.type == "float" else INT
        has_dots = stage.combine == "add" and width >= _FEWEST_LANES_FOR_DOTS
        self._dtype = left_type(stage, processor) if has_dots else self.word_type
        self.pack = LANE_BYTES // self._dtype.itemsize
        self.in_line = across.taps if across.taps <= _MOST_TAPS_IN_LINE else self.pack
        self.runs = ceil_div(across.taps, self.in_line)
        self.words_before = ceil_div(across.before, self.pack)

    def uses(self, pixels: int) -> list[Use]:
        """For one run of taps. In the order of the words, so that each is loaded once and soon done with."""
        across, pack = self._stage.horizontal, self.pack
        firsts = [pixel * across.stride + -across.before % pack for pixel in range(pixels)]
        words = {
            ((first + tap * across.dilation) // pack, pixel)
            for pixel, first in enumerate(firsts)
            for tap in range(self.in_line)
        }
        return sorted((word, firsts[pixel] - word * pack, pixel) for word, pixel in words)

    def word(self, values: Sequence[Expr]) -> Expr:
        """From neighbouring pixels. Padding takes the place of those that are missing."""
        if self.pack == 1:
            return values[0]
        padding = [const(self._stage.input_zero_point)] * (self.pack - len(values))
        lowest, unit = int(np.iinfo(self._stage.source.dtype).min), 256**self._dtype.itemsize
        word = sum(((value - lowest) * unit**at for at, value in enumerate([*values, *padding])), const(0))
        return word ^ self._filled(self._lowest) if self._lowest else word

    @property
    def padding(self) -> float:
        if self._stage.combine == "max":
            return -math.inf if self.word_type == FLOAT else INT_MIN
        return self._filled(self._zero_point) if self.pack > 1 else self._zero_point

    def start(self, channel: Expr) -> Expr:
        return const(self.padding) if self._stage.combine == "max" else load(self._biases, channel)

    def take(
        self, code: CpuEmitter, total: str, word: Expr, tap: tuple[Expr, Expr, int], channel: Expr
    ) -> None:
        """Add to a C variable. `tap` is the row of taps, the run, and the place that `uses` gave."""
        row, run, place = tap
        present = code.let(total, None, word.type, self._width)
        if self._stage.weights is None and self.pack == 1:
            code.line(f"{total} = {code.value(apply(self._stage.combine, present, word))};")
            return
        places, table = self._table
        shape = (self._stage.vertical.taps, self.runs, len(places), self._stage.shape[1])
        weights = load(table, flatten((row, run, places.index(place), channel), shape))
        if self.pack == 1:
            code.line(f"{total} = {code.value(multiply_add(word, weights, present))};")
        else:
            code.line(dot(self._dtype, total, code.value(word), code.value(weights)))

    @property
    def _lowest(self) -> int:
        """What the source's lowest value becomes in a word."""
        is_full = self._dtype.itemsize == self._stage.source.dtype.itemsize
        return int(np.iinfo(self._dtype.name).min) if is_full else 0

    @property
    def _zero_point(self) -> int:
        shift = self._lowest - int(np.iinfo(self._stage.source.dtype).min) if self.pack > 1 else 0
        return self._stage.input_zero_point + shift

    def _filled(self, value: int) -> int:
        return int(np.full(self.pack, value, self._dtype).view(INT)[0])

    @cached_property
    def _weights(self) -> np.ndarray:
        stage = self._stage
        shape = (stage.vertical.taps, stage.horizontal.taps, stage.shape[1])
        if stage.weights is None:
            return np.broadcast_to(self.word_type.type(1), shape)
        return stage.weights.astype(self.word_type) - stage.weight_zero_point

    @cached_property
    def _biases(self) -> Buffer:
        if not self._zero_point:
            return Buffer.constant(self._stage.bias)
        return Buffer.constant(
            (self._stage.bias - self._weights.sum(axis=(0, 1)) * self._zero_point).astype(INT)
        )

    @cached_property
    def _table(self) -> tuple[list[int], Buffer]:
        """The places, and words of weights by row, run, place and channel. They are zero between taps."""
        across, (down, _, channels) = self._stage.horizontal, self._weights.shape
        places = sorted({place for _, place, _ in self.uses(self.pack)})
        dtype = np.int8 if self._dtype.itemsize == 1 else self._dtype
        table = np.zeros((down, self.runs, len(places), channels, self.pack), dtype)
        for number, place in enumerate(places):
            for tap in range(across.taps):
                run, within = divmod(tap, self.in_line)
                if 0 <= (at := place + within * across.dilation) < self.pack:
                    table[:, run, number, :, at] = self._weights[:, tap]
        return places, Buffer.constant(table.view(self.word_type))
