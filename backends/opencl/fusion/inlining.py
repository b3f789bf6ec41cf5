"""Replaces the loads of a Map's results by its expressions, where that is no more work than storing them.

That takes care of slices, padding and casts, and gathers a layer normalization into one Map.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial

from armnn_cli.backends.opencl.fusion.merging import (
    is_small,
    keeps_its_value,
    with_layers,
)
from armnn_cli.backends.opencl.fusion.work import ROW_WORK, STEP_WORK, work
from armnn_cli.backends.opencl.ir.axes import with_plain_axes
from armnn_cli.backends.opencl.ir.expr import TRUE, Buffer, Expr, guarded_substituter, load, rewriter, select
from armnn_cli.backends.opencl.ir.indexing import inverse
from armnn_cli.backends.opencl.ir.stages import Map, Sliding, Stage, Store

MOST_CONSUMERS = 8

Element = Callable[[Expr, Expr], Expr]
"""From the index and the guard of a load to the value that it would give."""


def inline_into_consumers(stages: list[Stage], outputs: set[Buffer]) -> list[Stage]:
    """From the last stage to the first, so that each consumer has already taken its final form."""
    whole = wholly_written(stages) - outputs
    kept: dict[int, Stage] = {}
    readers: dict[Buffer, set[int]] = {}
    work_of = lru_cache(maxsize=2 * MOST_CONSUMERS)(work)
    for time in reversed(range(len(stages))):
        stage, changed = stages[time], None
        if isinstance(stage, Map) and whole.issuperset(stage.writes()):
            times = {reader for buffer in stage.writes() for reader in readers.get(buffer, ())}
            consumers = {reader: kept[reader] for reader in sorted(times)}
            changed = _inlined(stage, consumers, work_of) or _stored_by_first(stage, consumers)
        for changed_time, changed_stage in (changed or {time: stage}).items():
            kept[changed_time] = changed_stage
            for buffer in changed_stage.reads():
                readers.setdefault(buffer, set()).add(changed_time)
    return [kept[time] for time in sorted(kept)]


def wholly_written(stages: list[Stage]) -> set[Buffer]:
    """The buffers that one store fills, and that only expressions read."""
    stores = Counter(store.buffer for stage in stages for store in stage.stores)
    sources = {stage.source for stage in stages if isinstance(stage, Sliding)}
    return {buffer for buffer, count in stores.items() if count == 1} - sources


def _inlined(
    producer: Map, consumers: dict[int, Stage], work_of: Callable[[Stage], float] = work
) -> dict[int, Stage] | None:
    elements = elements_of(producer)
    if elements is None or len(consumers) > MOST_CONSUMERS:
        return None
    changed: dict[int, Stage] = {}
    for time, consumer in consumers.items():
        stage = with_layers(consumer, producer.layers, consumer.layers).rewritten(load_replacer(elements))
        if not is_small(stage) or (producer.reduces and not _has_room_for_reductions(stage)):
            return None
        changed[time] = with_plain_axes(stage) if isinstance(stage, Map) else stage
    before = STEP_WORK + work_of(producer) + sum(map(work_of, consumers.values()))
    if all(stage.reduces for stage in consumers.values()):
        before += ROW_WORK * math.prod(producer.shape)
    return changed if sum(map(work_of, changed.values())) <= before else None


def _stored_by_first(producer: Map, consumers: dict[int, Stage]) -> dict[int, Stage] | None:
    """Moves the producer into its first reader, which stores the results for the other readers.

    That suits a result for each row, such as its scale, and a reader that passes over whole rows.
    """
    if len(consumers) < 2:
        return None
    (time, first), *others = consumers.items()
    if not isinstance(first, Map) or not (producer.reduces or first.reduces):
        return None
    (*rows, column), size = first.axes, math.prod(producer.shape)
    indices = [node.args[0] for node in first.loads if node.value in producer.writes()]
    places = [(index, TRUE) for index in indices if first.reduces and inverse(index, first.axes, size)]
    places += [(index, column < 1) for index in indices if producer.reduces and inverse(index, rows, size)]
    if not places:
        return None
    (index, guard), needed = places[0], {buffer for _, stage in others for buffer in stage.reads()}
    stores = [Store(each, index, load(each, index), guard) for each in producer.writes() if each in needed]
    return _inlined(producer, {time: replace(first, stores=(*first.stores, *stores))})


def elements_of(producer: Map) -> dict[Buffer, Element] | None:
    """For each buffer that the stage fills, what a load of it would give. None unless it fills them all."""
    elements: dict[Buffer, Element] = {}
    for store in producer.stores:
        solve = inverse(store.index, producer.axes, store.buffer.size)
        if solve is None or store.guard is not TRUE or not keeps_its_value(store):
            return None
        elements[store.buffer] = partial(_element, store.value, solve)
    return elements


def load_replacer(elements: dict[Buffer, Element]) -> Callable[[Expr], Expr]:
    def replaced(node: Expr) -> Expr:
        is_inlined = node.op == "load" and node.value in elements
        return elements[node.value](*node.args) if is_inlined else node

    return rewriter(replaced)


def _element(value: Expr, solve: Callable[[Expr], dict[Expr, Expr]], index: Expr, guard: Expr) -> Expr:
    return select(guard, guarded_substituter(solve(index), guard)(value), 0)


def _has_room_for_reductions(stage: Stage) -> bool:
    """A reduction inside another's loop would turn work that is spread over threads into one thread's."""
    reductions = [node for node in stage.nodes if node.op == "reduce"]
    return isinstance(stage, Map) and all(node.free.issubset(stage.axes) for node in reductions)
