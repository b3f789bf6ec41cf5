"""The few kinds of stage that every layer is lowered to.

A stage visits each combination of its `axes` once, in any order, and does its `stores` there. `as_map` says
what each kind computes; a target may use that as it is, or supply a faster way to the same accumulator.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Literal, Self, TypeVar

import numpy as np

from armnn_cli.backends.opencl.ir.constants import constant_element
from armnn_cli.backends.opencl.ir.expr import (
    INT_MIN,
    TRUE,
    Buffer,
    Expr,
    cast,
    const,
    load,
    reduce,
    select,
    substituter,
    variable,
    walk,
)
from armnn_cli.backends.opencl.ir.indexing import flatten, tap_position, unflatten
from armnn_cli.network import Layer, Shape
from armnn_cli.network.geometry import Slide
from armnn_cli.network.quantization.matrices import BlockScales

Kind = TypeVar("Kind")


@dataclass(frozen=True)
class Store:
    """Where `guard` holds, write `value`, which must be within the range of the buffer's type."""

    buffer: Buffer
    index: Expr
    value: Expr
    guard: Expr = TRUE

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return self.index, self.value, self.guard

    def only_if(self, condition: Expr) -> Store:
        return replace(self, guard=self.guard & condition)

    def rewritten(self, rewrite: Callable[[Expr], Expr]) -> Store:
        return Store(self.buffer, *map(rewrite, self.expressions))


@dataclass(frozen=True, eq=False, kw_only=True)
class Stage:
    """Several stages may each write a part of one buffer; no element is written twice."""

    axes: tuple[Expr, ...]
    stores: tuple[Store, ...]
    layers: tuple[Layer, ...] = ()

    @cached_property
    def shape(self) -> Shape:
        return tuple(axis.extent for axis in self.axes)

    @property
    def expressions(self) -> list[Expr]:
        return [expr for store in self.stores for expr in store.expressions]

    @cached_property
    def nodes(self) -> list[Expr]:
        """Every node of the expressions, once."""
        return list(walk(self.expressions))

    @cached_property
    def loads(self) -> list[Expr]:
        return [node for node in self.nodes if node.op == "load"]

    @cached_property
    def reduces(self) -> bool:
        return any(node.op == "reduce" for node in self.nodes)

    def reads(self) -> list[Buffer]:
        """An update in place counts as reading what it updates, so that it stays behind earlier updates."""
        bases = [store.buffer.base for store in self.stores if store.buffer.base]
        return list(dict.fromkeys([*(node.value for node in self.loads), *bases]))

    def writes(self) -> list[Buffer]:
        return list(dict.fromkeys(store.buffer for store in self.stores))

    def rewritten(self, rewrite: Callable[[Expr], Expr]) -> Self:
        return replace(self, stores=tuple(store.rewritten(rewrite) for store in self.stores))

    def sole_store_to(self, buffer: Buffer) -> Store | None:
        """The stage's one store to the buffer, if it fills all of it in the order of the axes."""
        stores = [store for store in self.stores if store.buffer is buffer]
        whole = len(stores) == 1 and stores[0].guard is TRUE and buffer.size == math.prod(self.shape)
        return stores[0] if whole and stores[0].index is flatten(self.axes, self.shape) else None

    def as_kind(self, kind: Callable[..., Kind], **extra: object) -> Kind:
        """The same stage as a subclass, through which a target changes how operands are read."""
        return kind(**{field.name: getattr(self, field.name) for field in fields(self)} | extra)

    def as_map(self) -> Map:
        return Map(axes=self.axes, stores=self.stores, layers=self.layers)


@dataclass(frozen=True, eq=False, kw_only=True)
class Map(Stage):
    """Elementwise and index arithmetic; with `reduce` nodes in its values, a reduction."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Accumulating(Stage):
    """A stage whose stores, its epilogue, use the variable `accumulator`."""

    accumulator: Expr

    def accumulated(self) -> Expr:
        """The accumulator's value in terms of the axes."""
        raise NotImplementedError

    def as_map(self) -> Map:
        return super().as_map().rewritten(substituter({self.accumulator: self.accumulated()}))


@dataclass(frozen=True, eq=False, kw_only=True)
class Sliding(Accumulating):
    """Windows over `source`, which is [batch, height, width, channels]. Padding adds nothing.

    The axes are the output pixel (batch, y and x in one) and the output channel. The accumulator is `float`,
    or `int` for integers of at most 16 bits; it starts at `bias`, and sums
    (input - input_zero_point) * (weight - weight_zero_point).
    """

    source: Buffer
    vertical: Slide
    horizontal: Slide
    bias: np.ndarray = field(repr=False)
    input_zero_point: int = 0
    weight_zero_point: int = 0

    @property
    def batch(self) -> int:
        return self.axes[0].extent // (self.vertical.output * self.horizontal.output)

    @property
    def input_channels(self) -> int:
        return self.source.size // (self.batch * self.vertical.input * self.horizontal.input)

    def reads(self) -> list[Buffer]:
        return list(dict.fromkeys([self.source, *super().reads()]))

    def tap(self, pixel: Expr, tap_y: Expr, tap_x: Expr) -> tuple[Expr, Expr]:
        """The index of channel 0 under a tap of an output pixel, and whether it is inside the source."""
        image, y, x = unflatten(pixel, (self.batch, self.vertical.output, self.horizontal.output))
        y, y_inside = tap_position(self.vertical, y, tap_y)
        x, x_inside = tap_position(self.horizontal, x, tap_x)
        shape = (self.batch, self.vertical.input, self.horizontal.input, self.input_channels)
        return flatten((image, y, x, 0), shape), y_inside & x_inside

    def _taps(self) -> tuple[Expr, Expr]:
        return variable("tap_y", self.vertical.taps), variable("tap_x", self.horizontal.taps)

    def _centred(self, index: Expr, inside: Expr) -> Expr:
        value = load(self.source, index, inside)
        return select(inside, value - self.input_zero_point, 0) if self.input_zero_point else value

    def _weight(self, weights: np.ndarray, *position: Expr) -> Expr:
        return constant_element(weights, flatten(position, weights.shape)) - self.weight_zero_point

    def _biased(self, total: Expr) -> Expr:
        return total + load(Buffer.constant(self.bias), self.axes[1])


@dataclass(frozen=True, eq=False, kw_only=True)
class Convolution(Sliding):
    """A contraction with constant weights. A fully connected layer is one tap over rows of one pixel."""

    weights: np.ndarray = field(repr=False)
    """[output channels, taps down, taps across, input channels of a group]: float32, int8 or uint8.

    Large int4 and int2 weights are a `PackedArray`, which every use but `reshape` unpacks: take them in
    `row_chunks`, and keep no copy.
    """
    weight_bits: int = 0
    """4 or 2 if the integers fit that many bits, signed or not as their type is. Otherwise 0."""
    block_scales: BlockScales | None = field(default=None, repr=False)
    """By output channel and block of the depth, for a stage of one tap, one group and no other zero points.

    The weights are then integers, and the bias and the accumulator are floats:

        bias + the sum over blocks of scale * (the sum over the block of input * (weight - zero point))

    With an int8 source (a dynamic-range layer) the inner sums are exact integers, and there are no zero
    points. With a float source (a weight-only layer) a target may instead scale the weights first.
    """

    @property
    def groups(self) -> int:
        return self.input_channels // self.weights.shape[3]

    @property
    def depth(self) -> int:
        return math.prod(self.weights.shape[1:])

    @property
    def block_size(self) -> int:
        """How many weights share a scale."""
        return self.depth // (self.block_scales.blocks if self.block_scales else 1)

    def dequantized(self) -> Convolution:
        """A weight-only layer with float32 weights, for a target with no faster way. Others stay the same."""
        if self.block_scales is None or self.source.type != "float":
            return self
        weights = self.block_scales.dequantize(self.weights)
        return replace(self, weights=weights, weight_bits=0, block_scales=None)

    def accumulated(self) -> Expr:
        if self.block_scales:
            return self._biased(self._sum_of_blocks(self.block_scales))
        pixel, channel = self.axes
        taps, inner = self._taps(), variable("inner", self.weights.shape[3])
        start, inside = self.tap(pixel, *taps)
        group = channel // (channel.extent // self.groups)
        value = self._centred(start + group * inner.extent + inner, inside)
        product = value * self._weight(self.weights, channel, *taps, inner)
        return self._biased(reduce("add", product, *taps, inner))

    def _sum_of_blocks(self, scales: BlockScales) -> Expr:
        pixel, channel = self.axes
        block, inner = variable("block", scales.blocks), variable("inner", self.block_size)
        position, parameter = block * self.block_size + inner, channel * scales.blocks + block
        weight = self._weight(self.weights, channel, const(0), const(0), position)
        if scales.zero_points is not None:
            weight = weight - constant_element(scales.zero_points.astype(np.int16), parameter)
        value = load(self.source, pixel * self.depth + position)
        total = cast(reduce("add", value * cast(weight, value.type), inner), "float")
        return reduce("add", total * constant_element(scales.scales, parameter), block)


@dataclass(frozen=True, eq=False, kw_only=True)
class Window(Sliding):
    """A depthwise convolution or a pool: each output channel looks at one input channel."""

    weights: np.ndarray | None = field(default=None, repr=False)
    """[taps down, taps across, output channels]. A pool has none."""
    combine: Literal["add", "max"] = "add"
    """With `max`, the accumulator is the largest input as stored: no bias and no zero point."""

    def accumulated(self) -> Expr:
        pixel, channel = self.axes
        taps = self._taps()
        start, inside = self.tap(pixel, *taps)
        index = start + channel // (channel.extent // self.input_channels)
        if self.combine == "max":
            lowest = INT_MIN if self.accumulator.type == "int" else -math.inf
            return reduce("max", select(inside, load(self.source, index, inside), lowest), *taps)
        value = self._centred(index, inside)
        if self.weights is not None:
            value = value * self._weight(self.weights, *taps, channel)
        return self._biased(reduce("add", value, *taps))


@dataclass(frozen=True, eq=False, kw_only=True)
class MatrixProduct(Accumulating):
    """A contraction of two computed operands. The axes are batch, row and column."""

    depth: Expr
    left: Expr
    """In terms of batch, row and `depth`."""
    right: Expr
    """In terms of batch, `depth` and column."""

    @property
    def expressions(self) -> list[Expr]:
        return [self.left, self.right, *super().expressions]

    def rewritten(self, rewrite: Callable[[Expr], Expr]) -> Self:
        return replace(super().rewritten(rewrite), left=rewrite(self.left), right=rewrite(self.right))

    def accumulated(self) -> Expr:
        return reduce("add", self.left * self.right, self.depth)


@dataclass(frozen=True)
class Port:
    """A buffer that the host fills or reads, and the array that its bytes stand for."""

    buffer: Buffer
    shape: Shape
    dtype: np.dtype


@dataclass(frozen=True)
class Fault:
    """What to report if a flag is set after a run."""

    message: str
    blames_model: bool = False


@dataclass(frozen=True)
class Program:
    """Stages in running order, but for the jumps of `ir.control`. Each port has its own buffer."""

    inputs: list[Port]
    outputs: list[Port]
    stages: list[Stage]
    faults: list[Fault] = field(default_factory=list)
    """One for each of the last outputs, which are flags of one int32."""
    variables: list[Port] = field(default_factory=list)
    """Buffers that keep their contents from one run to the next."""
