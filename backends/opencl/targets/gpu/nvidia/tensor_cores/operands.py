"""How a warp gets the operands of a contraction into tensor-core fragments.

The depth is cut into chunks of 64 bytes. Lane `4 * g + q` of a warp holds bytes `16 * q` to `16 * q + 15` of
a chunk: for the inputs those of row `g`, and for the weights those of channels `g` and `g + 8`. The hardware
expects another order along the depth, but a sum does not mind, as long as both sides agree.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from armnn_cli.backends.opencl.ir.expr import (
    TRUE,
    Buffer,
    Expr,
    apply,
    const,
    lanes,
    load,
    select,
    substitute,
)
from armnn_cli.backends.opencl.ir.indexing import flatten, unflatten
from armnn_cli.backends.opencl.ir.stages import Accumulating, Convolution, MatrixProduct, Stage
from armnn_cli.backends.opencl.targets.gpu.common.emitter import GpuEmitter
from armnn_cli.backends.opencl.targets.gpu.machine import WARP, ceil_divide
from armnn_cli.backends.opencl.targets.gpu.nvidia.attention.local_matrix import small_as_float
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.packing import (
    for_warps,
    scales_for_warps,
    signed,
)
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.tiling import CHUNK_BYTES, WeightForm
from armnn_cli.network.geometry import Slide

_DEEPEST_NIBBLES = 1 << 17
"""Their sums are 16 times too large, and have to fit an int."""

Fetch = Callable[[], str]
"""Emits what is left of a load whose address has been worked out, and gives its C expression."""
Row = Callable[[Expr, Expr], Fetch]
"""From a chunk, and whether it is wanted, to a row's fragment."""


class Operands(ABC):
    stage: Accumulating
    element: np.dtype
    depth: int
    constant_weights: bool
    loads_a_fragment = 1
    guarded = False
    fill = 0
    """A word of inputs that add nothing to a sum."""
    plain_rows: Buffer | None = None
    """The buffer of the input rows, if they lie in it end to end, in whole fragments."""
    weight_offset = 0
    """What must be added to every packed weight, where the real ones do not fit in int8."""
    groups = 1
    weight_form = WeightForm()
    longest_load = 16
    """The bytes of a lane's inputs that lie together. A product with scales has to keep to one block."""
    pixel_bytes = 0
    filter: tuple[Slide, Slide] | None = None
    """Both as in `Problem`."""

    @property
    def chunks(self) -> int:
        return ceil_divide(self.depth * self.element.itemsize, CHUNK_BYTES)

    @property
    def other_expressions(self) -> list[Expr]:
        """All that the stage computes from, but its input rows."""
        epilogue = [expr for store in self.stage.stores for expr in store.expressions]
        return [*epilogue, self.stage.right] if isinstance(self.stage, MatrixProduct) else epilogue

    @property
    def sums_type(self) -> str:
        return self.stage.accumulator.type

    @property
    def product_name(self) -> str:
        return self.element.name

    def lane_elements(self, code: GpuEmitter, chunk: Expr, unit_bytes: int) -> list[Expr]:
        """Where along the depth each unit of this lane's part of a chunk starts."""
        run, size = self.longest_load, self.element.itemsize
        start = chunk * (CHUNK_BYTES // size) + code.thread % 4 * (run // size)
        return [start + (at // run * 4 * run + at % run) // size for at in range(0, 16, unit_bytes)]

    @abstractmethod
    def row(self, code: GpuEmitter, position: dict[Expr, Expr]) -> Row:
        """`position` has the row, and the first channel of its tile."""

    @abstractmethod
    def weights(
        self, code: GpuEmitter, position: dict[Expr, Expr], block: Expr, chunk: Expr, wanted: Expr
    ) -> list[str]:
        """The fragments of a chunk, for a block of 16 channels."""

    @abstractmethod
    def finish(self, total: Expr, channel: Expr) -> Expr:
        """The accumulator, from the sum of the products."""


class ConvolutionOperands(Operands):
    stage: Convolution
    constant_weights = True

    def __init__(self, stage: Convolution) -> None:
        self.stage, self.element, self.depth = stage, stage.source.dtype, stage.depth
        self.guarded = stage.vertical.padded or stage.horizontal.padded
        self.weight_offset = _middle(stage.weights.dtype) - stage.weight_zero_point
        is_narrow = bool(stage.weight_bits) and stage.weights.dtype == np.int8 and not self.weight_offset
        form = WeightForm(is_narrow and self.depth < _DEEPEST_NIBBLES, stage.block_scales is not None)
        self.weight_form, self.longest_load = form, 8 if form.scaled else 16
        self.groups, pixel_bytes = stage.groups, stage.weights.shape[3] * self.element.itemsize
        self._unit_bytes = math.gcd(pixel_bytes, self.longest_load)
        self.loads_a_fragment = 16 // self._unit_bytes
        if self.guarded or self.weight_offset:  # Past the end of the depth, the weights are zero.
            self.fill = int.from_bytes(bytes([stage.input_zero_point % 256]) * 4, signed=True)
        self._blocks = ceil_divide(stage.shape[1], 16)
        self.packed = [for_warps(stage, *form)]
        self.packed += [scales_for_warps(stage, 1 / 16 if form.in_nibbles else 1)] if form.scaled else []
        pixel, slides = stage.axes[0], (stage.vertical, stage.horizontal)
        in_order = stage.tap(pixel, const(0), const(0))[0] is pixel * self.depth
        whole = stage.source.size == pixel.extent * self.depth and self.depth == stage.input_channels
        if in_order and whole and not self.guarded and pixel_bytes % 16 == 0:
            self.plain_rows = stage.source
        # A language model's dynamic-range weights also serve one row, and are to be packed only once.
        is_dynamic = self.sums_type == "int" and any(each.dtype.kind == "f" for each in stage.writes())
        if pixel_bytes % 16 == 0 and not (any(form) or self.weight_offset or is_dynamic):
            self.pixel_bytes = pixel_bytes
        if self.depth > stage.weights.shape[3] and all(s.stride == 1 and s.output >= 7 for s in slides):
            self.filter = slides

    @staticmethod
    def fit(stage: Convolution) -> bool:
        source, weights = stage.source.dtype, stage.weights.dtype
        if (stage.groups > 1 and stage.shape[1] // stage.groups % 16) or source.itemsize != weights.itemsize:
            return False
        if stage.block_scales:
            return source == weights == np.int8 and stage.block_size % (CHUNK_BYTES // 2) == 0
        if source.kind == "f":
            return True
        return source.itemsize == 1 and -128 <= _middle(weights) - stage.weight_zero_point < 128

    @cached_property
    def _starts(self) -> Buffer:
        stage = self.stage
        if not stage.input_zero_point:
            return Buffer.constant(stage.bias)
        # Padding and the end of the last chunk read as the zero point, so its share is the same for all rows.
        totals = signed(np.asarray(stage.weights)).reshape(-1, self.depth).sum(axis=1, dtype=np.int64)
        totals += self.weight_offset * self.chunks * CHUNK_BYTES
        return Buffer.constant((stage.bias - stage.input_zero_point * totals).astype(np.int32))

    def finish(self, total: Expr, channel: Expr) -> Expr:
        too_large = self.weight_form.in_nibbles and not self.weight_form.scaled
        return (total >> 4 if too_large else total) + load(self._starts, channel)

    def weights(
        self, code: GpuEmitter, position: dict[Expr, Expr], block: Expr, chunk: Expr, wanted: Expr
    ) -> list[str]:
        number, lane = apply("min", block, self._blocks - 1) * self.chunks + chunk, code.thread % WARP
        count, condition = 2 - self.weight_form.in_nibbles, code.value(wanted)
        start = f"{code.pointer(self.packed[0])} + {code.value((number * count * WARP + lane) * 16)}"
        addresses = [f"{start} + {at * WARP * 16}" for at in range(count)]
        if self.weight_form.scaled:
            addresses.append(f"{code.pointer(self.packed[1])} + {code.value(number * 32 + lane // 4 * 4)}")
        return [f"fetch16({address}, {condition}, 0)" for address in addresses]

    def first_input(self, first_channel: Expr) -> Expr:
        """The first input channel of a tile's group."""
        stage = self.stage
        return (
            first_channel // (stage.shape[1] // self.groups) * stage.weights.shape[3]
            if self.groups > 1
            else const(0)
        )

    def in_parts(self, code: GpuEmitter, pixel: Expr) -> Expr:
        """An output pixel from its named coordinates, if each tap has to check them."""
        shape = (self.stage.batch, self.stage.vertical.output, self.stage.horizontal.output)
        return (
            flatten([code.named(part) for part in unflatten(pixel, shape)], shape) if self.guarded else pixel
        )

    def element_of(self, code: GpuEmitter, pixel: Expr, element: Expr) -> tuple[Expr, Expr]:
        """Where an element of an output pixel's depth is in the source, and whether it is there at all."""
        *taps, channel = unflatten(element, self.stage.weights.shape[1:])
        _, inside = self.stage.tap(pixel, *[code.named(tap) for tap in taps])
        return self.stage.tap(pixel, *taps)[0] + channel, inside & (element < self.depth)

    def row(self, code: GpuEmitter, position: dict[Expr, Expr]) -> Row:
        pixel = self.in_parts(code, position[self.stage.axes[0]])
        corner, _ = self.stage.tap(pixel, const(0), const(0))
        start = corner + self.first_input(position[self.stage.axes[1]])
        base = f"{code.pointer(self.stage.source)} + {code.value(start)}"

        fill = code.value(const(self.fill))

        def fragment(chunk: Expr, wanted: Expr) -> Fetch:
            loads = []
            for element in self.lane_elements(code, chunk, self._unit_bytes):
                index, inside = self.element_of(code, pixel, element)
                offset, condition = code.value(index - corner), code.value(wanted & inside)
                loads.append(f"fetch{self._unit_bytes}({base} + {offset}, {condition}, {fill})")
            return lambda: _joined(loads, self._unit_bytes)

        return fragment


def _middle(dtype: np.dtype) -> int:
    return 128 if dtype == np.uint8 else 0


def _joined(loads: list[str], unit_bytes: int) -> str:
    if unit_bytes < 4:
        each = 4 // unit_bytes
        loads = [f"join{unit_bytes}({', '.join(loads[at : at + each])})" for at in range(0, len(loads), each)]
    return f"(uint4)({', '.join(loads)})"


class ProductOperands(Operands):
    """Computed operands: the left one's rows are the inputs, the right one's columns the weights.

    Bytes are multiplied as float16, in which they are exact even without their zero points.
    """

    stage: MatrixProduct
    constant_weights = False

    def __init__(self, stage: MatrixProduct) -> None:
        self.stage, self.depth = stage, stage.depth.extent
        self.element = np.dtype(np.float32 if stage.accumulator.type == "float" else np.float16)
        left, axes = stage.left, (*stage.axes[:2], stage.depth)
        shape = [axis.extent for axis in axes]
        in_order = left.op == "load" and left.args == (flatten(axes, shape), TRUE)
        if in_order and (left.value.size, left.value.dtype, self.depth % 4) == (
            math.prod(shape),
            self.element,
            0,
        ):
            self.plain_rows = left.value

    @property
    def product_name(self) -> str:
        return "whole" if self.sums_type == "int" else "float32"

    def finish(self, total: Expr, channel: Expr) -> Expr:
        return total

    def _words(self, code: GpuEmitter, operand: Expr, position: dict[Expr, Expr], chunk: Expr) -> str:
        (first,), count = self.lane_elements(code, chunk, 16), 16 // self.element.itemsize
        lane, is_ragged = lanes(count), self.depth % count
        if is_ragged:
            element = apply("min", first + lane, self.depth - 1)
        else:
            element = apply("min", first // count, self.depth // count - 1) * count + lane
        value = substitute(operand, {**position, self.stage.depth: element})
        value = select((first + lane if is_ragged else first) < self.depth, value, 0)
        if value.type == "int":
            return f"pack_half8({code.value(small_as_float(value), count)})"
        return f"as_uint4({code.value(value, count)})"

    def row(self, code: GpuEmitter, position: dict[Expr, Expr]) -> Row:
        return lambda chunk, wanted: lambda: self._words(code, self.stage.left, position, chunk)

    def weights(
        self, code: GpuEmitter, position: dict[Expr, Expr], block: Expr, chunk: Expr, wanted: Expr
    ) -> list[str]:
        column = self.stage.axes[-1]
        low, high = (
            self._words(
                code,
                self.stage.right,
                {**position, column: code.named(apply("min", at, column.extent - 1))},
                chunk,
            )
            for at in (block * 16 + code.thread % 32 // 4 + half for half in (0, 8))
        )
        return [f"(uint4)({low}.{a}, {high}.{a}, {low}.{b}, {high}.{b})" for a, b in ("xy", "zw")]


def operands_of(stage: Stage) -> Operands | None:
    """None for a stage that tensor cores cannot do exactly."""
    if isinstance(stage, Convolution) and ConvolutionOperands.fit(stage):
        return ConvolutionOperands(stage)
    if isinstance(stage, MatrixProduct) and (stage.accumulator.type == "float" or is_of_bytes(stage)):
        return ProductOperands(stage)
    return None


def is_of_bytes(stage: MatrixProduct) -> bool:
    small = all(max(-operand.low, operand.high) <= 255 for operand in (stage.left, stage.right))
    return stage.accumulator.type == "int" and small
