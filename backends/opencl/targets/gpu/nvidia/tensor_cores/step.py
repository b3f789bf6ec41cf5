"""A contraction as a step: warps leave sums in local memory, then all threads finish and store them.

A window over the results (a depthwise convolution or a pool) can run in the same step: the tile is then a
patch of an image, and the finished values stay in local memory for it.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from armnn_cli.backends.opencl.codegen.linker import Step
from armnn_cli.backends.opencl.ir.expr import (
    Buffer,
    load,
    substituter,
    variable,
)
from armnn_cli.backends.opencl.ir.stages import Store, Window
from armnn_cli.backends.opencl.targets.gpu.common.emitter import emitter_for
from armnn_cli.backends.opencl.targets.gpu.common.reductions import chain, unrolled
from armnn_cli.backends.opencl.targets.gpu.machine import Machine
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.operands import Operands
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.prologue import Prologue, StagedRows
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.sweeps import Columns, Sweep, Tables
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.tiles import Patch, RunOfRows
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.tiling import (
    SUMS_PADDING,
    TABLE_BYTES,
    Problem,
    Tiling,
)
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.warps import Warps

_EARLY_CONSTANTS = 28
"""How many registers a window's constants may hold while the warps multiply."""


@dataclass(frozen=True)
class Contraction:
    operands: Operands
    window: Window | None = None
    keep_source: bool = False
    """Whether a later stage also reads what the window reads."""
    prologue: Prologue | None = None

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
            prologue_operations=self.prologue.operations if self.prologue else 0,
        )

    def step(self, tiling: Tiling, machine: Machine) -> Step:
        code, stage = emitter_for(machine), self.operands.stage
        tile = Patch(code, stage, tiling, self.window) if self.window else RunOfRows(code, stage, tiling)
        staged = StagedRows(code, self.prologue, self.operands, tile, tiling) if self.prologue else None
        warps = Warps(code, self.operands, tile, tiling, staged)
        dtype = np.dtype(np.float32 if stage.accumulator.type == "float" else np.int32)
        sums = code.local_buffer(
            tiling.depth_warps * tiling.rows * (tiling.channels + SUMS_PADDING), dtype, TABLE_BYTES
        )
        sweeps = self._sweeps(Columns(code, tile, tiling), sums)
        early = [
            expr for sweep in sweeps if sweep.constants <= _EARLY_CONSTANTS for expr in sweep.expressions
        ]
        code.preload(early + (staged.work.expressions if staged else []), constants_only=True)
        code.await_inputs()
        warps.start_weights()
        if staged:
            code.preload(staged.work.expressions + sweeps[0].expressions)
            staged.work.emit()
            code.barrier()
        warps.start_inputs()
        code.preload(sweeps[0].expressions)
        warps.multiply_into(sums)
        for sweep in sweeps:
            code.preload(sweep.expressions)
        for sweep in sweeps:
            code.barrier()
            sweep.emit()
        if self.window:
            return Step(code, tile.count, stage.layers + self.window.layers, "tensor cores + window")
        if self.prologue:
            return Step(code, tile.count, self.prologue.stage.layers + stage.layers, "map + tensor cores")
        return Step(code, tile.count, stage.layers, "tensor cores")

    def _sweeps(self, columns: Columns, sums: Buffer) -> list[Sweep]:
        code, tile, tiling, stage = columns.code, columns.tile, columns.tiling, self.operands.stage
        row, pitch = variable("row", tile.rows), tiling.channels + SUMS_PADDING
        cell = row * pitch + columns.column
        slices = [load(sums, cell + index * tiling.rows * pitch) for index in range(tiling.depth_warps)]
        total = chain("add", [*slices, self.operands.start(stage.axes[-1])])
        finished = stage.rewritten(substituter({stage.accumulator: total}))
        tables = Tables(code)
        if not isinstance(tile, Patch):
            return [Sweep(columns, tables.localised(finished), row, tile.place)]
        # Each thread puts its finished values where it took their sums from.
        features, window = code.local_buffer(tile.rows * pitch, sums.dtype, TABLE_BYTES), tile.window
        (fed,) = (store for store in finished.stores if store.buffer is window.source)
        centred = fed.value - window.input_zero_point if window.combine == "add" else fed.value
        kept = [store for store in finished.stores if self.keep_source or store is not fed]
        finished = replace(finished, stores=(*kept, Store(features, cell, centred)))
        slid = tile.window_over(features).rewritten(unrolled())
        return [
            Sweep(columns, tables.localised(finished), row, tile.place),
            Sweep(columns, tables.localised(slid), variable("result", tile.results), tile.place_result),
        ]
