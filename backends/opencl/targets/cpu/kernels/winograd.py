"""3x3 convolutions in fewer multiplications, by Winograd's minimal filtering.

A square of outputs takes one product for each input of its patch, in place of nine for each output. For
integers the result is exact: all is scaled to whole numbers, sums wrap around, and the scale is divided out.

Floats cancel only up to rounding, so an extreme input would reach outputs of its square that do not
read it. Such a square is noticed by its outputs, and computed again the plain way.
"""

from dataclasses import replace
from itertools import product as pairs

import numpy as np

from armnn_cli.backends.opencl.codegen.linker import Step
from armnn_cli.backends.opencl.codegen.pages import release_pages
from armnn_cli.backends.opencl.ir.expr import (
    Buffer,
    Expr,
    apply,
    const,
    lanes,
    load,
    reduce,
    substitute,
    substituter,
    variable,
)
from armnn_cli.backends.opencl.ir.indexing import flatten, unflatten
from armnn_cli.backends.opencl.ir.stages import Convolution, Store
from armnn_cli.backends.opencl.targets.cpu.isa.micro_kernel import FLOAT, SHORT
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter, apart
from armnn_cli.backends.opencl.targets.cpu.kernels.float_functions import multiply_add
from armnn_cli.backends.opencl.targets.cpu.kernels.loops import (
    block_start,
    blocks,
    ceil_div,
    counting,
    snug_width,
)
from armnn_cli.backends.opencl.targets.cpu.kernels.packing import PackedWeights, offset_biases
from armnn_cli.backends.opencl.targets.cpu.kernels.product import Operand, Product
from armnn_cli.backends.opencl.targets.cpu.kernels.staging import Band
from armnn_cli.backends.opencl.targets.cpu.kernels.subroutines import subroutine
from armnn_cli.backends.opencl.targets.cpu.kernels.tiling import Sizes, TileBounds, best_cut
from armnn_cli.backends.opencl.targets.cpu.kernels.winograd_transforms import TAPS, Transforms, both_ways
from armnn_cli.backends.opencl.targets.cpu.processor import Processor

_FLOAT_POINTS = {2: (1.0,), 4: (0.625, 1.5), 6: (0.5, 1.0, 2.0)}
"""By the side of a square: where polynomials are evaluated. Those for 4 round less than the usual 1 and 2."""
_INTEGER_POINTS = {2: (1.0,), 4: (1.0, 2.0)}
_FEWEST_CHANNELS = 16
_CYCLES_PER_TRANSFORMED_VECTOR = 4
_FILTERS_AT_ONCE = 16
_MOST_ENERGY_RATIO = 2.0**22
"""Of a square's outputs to its weakest pixel's. Up to this, rounding is some 1e-4 of that pixel."""
_LINE = 16
"""Added to the distance between positions of a patch, lest they compete for one set of the cache."""


def applies_to(stage: Convolution) -> bool:
    slides = (stage.vertical, stage.horizontal)
    is_dense = all((slide.taps, slide.stride, slide.dilation) == (TAPS, 1, 1) for slide in slides)
    has_room = stage.accumulator.type == "float" or stage.source.dtype.itemsize == 1
    is_wide = min(stage.input_channels, stage.shape[1]) >= _FEWEST_CHANNELS
    return is_dense and has_room and is_wide and stage.groups == 1


class Winograd:
    """A convolution by squares of `side` outputs. A tile keeps what it transforms in scratch memory."""

    def __init__(self, stage: Convolution, side: int, processor: Processor) -> None:
        self._stage, self._side, self._processor = stage, side, processor
        self._is_float = stage.accumulator.type == "float"
        points = _FLOAT_POINTS if self._is_float else _INTEGER_POINTS
        self._transforms = Transforms.at(points[side], whole_numbers=not self._is_float)
        self._patch, dtype = side + TAPS - 1, FLOAT if self._is_float else SHORT
        self._by_squares = self._as_squares(dtype)
        self._band = Band(self._by_squares, dtype, -128 if stage.source.dtype == np.uint8 else 0)
        shape = (*self._by_squares.shape, stage.input_channels)
        self._product = Product.fitting(processor, dtype, shape)
        self.weights = PackedWeights(self._by_squares, self._product, self._transform_filters)
        transformed = shape[0] * (shape[1] + shape[2]) / processor.lanes * _CYCLES_PER_TRANSFORMED_VECTOR
        self.cycles = (self._product.cycles(*shape) + transformed) * self._patch**2

    def _as_squares(self, dtype: np.dtype) -> Convolution:
        """A convolution with a pixel for each square, and a tap for each position of its patch."""
        stage, side = self._stage, self._side
        down, across = (
            replace(slide, output=ceil_div(slide.output, side), taps=self._patch, stride=side)
            for slide in (stage.vertical, stage.horizontal)
        )
        shape = (stage.shape[1], self._patch**2, 1, stage.input_channels)
        return replace(
            stage,
            axes=(variable("square", stage.batch * down.output * across.output), stage.axes[1]),
            vertical=down,
            horizontal=across,
            weights=np.broadcast_to(np.zeros((), dtype), shape),
            weight_zero_point=0,
        )

    def is_exact(self) -> bool:
        """Whether integers fit: weights in 16 bits, and sums in what the scale leaves of 32."""
        if self._is_float:
            return True
        magnitudes = np.abs(np.subtract(self._stage.weights, self._stage.weight_zero_point, dtype=SHORT))
        growth = np.abs(self._transforms.filters).sum(axis=1).max() ** 2
        largest_sum = 128 * int(magnitudes.sum(axis=(1, 2, 3), dtype=np.int64).max())
        is_padding_a_byte = -128 <= self._stage.input_zero_point + self._band.offset < 128
        return (
            is_padding_a_byte
            and int(magnitudes.max()) * growth < 2**15
            and largest_sum << self._scale_bits < 2**31
        )

    @property
    def _scale_bits(self) -> int:
        scale = self._transforms.scale**2
        return (scale & -scale).bit_length() - 1

    def _transform_filters(self) -> np.ndarray:
        stage, filters = self._stage, self._transforms.filters
        matrix = np.kron(filters, filters).astype(FLOAT)
        transformed = np.empty((stage.shape[1], len(matrix), stage.input_channels), self._product.dtype)
        for start in range(0, len(transformed), _FILTERS_AT_ONCE):
            some = slice(start, start + _FILTERS_AT_ONCE)
            taps = np.subtract(stage.weights[some], stage.weight_zero_point, dtype=FLOAT)
            transformed[some] = matrix @ taps.reshape(len(taps), TAPS * TAPS, -1)
        release_pages(stage.weights)
        return transformed

    def step(self) -> Step:
        code, product, weights = CpuEmitter(self._processor), self._product, self.weights
        squares, positions = self._by_squares.shape[0], self._patch**2
        grid = (ceil_div(squares, product.rows), weights.panels)
        patch_bytes = squares * positions * self._stage.input_channels * product.dtype.itemsize
        # Every part of the columns transforms the inputs again, which costs more than reading them.
        sizes = Sizes(self._stage.source.nbytes, patch_bytes, weights.nbytes, preparation=4)
        cut = best_cut(self._processor, self.cycles, grid, sizes)
        tile = cut.tile(code)
        first, last = (code.let(code.value(end), squares) for end in tile.ends(product.rows, squares))
        band = self._band.copy(code, first, last, tile.most_blocks * product.rows)
        # Layers of one shape, as in a DenseNet, may differ in their epilogues alone.
        with subroutine(code) as part:
            patches = self._transform_inputs(part, band, first, last, tile.most_blocks * product.rows)
        with counting(code, weights.panels, tile.panels) as panel:
            with subroutine(code) as part:
                products = self._multiply(part, patches, tile, first, panel)
            with counting(code, squares, (first, last + 1)) as square:
                with subroutine(code) as part:
                    sums = self._transform_outputs(part, products, square - first)
                    if self._is_float:
                        with part.block(f"if (!{part.value(self._is_even(part, sums, square))})"):
                            self._convolve_plainly(part, sums, band, square, panel)
                self._store_square(code, sums, square, weights.first_channel(panel))
        return Step(code, cut.tiles, self._stage.layers, f"Winograd {self._side}x{self._side}")

    def _by_position(self, code: CpuEmitter, size: int, dtype: np.dtype) -> tuple[Buffer, int]:
        """Scratch memory with `size` elements for each position of a patch, and their distance."""
        return code.scratch((size + _LINE) * self._patch**2, dtype), size + _LINE

    def _transform_inputs(
        self, code: CpuEmitter, band: tuple[Buffer, Expr], first: Expr, last: Expr, most: int
    ) -> tuple[Buffer, int]:
        channels, width, span = self._stage.input_channels, self._processor.lanes, range(self._patch)
        source, top = band
        patches, distance = self._by_position(code, most * channels, self._product.dtype)
        with (
            counting(code, self._by_squares.shape[0], (first, last + 1)) as square,
            blocks(code, channels, width) as start,
        ):
            channel = start + lanes(width)
            corner = self._band.index(square, 0, 0) - top + channel
            values = [
                [load(source, corner + (y * self._band.pitch + x * channels)) for x in span] for y in span
            ]
            for position, value in enumerate(both_ways(self._transforms.of_inputs, values)):
                code.store(Store(patches, position * distance + (square - first) * channels + channel, value))
        return patches, distance

    def _multiply(
        self, code: CpuEmitter, patches: tuple[Buffer, int], tile: TileBounds, first: Expr, panel: Expr
    ) -> tuple[Buffer, int]:
        product, weights, width = self._product, self.weights, self._processor.lanes
        squares, channels = self._by_squares.shape[0], self._stage.input_channels
        dtype = FLOAT if self._is_float else np.dtype(np.int32)
        products, distance = self._by_position(code, tile.most_blocks * product.rows * product.columns, dtype)
        position, _, word = weights.loops
        with code.loop(position), counting(code, ceil_div(squares, product.rows), tile.blocks) as block:
            top = block_start(block, product.rows, squares) - first
            start = position * patches[1] + top * channels + word * product.pack
            left = Operand(patches[0], [start + row * channels for row in range(product.rows)])
            upcoming = weights.upcoming(panel, block - tile.blocks[0], tile.most_blocks, outer_loops=1)
            zeros = [const(0, product.type)] * product.vectors
            sums = product.emit(code, zeros, left, weights.operand(panel), [word], upcoming)
            start = position * distance + top * product.columns + lanes(width)
            for offset, total in enumerate(total for row in sums for total in row):
                code.store(Store(products, start + offset * width, total))
        return products, distance

    def _transform_outputs(self, code: CpuEmitter, products: tuple[Buffer, int], place: Expr) -> Buffer:
        (buffer, distance), columns, width = products, self._product.columns, self._processor.lanes
        sums, span = code.scratch(self._side**2 * columns, buffer.dtype), range(self._patch)
        with blocks(code, columns, width) as start:
            column = start + lanes(width)
            corner = place * columns + column
            values = [[load(buffer, (y * self._patch + x) * distance + corner) for x in span] for y in span]
            for output, total in enumerate(both_ways(self._transforms.to_outputs, values)):
                code.store(Store(sums, output * columns + column, total))
        return sums

    def _outputs_of(self, square: Expr) -> tuple[Expr, Expr, Expr]:
        """The square's first pixel, and how many of its rows and columns lie inside the output."""
        stage, side = self._stage, self._side
        sizes = (stage.batch, stage.vertical.output, stage.horizontal.output)
        image, row, column = unflatten(square, (stage.batch, *(ceil_div(size, side) for size in sizes[1:])))
        return (
            flatten((image, row * side, column * side), sizes),
            apply("min", sizes[1] - row * side, side),
            apply("min", sizes[2] - column * side, side),
        )

    def _is_even(self, code: CpuEmitter, sums: Buffer, square: Expr) -> Expr:
        """Whether all sums are finite, and no pixel's are lost in the rounding of the others'."""
        side, width, (_, height, breadth) = self._side, self._processor.lanes, self._outputs_of(square)
        y, x, lane = variable("y", side), variable("x", side), lanes(width)
        start = (y * side + x) * self._product.columns + lane
        first, *others = (load(sums, start + vector * width) for vector in range(self._product.vectors))
        energy = first * first
        for other in others:
            energy = multiply_add(other, other, energy)
        total, least = (code.mutable(initial, "float", width) for initial in ("0", "INFINITY"))
        with code.loop(y, stop=code.value(height)), code.loop(x, stop=code.value(breadth)):
            code.line(f"{total} += {code.value(energy)};")
            code.line(f"{least} = {code.operation('min', [least, code.value(energy)], 'float', width)};")
        margin = code.let(f"{least} * {_MOST_ENERGY_RATIO}f - {total}", None, "float", width)
        return code.let(code.across_lanes("add", code.value(margin), margin), None, "float") >= 0.0

    def _convolve_plainly(
        self, code: CpuEmitter, sums: Buffer, band: tuple[Buffer, Expr], square: Expr, panel: Expr
    ) -> None:
        """Replaces the sums. The taps come from the transformed weights, which saves keeping both."""
        (source, top), (position, _, channel) = band, self.weights.loops
        weights, columns, span = self.weights.operand(panel), self._product.columns, range(self._patch)
        with blocks(code, columns, self._processor.lanes) as start, counting(code, self._side) as y:
            column = start + lanes(self._processor.lanes)

            def transformed(number: int) -> Expr:
                return load(weights.buffer, substitute(weights.indices[0], {position: number}) + column)

            def total(x: int) -> Expr:
                window = [
                    load(source, self._band.index(square, y + down, x + across) - top + channel)
                    for down, across in pairs(range(TAPS), repeat=2)
                ]
                terms = [value * tap for value, tap in zip(window, taps, strict=True)]
                return reduce("add", sum(terms[1:], terms[0]), channel)

            patch = [[transformed(down * self._patch + across) for across in span] for down in span]
            taps = both_ways(self._transforms.to_taps, patch)
            totals = [total(x) for x in range(self._side)]
            code.reduce_together(totals)
            for x, value in enumerate(totals):
                code.store(Store(sums, (y * self._side + x) * columns + column, value))

    def _store_square(self, code: CpuEmitter, sums: Buffer, square: Expr, first_channel: Expr) -> None:
        stage, side, columns = self._stage, self._side, self._product.columns
        corner, height, breadth = self._outputs_of(square)
        biases = Buffer.constant(offset_biases(stage, stage.input_zero_point + self._band.offset))
        used = min(columns, stage.shape[1])
        width = snug_width(used, self._processor.lanes)
        with blocks(code, used, width) as start:
            y, x, own = variable("y", side), variable("x", side), start + lanes(width)
            total = self._unscaled(load(sums, (y * side + x) * columns + own)) + load(
                biases, first_channel + own
            )
            pixel = corner + y * stage.horizontal.output + x
            place = substituter(
                {stage.axes[0]: pixel, stage.axes[1]: first_channel + own, stage.accumulator: total}
            )
            stores = [store.rewritten(place) for store in stage.stores]
            code.hoist(expr for store in stores for expr in store.expressions)
            with code.loop(y, stop=code.value(height)), code.loop(x, stop=code.value(breadth)):
                for store in stores:
                    code.store(store)

    def _unscaled(self, total: Expr) -> Expr:
        """Modulo 2^32, dividing by an odd number is multiplying by its inverse."""
        if self._is_float:
            return total
        inverse = pow(self._transforms.scale**2 >> self._scale_bits, -1, 2**32)
        return apart(total * inverse) >> self._scale_bits
