"""What is worked out from a mask ahead of attention, once for all the layers that share the mask."""

import math
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from armnn_cli.backends.opencl.codegen.linker import Step
from armnn_cli.backends.opencl.ir.attention import NEGLIGIBLE, Attention
from armnn_cli.backends.opencl.ir.expr import (
    Buffer,
    Expr,
    apply,
    reduce,
    select,
    substitute,
    variable,
    walk,
)
from armnn_cli.backends.opencl.ir.indexing import flatten
from armnn_cli.backends.opencl.ir.stages import Map, Store
from armnn_cli.backends.opencl.ir.structure import structure
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter
from armnn_cli.backends.opencl.targets.cpu.kernels.loops import blocks, ceil_div, counting, share
from armnn_cli.backends.opencl.targets.cpu.kernels.maps import map_step
from armnn_cli.backends.opencl.targets.cpu.kernels.transposes import store_transposed
from armnn_cli.backends.opencl.targets.cpu.processor import Processor

HIDDEN = -1000.0
"""A key counts as hidden if its mask keeps its score at or below this."""
OUTWEIGHS_HIDDEN = HIDDEN - NEGLIGIBLE
"""Once a row has a score above this, its hidden keys have a weight of exactly zero."""
_FEWEST_KEYS = 48
_KEYS_AT_ONCE = 128
_MOST_TRANSPOSED = 1 << 23
"""Of a larger mask, most is likely never read."""
_TYPES = {"int": np.dtype(np.int32), "float": np.dtype(np.float32)}


def matrices(score: Expr, stage: Attention, key: Expr) -> dict[Expr, np.dtype]:
    """The loads of a score that differ by row and by key, each with a type that holds its values."""
    loads = [node for node in walk([score]) if node.op == "load" and stage.product not in node.free]
    return {
        node: _TYPES[node.type] for node in loads if node.type in _TYPES and {stage.axes[1], key} <= node.free
    }


@dataclass(frozen=True)
class Prepared:
    ranges: Buffer | None
    """For each row, the first key that is not hidden and the one after the last. See `range_index`."""
    transposed: dict[Expr, Buffer]
    """For some of the `matrices`: their values as [strip, key, row of the strip]."""


def range_index(stage: Attention) -> Expr:
    axes = _masks_axes(stage)
    return flatten(axes, [axis.extent for axis in axes]) * 2


def _masks_axes(stage: Attention) -> tuple[Expr, ...]:
    return tuple(axis for axis in stage.axes[:2] if stage.ceiling and axis in stage.ceiling.free)


class Masks:
    def __init__(self, processor: Processor) -> None:
        self._processor = processor
        self._made: dict[Hashable, Buffer] = {}

    def prepare(self, stage: Attention, strip_rows: int) -> tuple[list[Step], Prepared]:
        """With the steps that it takes, if earlier ones have not done it. `strip_rows` is 0 for no strips."""
        steps: list[Step] = []
        (batch, row, _), key, ceiling = stage.axes, stage.key, stage.ceiling
        ranges, transposed = None, {}
        if ceiling is not None and key.extent >= _FEWEST_KEYS:
            name = structure([*_masks_axes(stage), key, ceiling])
            ranges = self._made[name] = self._made.get(name) or self._find_ranges(stage, ceiling, steps)
        if (
            strip_rows
            and batch.extent > 1
            and key.extent >= _FEWEST_KEYS
            and row.extent * key.extent <= _MOST_TRANSPOSED
        ):
            for node, dtype in matrices(stage.score, stage, key).items():
                if batch not in node.free:
                    name = structure([row, key, node]), strip_rows
                    copy = self._made.get(name) or self._transpose(stage, node, dtype, strip_rows, steps)
                    transposed[node] = self._made[name] = copy
        return steps, Prepared(ranges, transposed)

    def _find_ranges(self, stage: Attention, ceiling: Expr, steps: list[Step]) -> Buffer:
        key, axes, index = stage.key, _masks_axes(stage), range_index(stage)
        ranges = Buffer(2 * math.prod(axis.extent for axis in axes), _TYPES["int"])
        first = reduce("min", select(ceiling <= HIDDEN, key.extent, key), key)
        stop = reduce("max", select(ceiling <= HIDDEN, 0, key + 1), key)
        stores = Store(ranges, index, first), Store(ranges, index + 1, stop)
        steps.append(map_step(Map(axes=axes, stores=stores, layers=stage.layers), self._processor))
        return ranges

    def _transpose(
        self, stage: Attention, node: Expr, dtype: np.dtype, size: int, steps: list[Step]
    ) -> Buffer:
        code, keys, width = CpuEmitter(self._processor), stage.key.extent, self._processor.lanes
        row, key = variable("row", size), variable("key", min(keys // width * width, _KEYS_AT_ONCE))
        strips = ceil_div(stage.shape[1], size)
        copy = Buffer(strips * keys * size, dtype)
        tiles = self._processor.tile_count(copy.size / 2, strips)
        with (
            counting(code, strips, share(code.let("tile", tiles), tiles, strips)) as strip,
            blocks(code, keys, key.extent) as first,
        ):
            place = {
                stage.axes[1]: apply("min", strip * size + row, stage.axes[1].high),
                stage.key: first + key,
            }
            store_transposed(
                code, substitute(node, place), row, key, (copy, (strip * keys + first) * size, size)
            )
        steps.append(Step(code, tiles, stage.layers, "transpose"))
        return copy
