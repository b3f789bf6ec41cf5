"""The inner loop of a contraction on groups of warps.

The first groups multiply. The other warps copy stages of the depth into a ring of slots in local memory, and
all meet once for each stage: then it has arrived, and the slot of the one before is free.
"""

import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, apply
from armnn_cli.backends.opencl.ir.indexing import flatten, unflatten, within
from armnn_cli.backends.opencl.targets.gpu.machine import WARP, ceil_divide
from armnn_cli.backends.opencl.targets.gpu.nvidia.emitter import NvidiaEmitter
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.operands import ConvolutionOperands
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.packing import for_groups
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.tiles import Strips, Tile
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.tiling import SUMS_PADDING, TABLE_BYTES
from armnn_cli.backends.opencl.targets.gpu.nvidia.warp_groups.hidden import HIDDEN
from armnn_cli.backends.opencl.targets.gpu.nvidia.warp_groups.tiling import (
    GROUP_CHANNELS,
    GROUP_THREADS,
    PRODUCT_BYTES,
    PRODUCT_WEIGHT_BYTES,
    SWIZZLE_BYTES,
    Stages,
)

_FORMS = {
    "float32": ("k8.f32.tf32.tf32", ", 1, 1"),
    "float16": ("k16.f32.f16.f16", ", 1, 1, 0, 0"),
    "int8": ("k32.s32.s8.s8", ""),
    "uint8": ("k32.s32.s8.u8", ""),
}
"""By the inputs' type: the instruction's shape and types, and its last operands."""
_SWIZZLES = {128: 1, 64: 2, 32: 3}
_PRODUCTS_A_ROUND = 4
"""In float32, sums leave the tensor cores after this many, because those round toward zero."""


class Pipeline:
    def __init__(
        self, code: NvidiaEmitter, operands: ConvolutionOperands, tile: Tile, stages: Stages
    ) -> None:
        self.code, self.operands, self.tile, self.stages, self.tiling = (
            code,
            operands,
            tile,
            stages,
            stages.tiling,
        )
        room = code.local_buffer(
            stages.slots * stages.nbytes + SWIZZLE_BYTES, np.dtype(np.uint8), TABLE_BYTES
        )
        start = code.pointer(room)
        code.line(f"local uchar* ring = {start} + (-local_address({start}) & {SWIZZLE_BYTES - 1});")
        self._multipliers = self.tiling.groups * GROUP_THREADS
        self._copiers = code.machine.group_size - self._multipliers
        self._meet = f"meet(2, {code.machine.group_size});"
        self._weights = for_groups(operands.stage, stages.taps)

    def multiply_into(self, sums: Buffer) -> None:
        """Wait for the inputs, and leave each slice of the depth's sums as [slice, row, channel]."""
        code = self.code
        with code.block(f"if ({code.value(code.thread < self._multipliers)})"):
            self._multiply(sums)
        with code.block("else"):
            self._copy()

    @contextmanager
    def _each_stage(self, first: int = 0) -> Iterator[tuple[Expr, Expr]]:
        """The stage's number, and where its slot starts."""
        code, size, slots = self.code, self.stages.nbytes, self.stages.slots
        head = f"int stage = {first}, slot = {first % slots}; stage < {code.size(self.stages.count)}"
        code.line("#pragma unroll 1")
        with code.block(f"for ({head}; stage++, slot = slot == {slots - 1} ? 0 : slot + 1)"):
            yield code.let("stage"), code.let("slot", slots) * size

    def _local(self, offset: Expr) -> str:
        return f"ring + {self.code.value(offset)}"

    def _copy(self) -> None:
        code, stages, ahead = self.code, self.stages, self.tiling.ahead
        copier = code.let(code.value(code.thread - self._multipliers), self._copiers)
        code.line("#pragma unroll 1")
        with code.block(f"for (int stage = 0; stage < {ahead}; stage++)"):
            early = code.let("stage", ahead)
            self._copy_weights(copier, early, early * stages.nbytes)
        units = self._input_units(copier)
        code.line(f"if (done == 0) {{ watch_tiles(progress, ready); meet(1, {self._copiers}); }}")
        with self._each_stage(-ahead) as (stage, slot):
            with code.block(f"if ({code.value(stage >= 0)})"):
                code.line(f"await_all_batches_but({ahead - 1});")
                if self.operands.element == np.float32:
                    for slab, (place, exists, _) in itertools.product(range(self.tiling.slabs), units):
                        head = slot + place + slab * stages.slab_bytes
                        pair = [f"(local uint4*)({self._local(head + at)})" for at in (0, stages.input_bytes)]
                        code.line(f"if ({code.value(exists)}) split_in_place({', '.join(pair)});")
                code.line("publish_to_tensor_cores();")
                code.line(self._meet)
            with code.block(f"if ({code.value(stage + ahead < stages.count)})"):
                coming = code.let(code.value(stage + ahead), stages.count)
                free = code.let(f"(uint)(slot + {ahead}) % {stages.slots}", stages.slots) * stages.nbytes
                self._copy_inputs(copier, units, coming, free)
                with code.block(f"if ({code.value(stage >= 0)})"):
                    self._copy_weights(copier, coming, free)
            code.line("end_batch_of_copies();")
        code.line(self._meet)

    def _copy_weights(self, copier: Expr, stage: Expr, slot: Expr) -> None:
        code, stages = self.code, self.stages
        blocks = ceil_divide(self.operands.stage.shape[1], GROUP_CHANNELS)
        a_block, a_stage = self._weights.size // blocks, stages.products * PRODUCT_WEIGHT_BYTES
        for own in range(self.tiling.channel_groups):
            block = apply("min", self.tile.first_channel // GROUP_CHANNELS + own, blocks - 1)
            start = stage * a_stage + copier * 16
            source = f"{code.pointer(self._weights)} + {code.value(block * a_block + start)}"
            target = self._local(slot + stages.weights_start + own * a_stage + copier * 16)
            for at in range(0, a_stage, 16 * self._copiers):
                exists = code.value(copier * 16 + at < a_stage)
                real = code.value(start + at < a_block) if a_block % a_stage else 1
                code.line(f"if ({exists}) copy_or_zero({target} + {at}, {source} + {at}, {real});")

    def _input_units(self, copier: Expr) -> list[tuple[Expr, Expr, tuple[Expr, Expr]]]:
        """For each 16 bytes of a slab that a thread copies: its place, whether it exists, and its pixel."""
        code, slab, count = self.code, self.tiling.slab, math.prod(self.stages.reach)
        swizzled = code.let(code.value(copier * 16 ^ (copier * 2 & (slab - 16))), 16 * self._copiers)
        first, units = code.named(copier // (slab // 16)), []
        for at in range(0, count * slab, 16 * self._copiers):
            row = first + at // slab
            pixel, is_real = self._pixel(row)
            code.value(is_real)
            units.append((swizzled + at, row < count, (pixel, is_real)))
        return units

    def _pixel(self, row: Expr) -> tuple[Expr, Expr]:
        """In a patch, a pixel of the source. Otherwise one of the outputs, whose taps make up the depth."""
        code, tile, stage = self.code, self.tile, self.operands.stage
        if not isinstance(tile, Strips):
            position, exists = tile.place(row)
            return self.operands.in_parts(code, position[stage.axes[0]]), exists
        slides, offsets = (stage.vertical, stage.horizontal), unflatten(row, self.stages.reach)
        y, x = (
            code.named(first + offset - slide.before)
            for first, offset, slide in zip(tile.corner, offsets, slides, strict=True)
        )
        pixel = flatten((tile.position[0], y, x), (stage.batch, slides[0].input, slides[1].input))
        return code.named(pixel), within(y, slides[0].input) & within(x, slides[1].input)

    def _copy_inputs(
        self, copier: Expr, units: list[tuple[Expr, Expr, tuple[Expr, Expr]]], stage: Expr, slot: Expr
    ) -> None:
        code, operands, tiling = self.code, self.operands, self.tiling
        source, size = operands.stage.source, operands.element.itemsize
        for slab in range(tiling.slabs):
            element = ((stage * tiling.slabs + slab) * (tiling.slab // 16) + copier % (tiling.slab // 16)) * (
                16 // size
            )
            for place, exists, (pixel, is_real) in units:
                if tiling.in_patches:
                    index, wanted = pixel * operands.stage.input_channels + element, is_real
                else:
                    index, inside = operands.element_of(code, pixel, element)
                    wanted = is_real & inside
                index += operands.first_input(self.tile.first_channel)
                target = self._local(slot + place + slab * self.stages.slab_bytes)
                arguments = f"{target}, {code.pointer(source)} + {code.value(index)}, {code.value(wanted)}"
                fill = code.size(operands.fill) if operands.fill else ""
                copy = f"copy_or_fill({arguments}, {fill})" if fill else f"copy_or_zero({arguments})"
                code.line(f"if ({code.value(exists)}) {copy};")

    def _multiply(self, sums: Buffer) -> None:
        code, tiling, stages = self.code, self.tiling, self.stages
        # Only after this does the compiler know that a warp's descriptors are the same in all lanes.
        group = code.let(f"warp_max_int({code.value(code.thread // GROUP_THREADS)})", tiling.groups)
        deep, down, across = unflatten(group, (tiling.depth_groups, tiling.row_groups, tiling.channel_groups))
        skipped = deep * (tiling.slab // PRODUCT_BYTES // tiling.depth_groups)
        weights = (
            stages.weights_start + (across * stages.products + skipped * stages.taps) * PRODUCT_WEIGHT_BYTES
        )
        inputs = (
            down * (8 if tiling.in_patches else tiling.group_rows) * tiling.slab + skipped * PRODUCT_BYTES
        )
        weights, inputs, count = code.named(weights), code.named(inputs), tiling.group_rows // 2
        code.line(f"{sums.type} sums[{count}] = {{0}};")
        with self._each_stage() as (_, slot):
            code.line(self._meet)
            pitch = 8 * tiling.slab if not tiling.in_patches else stages.reach[1] * tiling.slab
            start = self._local(slot + inputs)
            code.line(f"const uint2 right = descriptor({start}, 16, {pitch}, {_SWIZZLES[tiling.slab]});")
            if self.operands.element == np.float32:
                self._multiply_split(slot + weights)
            else:
                start = self._local(slot + weights)
                code.line(f"const uint2 left = descriptor({start}, {PRODUCT_WEIGHT_BYTES // 2}, 128, 0);")
                with self._products("sums", "l"):
                    for left, right in self._offsets():
                        code.line(f"PRODUCT(moved(left, {left}), moved(right, {right}), 1);")
        code.line(self._meet)
        pitch, lane = tiling.channels + SUMS_PADDING, code.thread % WARP
        row = deep * tiling.rows + down * tiling.group_rows + lane % 4 * 2
        channel = across * GROUP_CHANNELS + code.thread // WARP % 4 * 16 + lane // 4
        code.line(f"local {sums.type}* mine = {code.pointer(sums)} + {code.value(row * pitch + channel)};")
        code.line("#pragma unroll")
        place = f"(at / 4 * 8 + at % 2) * {pitch} + at % 4 / 2 * 8"
        code.line(f"for (int at = 0; at < {count}; at++) mine[{place}] = sums[at];")

    def _offsets(self) -> list[tuple[int, int]]:
        """For each of a group's products in a stage, the bytes to its weights and to its inputs."""
        tiling, stages, stage = self.tiling, self.stages, self.operands.stage
        shifts = [0]
        if tiling.in_patches:
            down, across = (range(0, s.span, s.dilation) for s in (stage.vertical, stage.horizontal))
            shifts = [(y * stages.reach[1] + x) * tiling.slab for y in down for x in across]
        parts = tiling.slab // PRODUCT_BYTES
        return [
            (
                ((slab * parts + part) * stages.taps + tap) * PRODUCT_WEIGHT_BYTES,
                slab * stages.slab_bytes + shift + part * PRODUCT_BYTES,
            )
            for slab in range(tiling.slabs)
            for part in range(parts // tiling.depth_groups)
            for tap, shift in enumerate(shifts)
        ]

    def _multiply_split(self, weights: Expr) -> None:
        """Float32 as heads and tails. The copiers split the inputs; weights are split in registers."""
        code, offsets, count = self.code, self._offsets(), self.tiling.group_rows // 2
        quarter, to_tail = code.thread % WARP // 8, self.stages.input_bytes
        channel = code.thread // WARP % 4 * 16 + quarter % 2 * 8 + code.thread % 8
        mine = self._local(weights + quarter // 2 * (PRODUCT_WEIGHT_BYTES // 2) + channel * 16)
        each = ceil_divide(len(offsets), ceil_divide(len(offsets), _PRODUCTS_A_ROUND))
        for first in range(0, len(offsets), each):
            round = list(enumerate(offsets[first : first + each]))
            with code.block():
                code.line(f"float part[{count}];")
                for at, (left, _) in round:
                    code.line(f"const uint4 bits{at} = load_matrices({mine} + {left});")
                    code.line(f"uint4 head{at} = left_head(bits{at}), tail{at} = left_tail(bits{at});")
                    code.line(f"settle(head{at}); settle(tail{at});")
                with self._products("part", "r"):
                    for at, (_, right) in round:
                        code.line(f"PRODUCT(tail{at}, moved(right, {right}), {int(at > 0)});")
                        code.line(f"PRODUCT(head{at}, moved(right, {right + to_tail}), 1);")
                    for at, (_, right) in round:
                        code.line(f"PRODUCT(head{at}, moved(right, {right}), 1);")
                code.line("#pragma unroll")
                code.line(f"for (int at = 0; at < {count}; at++) sums[at] += part[at];")

    @contextmanager
    def _products(self, sums: str, constraint: str) -> Iterator[None]:
        """In the block, PRODUCT(left, right, adds) starts one. All have ended after it.

        The left operand is a descriptor (constraint `l`) or four registers (`r`).
        """
        code, count, element = self.code, self.tiling.group_rows // 2, self.operands.element
        registers = ", ".join(
            f'"+{"f" if element.kind == "f" else "r"}"({sums}[{at}])' for at in range(count)
        )
        lefts = ["left"] if constraint == "l" else [f"left.{lane}" for lane in "xyzw"]
        numbers = [f"%{at}" for at in range(count + len(lefts) + 2)]
        left = numbers[count] if constraint == "l" else f"{{{', '.join(numbers[count:-2])}}}"
        form, last = _FORMS[element.name]
        text = f"wgmma.mma_async.sync.aligned.m64n{self.tiling.group_rows}{form} "
        text += f"{{{', '.join(numbers[:count])}}}, {left}, {numbers[-2]}, {numbers[-1]}{last};"
        operands = ", ".join([*[f'"{constraint}"({each})' for each in lefts], '"l"(right)', '"n"(adds)'])
        code.line(f"#define SUMS {registers}")
        code.line(f'#define PRODUCT(left, right, adds) asm volatile("{HIDDEN}{text}" : SUMS : {operands})')
        code.line(f'asm volatile("{HIDDEN}wgmma.fence.sync.aligned;" : SUMS :: "memory");')
        yield
        end = "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
        code.line(f'asm volatile("{HIDDEN}{end}" : SUMS :: "memory");')
        code.line("#undef PRODUCT")
        code.line("#undef SUMS")
