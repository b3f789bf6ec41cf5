"""Joins the layers' stages into one list: resolves views, and says which layers each stage stands for."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import count

from armnn_cli.backends.opencl.ir.control import Control, Label
from armnn_cli.backends.opencl.ir.expr import TRUE, Buffer, Expr, load, rewriter, variable
from armnn_cli.backends.opencl.ir.stages import Fault, Map, Sliding, Stage, Store
from armnn_cli.backends.opencl.lowering.builder import Lowered, Update
from armnn_cli.network import Layer

_COPIES_PER_STAGE = 6


class Assembly:
    def __init__(self) -> None:
        self.stages: list[Stage] = []
        self.faults: dict[Buffer, Fault] = {}
        self.updates: dict[Buffer, Update] = {}
        """By their results: the stages that could write a slice in place, and not a whole new buffer."""
        self.labels = count()
        self.block_start = 0
        self._homes: dict[Buffer, Buffer] = {}
        """For each view, the buffer that holds its bytes."""
        self._writers: dict[Buffer, int] = {}
        """The last stage of this block that writes each buffer."""
        self._waiting: list[Layer] = []
        """Layers with no stage of their own and no producer to be counted with. The next stage takes them."""

    def add(self, layer: Layer, part: Lowered) -> None:
        for view, source in part.views.items():
            self.view(view, source)
        for stage in part.stages:
            self.append(self._resolved(stage), layer)
        if not part.stages:
            self.credit(layer, next(iter(part.views), None))
        self.faults |= {flag: Fault(message) for flag, message in part.faults.items()}
        for result, update in part.updates.items():
            self.updates[result] = Update(self.home(update.target), self._resolved(update.slice_only))

    def view(self, view: Buffer, source: Buffer) -> None:
        self._homes[view] = self.home(source)

    def home(self, buffer: Buffer) -> Buffer:
        return self._homes.get(buffer, buffer)

    def credit(self, layer: Layer, result: Buffer | None) -> None:
        """Count a layer that needs no stage with the one that computes its result."""
        writer = self._writers.get(self.home(result)) if result else None
        if writer is None:
            self._waiting.append(layer)
        else:
            self._add_layers(writer, [layer])

    def append(self, stage: Stage, *layers: Layer) -> None:
        self._writers.update(dict.fromkeys(stage.writes(), len(self.stages)))
        self.stages.append(replace(stage, layers=(*self._waiting, *layers)))
        self._waiting.clear()

    def is_computed_here(self, buffer: Buffer) -> bool:
        return buffer in self._writers

    def copy(
        self, sources: Mapping[Buffer, Buffer], layers: Iterable[Layer] = (), guard: Expr = TRUE
    ) -> None:
        """Fill each buffer from its source. Copies of one size share stages."""
        by_size, layers = defaultdict(list), tuple(layers)
        for target in filter(lambda buffer: buffer.size, sources):
            by_size[target.size].append(target)
        for size, targets in by_size.items():
            index = variable("axis0", size)
            stores = [Store(each, index, load(self.home(sources[each]), index), guard) for each in targets]
            for start in range(0, len(stores), _COPIES_PER_STAGE):
                self.append(
                    Map(axes=(index,), stores=tuple(stores[start : start + _COPIES_PER_STAGE])), *layers
                )

    def new_block(self, start: Control | None = None) -> None:
        """Nothing is fused, or counted, with what came before."""
        self.end_block()
        self.stages.append(start or Label(label=next(self.labels)))
        self.block_start = len(self.stages)
        self._writers.clear()

    def end_block(self) -> None:
        if self._waiting and len(self.stages) > self.block_start:
            self._add_layers(len(self.stages) - 1, self._waiting)
            self._waiting.clear()

    def end_subgraph(self) -> None:
        """Its layers must not be counted with a stage of the graph around it."""
        self.end_block()
        self._waiting.clear()

    def _add_layers(self, position: int, layers: list[Layer]) -> None:
        stage = self.stages[position]
        self.stages[position] = replace(stage, layers=(*stage.layers, *layers))

    def _resolved(self, stage: Stage) -> Stage:
        if isinstance(stage, Sliding) and stage.source in self._homes:
            stage = replace(stage, source=self._homes[stage.source])
        if self._homes and any(node.value in self._homes for node in stage.loads):
            stage = stage.rewritten(rewriter(self._load_from_home))
        return stage

    def _load_from_home(self, node: Expr) -> Expr:
        is_view = node.op == "load" and node.value in self._homes
        return load(self._homes[node.value], *node.args) if is_view else node
