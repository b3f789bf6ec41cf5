"""Chooses how each stage runs on a GPU, and which stages share a step."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from armnn_cli.backends.opencl.codegen.linker import Step
from armnn_cli.backends.opencl.gpu.machine import Machine
from armnn_cli.backends.opencl.gpu.maps import map_step
from armnn_cli.backends.opencl.gpu.reductions import split_long_reduction
from armnn_cli.backends.opencl.gpu.tensor_cores.operands import operands_of
from armnn_cli.backends.opencl.gpu.tensor_cores.step import Contraction
from armnn_cli.backends.opencl.gpu.tensor_cores.tiling import Problem, Tiling, ranked
from armnn_cli.backends.opencl.ir.expr import TRUE, Expr, walk
from armnn_cli.backends.opencl.ir.indexing import flatten
from armnn_cli.backends.opencl.ir.stages import Convolution, Map, Program, Stage, Window

_MOST_FUSED_TAPS = 25
_STEP_NS = 1900
_TAP_NS = 0.0004


def group_stages(program: Program, machine: Machine, fusion: bool) -> list[Stage | Contraction]:
    """One entry for each step."""
    readers = Counter(buffer for stage in program.stages for buffer in stage.reads())
    readers.update(port.buffer for port in program.outputs)
    writers = Counter(buffer for stage in program.stages for buffer in stage.writes())
    entries: list[Stage | Contraction] = []
    for stage in program.stages:
        previous = entries[-1] if entries else None
        if (
            fusion
            and isinstance(stage, Window)
            and isinstance(previous, Contraction)
            and _feeds(previous, stage)
        ):
            fused = Contraction(previous.operands, stage, keep_source=readers[stage.source] > 1)
            if writers[stage.source] == 1 and _estimate(fused, machine) < _estimate(
                previous, machine
            ) + _alone(stage):
                entries[-1] = fused
                continue
        operands = operands_of(stage) if machine.nvidia else None
        if operands and ranked(Contraction(operands).problem, machine):
            entries.append(Contraction(operands))
        else:
            entries += split_long_reduction(stage, machine)
    return entries


def _feeds(contraction: Contraction, window: Window) -> bool:
    """Whether the window reads the contraction's results as they are laid out, and nothing else of it."""
    stage = contraction.operands.stage
    if contraction.window or not isinstance(stage, Convolution):
        return False
    fed = [store for store in stage.stores if store.buffer is window.source]
    in_order = len(fed) == 1 and fed[0].guard is TRUE and fed[0].index is flatten(stage.axes, stage.shape)
    read_by_epilogue = {node.value for node in walk(window.expressions) if node.op == "load"}
    return (
        in_order
        and window.source.size == stage.shape[0] * stage.shape[1]
        and stage.shape[1] == window.input_channels == window.shape[1]
        and stage.accumulator.type == window.accumulator.type
        and window.vertical.taps * window.horizontal.taps <= _MOST_FUSED_TAPS
        and read_by_epilogue.isdisjoint(stage.writes())
    )


def _estimate(contraction: Contraction, machine: Machine) -> float:
    return min((time for time, _ in ranked(contraction.problem, machine)), default=np.inf)


def _alone(window: Window) -> float:
    """Nanoseconds for a window as a step of its own."""
    return (
        _STEP_NS + _TAP_NS * window.shape[0] * window.shape[1] * window.vertical.taps * window.horizontal.taps
    )


def make_step(entry: Stage | Contraction, machine: Machine, tuned: Mapping[Problem, Tiling]) -> Step:
    if isinstance(entry, Contraction):
        problem = entry.problem
        return entry.step(tuned.get(problem) or ranked(problem, machine)[0][1], machine)
    if isinstance(entry, Convolution):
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
