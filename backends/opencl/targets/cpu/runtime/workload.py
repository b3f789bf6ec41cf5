"""Runs a compiled program, each concurrent run in a working memory of its own."""

import math
import mmap
import time
from collections.abc import Sequence

import numpy as np
import pyopencl as cl

from armnn_cli.backends.opencl.codegen.linker import SLACK, Image, Region, aligned_bytes
from armnn_cli.backends.opencl.driver import Device, device_errors
from armnn_cli.backends.opencl.ir.stages import Port
from armnn_cli.backends.opencl.targets.cpu.runtime.clock import tick_ns
from armnn_cli.backends.opencl.targets.cpu.runtime.launching import Launcher
from armnn_cli.backends.opencl.targets.cpu.runtime.source import FEWEST_BYTES_IN_PLACE, Layout
from armnn_cli.backends.protocol import Arrays, Event, Footprint, Workload


class _WorkingMemory:
    """Host memory that the kernel uses in place."""

    def __init__(self, program: cl.Program, image: Image, layout: Layout) -> None:
        memory = aligned_bytes(layout.size)

        def views(ports: Sequence[Port], region: Region, offsets: list[int]) -> Arrays:
            return [
                np.ndarray(port.shape, port.dtype, memory, layout.regions[region] + offset)
                for port, offset in zip(ports, offsets, strict=True)
            ]

        self._inputs = views(image.inputs, "inputs", image.input_offsets)
        self._outputs = views(image.outputs, "outputs", image.output_offsets)
        self._callers_inputs = np.ndarray(len(image.inputs), np.uint64, memory, layout.callers_inputs).data
        clocks = np.ndarray((layout.workers, layout.clocks_per_worker), np.int64, memory, layout.clocks)
        self._clocks = clocks[:, : len(image.calls) + 1]
        with device_errors("allocating memory"):
            launcher = Launcher(program, memory, image.weights, layout.workers)
        self.compute = launcher.run
        self._fewest_bytes_in_place = FEWEST_BYTES_IN_PLACE if launcher.shares_addresses else math.inf

    def write(self, arrays: Arrays) -> None:
        for position, array in enumerate(arrays):
            if array.nbytes >= self._fewest_bytes_in_place:
                address = array.ctypes.data
                # Kernels may read a little past the end, which is safe only within the last page.
                is_safe = -(address + array.nbytes) % mmap.PAGESIZE >= SLACK
                self._callers_inputs[position] = address if is_safe else 0
                if is_safe:
                    continue
            self._inputs[position][...] = array

    def read(self) -> list[np.ndarray]:
        return [array.copy() for array in self._outputs]

    def step_ticks(self) -> np.ndarray:
        """When the last run began, and when each of its steps ended."""
        ticks = self._clocks.max(axis=0)
        joined = self._clocks[:, 0]
        ticks[0] = joined[self._clocks[:, 1:].max(axis=1, initial=0) >= joined].min(initial=ticks[0])
        return np.maximum.accumulate(ticks)


class CpuWorkload(Workload):
    def __init__(self, device: Device, image: Image, layout: Layout, source: str) -> None:
        self._device, self._image, self._layout = device, image, layout
        self._program = device.build(source)
        self._idle = [_WorkingMemory(self._program, image, layout)]
        self.footprint = Footprint(arena=layout.size, weights=image.weights.nbytes)

    def run(self, inputs: Arrays) -> list[np.ndarray]:
        memory = self._take_memory()
        memory.write(inputs)
        memory.compute()
        outputs = memory.read()
        self._idle.append(memory)
        return outputs

    def profile(self, inputs: Arrays) -> tuple[list[np.ndarray], list[Event]]:
        began = time.perf_counter_ns()
        memory = self._take_memory()
        memory.write(inputs)
        written = time.perf_counter_ns() - began
        memory.compute()
        computed = time.perf_counter_ns() - began
        outputs = memory.read()
        read = time.perf_counter_ns() - began
        ticks = memory.step_ticks()
        self._idle.append(memory)

        # What the kernel's own clock does not account for went on starting and ending it.
        ends = np.maximum(computed - (ticks[-1] - ticks) * tick_ns(self._device), written).tolist()
        events = [
            Event("transfer", 0, written, label="inputs", bytes_moved=sum(array.nbytes for array in inputs)),
            Event("launch", written, ends[0], label="kernel"),
        ]
        for call, start, end in zip(self._image.calls, ends, ends[1:], strict=False):
            events.append(Event("layer", start, end, call.layers, call.label, call.bytes_moved))
        moved = sum(array.nbytes for array in outputs)
        return outputs, [*events, Event("transfer", computed, read, label="outputs", bytes_moved=moved)]

    def _take_memory(self) -> _WorkingMemory:
        try:
            return self._idle.pop()
        except IndexError:
            return _WorkingMemory(self._program, self._image, self._layout)
