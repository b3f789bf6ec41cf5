"""How all threads of a group finish a tile's sums: the epilogue of a contraction, or the window after it."""

from collections.abc import Callable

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
from armnn_cli.backends.opencl.ir.stages import Stage
from armnn_cli.backends.opencl.targets.gpu.common.emitter import GpuEmitter
from armnn_cli.backends.opencl.targets.gpu.machine import ceil_divide
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.tiles import Place, Tile
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.tiling import TABLE_BYTES, Tiling
from armnn_cli.backends.opencl.targets.gpu.nvidia.warp_groups.tiling import GroupTiling


class Columns:
    """Each thread keeps to the same few channels of the tile, so their constants are loaded once."""

    def __init__(self, code: GpuEmitter, tile: Tile, tiling: Tiling | GroupTiling) -> None:
        self.code, self.tile, self.tiling = code, tile, tiling
        width, lane = tiling.width, lanes(tiling.width)
        across, vectors = tiling.channels // width, tile.stage.shape[-1] // width
        self.rows_a_pass = code.machine.group_size // across
        self.first_row, mine = code.named(code.thread // across), code.named(code.thread % across)
        self.column = mine * width + lane
        vector = tile.first_channel // width + mine
        self.exists = vector < vectors
        self.channel = code.named(apply("min", vector, vectors - 1)) * width + lane


class Sweep:
    """The threads go over the rows of a tile, in passes, and do a stage's stores."""

    def __init__(self, columns: Columns, stage: Stage, row: Expr, place: Callable[[Expr], Place]) -> None:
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


class Tables:
    """Copies small look-up tables to local memory: a miss in the middle of the epilogue would stall it."""

    def __init__(self, code: GpuEmitter, room: int = TABLE_BYTES) -> None:
        """They get the first `room` bytes of local memory."""
        self._code, self._room, self._used = code, room, 0
        self._copies: dict[Buffer, Buffer] = {}

    def localised(self, stage: Stage) -> Stage:
        return stage.rewritten(rewriter(self._rule))

    def _rule(self, node: Expr) -> Expr:
        if node.op != "load" or node.value.data is None or all(n.op != "load" for n in walk(node.args)):
            return node
        table, code = node.value, self._code
        size = ceil_divide(table.nbytes, 16) * 16
        if table not in self._copies and self._used + size <= self._room:
            copy = self._copies[table] = code.local_buffer(table.size, table.dtype, self._used)
            self._used += size
            thread = code.value(code.thread)
            vector = f"((global const uint4*){code.pointer(table)})[{thread}]"
            code.line(
                f"if ({thread} < {size // 16}) ((local uint4*){code.pointer(copy)})[{thread}] = {vector};"
            )
        return load(self._copies.get(table, table), *node.args)
