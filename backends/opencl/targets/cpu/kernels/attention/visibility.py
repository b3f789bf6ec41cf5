"""The range of keys that a mask leaves to each row, found once for all layers that share the mask."""

import math
from dataclasses import dataclass

import numpy as np

from armnn_cli.backends.opencl.ir.attention import NEGLIGIBLE, Attention
from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, load, reduce, select
from armnn_cli.backends.opencl.ir.indexing import flatten
from armnn_cli.backends.opencl.ir.stages import Map, Store
from armnn_cli.backends.opencl.ir.structure import structure

HIDDEN = -1000.0
"""A key counts as hidden if its mask keeps its score at or below this."""
OUTWEIGHS_HIDDEN = HIDDEN - NEGLIGIBLE
"""Once a row has a score above this, its hidden keys have a weight of exactly zero."""
_FEWEST_KEYS = 48


@dataclass(frozen=True)
class Visible:
    """All keys before `first`, and from `stop` on, are hidden. Both are in terms of batch and row."""

    first: Expr
    stop: Expr


class Masks:
    def __init__(self) -> None:
        self._ranges: dict[object, Buffer] = {}

    def visible(self, stage: Attention) -> tuple[list[Map], Visible | None]:
        """The range, and the stage that finds it unless an earlier one did."""
        ceiling, key = stage.ceiling, stage.key
        if ceiling is None or key.extent < _FEWEST_KEYS:
            return [], None
        axes = tuple(axis for axis in stage.axes[:2] if axis in ceiling.free)
        shape = [axis.extent for axis in axes]
        index, stages = flatten(axes, shape) * 2, []
        mask = structure([*axes, key, ceiling])
        if mask not in self._ranges:
            ranges = self._ranges[mask] = Buffer(2 * math.prod(shape), np.dtype(np.int32))
            first = reduce("min", select(ceiling <= HIDDEN, key.extent, key), key)
            stop = reduce("max", select(ceiling <= HIDDEN, 0, key + 1), key)
            stores = Store(ranges, index, first), Store(ranges, index + 1, stop)
            stages.append(Map(axes=axes, stores=stores, layers=stage.layers))
        return stages, Visible(*(load(self._ranges[mask], index + end) for end in (0, 1)))
