"""Runs a compiled program, each concurrent run in a working memory of its own.

A CPU device works in the host's own memory, so the kernel is given plain addresses.
"""

import ctypes
import mmap
import time
from functools import partial
from itertools import accumulate

import numpy as np
import pyopencl as cl

from armnn_cli.backends.opencl.codegen.image import SLACK, Image, Region, aligned, aligned_bytes, views
from armnn_cli.backends.opencl.driver import Device, device_errors
from armnn_cli.backends.opencl.execution.pool import Pool
from armnn_cli.backends.opencl.execution.state import StateBlock
from armnn_cli.backends.opencl.execution.timeline import TALLY, Timeline
from armnn_cli.backends.opencl.execution.weights import PlacedImage
from armnn_cli.backends.opencl.targets.cpu.runtime.board import JUMP, board_struct, step_table
from armnn_cli.backends.opencl.targets.cpu.runtime.clock import tick_ns
from armnn_cli.backends.opencl.targets.cpu.runtime.launching import Launcher
from armnn_cli.backends.opencl.targets.cpu.runtime.source import kernel_source
from armnn_cli.backends.protocol import Arrays, Event, Workload

FEWEST_BYTES_IN_PLACE = 16 << 10
"""A smaller input is copied faster than its address is found."""
_GAP_BYTES = 256 << 10
"""Never used. Without it a core's prefetchers run on into another's scratch, and take its lines away."""
_OWN_REGIONS: tuple[Region, ...] = ("inputs", "outputs", "arena")


class CpuState(StateBlock):
    def __init__(self, image: Image) -> None:
        super().__init__(image)
        self.memory = aligned_bytes(self.nbytes)
        self._is_blank = True

    def write(self, values: Arrays) -> None:
        super().write(values)
        self._is_blank = False

    def _download(self, memory: np.ndarray) -> None:
        memory[...] = self.memory

    def _upload(self, offset: int, contents: np.ndarray) -> None:
        # A cache that starts as zeros then takes memory only as it fills.
        if not self._is_blank or contents.max():
            self.memory[offset : offset + contents.size] = contents


class _WorkingMemory:
    def __init__(
        self, program: cl.Program, placed: PlacedImage[np.ndarray], state: CpuState | None, workers: int
    ) -> None:
        image = placed.image
        scratch_bytes = image.settings["scratch_bytes"]
        gap = _GAP_BYTES if workers > 1 and scratch_bytes else 0
        *starts, end = accumulate((aligned(image.sizes[name]) for name in _OWN_REGIONS), initial=0)
        memory = aligned_bytes(end + gap + workers * (scratch_bytes + gap))
        regions = {name: memory[start:] for name, start in zip(_OWN_REGIONS, starts, strict=True)}
        self.nbytes = memory.nbytes
        self._inputs = views(regions["inputs"], image.inputs, image.input_offsets)
        self._outputs = views(regions["outputs"], image.outputs, image.output_offsets)

        bases = {(name, 0): region.ctypes.data for name, region in regions.items()}
        bases |= {("weights", part): each.memory.ctypes.data for part, each in enumerate(placed.segments)}
        bases["state", 0] = state.memory.ctypes.data if state else 0
        arguments = [argument for call in image.calls for argument in call.arguments]
        self._buffers = np.array(
            [bases[each.region, each.part] + each.offset for each in arguments], np.uint64
        )
        self._large_inputs = [
            (position, array.ctypes.data, np.flatnonzero(self._buffers == array.ctypes.data))
            for position, array in enumerate(self._inputs)
            if array.nbytes >= FEWEST_BYTES_IN_PLACE
        ]
        """Each with its own place, and where in `_buffers` the steps are told of it."""
        self._small_inputs = [
            each for each in enumerate(self._inputs) if each[1].nbytes < FEWEST_BYTES_IN_PLACE
        ]

        steps, layout = step_table(image), board_struct(workers).dtype
        self.tallies = np.zeros(len(image.calls), TALLY.dtype)
        self._board = aligned_bytes(layout.itemsize).view(layout)
        self._board["steps"], self._board["buffers"] = steps.ctypes.data, self._buffers.ctypes.data
        self._board["scratch"], self._board["scratch_bytes"] = (
            memory.ctypes.data + end + gap,
            scratch_bytes + gap,
        )
        with device_errors("allocating memory"):
            self._launcher = Launcher(
                program, self._board, workers, (steps, self._buffers, memory, self.tallies)
            )
        self._launch, self._steps = self._launcher.run, steps

    def run(self, inputs: Arrays) -> list[np.ndarray]:
        self.write(inputs)
        self._launch()
        return [array.copy() for array in self._outputs]

    def write(self, inputs: Arrays) -> None:
        for position, own in self._small_inputs:
            own[...] = inputs[position]
        for position, own_address, uses in self._large_inputs:
            array = inputs[position]
            address = array.ctypes.data
            # Kernels may read a little past the end, which is safe only within the last page.
            if -(address + array.nbytes) % mmap.PAGESIZE < SLACK:
                self._inputs[position][...], address = array, own_address
            self._buffers[uses] = address

    def timed_run(self, inputs: Arrays, has_clock: bool) -> tuple[list[np.ndarray], list[int]]:
        """With the nanoseconds until the end of the writing, of the launch and of the reading."""
        self.tallies[...] = 0
        self._board["tallies"] = self.tallies.ctypes.data if has_clock else 0
        launch = self._launch if has_clock else self._launch_each_step
        try:
            began = time.perf_counter_ns()
            self.write(inputs)
            written = time.perf_counter_ns()
            launch()
            computed = time.perf_counter_ns()
            outputs = [array.copy() for array in self._outputs]
            return outputs, [written - began, computed - began, time.perf_counter_ns() - began]
        finally:
            self._board["tallies"], self._board["steps"] = 0, self._steps.ctypes.data

    def _launch_each_step(self) -> None:
        """Without a clock in the kernel, each step is launched as a table of one row, and tallied here."""
        table, number = np.zeros(2, self._steps.dtype), 0
        self._board["steps"] = table.ctypes.data
        while (row := self._steps[number])["tiles"]:
            self.tallies["tiles"][number] += row["tiles"]
            if row["function"] == JUMP:
                is_taken = ctypes.c_int.from_address(int(self._buffers[row["first_buffer"]])).value
                number = row["jumps_to"] if is_taken else number + 1
            else:
                table[0] = row
                self.tallies["ticks"][number] += self._launcher.timed_run()
                number += 1


class CpuWorkload(Workload):
    def __init__(
        self,
        device: Device,
        placed: PlacedImage[np.ndarray],
        state: CpuState | None,
        most_workers: int,
        macros: dict[str, int],
    ) -> None:
        self._device, self._calls, self.state = device, placed.image.calls, state
        self._has_clock = bool(macros["HAS_CLOCK"])
        workers = min(most_workers, max((call.tiles for call in self._calls), default=1))
        program = device.build(kernel_source(placed.image, workers, macros))
        self._memories = Pool(partial(_WorkingMemory, program, placed, state, workers))
        memory = self._memories.take()
        self.footprint = placed.footprint(memory.nbytes)
        self._memories.give_back(memory)

    def run(self, inputs: Arrays) -> list[np.ndarray]:
        memory = self._memories.take()
        outputs = memory.run(inputs)
        self._memories.give_back(memory)
        return outputs

    def profile(self, inputs: Arrays) -> tuple[list[np.ndarray], list[Event]]:
        memory = self._memories.take()
        outputs, (written, computed, read) = memory.timed_run(inputs, self._has_clock)
        timeline = Timeline()
        timeline.transfer(written, "inputs", inputs)
        label, tick = ("kernel", tick_ns(self._device)) if self._has_clock else ("a launch for each step", 1)
        timeline.launch(computed, label, self._calls, memory.tallies, tick)
        timeline.transfer(read, "outputs", outputs)
        self._memories.give_back(memory)
        return outputs, timeline.events
