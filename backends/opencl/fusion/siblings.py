"""Makes one wider product of several over the same source, such as a transformer's Q, K and V.

Each sibling keeps its own stores, guarded by its range of channels.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from armnn_cli.backends.opencl.fusion.merging import MOST_STORES, with_layers
from armnn_cli.backends.opencl.ir.expr import Buffer, bounded, guarded_substituter, variable
from armnn_cli.backends.opencl.ir.indexing import coordinates, within
from armnn_cli.backends.opencl.ir.stages import Convolution, Stage, Window
from armnn_cli.network.lazy_arrays import stacked
from armnn_cli.network.quantization.matrices import BlockScales

_ALIGNMENT = 16
"""Of each sibling's channels, so that no vector spans two of them."""
_MOST_NODES = 24
"""A GPU computes every sibling's epilogue for all channels, so it has to be next to nothing."""
_MOST_MATRIX_NODES = 64
_MOST_WEIGHTS = 2**20
"""Larger convolutions gain nothing from a step saved."""


def merge_matrices(stages: list[Stage], outputs: set[Buffer]) -> list[Stage]:
    """The number of rows has no say, so that a prompt and a token use the same packed weights."""
    return _merge(stages, lambda stage: is_matrix(stage) and len(stage.nodes) <= _MOST_MATRIX_NODES)


def is_matrix(stage: Convolution) -> bool:
    """Whether it is a fully connected layer."""
    return stage.vertical.input == stage.horizontal.input == 1


def merge_convolutions(stages: list[Stage], outputs: set[Buffer]) -> list[Stage]:
    def is_light(stage: Convolution) -> bool:
        is_small = len(stage.nodes) <= _MOST_NODES and stage.weights.size <= _MOST_WEIGHTS
        return is_small and stage.weights.dtype.kind == "f" and not stage.loads

    return _merge(stages, is_light)


def _merge(stages: list[Stage], is_eligible: Callable[[Convolution], bool]) -> list[Stage]:
    # A target can run a convolution and the depthwise one after it as one step, which gains more.
    windowed = {stage.source for stage in stages if isinstance(stage, Window)}
    ready = {buffer: time for time, stage in enumerate(stages) for buffer in stage.writes()}
    families: dict[int, list[Convolution]] = {}
    """By the time of the eldest, at which all of them will run."""
    latest: dict[object, int] = {}
    for time, stage in enumerate(stages):
        if not isinstance(stage, Convolution) or stage.groups > 1 or stage.shape[1] % _ALIGNMENT:
            continue
        if is_eligible(stage) and windowed.isdisjoint(stage.writes()):
            eldest = latest.setdefault(_kinship(stage), time)
            stores = sum(len(member.stores) for member in [*families.get(eldest, []), stage])
            if stores > MOST_STORES or any(ready.get(buffer, -1) >= eldest for buffer in stage.reads()):
                eldest = latest[_kinship(stage)] = time
            families.setdefault(eldest, []).append(stage)
    replaced: dict[Stage, Stage | None] = {}
    for family in families.values():
        if len(family) > 1:
            replaced |= dict.fromkeys(family) | {family[0]: _merged(family)}
    return [merged for stage in stages if (merged := replaced.get(stage, stage))]


def _kinship(stage: Convolution) -> object:
    """All that siblings must have in common."""
    scales = stage.block_scales
    return (
        (stage.source, stage.vertical, stage.horizontal, stage.input_zero_point, stage.accumulator.type),
        (stage.weights.shape[1:], stage.weights.dtype, stage.weight_bits, stage.weight_zero_point),
        scales and (scales.blocks, scales.scales.dtype, scales.zero_points is None),
    )


def _merged(family: list[Convolution]) -> Convolution:
    eldest, totals = family[0], [stage.accumulator for stage in family]
    pixel, channel = coordinates((eldest.shape[0], sum(stage.shape[1] for stage in family)))
    if eldest.accumulator.type == "int":
        total = bounded("total", min(each.low for each in totals), max(each.high for each in totals))
    else:
        total = variable("total", type=eldest.accumulator.type)
    stores, start = [], 0
    for stage in family:
        own = channel - start
        inside = within(own, stage.shape[1])
        move = guarded_substituter(
            {stage.axes[0]: pixel, stage.axes[1]: own, stage.accumulator: total}, inside
        )
        stores += [store.rewritten(move).only_if(inside) for store in stage.stores]
        start += stage.shape[1]
    merged = replace(
        eldest,
        axes=(pixel, channel),
        accumulator=total,
        stores=tuple(stores),
        weights=stacked([stage.weights for stage in family]),
        bias=np.concatenate([stage.bias for stage in family]),
        block_scales=_stacked_scales([stage.block_scales for stage in family if stage.block_scales]),
    )
    return with_layers(merged, *[stage.layers for stage in family])


def _stacked_scales(parts: Sequence[BlockScales]) -> BlockScales | None:
    if not parts:
        return None
    zero_points = [part.zero_points for part in parts if part.zero_points is not None]
    scales = np.concatenate([part.scales for part in parts])
    return BlockScales(scales, np.concatenate(zero_points) if zero_points else None)
