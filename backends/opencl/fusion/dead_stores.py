"""Drops what nothing reads."""

from dataclasses import replace

from armnn_cli.backends.opencl.fusion.merging import with_layers
from armnn_cli.backends.opencl.ir.expr import Buffer
from armnn_cli.backends.opencl.ir.stages import Stage


def remove_dead_stores(stages: list[Stage], outputs: set[Buffer]) -> list[Stage]:
    """The layers of a stage that goes are charged to the next one, which has usually taken over its work."""
    needed = set(outputs)
    kept: list[Stage] = []
    for stage in reversed(stages):
        stores = tuple(store for store in stage.stores if store.buffer in needed)
        if not stores and kept:
            kept[-1] = with_layers(kept[-1], stage.layers, kept[-1].layers)
            continue
        # A last stage stays in any case, so that its layers have a stage.
        kept.append(replace(stage, stores=stores) if 0 < len(stores) < len(stage.stores) else stage)
        needed.update(kept[-1].reads())
    return kept[::-1]
