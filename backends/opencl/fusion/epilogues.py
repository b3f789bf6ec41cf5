"""Folds a Map that uses each element of an operand once into the stages that compute that operand.

That takes care of activations, residual additions, transposes and concatenation.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from armnn_cli.backends.opencl.fusion.inlining import wholly_written
from armnn_cli.backends.opencl.fusion.merging import (
    is_small,
    keeps_its_value,
    with_layers,
)
from armnn_cli.backends.opencl.fusion.siblings import is_matrix
from armnn_cli.backends.opencl.ir.expr import (
    TRUE,
    Buffer,
    Expr,
    guarded_substituter,
    substituter,
    unsaturated,
)
from armnn_cli.backends.opencl.ir.indexing import inverse
from armnn_cli.backends.opencl.ir.stages import Convolution, Map, Stage, Store

MOST_HOSTS = 16
"""A Map that follows a concatenation is copied into the writer of each part."""
_SUMS_AND_PRODUCTS = frozenset({"add", "sub", "mul", "exact_mul"})


def fold_into_producers(stages: list[Stage], outputs: set[Buffer]) -> list[Stage]:
    return _Schedule(stages, outputs, inlinable=None).folded()


def fold_sparingly(stages: list[Stage], outputs: set[Buffer]) -> list[Stage]:
    """Leaves two kinds of Map for other rewrites to try first.

    One is a float sum or product, such as a norm's squares, whose operand has to be stored in any case: its
    readers can compute it for less than a second store would cost. The other joins the results of two
    matrices with one source, such as a gate and what it gates, which could then not become one product.
    """
    return _Schedule(stages, outputs, wholly_written(stages) - outputs).folded()


class _Schedule:
    """The stages so far, by the time at which they run."""

    def __init__(self, stages: list[Stage], outputs: set[Buffer], inlinable: set[Buffer] | None) -> None:
        self._given, self._inlinable = stages, inlinable
        self.stages: dict[int, Stage] = {}
        self._clock = 0
        self._writers: dict[Buffer, list[int]] = {}
        self._outputs = outputs
        self._loaded: set[Buffer] = set()
        self._readers_to_come = Counter(buffer for stage in stages for buffer in stage.reads())

    def folded(self) -> list[Stage]:
        for stage in self._given:
            self._readers_to_come.subtract(stage.reads())
            if not (isinstance(stage, Map) and self._fold(stage)):
                self._clock += 1
                self._put(self._clock, stage)
        return list(self.stages.values())

    def _put(self, time: int, stage: Stage) -> None:
        self._loaded.update(stage.reads())
        self.stages[time] = stage
        for buffer in stage.writes():
            times = self._writers.setdefault(buffer, [])
            if time not in times[-MOST_HOSTS:]:
                times.append(time)

    def _ready(self, buffer: Buffer) -> int:
        return max(self._writers.get(buffer, ()), default=0)

    def _fold(self, stage: Map) -> bool:
        if stage.reduces:
            return False
        operands = [node for node in stage.loads if node.value in self._writers and node.args[1] is TRUE]
        operands.sort(key=lambda node: -self._ready(node.value))
        if operands and self._inlinable is not None:
            is_inlinable = self._inlinable.issuperset(stage.writes()) and _is_one_operation(stage)
            if (is_inlinable and self._needed(operands[0].value)) or self._are_siblings(operands):
                return False
        return any(self._fold_at(stage, operand) for operand in operands)

    def _are_siblings(self, operands: list[Expr]) -> bool:
        hosts = {self.stages[self._ready(node.value)] for node in operands}
        sources = [host.source for host in hosts if isinstance(host, Convolution) and is_matrix(host)]
        return len(set(sources)) < len(sources)

    def _fold_at(self, stage: Map, operand: Expr) -> bool:
        times = list(self._writers[operand.value])
        solve = inverse(operand.args[0], stage.axes, operand.value.size)
        # Most elements of an update in place have no writer to fold into.
        if solve is None or len(times) > MOST_HOSTS or operand.value.base:
            return False
        hosts = {}
        for time in times:
            host = self._extended(self.stages[time], stage, operand, solve)
            if host is None:
                return False
            hosts[time] = host
        if not all(self._can_run_at(time, host) for time, host in hosts.items()):
            return len(times) == 1 and self._postpone(times[0], hosts[times[0]])
        for time, host in hosts.items():
            self._put(time, host)
        return True

    def _can_run_at(self, time: int, stage: Stage) -> bool:
        return all(self._ready(buffer) < time for buffer in stage.reads())

    def _postpone(self, time: int, host: Stage) -> bool:
        """Run the host last instead, after its new operands, if nothing so far waits for it."""
        written = self.stages[time].writes()
        if not self._loaded.isdisjoint(written) or not set(written).isdisjoint(host.reads()):
            return False
        del self.stages[time]
        for buffer in written:
            self._writers[buffer].remove(time)
        self._clock += 1
        self._put(self._clock, host)
        return True

    def _extended(
        self, host: Stage, stage: Map, operand: Expr, solve: Callable[[Expr], dict[Expr, Expr]]
    ) -> Stage | None:
        """The host with the Map's stores too, and without those that only the Map needed."""
        added: list[Store] = []
        for store in host.stores:
            if store.buffer is operand.value:
                if not keeps_its_value(store):
                    return None
                added += _moved(stage, operand, solve(store.index), store, host)
        still_read = {*Map(axes=(), stores=tuple(added)).reads(), *stage.writes()}
        taken_over = set(stage.reads()) - still_read
        kept = [
            store for store in host.stores if store.buffer not in taken_over or self._needed(store.buffer)
        ]
        extended = with_layers(replace(host, stores=(*kept, *added)), host.layers, stage.layers)
        return extended if is_small(extended) else None

    def _needed(self, buffer: Buffer) -> bool:
        return buffer in self._outputs or buffer in self._loaded or self._readers_to_come[buffer] > 0


def _is_one_operation(stage: Map) -> bool:
    """On a single tensor, and perhaps on a smaller one or a constant."""
    (store, *others), value = stage.stores, unsaturated(stage.stores[0].value)
    is_simple = value.op in _SUMS_AND_PRODUCTS and all(arg.op in ("load", "const") for arg in value.args)
    tensors = [each for each in stage.reads() if each.data is None and each.size >= store.buffer.size]
    return is_simple and len(tensors) == 1 and not others


def _moved(stage: Map, operand: Expr, position: dict[Expr, Expr], anchor: Store, host: Stage) -> list[Store]:
    """The Map's stores at the host's coordinates, taking values from the host where it has them at hand."""
    locate = substituter(position)
    at_hand = {
        (store.buffer, store.index): store.value
        for store in host.stores
        if store.guard is anchor.guard and keeps_its_value(store)
    }
    values = {**position, operand: anchor.value}
    for node in stage.loads:
        if node is operand or node.args[1] is not TRUE:
            continue
        value = at_hand.get((node.value, locate(node.args[0])))
        if value is not None:
            values[node] = value
    move = guarded_substituter(values, anchor.guard)
    stores = [store.rewritten(move) for store in stage.stores]
    return [replace(store, guard=anchor.guard & store.guard) for store in stores]
