"""Chooses how each stage runs on a GPU, and which stages share a step."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from armnn_cli.backends.opencl.codegen.linker import Step
from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, walk
from armnn_cli.backends.opencl.ir.stages import Convolution, Map, Program, Stage, Window
from armnn_cli.backends.opencl.targets.gpu.common.maps import map_step
from armnn_cli.backends.opencl.targets.gpu.common.reductions import split_long_reduction
from armnn_cli.backends.opencl.targets.gpu.machine import Machine
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.estimates import best_tiling, ranked
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.operands import operands_of
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.prologue import Prologue
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.step import Contraction
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.tiling import Problem, Tiling
from armnn_cli.backends.opencl.targets.gpu.portable.convolution import on_byte_dots
from armnn_cli.network.geometry import Slide

_MOST_FUSED_TAPS = 25
# What a window or a map takes as a step of its own on an H100.
_STEP_NS, _TAP_NS, _BYTE_NS = 1400, 0.00046, 0.00027

Entry = Stage | Contraction


def group_stages(program: Program, machine: Machine, fusion: bool) -> list[Entry]:
    """One entry for each step."""
    entries: list[Entry] = []
    for stage in program.stages:
        operands = operands_of(stage) if machine.tensor_cores else None
        if operands and ranked(Contraction(operands).problem, machine):
            entries.append(Contraction(operands))
        else:
            entries += split_long_reduction(stage, machine)
    if not fusion:
        return entries
    pairing = _Pairing(program, machine)
    return pairing.joined(pairing.joined(entries, pairing.with_window), pairing.with_prologue)


class _Pairing:
    def __init__(self, program: Program, machine: Machine) -> None:
        self._machine, self._inputs = machine, {port.buffer for port in program.inputs}
        self._readers = Counter(buffer for stage in program.stages for buffer in stage.reads())
        self._readers.update(port.buffer for port in program.outputs)

    def joined(self, entries: list[Entry], join: Callable[[Entry, Entry], Contraction | None]) -> list[Entry]:
        """Neighbours become one step where they can, and where that is estimated to be faster."""
        result = entries[:1]
        for entry in entries[1:]:
            pair = join(result[-1], entry)
            if pair and self._estimate(pair) < self._estimate(result[-1]) + self._estimate(entry):
                result[-1] = pair
            else:
                result.append(entry)
        return result

    def with_window(self, first: Entry, window: Entry) -> Contraction | None:
        if not isinstance(first, Contraction) or first.window or not isinstance(window, Window):
            return None
        stage = first.operands.stage
        fits = (
            isinstance(stage, Convolution)
            and stage.sole_store_to(window.source) is not None
            and stage.shape[1] == window.input_channels == window.shape[1]
            and stage.accumulator.type == window.accumulator.type
            and window.vertical.taps * window.horizontal.taps <= _MOST_FUSED_TAPS
            and _loaded(window.expressions).isdisjoint(stage.writes())
        )
        # Only the pixels under a window get computed, which must be all of them if another stage needs them.
        keep_source = self._readers[window.source] > 1
        if (keep_source or len(stage.stores) > 1) and (_skips(window.vertical) or _skips(window.horizontal)):
            return None
        return replace(first, window=window, keep_source=keep_source) if fits else None

    def with_prologue(self, first: Entry, second: Entry) -> Contraction | None:
        if not isinstance(first, Map) or not isinstance(second, Contraction) or second.window:
            return None
        if not self._inputs.isdisjoint(first.reads()):  # They may be across the bus: read them once.
            return None
        operands = second.operands
        if operands.plain_rows is None or not _loaded(operands.other_expressions).isdisjoint(first.writes()):
            return None
        prologue = Prologue.of(first, operands, keep_source=self._readers[operands.plain_rows] > 1)
        return replace(second, prologue=prologue) if prologue else None

    def _estimate(self, entry: Entry) -> float:
        if isinstance(entry, Contraction):
            return min((time for time, _ in ranked(entry.problem, self._machine)), default=math.inf)
        if isinstance(entry, Window):
            return _STEP_NS + _TAP_NS * math.prod(entry.shape) * entry.vertical.taps * entry.horizontal.taps
        return _STEP_NS + _BYTE_NS * sum(buffer.nbytes for buffer in entry.reads() + entry.writes())


def _skips(slide: Slide) -> bool:
    end = (slide.output - 1) * slide.stride + slide.span - slide.before
    return slide.stride > slide.span or end < slide.input


def _loaded(expressions: list[Expr]) -> set[Buffer]:
    return {node.value for node in walk(expressions) if node.op == "load"}


def make_step(entry: Entry, machine: Machine, tuned: Mapping[Problem, Tiling]) -> Step:
    if isinstance(entry, Contraction):
        problem = entry.problem
        return entry.step(tuned.get(problem) or best_tiling(problem, machine), machine)
    if isinstance(entry, Convolution):
        if not machine.inline_ptx and (dots := on_byte_dots(entry)):
            return map_step(dots, machine, "contraction on byte dot products")
        return map_step(entry.as_kind(_ChannelsLast), machine, "contraction")
    if not entry.layers:
        return map_step(entry, machine, "copy between host and device")
    label = "map" if isinstance(entry, Map) else "window" if isinstance(entry, Window) else "contraction"
    return map_step(entry, machine, label)


@dataclass(frozen=True, eq=False, kw_only=True)
class _ChannelsLast(Convolution):
    """Weights laid out so that neighbouring threads, which have neighbouring channels, read them together."""

    def _weight(self, weights: np.ndarray, *position: Expr) -> Expr:
        return super()._weight(np.moveaxis(weights, 0, -1), *position[1:], position[0])
