"""Runs a compiled program, each concurrent run in a working memory of its own."""

import time
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyopencl as cl

from armnn_cli.backends.opencl.codegen.linker import Image, aligned_bytes
from armnn_cli.backends.opencl.cpu.source import Layout
from armnn_cli.backends.opencl.driver import Device, as_device_error, device_errors
from armnn_cli.backends.opencl.ir.stages import Port
from armnn_cli.backends.protocol import Arrays, Event, Footprint, Workload

_CALIBRATION_S = 0.02


def _in_place(device: Device, memory: np.ndarray) -> cl.Buffer:
    return cl.Buffer(device.context, cl.mem_flags.USE_HOST_PTR, hostbuf=memory)


class CpuWorkload(Workload):
    def __init__(
        self,
        device: Device,
        source: str,
        image: Image,
        layout: Layout,
        inputs: Sequence[Port],
        outputs: Sequence[Port],
    ) -> None:
        self._device, self._image, self._layout = device, image, layout
        self._inputs, self._outputs = inputs, outputs
        self._program = device.build(source)
        with device_errors("allocating memory"):
            self._weights = _in_place(device, image.weights)
        self._idle = [self._new_memory()]
        self.footprint = Footprint(arena=layout.size, weights=image.weights.nbytes)

    def run(self, inputs: Arrays) -> list[np.ndarray]:
        memory = self._take_memory()
        memory.write(inputs)
        memory.launch()
        outputs = memory.read()
        self._idle.append(memory)
        return outputs

    def profile(self, inputs: Arrays) -> tuple[list[np.ndarray], list[Event]]:
        began = time.perf_counter_ns()
        memory = self._take_memory()
        memory.write(inputs)
        written = time.perf_counter_ns() - began
        memory.launch()
        computed = time.perf_counter_ns() - began
        outputs = memory.read()
        read = time.perf_counter_ns() - began
        ticks = memory.step_ticks()
        self._idle.append(memory)

        # What the kernel's own clock does not account for went on starting and ending it.
        ends = np.maximum(computed - (ticks[-1] - ticks) * self._tick_ns, written).tolist()
        events = [
            Event("transfer", 0, written, label="inputs", bytes_moved=sum(array.nbytes for array in inputs)),
            Event("launch", written, ends[0], label="kernel"),
        ]
        for call, start, end in zip(self._image.calls, ends, ends[1:], strict=False):
            events.append(Event("layer", start, end, call.layers, call.label, call.bytes_moved))
        moved = sum(array.nbytes for array in outputs)
        return outputs, [*events, Event("transfer", computed, read, label="outputs", bytes_moved=moved)]

    @cached_property
    def _tick_ns(self) -> float:
        return _measure_tick(self._device)

    def _take_memory(self) -> "_WorkingMemory":
        try:
            return self._idle.pop()
        except IndexError:
            return self._new_memory()

    def _new_memory(self) -> "_WorkingMemory":
        with device_errors("allocating memory"):
            memory = _WorkingMemory(self._device, self._program, self._weights, self._image, self._layout)
        memory.inputs = memory.ports(self._inputs, "inputs", self._image.input_offsets)
        memory.outputs = memory.ports(self._outputs, "outputs", self._image.output_offsets)
        return memory


class _WorkingMemory:
    """Host memory that the kernel uses in place."""

    def __init__(
        self, device: Device, program: cl.Program, weights: cl.Buffer, image: Image, layout: Layout
    ) -> None:
        self._layout, self._bytes = layout, aligned_bytes(layout.size)
        self._runs = memoryview(self._bytes[:8].view(np.uint64))
        clocks = self._bytes[layout.clocks : layout.regions["inputs"]].view(np.int64)
        self._clocks = clocks.reshape(layout.workers, -1)[:, : len(image.calls) + 1]
        self._buffer = _in_place(device, self._bytes)
        self._queue = cl.CommandQueue(device.context)
        self._kernel = cl.Kernel(program, "run")
        self._kernel.set_args(self._buffer, weights)
        self._groups = (layout.workers,)
        self.inputs: list[np.ndarray] = []
        self.outputs: list[np.ndarray] = []

    def ports(self, ports, region, offsets):
        start = self._layout.regions[region]
        return [
            np.ndarray(port.shape, port.dtype, self._bytes, start + offset)
            for port, offset in zip(ports, offsets, strict=True)
        ]

    def write(self, arrays: Arrays) -> None:
        for own, array in zip(self.inputs, arrays, strict=True):
            own[...] = array

    def read(self) -> list[np.ndarray]:
        return [array.copy() for array in self.outputs]

    def launch(self) -> None:
        self._runs[0] += 1
        try:
            cl.enqueue_nd_range_kernel(self._queue, self._kernel, self._groups, (1,)).wait()
        except cl.Error as error:
            raise as_device_error(error) from error

    def step_ticks(self) -> np.ndarray:
        """When the last run began, and when each of its steps ended."""
        ticks = self._clocks.max(axis=0)
        ticks[0] = self._clocks[:, 0].min()
        return np.maximum.accumulate(ticks)


def _measure_tick(device: Device) -> float:
    from armnn_cli.backends.opencl.cpu.source import library

    source = library("host") + "kernel void now(global ulong* out) { *out = ticks(); }"
    kernel, queue = cl.Kernel(device.build(source), "now"), cl.CommandQueue(device.context)
    result = aligned_bytes(128).view(np.int64)
    buffer = _in_place(device, result)

    def sample() -> tuple[int, float, int]:
        before = time.perf_counter_ns()
        kernel(queue, (1,), (1,), buffer).wait()
        after = time.perf_counter_ns()
        return after - before, (before + after) / 2, int(result[0])

    _, first_ns, first = min(sample() for _ in range(10))
    time.sleep(_CALIBRATION_S)
    _, last_ns, last = min(sample() for _ in range(10))
    return (last_ns - first_ns) / (last - first) if last > first else 0.0
