"""Cuts attention into pieces: a batch, a panel of its rows and, where those are few, a part of its keys."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from armnn_cli.backends.opencl.codegen.linker import Step
from armnn_cli.backends.opencl.codegen.reuse import StepReuse
from armnn_cli.backends.opencl.ir.attention import Attention
from armnn_cli.backends.opencl.ir.expr import (
    Buffer,
    Expr,
    apply,
    clamp,
    const,
    lanes,
    load,
    reduce,
    select,
    substitute,
    substituter,
    variable,
)
from armnn_cli.backends.opencl.ir.indexing import flatten, unflatten
from armnn_cli.backends.opencl.ir.stages import Map, Stage, Store
from armnn_cli.backends.opencl.targets.cpu.isa.micro_kernel import FLOAT
from armnn_cli.backends.opencl.targets.cpu.kernels.attention import few_rows
from armnn_cli.backends.opencl.targets.cpu.kernels.attention.many_rows import ManyRows, Strip
from armnn_cli.backends.opencl.targets.cpu.kernels.attention.masks import (
    OUTWEIGHS_HIDDEN,
    Masks,
    Prepared,
    range_index,
)
from armnn_cli.backends.opencl.targets.cpu.kernels.attention.panel import Panel, Rows, pinned
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter
from armnn_cli.backends.opencl.targets.cpu.kernels.loops import (
    blocks,
    ceil_div,
    counting,
    share,
    vector_width,
)
from armnn_cli.backends.opencl.targets.cpu.kernels.maps import map_step
from armnn_cli.backends.opencl.targets.cpu.processor import MIN_TILE_CYCLES, Processor

_MOST_VECTORS = 4
_MOST_ROWS, _MOST_MASKED_ROWS = 256, 64
"""In a panel. Under a causal mask, all its rows take the keys that its last one sees."""
_MOST_CHANNELS = 1024
_MOST_PARTS = 16
_FEWEST_KEYS_IN_A_PART = 32
_BYTES_PER_CYCLE = 16


def unfused_if_too_wide(stage: Stage) -> list[Stage]:
    """A block of such heads, as in attention among an image's channels, would not stay in the cache."""
    if isinstance(stage, Attention) and stage.depth.extent + stage.shape[2] > _MOST_CHANNELS:
        return stage.unfused(along_columns=True)
    return [stage]


def attention_steps(stage: Attention, processor: Processor, masks: Masks, reuse: StepReuse) -> list[Step]:
    cut = min(_cuts(stage, processor), key=lambda cut: cut.time(stage, processor))
    steps, prepared = masks.prepare(stage, cut.strip.rows if cut.strip else 0)
    parts = _Parts.of(stage, cut.parts) if cut.parts > 1 else None
    extras = [prepared.ranges, *prepared.transposed.values(), *(parts.buffers if parts else [])]
    steps.append(
        reuse.step(stage, partial(_step, stage, processor, cut, prepared, parts), list(filter(None, extras)))
    )
    if parts:
        joined = parts.joined(stage)
        steps.append(reuse.step(joined, partial(map_step, joined, processor)))
    return steps


@dataclass(frozen=True)
class _Cut:
    strip: Strip | None
    """None for the kernel of few rows."""
    rows: int
    """In a panel."""
    parts: int

    def grid(self, stage: Attention) -> tuple[int, int, int]:
        return stage.shape[0], ceil_div(stage.shape[1], self.rows), self.parts

    def cycles(self, stage: Attention, processor: Processor) -> float:
        """Of all pieces, if no key is hidden."""
        batches, panels, _ = self.grid(stage)
        if self.strip:
            per_key = self.strip.cycles_per_key(stage) * ceil_div(stage.shape[1], self.strip.rows)
        else:
            per_key = few_rows.cycles_per_key(stage, processor)
        reading = panels * 4 * (stage.depth.extent + stage.shape[2]) / _BYTES_PER_CYCLE
        return batches * stage.key.extent * (per_key + reading)

    def time(self, stage: Attention, processor: Processor) -> float:
        pieces = math.prod(self.grid(stage))
        # The last panel may be short, so the others take more than an even share.
        unevenness = (self.grid(stage)[1] * self.rows / stage.shape[1] + 3) / 4
        longest = self.cycles(stage, processor) / pieces * unevenness
        joining = MIN_TILE_CYCLES + math.prod(stage.shape) * self.parts if self.parts > 1 else 0
        return (ceil_div(pieces, processor.workers) + 1 / 8) * longest + joining


def _cuts(stage: Attention, processor: Processor) -> Iterator[_Cut]:
    rows, keys = stage.shape[1], stage.key.extent
    most_parts = max(min(processor.workers, _MOST_PARTS, keys // _FEWEST_KEYS_IN_A_PART, 2**30 // keys), 1)
    most_rows = (
        _MOST_ROWS if stage.ceiling is None or stage.axes[1] not in stage.ceiling.free else _MOST_MASKED_ROWS
    )
    if rows <= few_rows.MOST_ROWS:
        yield from (_Cut(None, rows, parts) for parts in range(1, most_parts + 1))
    strips = [Strip(processor, vectors) for vectors in range(1, _MOST_VECTORS + 1)]
    strip = min(strips, key=lambda strip: strip.cycles_per_key(stage) * ceil_div(rows, strip.rows))
    yield from (
        _Cut(strip, size, 1) for size in range(strip.rows, min(most_rows + 1, rows + strip.rows), strip.rows)
    )
    if rows <= strip.rows:
        yield from (_Cut(strip, strip.rows, parts) for parts in range(2, most_parts + 1))


@dataclass(frozen=True)
class _Parts:
    """What each part of the keys leaves for a row, as in `Panel`."""

    count: int
    greatest: Buffer
    total: Buffer
    sums: Buffer

    @classmethod
    def of(cls, stage: Attention, count: int) -> "_Parts":
        rows = count * stage.shape[0] * stage.shape[1]
        return cls(count, Buffer(rows, FLOAT), Buffer(rows, FLOAT), Buffer(rows * stage.shape[2], FLOAT))

    @property
    def buffers(self) -> list[Buffer]:
        return [self.greatest, self.total, self.sums]

    def row_index(self, stage: Attention, part: Expr) -> Expr:
        batch, row, _ = stage.axes
        return flatten((batch, part, row), (batch.extent, self.count, row.extent))

    def joined(self, stage: Attention) -> Map:
        column = stage.axes[2]
        indices = [self.row_index(stage, const(part)) for part in range(self.count)]
        greatest = load(self.greatest, indices[0])
        for index in indices[1:]:
            greatest = apply("max", greatest, load(self.greatest, index))
        total, sums = const(0.0), const(0.0)
        for index in indices:
            factor = apply("exp", load(self.greatest, index) - greatest)
            total = load(self.total, index) * factor + total
            sums = load(self.sums, index * column.extent + column) * factor + sums
        joined = Map(axes=stage.axes, stores=stage.stores, layers=stage.layers)
        return joined.rewritten(substituter({stage.accumulator: sums * (1.0 / total)}))


def _step(stage: Attention, processor: Processor, cut: _Cut, masks: Prepared, parts: _Parts | None) -> Step:
    code, grid, cycles = CpuEmitter(processor), cut.grid(stage), cut.cycles(stage, processor)
    pieces = math.prod(grid)
    is_long = processor.workers > 1 and cycles / pieces > 2 * MIN_TILE_CYCLES
    tiles = pieces if is_long else processor.tile_count(cycles, pieces)
    with counting(code, pieces, share(code.let("tile", tiles), tiles, pieces)) as piece:
        batch, number, part = unflatten(piece, grid)
        code.bind(stage.axes[0], code.value(batch))
        top = code.let(code.value(number * cut.rows), stage.shape[1]) if grid[1] > 1 else const(0)
        rows = Rows(top, apply("min", stage.shape[1] - top, cut.rows), cut.rows)
        panel = (
            ManyRows(code, stage, rows, cut.strip, masks.transposed)
            if cut.strip
            else few_rows.FewRows(code, stage, rows)
        )
        _absorb_keys(panel, masks.ranges, part, cut.parts)
        panel.close()
        _store(panel, parts, part)
    return Step(code, tiles, stage.layers, "attention")


def _absorb_keys(panel: Panel, ranges: Buffer | None, part: Expr, parts: int) -> None:
    """The visible keys, and then those before and after them if some row has found nothing better."""
    code, units = panel.code, ceil_div(panel.stage.key.extent, panel.unit)
    if ranges is None:
        _absorb_range(panel, *share(part, parts, units))
        return
    row = variable("row", panel.rows.most)
    index = substitute(range_index(panel.stage), {panel.stage.axes[1]: panel.row_at(row)})
    stop = pinned(code, (reduce("max", load(ranges, index + 1), row) + (panel.unit - 1)) // panel.unit)
    first = pinned(code, apply("min", reduce("min", load(ranges, index), row) // panel.unit, stop))
    # A part with no visible key would have to take hidden ones.
    busy = clamp((stop - first) // ceil_div(_FEWEST_KEYS_IN_A_PART, panel.unit), 1, parts) if parts > 1 else 1
    with counting(code, 3) as turn:
        start = select(turn < 1, first, select(turn < 2, 0, stop))
        length = select(turn < 1, stop, select(turn < 2, first, units)) - start
        ends = [start + length * apply("min", part + edge, busy) / busy for edge in (0, 1)]
        _absorb_range(panel, *ends)
        least = reduce("min", load(panel.greatest, apply("min", row, panel.rows.count - 1)), row)
        code.line(f"if ({code.value((turn < 1) & (least > OUTWEIGHS_HIDDEN))}) break;")


def _absorb_range(panel: Panel, start: Expr, stop: Expr) -> None:
    code, first = panel.code, variable("first", ceil_div(panel.stage.key.extent, panel.unit))
    with code.loop(first, code.value(start), code.value(stop), panel.block):
        panel.absorb(first, apply("min", first + panel.block, stop))


def _store(panel: Panel, parts: _Parts | None, part: Expr) -> None:
    code, stage = panel.code, panel.stage
    width = vector_width(panel.columns)
    with counting(code, panel.rows.most, (0, panel.rows.count)) as row, code.block():
        code.bind(stage.axes[1], code.value(panel.rows.top + row))
        total, stores = load(panel.total, row), stage.stores
        if parts:
            index = parts.row_index(stage, part)
            code.store(Store(parts.greatest, index, load(panel.greatest, row)))
            code.store(Store(parts.total, index, total))
            stores = (Store(parts.sums, index * panel.columns + stage.axes[2], stage.accumulator),)
        scale = const(1.0) if parts else pinned(code, 1.0 / total)
        with blocks(code, panel.columns, width) as start:
            column = start + lanes(width)
            result = panel.weighted_values(row, column) * scale
            for store in stores:
                code.store(store.rewritten(substituter({stage.axes[2]: column, stage.accumulator: result})))
