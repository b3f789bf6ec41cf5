"""Computes equal tensors once, and passes single numbers on without storing them.

Converters build a mask, or the position in a cache, again for every block. Layers that share a float input
each round it for their integer weights.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import replace

from armnn_cli.backends.opencl.fusion.merging import keeps_its_value
from armnn_cli.backends.opencl.ir.expr import TRUE, Buffer, Expr, load, rewriter
from armnn_cli.backends.opencl.ir.stages import Map, Sliding, Stage
from armnn_cli.backends.opencl.ir.structure import structure


def share_repeats(stages: list[Stage], outputs: set[Buffer]) -> list[Stage]:
    """Only readers change. The stores that they no longer need are left for `remove_dead_stores`."""
    return list(map(_Known(stages, outputs).passed, stages))


class _Known:
    def __init__(self, stages: list[Stage], outputs: set[Buffer]) -> None:
        self._outputs = outputs
        self._stores_to_come = Counter(store.buffer for stage in stages for store in stage.stores)
        self._recipes: dict[Buffer, list[Hashable]] = defaultdict(list)
        self._first_made: dict[Hashable, Buffer] = {}
        self._originals: dict[Buffer, Buffer] = {}
        self._numbers: dict[Expr, Expr] = {}
        """By their loads: the elements that are constants, or copies of another single element."""

    def passed(self, stage: Stage) -> Stage:
        if isinstance(stage, Sliding) and stage.source in self._originals:
            stage = replace(stage, source=self._originals[stage.source])
        if any(node.value in self._originals or node in self._numbers for node in stage.loads):
            stage = stage.rewritten(rewriter(self._simpler))
        if isinstance(stage, Map):
            self._learn(stage)
        return stage

    def _simpler(self, node: Expr) -> Expr:
        if node.op == "load" and node.value in self._originals:
            node = load(self._originals[node.value], *node.args)
        return self._numbers.get(node, node)

    def _learn(self, stage: Map) -> None:
        for store in stage.stores:
            buffer, value = store.buffer, store.value
            if buffer in self._outputs:
                continue
            is_number = value.op in ("const", "load") and not value.free and keeps_its_value(store)
            if is_number and store.index.op == "const" and store.guard is TRUE:
                self._numbers[load(buffer, store.index)] = value
            self._recipes[buffer].append(structure([*stage.axes, *store.expressions]))
            self._stores_to_come[buffer] -= 1
            if not self._stores_to_come[buffer]:
                recipe = (buffer.size, buffer.dtype, *self._recipes.pop(buffer))
                if (original := self._first_made.setdefault(recipe, buffer)) is not buffer:
                    self._originals[buffer] = original
