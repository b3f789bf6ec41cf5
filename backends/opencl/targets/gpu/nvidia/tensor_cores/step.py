"""A contraction as a step: warps leave sums in local memory, then all threads finish and store them.

A window over the results (a depthwise convolution or a pool) can run in the same step: the tile is then a
patch of an image, and the finished values stay in local memory for it.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from armnn_cli.backends.opencl.codegen.linker import Step
from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, const, load, substituter, variable
from armnn_cli.backends.opencl.ir.stages import Stage, Store, Window
from armnn_cli.backends.opencl.targets.gpu.common.reductions import chain, unrolled
from armnn_cli.backends.opencl.targets.gpu.nvidia.emitter import NvidiaEmitter
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.operands import (
    ConvolutionOperands,
    Operands,
    Row,
)
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.prologue import Prologue, StagedRows, local_row
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.sweeps import Columns, Sweep, Tables
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.tiles import Patch, RunOfRows, Strips, Tile
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.tiling import (
    SUMS_PADDING,
    TABLE_BYTES,
    Problem,
    Tiling,
)
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.warps import Warps
from armnn_cli.backends.opencl.targets.gpu.nvidia.warp_groups.pipeline import Pipeline
from armnn_cli.backends.opencl.targets.gpu.nvidia.warp_groups.tiling import GroupTiling, Stages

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
    def stages(self) -> list[Stage]:
        parts = [self.prologue and self.prologue.stage, self.operands.stage, self.window]
        return [stage for stage in parts if stage]

    @property
    def receivable(self) -> list[Buffer]:
        """What it can take as mail. Only with one row does it have the local memory to spare."""
        operands, first = self.operands, self.stages[0]
        if (
            self.window
            or not operands.plain_rows
            or not operands.constant_weights
            or operands.stage.shape[0] > 1
        ):
            return []
        own = first.writes() if self.prologue else []
        return [buffer for stage in self.stages for buffer in stage.reads() if buffer not in own]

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
            groups=operands.groups,
            weight_form=operands.weight_form,
            pixel_bytes=0 if self.window or self.prologue else operands.pixel_bytes,
            filter=operands.filter,
        )

    def step(self, tiling: Tiling | GroupTiling, code: NvidiaEmitter) -> Step:
        layers = tuple(dict.fromkeys(layer for stage in self.stages for layer in stage.layers))
        if isinstance(tiling, GroupTiling):
            return Step(code, self._on_groups(tiling, code), layers, "tensor cores, warp groups")
        label = "tensor cores + window" if self.window else "tensor cores"
        return Step(code, self._on_warps(tiling, code), layers, f"map + {label}" if self.prologue else label)

    def _on_warps(self, tiling: Tiling, code: NvidiaEmitter) -> int:
        operands, stage = self.operands, self.operands.stage
        tile = Patch(code, stage, tiling, self.window) if self.window else RunOfRows(code, stage, tiling)
        sums = self._sums(code, tiling)
        staged = StagedRows(code, self.prologue, operands, tile, tiling) if self.prologue else None
        is_mail = not staged and operands.plain_rows in code.mailboxes

        def row(number: Expr) -> Row:
            if is_mail and operands.plain_rows:
                return local_row(code, operands, operands.plain_rows, const(0))
            return (
                staged.row(number)
                if staged
                else operands.row(code, {**tile.place(number)[0], stage.axes[-1]: tile.first_channel})
            )

        warps = Warps(code, operands, tile, tiling, row)
        sweeps = self._sweeps(Columns(code, tile, tiling), sums, staged)
        code.preload(_early(sweeps) + (staged.expressions if staged else []), constants_only=True)
        code.await_inputs()
        warps.start_weights()
        if not (staged or is_mail):
            warps.start_inputs()
        code.preload((staged.expressions if staged else []) + sweeps[0].expressions)
        code.receive(self.receivable)
        if staged:
            staged.emit()
        if staged or is_mail:
            warps.start_inputs()
        warps.multiply_into(sums)
        _finish(code, sweeps)
        return tile.count

    def _on_groups(self, tiling: GroupTiling, code: NvidiaEmitter) -> int:
        operands = self.operands
        assert isinstance(operands, ConvolutionOperands)
        code.inline()  # In a function of its own, each `wgmma` would wait for the one before.
        tile: Tile = (Strips if tiling.in_patches else RunOfRows)(code, operands.stage, tiling)
        sums = self._sums(code, tiling)
        sweeps = self._sweeps(Columns(code, tile, tiling), sums, None)
        code.preload(_early(sweeps), constants_only=True)
        Pipeline(code, operands, tile, Stages(self.problem, tiling)).multiply_into(sums)
        _finish(code, sweeps)
        return tile.count

    def _sums(self, code: NvidiaEmitter, tiling: Tiling | GroupTiling) -> Buffer:
        size = tiling.slices * tiling.rows * (tiling.channels + SUMS_PADDING)
        return code.local_buffer(size, np.dtype(f"{self.operands.sums_type}32"), TABLE_BYTES)

    def _sweeps(self, columns: Columns, sums: Buffer, staged: StagedRows | None) -> list[Sweep]:
        code, tile, tiling, stage = columns.code, columns.tile, columns.tiling, self.operands.stage
        row, pitch = variable("row", tile.rows), tiling.channels + SUMS_PADDING
        cell = row * pitch + columns.column
        slices = [load(sums, cell + index * tiling.rows * pitch) for index in range(tiling.slices)]
        total = self.operands.finish(chain("add", slices), stage.axes[-1])
        finished: Stage = stage.rewritten(substituter({stage.accumulator: total}))
        tables = Tables(code)
        if not isinstance(tile, Patch):
            finished = staged.with_row_values(finished, row) if staged else finished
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


def _early(sweeps: list[Sweep]) -> list[Expr]:
    return [expr for sweep in sweeps if sweep.constants <= _EARLY_CONSTANTS for expr in sweep.expressions]


def _finish(code: NvidiaEmitter, sweeps: list[Sweep]) -> None:
    for sweep in sweeps:
        code.preload(sweep.expressions)
    for sweep in sweeps:
        code.barrier()
        sweep.emit()
