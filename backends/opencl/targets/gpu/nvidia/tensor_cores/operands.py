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

from armnn_cli.backends.opencl.codegen.linker import Deferred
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
from armnn_cli.backends.opencl.targets.gpu.machine import ceil_divide
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.tiling import CHUNK_BYTES

Fetch = Callable[[], str]
"""Emits what is left of a load whose address has been worked out, and gives its C expression."""


class Operands(ABC):
    stage: Accumulating
    element: np.dtype
    depth: int
    constant_weights: bool
    loads_a_fragment = 1
    guarded = False
    fill = "0u"
    """A word of inputs that add nothing to a sum."""
    plain_rows: Buffer | None = None
    """The buffer of the input rows, if they lie in it end to end, in whole fragments."""
    weight_offset = 0
    """What must be added to every packed weight, where the real ones do not fit in int8."""

    @property
    def chunks(self) -> int:
        return ceil_divide(self.depth * self.element.itemsize, CHUNK_BYTES)

    @property
    def other_expressions(self) -> list[Expr]:
        """All that the stage computes from, but its input rows."""
        epilogue = [expr for store in self.stage.stores for expr in store.expressions]
        return [*epilogue, self.stage.right] if isinstance(self.stage, MatrixProduct) else epilogue

    def first_element(self, code: GpuEmitter, chunk: Expr) -> Expr:
        """Where this lane's part of a chunk starts, along the depth."""
        return (chunk * 4 + code.thread % 4) * (16 // self.element.itemsize)

    @abstractmethod
    def row(self, code: GpuEmitter, position: dict[Expr, Expr]) -> Callable[[Expr, Expr], Fetch]:
        """For one row: from a chunk, and whether it is wanted, to its fragment."""

    @abstractmethod
    def weights(
        self, code: GpuEmitter, position: dict[Expr, Expr], block: Expr, chunk: Expr, wanted: Expr
    ) -> list[str]:
        """The two fragments of a chunk, for a block of 16 channels."""

    @abstractmethod
    def start(self, channel: Expr) -> Expr:
        """What a channel's sum starts from."""


class ConvolutionOperands(Operands):
    stage: Convolution
    constant_weights = True

    def __init__(self, stage: Convolution) -> None:
        self.stage, self.element, self.depth = stage, stage.source.dtype, stage.depth
        self.guarded = stage.vertical.padded or stage.horizontal.padded
        self._unit_bytes = math.gcd(stage.input_channels * self.element.itemsize, 16)
        self.loads_a_fragment = 16 // self._unit_bytes
        self.weight_offset = _middle(stage.weights.dtype) - stage.weight_zero_point
        self.fill = f"{stage.input_zero_point % 256 * 0x01010101}u"
        self._blocks = ceil_divide(stage.shape[1], 16)
        self._packed = Deferred(self._blocks * self.chunks * 256, np.dtype(np.int32), make=self._pack)
        pixel = stage.axes[0]
        in_order = stage.tap(pixel, const(0), const(0))[0] is pixel * self.depth
        whole = stage.source.size == pixel.extent * self.depth and self.depth == stage.input_channels
        if in_order and whole and not self.guarded and self._unit_bytes == 16:
            self.plain_rows = stage.source

    @staticmethod
    def fit(stage: Convolution) -> bool:
        source, weights = stage.source.dtype, stage.weights.dtype
        if stage.groups > 1 or stage.block_scales or source.itemsize != weights.itemsize:
            return False
        if source.kind == "f":
            return True
        return source.itemsize == 1 and -128 <= _middle(weights) - stage.weight_zero_point < 128

    def _matrix(self) -> np.ndarray:
        weights = self.stage.weights.reshape(-1, self.depth)
        return (weights ^ 128).view(np.int8) if weights.dtype == np.uint8 else weights

    def _pack(self) -> np.ndarray:
        """[block of 16 channels, chunk, fragment, lane, word]: each load of a warp is 512 bytes in a row."""
        matrix = self._matrix()
        padded = np.zeros((self._blocks * 16, self.chunks * CHUNK_BYTES // matrix.itemsize), matrix.dtype)
        padded[: len(matrix), : self.depth] = matrix
        # block, upper half of the channels, g, chunk, q, fragment, word of the fragment
        words = padded.view(np.int32).reshape(self._blocks, 2, 8, self.chunks, 4, 2, 2)
        return words.transpose(0, 3, 5, 2, 4, 6, 1)

    @cached_property
    def _starts(self) -> Buffer:
        stage = self.stage
        if not stage.input_zero_point:
            return Buffer.constant(stage.bias)
        # Padding and the end of the last chunk read as the zero point, so its share is the same for all rows.
        totals = self._matrix().sum(axis=1, dtype=np.int64) + self.weight_offset * self.chunks * CHUNK_BYTES
        return Buffer.constant((stage.bias - stage.input_zero_point * totals).astype(np.int32))

    def start(self, channel: Expr) -> Expr:
        return load(self._starts, channel)

    def weights(
        self, code: GpuEmitter, position: dict[Expr, Expr], block: Expr, chunk: Expr, wanted: Expr
    ) -> list[str]:
        block = apply("min", block, self._blocks - 1)
        index = (block * self.chunks + chunk) * 256 + code.thread % 32 * 4
        address, condition = f"{code.pointer(self._packed)} + {code.value(index)}", code.value(wanted)
        return [f"fetch16({address} + {offset}, {condition}, 0)" for offset in (0, 128)]

    def row(self, code: GpuEmitter, position: dict[Expr, Expr]) -> Callable[[Expr, Expr], Fetch]:
        stage = self.stage
        pixel = position[stage.axes[0]]
        if self.guarded:
            shape = (stage.batch, stage.vertical.output, stage.horizontal.output)
            pixel = flatten([code.named(part) for part in unflatten(pixel, shape)], shape)
        corner, _ = stage.tap(pixel, const(0), const(0))
        base = f"{code.pointer(stage.source)} + {code.value(corner)}"

        def fragment(chunk: Expr, wanted: Expr) -> Fetch:
            loads = []
            for unit in range(self.loads_a_fragment):
                element = self.first_element(code, chunk) + unit * self._unit_bytes // self.element.itemsize
                *taps, channel = unflatten(element, stage.weights.shape[1:])
                _, inside = stage.tap(pixel, *[code.named(tap) for tap in taps])
                offset = code.value(stage.tap(pixel, *taps)[0] - corner + channel)
                condition = code.value(wanted & inside & (element < self.depth))
                loads.append(f"fetch{self._unit_bytes}({base} + {offset}, {condition}, {self.fill})")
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
    """Computed float32 operands: the left one's rows are the inputs, the right one's columns the weights."""

    stage: MatrixProduct
    constant_weights = False

    def __init__(self, stage: MatrixProduct) -> None:
        self.stage, self.element, self.depth = stage, np.dtype(np.float32), stage.depth.extent
        left, axes = stage.left, (*stage.axes[:2], stage.depth)
        shape = [axis.extent for axis in axes]
        in_order = left.op == "load" and left.args == (flatten(axes, shape), TRUE)
        if in_order and (left.value.size, left.value.dtype, self.depth % 4) == (
            math.prod(shape),
            self.element,
            0,
        ):
            self.plain_rows = left.value

    def start(self, channel: Expr) -> Expr:
        return const(0.0)

    def _words(self, code: GpuEmitter, operand: Expr, position: dict[Expr, Expr], chunk: Expr) -> str:
        first, lane = self.first_element(code, chunk), lanes(4)
        if self.depth % 4:
            element = apply("min", first + lane, self.depth - 1)
        else:
            element = apply("min", first // 4, self.depth // 4 - 1) * 4 + lane
        value = substitute(operand, {**position, self.stage.depth: element})
        inside = (first + lane if self.depth % 4 else first) < self.depth
        return f"as_uint4({code.value(select(inside, value, 0.0), 4)})"

    def row(self, code: GpuEmitter, position: dict[Expr, Expr]) -> Callable[[Expr, Expr], Fetch]:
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
    if isinstance(stage, MatrixProduct) and stage.accumulator.type == "float":
        return ProductOperands(stage)
    return None
