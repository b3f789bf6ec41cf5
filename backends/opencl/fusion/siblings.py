"""Makes one wider convolution of several over the same source, such as a transformer's Q, K and V."""

from dataclasses import replace

import numpy as np

from armnn_cli.backends.opencl.fusion.merging import MOST_STORES, with_layers
from armnn_cli.backends.opencl.ir.expr import Buffer, substituter
from armnn_cli.backends.opencl.ir.indexing import coordinates, within
from armnn_cli.backends.opencl.ir.stages import Convolution, Stage, Window

_ALIGNMENT = 16
"""Of each sibling's channels, so that no vector spans two of them."""
_MOST_NODES = 24
"""Every sibling's epilogue is computed for all channels, so it has to be next to nothing."""
_MOST_WEIGHTS = 2**20
"""Larger convolutions gain nothing from a step saved, and would be copied for it."""


def merge_siblings(stages: list[Stage], outputs: set[Buffer]) -> list[Stage]:
    # A target can run a convolution and the depthwise one after it as one step, which gains more.
    windowed = {stage.source for stage in stages if isinstance(stage, Window)}
    families: dict[object, list[Convolution]] = {}
    for stage in stages:
        if isinstance(stage, Convolution) and _is_plain(stage) and windowed.isdisjoint(stage.writes()):
            key = (
                stage.source,
                stage.vertical,
                stage.horizontal,
                stage.weights.shape[1:],
                stage.weights.dtype,
            )
            families.setdefault(key, []).append(stage)
    replaced: dict[Stage, Stage | None] = {}
    for family in families.values():
        if len(family) > 1 and sum(len(stage.stores) for stage in family) <= MOST_STORES:
            replaced |= dict.fromkeys(family) | {family[0]: _merged(family)}
    return [merged for stage in stages if (merged := replaced.get(stage, stage))]


def _is_plain(stage: Convolution) -> bool:
    """It then waits for nothing but its source, and can run as early as its eldest sibling."""
    is_light = not stage.loads and len(stage.nodes) <= _MOST_NODES and stage.weights.size <= _MOST_WEIGHTS
    is_float = stage.weights.dtype.kind == "f"
    return is_light and is_float and stage.groups == 1 and stage.shape[1] % _ALIGNMENT == 0


def _merged(family: list[Convolution]) -> Convolution:
    eldest = family[0]
    pixel, channel = coordinates((eldest.shape[0], sum(stage.shape[1] for stage in family)))
    stores, start = [], 0
    for stage in family:
        own = channel - start
        moved = substituter({stage.axes[0]: pixel, stage.axes[1]: own, stage.accumulator: eldest.accumulator})
        for store in stage.rewritten(moved).stores:
            stores.append(replace(store, guard=store.guard & within(own, stage.shape[1])))
        start += stage.shape[1]
    merged = replace(
        eldest,
        axes=(pixel, channel),
        stores=tuple(stores),
        weights=np.concatenate([stage.weights for stage in family]),
        bias=np.concatenate([stage.bias for stage in family]),
    )
    return with_layers(merged, *[stage.layers for stage in family])
