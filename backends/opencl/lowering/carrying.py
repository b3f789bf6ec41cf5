"""Gives new values to buffers that outlive a block: variables, and what a loop passes from turn to turn.

A new value that is the old one with a slice replaced is written in place. Any other is computed apart, and
copied once all that reads the old values has run.
"""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from armnn_cli.backends.opencl.ir.expr import TRUE, Buffer, Expr, apply, const, load, variable
from armnn_cli.backends.opencl.ir.stages import Map, Stage, Store
from armnn_cli.backends.opencl.lowering.assembly import Assembly
from armnn_cli.network import Layer

_FLAGS_PER_STAGE = 32


def carry(
    assembly: Assembly,
    values: Mapping[Buffer, Buffer],
    layers: Iterable[Layer],
    start: int,
    fixed: Container[Buffer] = (),
    guard: Expr = TRUE,
) -> None:
    """Give each buffer its new value, where `guard` holds.

    The stages from `start` on have read the old values. No buffer in `fixed` is made in place.
    """
    values = {old: assembly.home(new) for old, new in values.items() if assembly.home(new) is not old}
    readers = Counter(buffer for stage in assembly.stages[start:] for buffer in stage.reads())
    readers.update(values.values())
    chains = {old: _updates_between(assembly, old, new, readers, fixed) for old, new in values.items()}
    _update_in_place(assembly, {result for chain in chains.values() for result in chain}, start, guard)
    copied = {old: new for old, new in values.items() if not chains[old]}
    # One buffer's new value may be another's old one, which has to be saved before either changes.
    saved = {new: Buffer(new.size, new.dtype) for new in copied.values() if new in copied}
    assembly.copy({copy: new for new, copy in saved.items()})
    if copied:
        assembly.new_block()
        assembly.copy({old: saved.get(new, new) for old, new in copied.items()}, layers, guard)


def carry_unless_faulty(
    assembly: Assembly, values: Mapping[Buffer, Buffer], layers: Iterable[Layer], outputs: set[Buffer]
) -> None:
    """As `carry`, at the end of a program. A run that sets a fault's flag changes nothing."""
    if not assembly.faults:
        carry(assembly, values, layers, 0, outputs)
        return
    failed = _any_fault(assembly)
    # The checks go first. What they need, and what earlier blocks compute, cannot wait for their verdict.
    earlier, block = assembly.stages[: assembly.block_start], assembly.stages[assembly.block_start :]
    checks = _needed_for(failed, block)
    assembly.stages[assembly.block_start :] = sorted(block, key=lambda stage: stage not in checks)
    too_early = {buffer for stage in (*earlier, *checks) for buffer in stage.writes()}
    carry(assembly, values, layers, 0, outputs | too_early, apply("equal", load(failed, 0), 0))


def _updates_between(
    assembly: Assembly, old: Buffer, new: Buffer, readers: Mapping[Buffer, int], fixed: Container[Buffer]
) -> list[Buffer]:
    """The results of the updates that lead from one to the other, if nothing else needs what they replace."""
    results = []
    while new is not old:
        update = assembly.updates.get(new)
        if update is None or new in fixed or readers[update.target] > 1:
            return []
        if update.target in update.slice_only.reads():
            return []
        results.append(new)
        new = update.target
    return results


def _update_in_place(assembly: Assembly, results: set[Buffer], start: int, guard: Expr) -> None:
    for position, stage in enumerate(assembly.stages[start:], start):
        for result in results.intersection(stage.writes()):
            update = assembly.updates[result]
            result.base = update.target
            stores = tuple(store.only_if(guard) for store in update.slice_only.stores)
            assembly.stages[position] = replace(update.slice_only, stores=stores, layers=stage.layers)


def _any_fault(assembly: Assembly) -> Buffer:
    flags = list(assembly.faults)
    while len(flags) > 1:
        some, either = flags[:_FLAGS_PER_STAGE], Buffer(1, np.dtype(np.int32))
        value = load(some[0], 0)
        for flag in some[1:]:
            value |= load(flag, 0)
        assembly.append(Map(axes=(variable("axis0", 1),), stores=(Store(either, const(0), value),)))
        flags = [*flags[_FLAGS_PER_STAGE:], either]
    return flags[0]


def _needed_for(buffer: Buffer, stages: Sequence[Stage]) -> set[Stage]:
    wanted, needed = {buffer}, set()
    for stage in reversed(stages):
        if not wanted.isdisjoint(stage.writes()):
            needed.add(stage)
            wanted.update(stage.reads())
    return needed
