"""Runs a compiled program, each concurrent run in a working memory of its own."""

import time
from collections.abc import Sequence

import numpy as np

from armnn_cli.backends.opencl.codegen.linker import Image, Region, aligned_bytes
from armnn_cli.backends.opencl.cpu.clock import tick_ns
from armnn_cli.backends.opencl.cpu.launching import Launcher
from armnn_cli.backends.opencl.cpu.source import Layout, kernel_source
from armnn_cli.backends.opencl.driver import Device, device_errors
from armnn_cli.backends.opencl.ir.stages import Port
from armnn_cli.backends.protocol import Arrays, Event, Footprint, Workload


class _WorkingMemory:
    """Host memory that the kernel uses in place."""

    def __init__(self, launcher: Launcher, inputs: Arrays, outputs: Arrays, clocks: np.ndarray) -> None:
        self.compute = launcher.run
        self._inputs, self._outputs, self._clocks = inputs, outputs, clocks

    def write(self, arrays: Arrays) -> None:
        for own, array in zip(self._inputs, arrays, strict=True):
            own[...] = array

    def read(self) -> list[np.ndarray]:
        return [array.copy() for array in self._outputs]

    def step_ticks(self) -> np.ndarray:
        """When the last run began, and when each of its steps ended."""
        ticks = self._clocks.max(axis=0)
        joined = self._clocks[:, 0]
        ticks[0] = joined[self._clocks[:, 1:].max(axis=1, initial=0) >= joined].min(initial=ticks[0])
        return np.maximum.accumulate(ticks)


class CpuWorkload(Workload):
    def __init__(self, device: Device, image: Image, layout: Layout) -> None:
        self._device, self._image, self._layout = device, image, layout
        self._program = device.build(kernel_source(image, layout))
        self._idle = [self._new_memory()]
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
            return self._new_memory()

    def _new_memory(self) -> _WorkingMemory:
        image, layout = self._image, self._layout
        memory = aligned_bytes(layout.size)

        def views(ports: Sequence[Port], region: Region, offsets: list[int]) -> Arrays:
            return [
                np.ndarray(port.shape, port.dtype, memory, layout.regions[region] + offset)
                for port, offset in zip(ports, offsets, strict=True)
            ]

        with device_errors("allocating memory"):
            launcher = Launcher(self._program, memory, image.weights, layout.workers)
        clocks = np.ndarray((layout.workers, layout.clocks_per_worker), np.int64, memory, layout.clocks)
        return _WorkingMemory(
            launcher,
            views(image.inputs, "inputs", image.input_offsets),
            views(image.outputs, "outputs", image.output_offsets),
            clocks[:, : len(image.calls) + 1],
        )
