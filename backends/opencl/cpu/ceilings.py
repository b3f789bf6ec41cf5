"""Measures the processor with steps that do nothing but arithmetic, nothing but reading, or nothing."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from armnn_cli.backends.opencl.codegen.emitter import c_type
from armnn_cli.backends.opencl.codegen.linker import Step
from armnn_cli.backends.opencl.cpu.emitter import CpuEmitter
from armnn_cli.backends.opencl.cpu.loops import counting
from armnn_cli.backends.opencl.cpu.processor import Processor
from armnn_cli.backends.opencl.ir.expr import Buffer, Type, bitcast, lanes, load, reduce, variable
from armnn_cli.backends.opencl.ir.stages import Port, Program, Store
from armnn_cli.backends.protocol import Ceilings, Workload

_ROUNDS = 200_000
_CHAINS = 12
"""Independent sums: enough to hide the latency of every multiplier."""
_STREAM_BYTES = 128 << 20
"""More than a last-level cache holds."""
_EMPTY_STEPS = 64
_MEASURING_S = 0.15


def measure(processor: Processor, load_steps: Callable[[Sequence[Step], Program], Workload]) -> Ceilings:
    sink = Buffer(processor.workers * 32, np.dtype(np.int32))
    stream = Buffer(_STREAM_BYTES // 4, np.dtype(np.int32))
    steps = [
        _arithmetic(processor, sink, "float"),
        _filling(processor, stream),
        _reading(processor, sink, stream),
        *[Step(CpuEmitter(processor), processor.workers, (), "")] * _EMPTY_STEPS,
    ]
    workload = load_steps(steps, Program([], [Port(sink, (sink.size,), sink.dtype)], []))
    runs: list[list[float]] = []
    end = time.perf_counter() + _MEASURING_S
    while len(runs) < 3 or time.perf_counter() < end:
        events = workload.profile([])[1]
        runs.append([max(event.end_ns - event.start_ns, 1) for event in events if event.kind == "layer"])
    float_ns, _, reading_ns, *_ = np.min(runs, axis=0).tolist()
    operations = 2 * _ROUNDS * _CHAINS * processor.lanes * processor.workers
    return Ceilings(
        gflops={"float32": operations / float_ns},
        gbytes_per_s=_STREAM_BYTES / reading_ns,
        step_us=float(np.median(np.mean(np.array(runs)[:, -_EMPTY_STEPS:], axis=1))) / 1000,
    )


def _arithmetic(processor: Processor, sink: Buffer, type: Type) -> Step:
    code, width = CpuEmitter(processor), processor.lanes
    index = code.let("tile", processor.workers) * 32 + lanes(width)
    # These are all zero, which the compiler cannot know.
    seeds = [code.value(bitcast(load(sink, index + chain), type)) for chain in range(_CHAINS + 1)]
    sums = [code.fresh_name("sum") for _ in range(_CHAINS)]
    for name, seed in zip(sums, seeds, strict=False):
        code.line(f"{c_type(type, width)} {name} = {seed};")
    with counting(code, _ROUNDS):
        for name in sums:
            code.line(f"{name} = {name} * {seeds[-1]} + {seeds[-1]};")
    code.store(Store(sink, index, bitcast(code.let(" + ".join(sums), None, type, width), "int")))
    return Step(code, processor.workers, (), "")


def _filling(processor: Processor, stream: Buffer) -> Step:
    """Pages that were never written are all one page, which would be read from cache."""
    code, pages = CpuEmitter(processor), stream.nbytes // 4096
    with counting(code, pages) as page:
        code.store(Store(stream, page * 1024, page * 0))
    return Step(code, 1, (), "")


def _reading(processor: Processor, sink: Buffer, stream: Buffer) -> Step:
    code, lane = CpuEmitter(processor), lanes(16)
    tile = code.let("tile", processor.workers)
    line = variable("line", stream.size // 16 // processor.workers)
    total = reduce("add", load(stream, (tile * line.extent + line) * 16 + lane), line)
    code.store(Store(sink, tile * 32 + lane, total))
    return Step(code, processor.workers, (), "")
