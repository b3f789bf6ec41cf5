"""Weights that stay as narrow as the file has them, with their scales, until a kernel needs a few."""

from functools import cache, partial

import numpy as np

from armnn_cli.backends.opencl.codegen.emitter import c_type
from armnn_cli.backends.opencl.codegen.linker import Deferred
from armnn_cli.backends.opencl.codegen.pages import release_pages
from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, bitcast, cast, lanes, load
from armnn_cli.backends.opencl.ir.stages import Convolution
from armnn_cli.backends.opencl.targets.cpu.isa.micro_kernel import FLOAT, LANE_BYTES, SHORT, Weights
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter
from armnn_cli.backends.opencl.targets.cpu.kernels.loops import LINE_BYTES, ceil_div, counting
from armnn_cli.backends.opencl.targets.cpu.kernels.packing import by_word, panel_channels, panel_rows
from armnn_cli.backends.opencl.targets.cpu.kernels.product import Product

_INT32 = np.dtype(np.int32)
_MANTISSA_BITS = 23


def weight_bounds(stage: Convolution) -> tuple[int, int]:
    """The least and the greatest weight that the stage's format can hold, less the zero point."""
    count = 2 ** (stage.weight_bits or 8)
    lowest = (0 if stage.weights.dtype.kind == "u" else -count // 2) - stage.weight_zero_point
    return lowest, lowest + count - 1


def fields_per_value(stage: Convolution, dtype: np.dtype) -> int:
    """How many weights fit where the micro-kernel for `dtype` has one."""
    return 8 * dtype.itemsize // (stage.weight_bits or 8)


class BitFields:
    """Panels as the micro-kernel reads them, except that several turns of its loop lie over each other.

    Each turn has a field of bits in every value, which holds the weight less the lowest one. So a shift, a
    mask and an addition give a whole register of weights, in any type.
    """

    def __init__(self, stage: Convolution, product: Product, biases: np.ndarray) -> None:
        self._stage, self._product = stage, product
        self._bits, self._fields = stage.weight_bits or 8, fields_per_value(stage, product.dtype)
        self._lowest = weight_bounds(stage)[0]
        self._channels = panel_channels(stage.shape[1], product.columns)
        self.panels = len(self._channels)
        self.stack = product.pack * self._fields
        """How much of the depth the turns take that lie over each other."""
        self._words_per_turn = product.columns * product.pack * product.dtype.itemsize // LANE_BYTES
        size = self.panels * stage.depth // self.stack * self._words_per_turn
        self._words = Deferred(size, _INT32, make=self._packed)
        scales = stage.block_scales
        self._scales = self._by_panel(scales.scales) if scales else None
        zero_points = scales.zero_points if scales else None
        self._zero_points = None if zero_points is None else self._by_panel(zero_points.astype(np.int16))
        self._biases = Buffer.constant(biases[self._channels])
        self.buffers = [each for each in (self._words, self._scales, self._zero_points, self._biases) if each]
        self.nbytes = sum(each.nbytes for each in self.buffers)

    def biases(self, panel: Expr) -> list[Expr]:
        """By vector."""
        return self._vectors(self._biases, panel)

    def scales(self, code: CpuEmitter, panel: Expr, start: Expr) -> list[Expr] | None:
        """By vector, at a place in the depth, if there are any."""
        return self._of_block(code, self._scales, panel, start)

    def turns(self, code: CpuEmitter, panel: Expr, start: Expr, depth: int) -> list[Weights]:
        """For a part of one block. The weights go from memory straight to registers, without scales."""
        zero_points = self._of_block(code, self._zero_points, panel, start)
        starts = [start + offset for offset in range(0, depth, self.stack)]
        return [turn for each in starts for turn in self._stack(code, panel, each, zero_points)]

    def unpack(self, code: CpuEmitter, panel: Expr, start: Expr, depth: int) -> Buffer:
        """A copy of a part of the depth, as the micro-kernel reads it. Floats have their scales in them."""
        product, width = self._product, self._product.processor.lanes
        copy = code.scratch(depth * product.columns, product.dtype)
        with counting(code, depth // self.stack) as stack:
            place = start + stack * self.stack
            scales = self.scales(code, panel, place) if product.dtype == FLOAT else None
            turns = self._stack(code, panel, place, self._of_block(code, self._zero_points, panel, place))
            for register in range(self._words_per_turn // width):
                for field, weights in enumerate(turns):
                    word = (stack * self._fields + field) * self._words_per_turn + register * width
                    index = word * (LANE_BYTES // product.dtype.itemsize)
                    text = weights(register) + (f" * {code.value(scales[register])}" if scales else "")
                    code.line(f"{code.memory(copy, index, c_type(product.type, width))} = {text};")
        return copy

    def prefetch(
        self, code: CpuEmitter, panel: Expr, start: Expr, depth: int, part: Expr, parts: int
    ) -> None:
        """One of several parts of what `unpack` will read."""
        line = LINE_BYTES // LANE_BYTES
        lines = ceil_div(depth // self.stack * self._words_per_turn, line * parts)
        with counting(code, lines) as number:
            index = self._first_word(panel, start) + (part * lines + number) * line
            code.line(f"PREFETCH(&{code.memory(self._words, index, 'char')});")

    def _first_word(self, panel: Expr, start: Expr) -> Expr:
        return (panel * (self._stage.depth // self.stack) + start // self.stack) * self._words_per_turn

    def _stack(
        self, code: CpuEmitter, panel: Expr, start: Expr, zero_points: list[Expr] | None
    ) -> list[Weights]:
        dtype, width, first = (
            self._product.dtype,
            self._product.processor.lanes,
            self._first_word(panel, start),
        )
        code.stream(self._words, first, self._words_per_turn)

        @cache
        def weights(field: int, register: int) -> str:
            stored = load(self._words, first + register * width + lanes(width))
            if dtype == FLOAT:
                return code.value(
                    self._as_float(stored, field, zero_points[register] if zero_points else None)
                )
            mask = np.full(LANE_BYTES // dtype.itemsize, 2**self._bits - 1, f"u{dtype.itemsize}").view(_INT32)
            fields = code.value((stored >> (field * self._bits)) & int(mask[0]))
            text = f"ADD_TO_EACH({'short' if dtype == SHORT else 'char'}, {fields}, {self._lowest})"
            return code.value(code.let(text, None, "int", width))

        return [partial(weights, field) for field in range(self._fields)]

    def _as_float(self, stored: Expr, field: int, zero_point: Expr | None) -> Expr:
        """The field goes into a power of two, where its lowest bit is worth one. That needs no shift."""
        half, shift = divmod(field * self._bits, 16)
        power = np.float32(2 ** (_MANTISSA_BITS - shift))
        masked = (stored >> (16 * half)) & ((2**self._bits - 1) << shift)
        value = bitcast(masked | int(power.view(_INT32)), "float") - (float(power) - self._lowest)
        return value - cast(zero_point, "float") if zero_point else value

    def _of_block(
        self, code: CpuEmitter, table: Buffer | None, panel: Expr, start: Expr
    ) -> list[Expr] | None:
        if table is None:
            return None
        stage, columns = self._stage, self._product.columns
        row = panel * (stage.depth // stage.block_size) + start // stage.block_size
        code.stream(table, row * columns, columns)
        vectors = self._vectors(table, row)
        code.hoist(vectors)
        return vectors

    def _vectors(self, table: Buffer, row: Expr) -> list[Expr]:
        columns, width = self._product.columns, self._product.processor.lanes
        return [load(table, row * columns + first + lanes(width)) for first in range(0, columns, width)]

    def _by_panel(self, values: np.ndarray) -> Buffer:
        """From [channels, blocks] to [panels, blocks, columns]."""
        size = self._channels.size * values.shape[1]
        return Deferred(size, values.dtype, make=lambda: values[self._channels].swapaxes(1, 2))

    def _packed(self) -> np.ndarray:
        stage, pack = self._stage, self._product.pack
        lowest = self._lowest + stage.weight_zero_point
        value = np.dtype(f"u{self._product.dtype.itemsize}")
        packed = np.empty((self.panels, self._words.size // self.panels), _INT32)
        for panels, weights in panel_rows(stage.weights, self._channels):
            shape = (*weights.shape[:2], -1, self._fields, pack)
            words = by_word((weights.view(np.uint8) + np.uint8(-lowest)).astype(value).reshape(shape))
            merged = words[..., 0].copy()
            for field in range(1, self._fields):
                merged |= words[..., field] << (field * self._bits)
            packed[panels] = merged.swapaxes(1, 2).reshape(len(merged), -1).view(_INT32)
        release_pages(stage.weights)
        return packed
