"""Joins the layers' stages into a program: resolves views, gives each port a buffer and names the layers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, const, load, rewriter, variable
from armnn_cli.backends.opencl.ir.stages import Map, Port, Program, Sliding, Stage, Store
from armnn_cli.backends.opencl.lowering.builder import Lowered
from armnn_cli.backends.opencl.lowering.storage import Buffers, buffer_of
from armnn_cli.network import Graph, Layer


def assemble(graph: Graph, parts: Sequence[tuple[Layer, Lowered]], buffers: Buffers) -> Program:
    assembly = _Assembly()
    for layer, part in parts:
        assembly.add(layer, part)
    inputs = [Port(buffer_of(tensor, buffers), tensor.shape, tensor.dtype) for tensor in graph.inputs]
    outputs = [Port(assembly.own(buffer_of(t, buffers)), t.shape, t.dtype) for t in graph.outputs]
    faults = {flag: message for _, part in parts for flag, message in part.faults.items()}
    outputs += [Port(flag, (1,), flag.dtype) for flag in faults]
    return Program(inputs, outputs, assembly.finish(), list(faults.values()))


class _Assembly:
    def __init__(self) -> None:
        self._stages: list[Stage] = []
        self._layers: list[list[Layer]] = []
        self._homes: dict[Buffer, Buffer] = {}
        """For each view, the buffer that holds its bytes."""
        self._last_writers: dict[Buffer, int] = {}
        self._waiting: list[Layer] = []
        """Layers with no stage of their own and no producer to ride with. The next stage takes them."""
        self._outputs: set[Buffer] = set()

    def add(self, layer: Layer, part: Lowered) -> None:
        homes = {view: self._homes.get(source, source) for view, source in part.views.items()}
        self._homes |= homes
        for stage in part.stages:
            self._append(self._resolved(stage), layer)
        if not part.stages:
            writer = self._last_writers.get(next(iter(homes.values()))) if homes else None
            (self._waiting if writer is None else self._layers[writer]).append(layer)

    def own(self, buffer: Buffer) -> Buffer:
        """A buffer with these contents that a stage writes and that is no other port's."""
        home = self._homes.get(buffer, buffer)
        if home not in self._last_writers or home in self._outputs:
            source, home = home, Buffer(home.size, home.dtype)
            if home.size:
                index = variable("axis0", home.size)
                self._append(Map(axes=(index,), stores=(Store(home, index, load(source, index)),)))
        self._outputs.add(home)
        return home

    def finish(self) -> list[Stage]:
        if not self._stages:
            # All tensors are empty. The layers still need a stage, and the targets something to launch.
            unused = Store(Buffer(1, np.dtype(np.int32)), const(0), const(0))
            self._append(Map(axes=(variable("axis0", 1),), stores=(unused,)))
        self._layers[-1] += self._waiting
        pairs = zip(self._stages, self._layers, strict=True)
        return [replace(stage, layers=tuple(layers)) for stage, layers in pairs]

    def _append(self, stage: Stage, *layers: Layer) -> None:
        self._last_writers.update(dict.fromkeys(stage.writes(), len(self._stages)))
        self._stages.append(stage)
        self._layers.append([*self._waiting, *layers])
        self._waiting.clear()

    def _resolved(self, stage: Stage) -> Stage:
        if isinstance(stage, Sliding) and stage.source in self._homes:
            stage = replace(stage, source=self._homes[stage.source])
        if self._homes and any(node.value in self._homes for node in stage.loads):
            stage = stage.rewritten(rewriter(self._load_from_home))
        return stage

    def _load_from_home(self, node: Expr) -> Expr:
        is_view = node.op == "load" and node.value in self._homes
        return load(self._homes[node.value], *node.args) if is_view else node
