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
from armnn_cli.backends.opencl.targets.cpu.isa.micro_kernel import FLOAT, LANE_BYTES, SHORT, dot
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter, zipped
from armnn_cli.backends.opencl.targets.cpu.kernels.float_functions import multiply_add
from armnn_cli.backends.opencl.targets.cpu.kernels.loops import ceil_div, vector_width
from armnn_cli.backends.opencl.targets.cpu.kernels.packing import left_type
from armnn_cli.backends.opencl.targets.cpu.processor import Processor

INT = np.dtype(np.int32)
_FEWEST_LANES_FOR_DOTS = 4
_MOST_TAPS_IN_LINE = 9

Use = tuple[int, int, int]
"""A word, where in it the first tap of an output pixel would fall, and that pixel."""


def _value_type(stage: Window, processor: Processor, channels: int) -> np.dtype:
    """The type of a pixel's value in a word."""
    instructions = processor.instructions
    if stage.accumulator.type == "float":
        return FLOAT
    if stage.combine != "add" or channels < _FEWEST_LANES_FOR_DOTS:
        return INT
    if instructions.has_dot(SHORT):
        return left_type(stage, processor)
    # Weights that do not fit a byte then take two dot products, which still beats widening.
    quad_type = instructions.quad_type
    has_quads = quad_type is not None and instructions.has_dot(quad_type)
    return quad_type if quad_type is not None and has_quads and stage.source.dtype.itemsize == 1 else SHORT


class Taps:
    """For vectors of `width` of that many channels. Taps across are written out in runs of `in_line`."""

    def __init__(self, stage: Window, processor: Processor, channels: int) -> None:
        self._stage, self._zips, across = stage, processor.instructions.zips, stage.horizontal
        self._dtype = _value_type(stage, processor, channels)
        is_widened = self._dtype == SHORT and processor.instructions.widens
        self.word_type = self._dtype if is_widened or self._dtype == FLOAT else INT
        self.width = vector_width(channels, processor.lanes * LANE_BYTES // self.word_type.itemsize)
        self.pack = self.word_type.itemsize // self._dtype.itemsize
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
        if self._zips:
            return zipped([value + (self._lowest - lowest) for value in (*values, *padding)])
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
        present = code.let(total, None, word.type, self.width)
        if self._stage.weights is None and self.pack == 1:
            code.line(f"{total} = {code.value(apply(self._stage.combine, present, word))};")
            return
        places, tables = self._tables
        shape = (self._stage.vertical.taps, self.runs, len(places), self._stage.shape[1])
        for table in tables:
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
            (self._stage.bias - self._weights.sum(axis=(0, 1), dtype=np.int64) * self._zero_point).astype(INT)
        )

    @cached_property
    def _tables(self) -> tuple[list[int], list[Buffer]]:
        """The places, and words of weights by row, run, place and channel. They are zero between taps."""
        across, (down, _, channels) = self._stage.horizontal, self._weights.shape
        places = sorted({place for _, place, _ in self.uses(self.pack)})
        table = np.zeros((down, self.runs, len(places), channels, self.pack), self._weights.dtype)
        for number, place in enumerate(places):
            for tap in range(across.taps):
                run, within = divmod(tap, self.in_line)
                if 0 <= (at := place + within * across.dilation) < self.pack:
                    table[:, run, number, :, at] = self._weights[:, tap]
        parts = _in_bytes(table) if self._dtype.itemsize == 1 else [table.astype(self._dtype)]
        return places, [Buffer.constant(part.view(self.word_type)) for part in parts]


def _in_bytes(weights: np.ndarray) -> list[np.ndarray]:
    """As few arrays of int8 as add up to them."""
    part = weights.clip(-128, 127)
    return [part.astype(np.int8), *([] if (part == weights).all() else _in_bytes(weights - part))]
