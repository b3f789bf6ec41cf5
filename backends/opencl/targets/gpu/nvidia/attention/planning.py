"""Chooses how each attention of a block runs, with the stages that go before and after it."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from armnn_cli.backends.opencl.ir.attention import NEGLIGIBLE, Attention
from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, reduce, select, substitute, variable
from armnn_cli.backends.opencl.ir.indexing import flatten
from armnn_cli.backends.opencl.ir.stages import Map, Stage, Store
from armnn_cli.backends.opencl.ir.structure import structure
from armnn_cli.backends.opencl.targets.gpu.machine import Machine
from armnn_cli.backends.opencl.targets.gpu.nvidia.attention.blocking import Blocking, blockings
from armnn_cli.backends.opencl.targets.gpu.nvidia.attention.step import FlashAttention, Splits

_FEWEST_KEYS_SKIPPED_AMONG = 384
"""With fewer, reading the mask for the keys that count would take longer than they all do."""
_LIVE_SHARES = (1, 0.25, 0.125)
"""A cache is seldom full, and a blocking has to do well whatever share of it counts."""


class AttentionPlanner:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._live_keys: dict[Hashable, Buffer] = {}
        self._blockings: dict[Hashable, Blocking | None] = {}

    def entries(self, stage: Attention) -> list[Stage | FlashAttention]:
        skips = stage.key.extent >= _FEWEST_KEYS_SKIPPED_AMONG and None not in (stage.ceiling, stage.floor)
        alike = structure([*stage.axes, stage.key, *stage.expressions], lambda buffer: buffer.dtype)
        if alike not in self._blockings:
            self._blockings[alike] = best_blocking(stage, self._machine, _LIVE_SHARES if skips else (1,))
        blocking = self._blockings[alike]
        if blocking is None:
            return list(stage.unfused())
        blocking = replace(blocking, stage=stage)
        before, live_keys = self._find_live_keys(stage) if skips else ([], None)
        splits = Splits(blocking) if blocking.splits > 1 else None
        after = [splits.merging_stage()] if splits else []
        return [*before, FlashAttention(blocking, live_keys, splits), *after]

    def _find_live_keys(self, stage: Attention) -> tuple[list[Stage], tuple[Buffer, Expr]]:
        """For each row, the first and the last key whose weight the masks do not make exactly zero.

        Attentions with the same masks share the stage that finds them.
        """
        ceiling, floor, keys = stage.ceiling, stage.floor, stage.key.extent
        assert ceiling is not None and floor is not None
        axes = [axis for axis in stage.axes[:2] if axis in ceiling.free | floor.free]
        shape = [axis.extent for axis in axes]
        index, masks = 2 * flatten(axes, shape), structure([*stage.axes[:2], stage.key, ceiling, floor])
        if masks in self._live_keys:
            return [], (self._live_keys[masks], index)
        buffer = self._live_keys[masks] = Buffer(2 * int(np.prod(shape)), np.dtype(np.int32))
        other, end = variable("other", keys), variable("end", 2)
        is_dead = ceiling - reduce("max", substitute(floor, {stage.key: other}), other) < NEGLIGIBLE
        first = reduce("min", select(is_dead, keys - 1, stage.key), stage.key)
        last = reduce("max", select(is_dead, 0, stage.key), stage.key)
        store = Store(buffer, index + end, select(end < 1, first, last))
        return [Map(axes=(*axes, end), stores=(store,), layers=stage.layers)], (buffer, index)


def best_blocking(stage: Attention, machine: Machine, shares: tuple[float, ...]) -> Blocking | None:
    def estimate(blocking: Blocking) -> float:
        times = [blocking.nanoseconds(machine, int(share * stage.key.extent)) for share in shares]
        return float(np.log(times).sum())

    return min(blockings(stage, machine), key=estimate, default=None)
