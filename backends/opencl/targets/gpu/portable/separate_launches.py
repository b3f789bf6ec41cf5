"""A launch for each step, in plain OpenCL C 1.2: for any GPU."""

import struct
import time

import numpy as np
import pyopencl as cl

from armnn_cli.backends.opencl.codegen.linker import Function, Image
from armnn_cli.backends.opencl.targets.gpu.common.executable import Executable, Gpu, Run, Timeline
from armnn_cli.backends.opencl.targets.gpu.machine import Machine
from armnn_cli.backends.protocol import Arrays, Event


def kernel_source(image: Image, machine: Machine) -> str:
    return "".join(
        _kernel(number, function, machine.local_bytes) for number, function in enumerate(image.functions)
    )


def _kernel(number: int, function: Function, local_bytes: int) -> str:
    places = [f"global char* base{at}, ulong offset{at}" for at in range(len(function.pointer_types))]
    pointers = [
        f"  {type} b{at} = ({type})(base{at} + offset{at});" for at, type in enumerate(function.pointer_types)
    ]
    shared = [f"  local long4 shared[{local_bytes // 32}];"] if "shared" in function.body else []
    head = f"KERNEL step{number}({', '.join(places)}) {{"
    return "\n".join([head, *shared, "  const int tile = get_group_id(0);", *pointers, function.body, "}\n"])


class SeparateLaunches(Executable):
    def __init__(self, gpu: Gpu, image: Image) -> None:
        super().__init__(gpu, image)
        self.program = gpu.build(kernel_source(image, gpu.machine))

    def new_run(self) -> Run:
        return _Run(self)


class _Run(Run):
    def __init__(self, executable: SeparateLaunches) -> None:
        super().__init__(executable)
        gpu = executable.gpu
        self._device_outputs = gpu.buffer(executable.sizes["outputs"])
        self._timing_queue = cl.CommandQueue(
            gpu.device.context, properties=cl.command_queue_properties.PROFILING_ENABLE
        )
        regions = {
            "weights": executable.weights,
            "arena": self.arena,
            "inputs": self.device_inputs,
            "outputs": self._device_outputs,
        }
        self._group = (gpu.machine.group_size,)
        self._launches = []
        for call in executable.calls:
            kernel = cl.Kernel(executable.program, f"step{call.function}")
            for position, argument in enumerate(call.arguments):
                kernel.set_arg(2 * position, regions[argument.region])
                kernel.set_arg(2 * position + 1, struct.pack("Q", argument.offset))
            self._launches.append((kernel, (call.tiles * gpu.machine.group_size,)))
        self._last: cl.Event | None = None

    def _enqueue(self, queue: cl.CommandQueue) -> list[cl.Event]:
        events = [
            cl.enqueue_nd_range_kernel(queue, kernel, size, self._group) for kernel, size in self._launches
        ]
        return [*events, cl.enqueue_copy(queue, self.output_bytes, self._device_outputs, is_blocking=False)]

    def start(self) -> None:
        self._last = self._enqueue(self.own_queue)[-1]
        self.own_queue.flush()

    def finish(self) -> None:
        if self._last:
            self._last.wait()

    def _complete(self, queue: cl.CommandQueue, inputs: Arrays) -> tuple[list[cl.Event], list[cl.Event]]:
        writes = self.enqueue_writes(queue, inputs)
        events = self._enqueue(queue)
        events[-1].wait()
        return writes, events

    def run(self, inputs: Arrays) -> list[np.ndarray]:
        self._complete(self.own_queue, inputs)
        return [result.copy() for result in self.results]

    def profile(self, inputs: Arrays) -> tuple[list[np.ndarray], list[Event]]:
        began = time.perf_counter_ns()
        writes, (*kernels, read) = self._complete(self._timing_queue, inputs)
        outputs = [result.copy() for result in self.results]
        elapsed = time.perf_counter_ns() - began
        origin = [*writes, *kernels, read][0].profile.queued
        timeline = Timeline()
        if writes:
            timeline.transfer(
                writes[-1].profile.end - origin, "inputs to the device", sum(a.nbytes for a in inputs)
            )
        for call, kernel in zip(self.executable.calls, kernels, strict=True):
            timeline.overhead(kernel.profile.start - origin, "between launches")
            timeline.call(kernel.profile.end - origin, call)
        timeline.transfer(read.profile.end - origin, "outputs to the host", sum(a.nbytes for a in outputs))
        timeline.overhead(elapsed, "waiting for the device")
        return outputs, timeline.events
