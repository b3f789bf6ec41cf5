"""A block of an operand in local memory, and the tensor-core fragments that warps take from it.

A fragment spans some lines (the left operand's rows, or the right one's columns) and a stretch of depth.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from armnn_cli.backends.opencl.ir.expr import (
    TRUE,
    Expr,
    apply,
    bitcast,
    clamp,
    lanes,
    select,
    substitute,
    variable,
)
from armnn_cli.backends.opencl.ir.indexing import alignment, runs_along, stride_along
from armnn_cli.backends.opencl.ir.stages import Store
from armnn_cli.backends.opencl.targets.gpu.machine import WARP
from armnn_cli.backends.opencl.targets.gpu.nvidia.emitter import NvidiaEmitter

HALF, FLOAT = np.dtype(np.float16), np.dtype(np.float32)
_WHOLE_FLOAT = np.float32(1.5 * 2**23)
_HALF_MAX = float(np.finfo(HALF).max)


@dataclass(frozen=True)
class Layout:
    """`value` is in terms of `line` and `depth`. A block has so many of each, in multiples of a fragment."""

    value: Expr
    line: Expr
    lines: int
    depth: Expr
    deep: int
    element: np.dtype

    @cached_property
    def along_depth(self) -> bool:
        """It is kept in the order that it has in global memory."""
        return runs_along(self.value, self.depth) or not runs_along(self.value, self.line)

    @cached_property
    def is_copied(self) -> bool:
        """Whether whole vectors can go from global to local memory as they are."""
        value, vector = self.value, 16 // self.element.itemsize
        if value.op != "load" or value.args[1] is not TRUE or value.value.dtype != self.element:
            return False
        index, inner = value.args[0], self.depth if self.along_depth else self.line
        return (
            stride_along(index, inner) == 1
            and alignment(index - inner) % vector == 0 == inner.extent % vector
        )

    @property
    def _length(self) -> int:
        return self.deep if self.along_depth else self.lines

    @cached_property
    def _swizzled_vectors(self) -> int:
        """How many of a row's vectors change places, or 0. Copies into padded rows are much slower."""
        count = math.gcd(self._length * self.element.itemsize // 16, 8)
        return count if self.is_copied and count >= (4 if self.element == HALF else 8) else 0

    @property
    def pitch(self) -> int:
        """Padded, unless swizzled, so that the lanes of a warp read from different banks."""
        if self._swizzled_vectors:
            return self._length
        if self.element == HALF:
            return self._length + 8
        return self.deep | 8 if self.along_depth else self.lines + 4

    def index(self, outer: Expr, inner: Expr) -> Expr:
        count, vector = self._swizzled_vectors, 16 // self.element.itemsize
        if count:
            if self.element == HALF:
                turn = outer // (8 // count) % count
            else:
                turn = (outer if self.along_depth else outer // 2) % 4 * 2
            own = inner // vector % count
            inner = inner + ((own ^ turn) - own) * vector
        return outer * self.pitch + inner

    @property
    def size(self) -> int:
        return self.pitch * (self.lines if self.along_depth else self.deep)

    @property
    def nbytes(self) -> int:
        return self.size * self.element.itemsize


Span = tuple[Expr, Expr | int]
"""The first value of a variable in a block, and the value from which the block holds zeros."""


def small_as_float(number: Expr) -> Expr:
    """An integer below 2^22, by way of a float's last bits: conversions run at an eighth of the rate."""
    return bitcast(number + int(_WHOLE_FLOAT.view(np.int32)), "float") - float(_WHOLE_FLOAT)


class LocalMatrix:
    def __init__(self, code: NvidiaEmitter, layout: Layout, slots: int = 1) -> None:
        self._code, self.layout = code, layout
        self.buffer = code.local_buffer(slots * layout.size, layout.element)
        self._vector = 16 // layout.element.itemsize
        self._outer, self._inner = (layout.line, layout.depth)[:: 1 if layout.along_depth else -1]

    def fill(self, fixed: Mapping[Expr, Expr], spans: Mapping[Expr, Span], slot: Expr | int = 0) -> None:
        """All threads start to fill a slot. It is complete after `await_copies` and a barrier."""
        code, value = self._code, substitute(self.layout.value, fixed)
        stores = []
        for outer, inner, place, exists in self._units(spans):
            place = place + slot * self.layout.size
            inside = outer < spans[self._outer][1]
            if self._is_copied:
                real = code.value(inside & (inner < spans[self._inner][1]))
                target = f"{code.pointer(self.buffer)} + {code.value(place)}"
                source = self._address(value, outer, inner)
                code.line(f"if ({code.value(exists)}) copy_or_zero({target}, {source}, {real});")
                continue
            lane, extent = lanes(self._vector), self._inner.extent
            at = {
                self._outer: apply("min", outer, self._outer.high),
                self._inner: apply("min", inner + lane, extent - 1)
                if extent % self._vector
                else apply("min", inner // self._vector, extent // self._vector - 1) * self._vector + lane,
            }
            inside &= (inner + lane if extent % self._vector else inner) < spans[self._inner][1]
            number = self._as_element(substitute(value, at))
            stores.append(Store(self.buffer, place + lane, select(inside, number, 0.0), exists))
        code.preload([store.value for store in stores])
        for store in stores:
            code.store(store)

    def clear(self) -> None:
        code = self._code
        vector = variable("vector", self.buffer.nbytes // 16)
        with code.loop(vector, code.value(code.thread), step=code.machine.group_size):
            code.line(f"((local uint4*){code.pointer(self.buffer)})[{code.value(vector)}] = 0;")

    def prefetch(self, fixed: Mapping[Expr, Expr], spans: Mapping[Expr, Span]) -> None:
        """Bring a block as far as the L2 cache, which is safe even while another step still writes it."""
        code, value = self._code, substitute(self.layout.value, fixed)
        for outer, inner, _, exists in self._units(spans) if self._is_copied else ():
            real = exists & (outer < spans[self._outer][1]) & (inner < spans[self._inner][1])
            code.line(f"if ({code.value(real)}) prefetch_line({self._address(value, outer, inner)});")

    def _as_element(self, number: Expr) -> Expr:
        if number.type == "int":
            return small_as_float(number)
        return clamp(number, -_HALF_MAX, _HALF_MAX) if self.layout.element == HALF else number

    @property
    def _is_copied(self) -> bool:
        return self.layout.is_copied and self._code.space(self.layout.value.value) == "global"

    def _address(self, value: Expr, outer: Expr, inner: Expr) -> str:
        index = substitute(value.args[0], {self._outer: outer, self._inner: inner})
        return f"{self._code.pointer(value.value)} + {self._code.value(index)}"

    def _units(self, spans: Mapping[Expr, Span]) -> list[tuple[Expr, Expr, Expr, Expr]]:
        """This thread's vectors: their coordinates, their places in a slot, and whether they are in it."""
        layout, code = self.layout, self._code
        count, length = (layout.lines, layout.deep)[:: 1 if layout.along_depth else -1]
        across, units = length // self._vector, []
        for first in range(0, count * across, code.machine.group_size):
            unit = code.thread + first
            outer, inner = unit // across, unit % across * self._vector
            place, exists = layout.index(outer, inner), unit < count * across
            units.append((spans[self._outer][0] + outer, spans[self._inner][0] + inner, place, exists))
        return units

    def _at(self, line: Expr, depth: Expr, slot: Expr | int) -> str:
        outer, inner = (line, depth) if self.layout.along_depth else (depth, line)
        index = self.layout.index(outer, inner) + slot * self.layout.size
        return f"{self._code.pointer(self.buffer)} + {self._code.value(index)}"

    def _quarters(self, line: Expr, depth: Expr, slot: Expr | int) -> str:
        """Four 8x8 matrices of float16, of which this lane names the one at that line and depth."""
        row = self._code.thread % 8
        if self.layout.along_depth:
            return f"load_matrices({self._at(line + row, depth, slot)})"
        return f"load_transposed({self._at(line, depth + row, slot)})"

    def _pair(self, line: Expr | int, depth: Expr | int, slot: Expr | int) -> str:
        """Two float32 that are neighbours in depth. A sum does not mind the hardware's other order."""
        lane = self._code.thread % WARP
        address = self._at(line + lane // 4, depth + lane % 4 * 2, slot)
        if self.layout.along_depth:
            return f"*(local const uint2*)({address})"
        return f"as_uint2((float2)(({address})[0], ({address})[{self.layout.pitch}]))"

    def left(self, line: Expr | int, depth: Expr | int) -> str:
        """A `uint4` of 16 lines by 32 bytes."""
        quarter = self._code.thread % WARP // 8
        if self.layout.element == HALF:
            return self._quarters(line + quarter % 2 * 8, depth + quarter // 2 * 8, 0)
        return f"interleave({self._pair(line, depth, 0)}, {self._pair(line + 8, depth, 0)})"

    def right(self, line: Expr | int, depth: Expr | int, slot: Expr | int = 0) -> list[str]:
        """A `uint2` of 8 lines by 32 bytes; in float16, also that of the next 8 lines."""
        code, name, quarter = self._code, self._code.fresh_name("right"), self._code.thread % WARP // 8
        if self.layout.element == HALF:
            both = self._quarters(line + quarter // 2 * 8, depth + quarter % 2 * 8, slot)
            code.line(f"const uint4 {name} = {both};")
            return [f"{name}.lo", f"{name}.hi"]
        code.line(f"const uint2 {name} = {self._pair(line, depth, slot)};")
        return [name]
