"""Chooses how each stage runs on a GPU, and which stages share a step."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from armnn_cli.backends.opencl.codegen.linker import Step
from armnn_cli.backends.opencl.fusion.inlining import elements_of, load_replacer
from armnn_cli.backends.opencl.fusion.merging import with_layers
from armnn_cli.backends.opencl.ir.attention import Attention
from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, walk
from armnn_cli.backends.opencl.ir.stages import Convolution, Map, Program, Stage, Window
from armnn_cli.backends.opencl.targets.gpu.common.emitter import GpuEmitter
from armnn_cli.backends.opencl.targets.gpu.common.maps import map_step
from armnn_cli.backends.opencl.targets.gpu.common.reductions import split_long_reduction
from armnn_cli.backends.opencl.targets.gpu.common.rewrites import without_transposed_stores
from armnn_cli.backends.opencl.targets.gpu.machine import Machine
from armnn_cli.backends.opencl.targets.gpu.nvidia.attention.planning import AttentionPlanner
from armnn_cli.backends.opencl.targets.gpu.nvidia.attention.quantized import QuantizedAttention
from armnn_cli.backends.opencl.targets.gpu.nvidia.attention.step import FlashAttention
from armnn_cli.backends.opencl.targets.gpu.nvidia.emitter import NvidiaEmitter
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.depth_splits import split_depth
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.estimates import AnyTiling, best_tiling, ranked
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.operands import operands_of
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.prologue import Prologue
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.step import Contraction
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.tiling import Problem
from armnn_cli.backends.opencl.targets.gpu.portable.convolution import on_byte_dots
from armnn_cli.network.geometry import Slide

_MOST_FUSED_TAPS = 25
# What a window or a map takes as a step of its own on an H100.
_STEP_NS, _TAP_NS, _BYTE_NS = 1400, 0.00046, 0.00027

Entry = Stage | Contraction | FlashAttention | QuantizedAttention


def group_stages(program: Program, machine: Machine, fusion: bool) -> list[Entry]:
    """One entry for each step."""
    entries: list[Entry] = []
    if fusion and machine.tensor_cores:
        program = without_transposed_stores(program)
    attentions = AttentionPlanner(machine)
    parts = [p for s in program.stages for p in (attentions.entries(s) if isinstance(s, Attention) else [s])]
    for stage in parts:
        if isinstance(stage, FlashAttention):
            entries.append(stage)
            continue
        operands = operands_of(stage) if machine.tensor_cores else None
        if operands and ranked(Contraction(operands).problem, machine):
            entries.append(Contraction(operands))
        else:
            entries += split_long_reduction(stage, machine)
    if not (fusion and machine.tensor_cores):
        return entries
    pairing = _Pairing(program, entries, machine)
    entries = pairing.with_merges_inlined(pairing.with_quantized_attention(entries))
    entries = pairing.joined(pairing.joined(entries, pairing.with_window), pairing.with_prologue)
    for position, (first, second) in enumerate(pairwise(entries)):
        if isinstance(first, Contraction) and isinstance(second, Map):
            entries[position : position + 2] = split_depth(first, second, machine) or (first, second)
    return entries


class _Pairing:
    def __init__(self, program: Program, entries: list[Entry], machine: Machine) -> None:
        self._machine, self._inputs = machine, {port.buffer for port in program.inputs}
        self._readers = Counter(buffer for e in entries for s in stages_of(e) for buffer in s.reads())
        self._readers.update(port.buffer for port in program.outputs)

    def with_quantized_attention(self, entries: list[Entry]) -> list[Entry]:
        result: list[Entry] = []
        for entry in entries:
            parts = [
                each.operands.stage if isinstance(each, Contraction) else each
                for each in (*result[-2:], entry)
            ]
            whole = len(parts) == 3 and QuantizedAttention.of(parts[0], parts[1], parts[2], self._machine)
            if whole and all(self._readers[each] == 1 for part in whole.stages[:2] for each in part.writes()):
                result[-2:] = [whole]
            else:
                result.append(entry)
        return result

    def with_merges_inlined(self, entries: list[Entry]) -> list[Entry]:
        """The splits of one token's attention are merged by the map that reads them, such as a rounding."""
        result: list[Entry] = []
        for entry in entries:
            attention, merge = result[-2:] if len(result) > 1 else (None, None)
            if isinstance(attention, FlashAttention) and attention.has_few_parts:
                assert isinstance(merge, Map)
                inlined = self._inlined(merge, entry)
                if inlined:
                    result[-1] = inlined
                    continue
            result.append(entry)
        return result

    def _inlined(self, producer: Map, consumer: Entry) -> Map | None:
        if not isinstance(consumer, Map) or consumer.shape != (producer.stores[0].buffer.size,):
            return None
        is_only = all(self._readers[each] == 1 and each in consumer.reads() for each in producer.writes())
        elements = elements_of(producer) if is_only else None
        if elements is None:
            return None
        return with_layers(consumer.rewritten(load_replacer(elements)), producer.layers, consumer.layers)

    def joined(self, entries: list[Entry], join: Callable[[Entry, Entry], Contraction | None]) -> list[Entry]:
        """Neighbours become one step where they can, and where that is estimated to be faster."""
        result = entries[:1]
        for entry in entries[1:]:
            pair = join(result[-1], entry)
            if pair and self._gains(pair, result[-1], entry):
                result[-1] = pair
            else:
                result.append(entry)
        return result

    def _gains(self, pair: Contraction, first: Entry, second: Entry) -> bool:
        if pair.prologue and pair.problem.rows * pair.problem.batches == 1:
            return self._estimate(pair) < math.inf  # All tiles do the map at once, as fast as one would.
        return self._estimate(pair) < self._estimate(first) + self._estimate(second)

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
        prologue = Prologue.of(first, operands, [each for each in first.writes() if self._readers[each] > 1])
        return replace(second, prologue=prologue) if prologue else None

    def _estimate(self, entry: Entry) -> float:
        if isinstance(entry, Contraction):
            return min((time for time, _ in ranked(entry.problem, self._machine)), default=math.inf)
        assert isinstance(entry, Stage)
        if isinstance(entry, Window):
            return _STEP_NS + _TAP_NS * math.prod(entry.shape) * entry.vertical.taps * entry.horizontal.taps
        return _STEP_NS + _BYTE_NS * sum(buffer.nbytes for buffer in entry.reads() + entry.writes())


def _skips(slide: Slide) -> bool:
    end = (slide.output - 1) * slide.stride + slide.span - slide.before
    return slide.stride > slide.span or end < slide.input


def _loaded(expressions: list[Expr]) -> set[Buffer]:
    return {node.value for node in walk(expressions) if node.op == "load"}


def stages_of(entry: Entry) -> list[Stage]:
    return [entry] if isinstance(entry, Stage) else entry.stages


def make_step(entry: Entry, code: GpuEmitter, tuned: Mapping[Problem, AnyTiling]) -> Step:
    if not isinstance(entry, Stage):
        assert isinstance(code, NvidiaEmitter)
        if not isinstance(entry, Contraction):
            return entry.step(code)
        problem = entry.problem
        return entry.step(tuned.get(problem) or best_tiling(problem, code.machine), code)
    if isinstance(entry, Convolution):
        if not code.machine.inline_ptx and (dots := on_byte_dots(entry)):
            return map_step(dots, code, "contraction on byte dot products")
        return map_step(entry.as_kind(_ChannelsLast), code, "contraction")
    if not entry.layers:
        return map_step(entry, code, "copy between host and device")
    label = "map" if isinstance(entry, Map) else "window" if isinstance(entry, Window) else "contraction"
    return map_step(entry, code, label)


@dataclass(frozen=True, eq=False, kw_only=True)
class _ChannelsLast(Convolution):
    """Weights laid out so that neighbouring threads, which have neighbouring channels, read them together."""

    def _weight(self, weights: np.ndarray, *position: Expr) -> Expr:
        return super()._weight(np.moveaxis(weights, 0, -1), *position[1:], position[0])
