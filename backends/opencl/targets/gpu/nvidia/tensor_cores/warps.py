"""The inner loop of a contraction: each warp multiplies fragments that it loads straight into registers."""

import itertools
from collections.abc import Callable

from armnn_cli.backends.opencl.ir.expr import TRUE, Buffer, Expr, apply, const, variable
from armnn_cli.backends.opencl.ir.indexing import unflatten
from armnn_cli.backends.opencl.targets.gpu.machine import WARP, ceil_divide
from armnn_cli.backends.opencl.targets.gpu.nvidia.emitter import NvidiaEmitter
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.operands import Fetch, Operands, Row
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.tiles import Tile
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.tiling import SUMS_PADDING, Tiling


class Warps:
    """Making one emits all that needs no input: addresses, and the loads of the first constant weights."""

    def __init__(
        self,
        code: NvidiaEmitter,
        operands: Operands,
        tile: Tile,
        tiling: Tiling,
        row_of: Callable[[Expr], Row],
    ) -> None:
        """`row_of` says how a row of the tile is read."""
        self.code, self.operands, self.tiling = code, operands, tiling
        warp = code.thread // WARP
        self._active = warp < tiling.warps
        grid = (tiling.depth_warps, tiling.row_warps, tiling.channel_warps)
        self._slice, down, across = map(code.named, unflatten(apply("min", warp, tiling.warps - 1), grid))
        self._first_row, self._first_block = down * tiling.strips * 8, across * tiling.blocks
        self._blocks = [
            tile.first_channel // 16 + self._first_block + block for block in range(tiling.blocks)
        ]
        self._group = code.named(code.thread % WARP // 4)
        rows = [self._first_row + strip * 8 + self._group for strip in range(tiling.strips)]
        self._position = tile.place(rows[0])[0]
        self._rows = [row_of(row) for row in rows]
        self._rounds = ceil_divide(ceil_divide(operands.chunks, tiling.depth_warps), tiling.ahead)
        self._slots = range(tiling.ahead)
        self._parts = "abc"[: operands.weight_form.fragments]
        self._declare_fragments()
        if operands.constant_weights:
            for slot in self._slots:
                self._load_weights(slot, const(0))
        self._first_inputs = [self._inputs(slot, const(0)) for slot in self._slots]

    def _declare_fragments(self) -> None:
        tiling = self.tiling
        for slot in self._slots:
            weights = [f"w{slot}_{block}{half}" for block in range(tiling.blocks) for half in self._parts]
            self.code.line(
                f"uint4 {', '.join(weights + [f'x{slot}_{strip}' for strip in range(tiling.strips)])};"
            )

    def _chunk(self, slot: int, round: Expr) -> tuple[Expr, Expr]:
        chunk = (round * self.tiling.ahead + slot) * self.tiling.depth_warps + self._slice
        return chunk, (round < self._rounds) & (self._active if round.op == "const" else TRUE)

    def _load_weights(self, slot: int, round: Expr) -> None:
        chunk, wanted = self._chunk(slot, round)
        for index, block in enumerate(self._blocks):
            halves = self.operands.weights(
                self.code, self._position, block, chunk, wanted & (chunk < self.operands.chunks)
            )
            for half, fragment in zip(self._parts, halves, strict=True):
                self.code.line(f"w{slot}_{index}{half} = {fragment};")

    def _inputs(self, slot: int, round: Expr) -> list[Fetch]:
        return [row(*self._chunk(slot, round)) for row in self._rows]

    def _load_inputs(self, slot: int, fetches: list[Fetch]) -> None:
        for strip, fetch in enumerate(fetches):
            self.code.line(f"x{slot}_{strip} = {fetch()};")

    def start_weights(self) -> None:
        """Load the first weights, if they are computed."""
        if not self.operands.constant_weights:
            for slot in self._slots:
                self._load_weights(slot, const(0))

    def start_inputs(self) -> None:
        for slot in self._slots:
            self._load_inputs(slot, self._first_inputs[slot])

    def multiply_into(self, sums: Buffer) -> None:
        """Leave each slice of the depth's sums in local memory, as [slice, row, channel]."""
        code = self.code
        pairs = list(itertools.product(range(self.tiling.blocks), range(self.tiling.strips)))
        with code.block(f"if ({code.value(self._active)})"):
            code.line(f"{sums.type}4 {', '.join(f's{block}_{strip} = 0' for block, strip in pairs)};")
            if self._rounds == 1:
                for slot in self._slots:
                    self._multiply(slot, const(0), pairs)
            else:
                round = variable("round", self._rounds)
                code.line("#pragma unroll 1")
                with code.loop(round, stop=code.size(round.extent)):
                    for slot in self._slots:
                        self._multiply(slot, round, pairs)
                        self._load_inputs(slot, self._inputs(slot, round + 1))
                        self._load_weights(slot, round + 1)
            self._store(sums, pairs)

    def _multiply(self, slot: int, round: Expr, pairs: list[tuple[int, int]]) -> None:
        code, operands = self.code, self.operands
        product = f"chunk_{'scaled' if operands.weight_form.scaled else operands.product_name}"
        offset = ""
        if operands.weight_offset:
            real = code.value(self._chunk(slot, round)[0] < operands.chunks)
            offset = f"(uint4)({real} ? {code.size(operands.weight_offset % 256)} * 0x01010101u : 0u)"
        for block, strip in pairs:
            sums, weights, inputs = f"s{block}_{strip}", f"w{slot}_{block}", f"x{slot}_{strip}"
            parts, form = [weights + part for part in self._parts], operands.weight_form
            pair = (
                [f"{which}_nibbles({parts[0]})" for which in ("first", "second")]
                if form.in_nibbles
                else parts
            )
            arguments = [sums, *pair[:2], inputs, *parts[-1:] * form.scaled]
            code.line(f"{sums} = {product}({', '.join(arguments)});")
            if offset:
                code.line(f"{sums} = {product}({sums}, {offset}, {offset}, {inputs});")

    def _store(self, sums: Buffer, pairs: list[tuple[int, int]]) -> None:
        code, tiling = self.code, self.tiling
        pitch = tiling.channels + SUMS_PADDING
        row = self._slice * tiling.rows + self._first_row + code.thread % 4 * 2
        mine = f"({code.pointer(sums)} + {code.value(row * pitch + self._first_block * 16 + self._group)})"
        for block, strip in pairs:
            for part, offset in zip("xyzw", (0, pitch, 8, pitch + 8), strict=True):
                code.line(f"{mine}[{strip * 8 * pitch + block * 16 + offset}] = s{block}_{strip}.{part};")
