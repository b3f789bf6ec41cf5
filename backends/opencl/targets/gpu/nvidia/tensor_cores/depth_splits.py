"""Shares a deep product's depth among tiles, if a map follows that can add up their parts.

With few results, each work-group would otherwise read long strips of both operands for a small tile. The
parts are the groups of a grouped convolution.
"""

import math
from dataclasses import replace

import numpy as np

from armnn_cli.backends.opencl.fusion.inlining import elements_of, load_replacer
from armnn_cli.backends.opencl.fusion.merging import with_layers
from armnn_cli.backends.opencl.ir.expr import Buffer, load, substituter, variable
from armnn_cli.backends.opencl.ir.indexing import flatten, unflatten
from armnn_cli.backends.opencl.ir.stages import Convolution, Map, Store
from armnn_cli.backends.opencl.targets.gpu.common.reductions import chain
from armnn_cli.backends.opencl.targets.gpu.machine import Machine
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.estimates import ranked
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.operands import ConvolutionOperands
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.step import Contraction

_COUNTS = (2, 3, 4)
_FEWEST_CHUNKS_A_PART = 8
_ADDING_NS, _BYTE_NS = 400, 0.0003
"""What the map takes longer on an H100."""


def split_depth(whole: Contraction, following: Map, machine: Machine) -> tuple[Contraction, Map] | None:
    """The two steps in their new form, if that is estimated to be faster."""
    operands, problem, stage = whole.operands, whole.problem, whole.operands.stage
    if not isinstance(stage, Convolution) or len(whole.stages) > 1 or not operands.plain_rows:
        return None
    results = math.prod(stage.shape)
    if any(operands.weight_form) or problem.rows == 1 or math.prod(following.shape) != results:
        return None

    def estimate(count: int) -> float:
        parts = replace(
            problem, channels=count * problem.channels, chunks=problem.chunks // count, groups=count
        )
        time = min((time for time, _ in ranked(parts, machine)), default=math.inf)
        return time + (count > 1) * (_ADDING_NS + _BYTE_NS * 4 * count * results)

    counts = [
        n for n in _COUNTS if stage.depth % (64 * n) == 0 and problem.chunks >= n * _FEWEST_CHUNKS_A_PART
    ]
    count = min([1, *counts], key=estimate)
    if count == 1:
        return None
    sums = Buffer(count * results, np.dtype(f"{stage.accumulator.type}32"))
    merged = _merged(_adding_stage(stage, sums, count), following)
    return (Contraction(ConvolutionOperands(_in_parts(stage, sums, count))), merged) if merged else None


def _in_parts(stage: Convolution, sums: Buffer, count: int) -> Convolution:
    (row, _), channels = stage.axes, stage.shape[1]
    channel = variable("channel", count * channels)
    weights = stage.weights.reshape(channels, count, -1).swapaxes(0, 1).reshape(channel.extent, 1, 1, -1)
    return replace(
        stage,
        axes=(row, channel),
        stores=(Store(sums, row * channel.extent + channel, stage.accumulator),),
        weights=weights,
        bias=np.pad(stage.bias, (0, channel.extent - channels)),
    )


def _adding_stage(stage: Convolution, sums: Buffer, count: int) -> Map:
    (row, channel), (rows, channels) = stage.axes, stage.shape
    parts = [load(sums, flatten((row, part, channel), (rows, count, channels))) for part in range(count)]
    epilogue = Map(axes=stage.axes, stores=stage.stores, layers=stage.layers)
    return epilogue.rewritten(substituter({stage.accumulator: chain("add", parts)}))


def _merged(first: Map, second: Map) -> Map | None:
    elements = elements_of(first)
    if elements is None or elements.keys().isdisjoint(second.reads()):
        return None
    position = unflatten(flatten(second.axes, second.shape), first.shape)
    moved = first.rewritten(substituter(dict(zip(first.axes, position, strict=True))))
    second = second.rewritten(load_replacer(elements))
    return with_layers(replace(second, stores=moved.stores + second.stores), first.layers, second.layers)
