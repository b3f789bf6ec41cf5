"""A contraction as a step: warps leave sums in local memory, then all threads finish and store them.

A window over the results (a depthwise convolution or a pool) can run in the same step: the tile is then a
patch of an image, and the finished values stay in local memory for it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from armnn_cli.backends.opencl.codegen.linker import Step
from armnn_cli.backends.opencl.gpu.emitter import GpuEmitter, emitter_for
from armnn_cli.backends.opencl.gpu.machine import Machine, ceil_divide
from armnn_cli.backends.opencl.gpu.reductions import chain, unrolled
from armnn_cli.backends.opencl.gpu.tensor_cores.operands import Operands
from armnn_cli.backends.opencl.gpu.tensor_cores.tiles import Patch, Place, RunOfRows, Tile
from armnn_cli.backends.opencl.gpu.tensor_cores.tiling import SUMS_PADDING, TABLE_BYTES, Problem, Tiling
from armnn_cli.backends.opencl.gpu.tensor_cores.warps import Warps
from armnn_cli.backends.opencl.ir.expr import (
    Buffer,
    Expr,
    apply,
    const,
    lanes,
    load,
    rewriter,
    substituter,
    variable,
    walk,
)
from armnn_cli.backends.opencl.ir.stages import Stage, Store, Window

_EARLY_CONSTANTS = 28
"""How many registers a window's constants may hold while the warps multiply."""


@dataclass(frozen=True)
class Contraction:
    operands: Operands
    window: Window | None = None
    keep_source: bool = False
    """Whether a later stage also reads what the window reads."""

    @property
    def problem(self) -> Problem:
        operands = self.operands
        *batches, rows, channels = operands.stage.shape
        count = self.window.batch if self.window else math.prod(batches)
        return Problem(
            batches=count,
            rows=rows // count if self.window else rows,
            channels=channels,
            chunks=operands.chunks,
            element_bytes=operands.element.itemsize,
            loads_a_fragment=operands.loads_a_fragment,
            guarded=operands.guarded,
            constant_weights=operands.constant_weights,
            window=(self.window.vertical, self.window.horizontal) if self.window else None,
        )

    def step(self, tiling: Tiling, machine: Machine) -> Step:
        code, stage = emitter_for(machine), self.operands.stage
        tile = Patch(code, stage, tiling, self.window) if self.window else RunOfRows(code, stage, tiling)
        warps = Warps(code, self.operands, tile, tiling)
        dtype = np.dtype(np.float32 if stage.accumulator.type == "float" else np.int32)
        sums = code.local_buffer(
            tiling.depth_warps * tiling.rows * (tiling.channels + SUMS_PADDING), dtype, TABLE_BYTES
        )
        sweeps = self._sweeps(_Columns(code, tile, tiling), sums)
        early = [sweep for sweep in sweeps if sweep.constants <= _EARLY_CONSTANTS]
        for sweep in early:
            code.preload(sweep.expressions, constants_only=True)
        code.await_inputs()
        warps.start()
        code.preload(sweeps[0].expressions)
        warps.multiply_into(sums)
        for sweep in sweeps:
            code.preload(sweep.expressions)
        for sweep in sweeps:
            code.barrier()
            sweep.emit()
        if self.window is None:
            return Step(code, tile.count, stage.layers, "tensor cores")
        return Step(code, tile.count, stage.layers + self.window.layers, "tensor cores + window")

    def _sweeps(self, columns: "_Columns", sums: Buffer) -> list["_Sweep"]:
        code, tile, tiling, stage = columns.code, columns.tile, columns.tiling, self.operands.stage
        row, pitch = variable("row", tile.rows), tiling.channels + SUMS_PADDING
        cell = row * pitch + columns.column
        slices = [load(sums, cell + index * tiling.rows * pitch) for index in range(tiling.depth_warps)]
        total = chain("add", [*slices, self.operands.start(stage.axes[-1])])
        finished = stage.rewritten(substituter({stage.accumulator: total}))
        tables = _Tables(code)
        if not isinstance(tile, Patch):
            return [_Sweep(columns, tables.localised(finished), row, tile.place)]
        # Each thread puts its finished values where it took their sums from.
        features, window = code.local_buffer(tile.rows * pitch, sums.dtype, TABLE_BYTES), tile.window
        (fed,) = (store for store in finished.stores if store.buffer is window.source)
        centred = fed.value - window.input_zero_point if window.combine == "add" else fed.value
        kept = [store for store in finished.stores if self.keep_source or store is not fed]
        finished = replace(finished, stores=(*kept, Store(features, cell, centred)))
        slid = tile.window_over(features).rewritten(unrolled())
        return [
            _Sweep(columns, tables.localised(finished), row, tile.place),
            _Sweep(columns, tables.localised(slid), variable("result", tile.results), tile.place_result),
        ]


class _Columns:
    """Each thread keeps to the same few channels of the tile, so their constants are loaded once."""

    def __init__(self, code: GpuEmitter, tile: Tile, tiling: Tiling) -> None:
        self.code, self.tile, self.tiling = code, tile, tiling
        width, lane = tiling.width, lanes(tiling.width)
        across, vectors = tiling.channels // width, tile.stage.shape[-1] // width
        self.rows_a_pass = code.machine.group_size // across
        self.first_row, mine = code.named(code.thread // across), code.named(code.thread % across)
        self.column = mine * width + lane
        vector = tile.first_channel // width + mine
        self.exists = vector < vectors
        self.channel = code.named(apply("min", vector, vectors - 1)) * width + lane


class _Sweep:
    """The threads go over the rows of a tile, in passes, and do a stage's stores."""

    def __init__(self, columns: _Columns, stage: Stage, row: Expr, place: Callable[[Expr], Place]) -> None:
        self._columns, self._row, self._place = columns, row, place
        self._stage = stage.rewritten(substituter({stage.axes[-1]: columns.channel}))
        loads = [node for node in walk(self._stage.expressions) if node.op == "load"]
        far = [node for node in loads if columns.code.space(node.value) == "global"]
        self.constants = sum(node.width for node in far if node.value.data is not None)
        passes = ceil_divide(row.extent, columns.rows_a_pass)
        # Passes that read global memory go together, so that they wait for it once.
        most = 4 if any(node.value.data is None for node in far) else 1 if len(loads) > 16 else 2
        self._rounds = ceil_divide(passes, most)
        self._together = ceil_divide(passes, self._rounds)
        self._only_round = self._passes(const(0)) if self._rounds == 1 else []

    @property
    def expressions(self) -> list[Expr]:
        return self._stage.expressions + _expressions(self._only_round)

    def _passes(self, round: Expr) -> list[tuple[Expr, Stage]]:
        columns, passes = self._columns, []
        for index in range(self._together):
            row = columns.first_row + (round * self._together + index) * columns.rows_a_pass
            position, exists = self._place(row)
            passes.append(
                (exists & columns.exists, self._stage.rewritten(substituter({**position, self._row: row})))
            )
        return passes

    def emit(self) -> None:
        code = self._columns.code
        if self._only_round:
            self._store(self._only_round)
            return
        round = variable("round", self._rounds)
        code.line("#pragma unroll 1")
        with code.loop(round):
            passes = self._passes(round)
            code.preload(_expressions(passes))
            self._store(passes)

    def _store(self, passes: list[tuple[Expr, Stage]]) -> None:
        code = self._columns.code
        for exists, stage in passes:
            with code.block(f"if ({code.value(exists)})"):
                for store in stage.stores:
                    code.store(store)


def _expressions(passes: list[tuple[Expr, Stage]]) -> list[Expr]:
    return [expr for _, stage in passes for expr in stage.expressions]


class _Tables:
    """Copies small look-up tables to local memory: a miss in the middle of the epilogue would stall it."""

    def __init__(self, code: GpuEmitter) -> None:
        self._code, self._used = code, 0
        self._copies: dict[Buffer, Buffer] = {}

    def localised(self, stage: Stage) -> Stage:
        return stage.rewritten(rewriter(self._rule))

    def _rule(self, node: Expr) -> Expr:
        if node.op != "load" or node.value.data is None or all(n.op != "load" for n in walk(node.args)):
            return node
        table, code = node.value, self._code
        size = ceil_divide(table.nbytes, 16) * 16
        if table not in self._copies and self._used + size <= TABLE_BYTES:
            copy = self._copies[table] = code.local_buffer(table.size, table.dtype, self._used)
            self._used += size
            thread = code.value(code.thread)
            vector = f"((global const uint4*){code.pointer(table)})[{thread}]"
            code.line(
                f"if ({thread} < {size // 16}) ((local uint4*){code.pointer(copy)})[{thread}] = {vector};"
            )
        return load(self._copies.get(table, table), *node.args)
