"""3x3 convolutions in fewer multiplications, by Winograd's minimal filtering (Lavin and Gray, 2015).

Each square of outputs takes one product for each input of its patch, in place of nine for each output. For
integers the result is exact: all is scaled to whole numbers, sums wrap around, and the scale is divided out.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from armnn_cli.backends.opencl.cpu.emitter import apart
from armnn_cli.backends.opencl.cpu.functions import multiply_add
from armnn_cli.backends.opencl.cpu.loops import ceil_div
from armnn_cli.backends.opencl.cpu.packing import Batched
from armnn_cli.backends.opencl.cpu.product import FLOAT, SHORT
from armnn_cli.backends.opencl.cpu.staging import SINGLE
from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, apply, load, select, substituter, variable
from armnn_cli.backends.opencl.ir.indexing import coordinates, flatten, within
from armnn_cli.backends.opencl.ir.stages import Convolution, Map, Stage, Store
from armnn_cli.network.geometry import Slide

TAPS = 3
FLOAT_POINTS = {2: (1.0,), 4: (0.625, 1.5), 6: (0.5, 1.0, 2.0)}
"""By the side of a square: the positive points at which polynomials are evaluated. Those for 4 round less
than the usual 1 and 2."""
INTEGER_POINTS = {2: (1.0,), 4: (1.0, 2.0)}
_FEWEST_CHANNELS = 16
Square = list[list[Expr]]


def applies_to(stage: Convolution) -> bool:
    slides = (stage.vertical, stage.horizontal)
    is_dense = all((slide.taps, slide.stride, slide.dilation) == (TAPS, 1, 1) for slide in slides)
    has_room = stage.accumulator.type == "float" or stage.source.dtype.itemsize == 1
    return is_dense and has_room and stage.groups == 1 and stage.input_channels >= _FEWEST_CHANNELS


@dataclass(frozen=True)
class Transforms:
    """Toom and Cook's matrices for the points 0, each given one and its negative, and infinity."""

    inputs: np.ndarray
    filters: np.ndarray
    outputs: np.ndarray
    scale: int
    """What each of the two passes multiplies the result by."""

    @classmethod
    def at(cls, positive_points: Sequence[float], whole_numbers: bool) -> "Transforms":
        points = np.array([0, *(sign * point for point in positive_points for sign in (1, -1))])
        others = [np.delete(points, index) for index in range(len(points))]
        divisors = np.array([np.prod(point - rest) for point, rest in zip(points, others, strict=True)])
        scale = math.lcm(*divisors.astype(int).tolist()) if whole_numbers else 1
        inputs = [*(np.append(np.poly(rest)[::-1], 0) for rest in others), np.poly(points)[::-1]]
        filters = [*np.vander(points, TAPS, increasing=True) * scale / divisors[:, None], np.eye(TAPS)[-1]]
        side = len(points) - 1
        outputs = [*np.vander(points, side, increasing=True), np.eye(side)[-1] * scale]
        return cls(np.array(inputs), np.array(filters), np.array(outputs).T, scale)

    def of_inputs(self, values: Sequence[Expr]) -> list[Expr]:
        """A point and its negative share their even terms, and their odd ones but for the sign."""
        results = [_combination(self.inputs[0], values)]
        for row in self.inputs[1:-1:2]:
            even, odd = (_combination(row[start::2], values[start::2]) for start in (0, 1))
            results += [even + odd, even - odd]
        return [*results, _combination(self.inputs[-1], values)]

    def to_outputs(self, values: Sequence[Expr]) -> list[Expr]:
        pairs = list(zip(values[1:-1:2], values[2:-1:2], strict=True))
        by_parity = [[apart(a + b) for a, b in pairs], [apart(a - b) for a, b in pairs]]
        return [
            _combination([row[0], *row[1:-1:2], row[-1]], [values[0], *by_parity[power % 2], values[-1]])
            for power, row in enumerate(self.outputs)
        ]


def _combination(factors: Sequence[float] | np.ndarray, values: Sequence[Expr]) -> Expr:
    terms = sorted(
        ((k, value) for k, value in zip(factors, values, strict=True) if k), key=lambda t: t[0] != 1
    )
    if values[0].type == "int":
        return apart(
            sum((apart(value) * int(k) for k, value in terms[1:]), apart(terms[0][1]) * int(terms[0][0]))
        )
    total = terms[0][1] * float(terms[0][0])
    for factor, value in terms[1:]:
        total = total + value if factor == 1 else multiply_add(value, float(factor), total)
    return total


class Winograd:
    """A convolution as three stages, for squares of `side` outputs."""

    def __init__(self, stage: Convolution, side: int) -> None:
        self._stage, self._side = stage, side
        self._is_float = stage.accumulator.type == "float"
        points = FLOAT_POINTS if self._is_float else INTEGER_POINTS
        self._transforms = Transforms.at(points[side], whole_numbers=not self._is_float)
        self._patch = side + TAPS - 1
        self._grid = (
            stage.batch,
            ceil_div(stage.vertical.output, side),
            ceil_div(stage.horizontal.output, side),
        )
        self._squares = math.prod(self._grid)
        size = self._patch**2 * self._squares
        self._patches = Buffer(size * stage.input_channels, FLOAT if self._is_float else SHORT)
        self._products = Buffer(size * stage.shape[1], FLOAT if self._is_float else np.dtype(np.int32))
        self.moved_values = self._patches.size + self._products.size

    def is_exact(self) -> bool:
        """Whether integers fit: weights in 16 bits, and sums in what the scale leaves of 32."""
        if self._is_float:
            return True
        stage, transforms = self._stage, self._transforms
        weights = np.subtract(stage.weights, stage.weight_zero_point, dtype=SHORT).reshape(
            len(stage.weights), -1
        )
        magnitudes = np.abs(weights)
        if int(magnitudes.max()) * np.abs(transforms.filters).sum(axis=1).max() ** 2 >= 2**15:
            return False
        # About the middle of its range, no input is more than 128 away.
        middle = int(np.iinfo(stage.source.dtype).min) + 128 - stage.input_zero_point
        reach = 128 * magnitudes.sum(axis=1, dtype=np.int64) + np.abs(
            middle * weights.sum(axis=1, dtype=np.int64)
        )
        return abs(middle) <= 128 and int(reach.max()) << self._scale_bits < 2**31

    @property
    def _scale_bits(self) -> int:
        scale = self._transforms.scale**2
        return (scale & -scale).bit_length() - 1

    def stages(self) -> list[Stage]:
        return [self._transform_inputs(), self.multiplication, self._transform_outputs()]

    def _index(self, row: int, column: int, axes: Sequence[Expr]) -> Expr:
        """In a buffer of [positions in a patch, squares, channels]."""
        shape = (self._patch, self._patch, *self._grid, axes[-1].extent)
        return flatten((row, column, *axes), shape)

    def _transform_inputs(self) -> Map:
        stage, down, across = self._stage, self._stage.vertical, self._stage.horizontal
        axes = image, square_y, square_x, channel = coordinates((*self._grid, stage.input_channels))

        def value(row: int, column: int) -> Expr:
            y, x = square_y * self._side + row - down.before, square_x * self._side + column - across.before
            inside = within(y, down.input) & within(x, across.input)
            index = flatten((image, y, x, channel), (stage.batch, down.input, across.input, channel.extent))
            loaded = load(stage.source, index, inside)
            return select(inside, loaded - stage.input_zero_point, 0) if stage.input_zero_point else loaded

        span = range(self._patch)
        square = _both_ways(
            self._transforms.of_inputs, [[value(row, column) for column in span] for row in span]
        )
        stores = [Store(self._patches, self._index(y, x, axes), square[y][x]) for y in span for x in span]
        return Map(axes=axes, stores=tuple(stores), layers=stage.layers)

    @cached_property
    def multiplication(self) -> Batched:
        stage, filters = self._stage, self._stage.shape[1]
        square, column = coordinates((self._squares, self._patch**2 * filters))
        total = variable("total", type=stage.accumulator.type)
        index = (column // filters * self._squares + square) * filters + column % filters
        return Batched(
            axes=(square, column),
            stores=(Store(self._products, index, total),),
            layers=stage.layers,
            accumulator=total,
            source=self._patches,
            vertical=Slide(self._squares, self._squares),
            horizontal=SINGLE,
            bias=np.zeros(column.extent, self._products.dtype),
            weights=np.broadcast_to(
                np.zeros((), self._patches.dtype), (column.extent, 1, 1, stage.input_channels)
            ),
            make_weights=self._transform_filters,
        )

    def _transform_filters(self) -> np.ndarray:
        stage, filters = self._stage, self._transforms.filters
        taps = np.subtract(
            stage.weights.transpose(1, 2, 0, 3), stage.weight_zero_point, dtype=FLOAT, order="C"
        )
        transformed = np.kron(filters, filters).astype(FLOAT) @ taps.reshape(TAPS * TAPS, -1)
        return transformed.astype(self._patches.dtype, copy=False).reshape(-1, stage.input_channels)

    def _transform_outputs(self) -> Map:
        stage, down, across = self._stage, self._stage.vertical, self._stage.horizontal
        axes = image, square_y, square_x, channel = coordinates((*self._grid, stage.shape[1]))
        span, bias = range(self._patch), load(Buffer.constant(stage.bias), channel)
        products = [[load(self._products, self._index(y, x, axes)) for x in span] for y in span]
        stores = []
        for row, sums in enumerate(_both_ways(self._transforms.to_outputs, products)):
            for column, total in enumerate(sums):
                y, x = square_y * self._side + row, square_x * self._side + column
                # Past the edge, an epilogue's loads stay on the last pixel and its stores are left out.
                inside = (y < down.output) & (x < across.output)
                at = (image, apply("min", y, down.output - 1), apply("min", x, across.output - 1))
                pixel = flatten(at, (stage.batch, down.output, across.output))
                values = (pixel, channel, self._unscaled(total) + bias)
                place = substituter(dict(zip((*stage.axes, stage.accumulator), values, strict=True)))
                placed = [store.rewritten(place) for store in stage.stores]
                stores += [replace(store, guard=inside & store.guard) for store in placed]
        return Map(axes=axes, stores=tuple(stores), layers=stage.layers)

    def _unscaled(self, total: Expr) -> Expr:
        """Modulo 2^32, dividing by an odd number is multiplying by its inverse."""
        if self._is_float:
            return total
        inverse = pow(self._transforms.scale**2 >> self._scale_bits, -1, 2**32)
        return apart(total) * (inverse - 2**32 if inverse >= 2**31 else inverse) >> self._scale_bits


def _both_ways(transform: Callable[[Sequence[Expr]], list[Expr]], square: Square) -> Square:
    columns = [transform(column) for column in zip(*square, strict=True)]
    return [transform(row) for row in zip(*columns, strict=True)]
