"""Measures the processor with steps that do nothing but arithmetic, nothing but reading, or nothing."""

import itertools
import math
import time
from collections.abc import Callable

import numpy as np

from armnn_cli.backends.opencl.codegen.emitter import c_type
from armnn_cli.backends.opencl.codegen.image import Image
from armnn_cli.backends.opencl.codegen.linker import Step
from armnn_cli.backends.opencl.ir.expr import Buffer, bitcast, lanes, load, reduce, variable
from armnn_cli.backends.opencl.ir.stages import Port, Program, Store
from armnn_cli.backends.opencl.targets.cpu.isa.micro_kernel import FLOAT, SHORT, dot
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter
from armnn_cli.backends.opencl.targets.cpu.kernels.loops import counting
from armnn_cli.backends.opencl.targets.cpu.kernels.product import Product
from armnn_cli.backends.opencl.targets.cpu.linking import link_steps
from armnn_cli.backends.opencl.targets.cpu.processor import Processor
from armnn_cli.backends.protocol import Ceilings, Workload

_ROUNDS = 200_000
_BLOCK = (4, 3)
"""Rows and vectors of sums: enough to hide the latency of every multiplier."""
_STREAM_BYTES = 128 << 20
"""More than a last-level cache holds."""
_EMPTY_STEPS = 64
_MEASURING_S = 0.15


def measure(processor: Processor, load_image: Callable[[Image], Workload]) -> Ceilings:
    sink = Buffer(processor.workers * 32, np.dtype(np.int32))
    stream = Buffer(_STREAM_BYTES // 4, np.dtype(np.int32))
    quad_type = processor.instructions.quad_type
    types = {"float32": FLOAT, "int8": SHORT if quad_type is None else quad_type}
    products = {name: Product(processor, dtype, *_BLOCK) for name, dtype in types.items()}
    steps = [
        *(_arithmetic(product, sink) for product in products.values()),
        _filling(processor, stream),
        _reading(processor, sink, stream),
        *[Step(CpuEmitter(processor), processor.workers, (), "")] * _EMPTY_STEPS,
    ]
    workload = load_image(link_steps(steps, Program([], [Port(sink, (sink.size,), sink.dtype)], [])))
    runs: list[list[float]] = []
    end = time.perf_counter() + _MEASURING_S
    while len(runs) < 3 or time.perf_counter() < end:
        events = workload.profile([])[1]  # The steps come after the inputs and the launch.
        runs.append([max(event.end_ns - event.start_ns, 1) for event in events[2:-1]])
    *arithmetic_ns, _, reading_ns = np.min(runs, axis=0)[:-_EMPTY_STEPS].tolist()
    operations = 2 * _ROUNDS * math.prod(_BLOCK) * processor.lanes * processor.workers
    return Ceilings(
        gflops={
            name: operations * products[name].pack / ns
            for name, ns in zip(products, arithmetic_ns, strict=True)
        },
        gbytes_per_s=_STREAM_BYTES / reading_ns,
        step_us=float(np.median(np.mean(np.array(runs)[:, -_EMPTY_STEPS:], axis=1))) / 1000,
    )


def _arithmetic(product: Product, sink: Buffer) -> Step:
    """The micro-kernel, with its operands in registers."""
    processor, type = product.processor, product.type
    kernel = product.kernel.for_weights(lambda: np.zeros(2 * product.pack))
    code, width = CpuEmitter(processor), processor.lanes
    index = code.let("tile", processor.workers) * 32 + lanes(width)
    # These are all zero, which the compiler cannot know.
    unknowns = (code.value(bitcast(load(sink, index + n), type)) for n in itertools.count())
    operand, starts = (
        next(unknowns),
        [[next(unknowns) for _ in range(product.vectors)] for _ in range(product.rows)],
    )
    word = c_type(kernel.word, kernel.turns_at_once)
    words = [
        code.value(code.let(f"({word})(({kernel.word}){operand}.x)", None, kernel.word, kernel.turns_at_once))
    ]
    sums = kernel.begin(code, starts)
    with counting(code, _ROUNDS // kernel.turns_at_once):
        if type == "int":
            kernel.turn(code, sums, words * product.rows, *[lambda _: operand] * kernel.turns_at_once)
        else:  # A product that stays the same could be taken out of the loop.
            for name in list(itertools.chain(*sums)) * kernel.turns_at_once:
                code.line(dot(FLOAT, name, operand, name))
    total = " + ".join(itertools.chain(*kernel.end(sums, product.rows)))
    code.store(Store(sink, index, bitcast(code.let(total, None, type, width), "int")))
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
