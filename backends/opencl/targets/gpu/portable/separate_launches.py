"""A launch for each step, in plain OpenCL C 1.2: for any GPU."""

import time
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyopencl as cl

from armnn_cli.backends.opencl.execution.timeline import Timeline
from armnn_cli.backends.opencl.execution.weights import PlacedImage
from armnn_cli.backends.opencl.targets.gpu.common.executable import Executable, Run
from armnn_cli.backends.opencl.targets.gpu.portable.kernels import Kernels
from armnn_cli.backends.opencl.targets.gpu.target import GpuState
from armnn_cli.backends.protocol import Arrays, Event

if TYPE_CHECKING:
    from armnn_cli.backends.opencl.targets.gpu.portable.target import PortableTarget

_WRITE, _READ = -1, -2
Span = tuple[int, int, int]
"""A call's number, or one of the above; and when it started and ended, in nanoseconds since the run began."""


class SeparateLaunches(Executable):
    def __init__(self, gpu: "PortableTarget", placed: PlacedImage[cl.Buffer], state: GpuState | None) -> None:
        super().__init__(gpu, placed, state)
        self.kernels = Kernels(self.image)
        self.offsets = gpu.buffer_of(self.kernels.offsets)
        self.group_size = self.image.settings["group_size"]
        self.program = gpu.build(self.kernels.source, self.group_size, rehearsed=True)

    def new_run(self) -> Run:
        return _SeparateLaunchesRun(self)


class _SeparateLaunchesRun(Run):
    def __init__(self, executable: SeparateLaunches) -> None:
        super().__init__(executable)
        gpu, image = executable.gpu, executable.image
        self._device_outputs = gpu.buffer(image.sizes["outputs"])
        self._timing_queue = cl.CommandQueue(
            gpu.device.context, properties=cl.command_queue_properties.PROFILING_ENABLE
        )
        self._regions = {
            "weights": [segment.memory for segment in executable.segments],
            "arena": [self.arena],
            "inputs": [self.device_inputs],
            "outputs": [self._device_outputs],
            "state": [executable.state.buffer] if executable.state else [],
        }
        self._group_size = executable.group_size
        self._kernels: dict[int, cl.Kernel] = {}
        for number, launch in executable.kernels.launches.items():
            kernel = self._kernels[number] = cl.Kernel(executable.program, launch.kernel)
            buffers = [self._regions[region][part] for region, part in launch.buffers]
            kernel.set_args(np.int32(launch.first_offset), executable.offsets, *buffers)
        self._last: cl.Event | None = None

    def _launches(self, queue: cl.CommandQueue) -> Iterator[tuple[int, cl.Event]]:
        """Enqueues the calls, and gives their numbers. At a jump the host waits for the flag."""
        calls, number, flag = self.executable.image.calls, 0, np.zeros(1, np.int32)
        while number < len(calls):
            call = calls[number]
            if call.jumps_to is None:
                grid, group = (call.tiles * self._group_size,), (self._group_size,)
                yield number, cl.enqueue_nd_range_kernel(queue, self._kernels[number], grid, group)
                number += 1
            else:
                (place,) = call.arguments
                source = self._regions[place.region][place.part]
                yield number, cl.enqueue_copy(queue, flag, source, src_offset=place.offset)
                number = call.jumps_to if flag[0] else number + 1

    def _download(self, queue: cl.CommandQueue) -> cl.Event:
        return cl.enqueue_copy(queue, self.output_bytes, self._device_outputs, is_blocking=False)

    def start(self) -> None:
        for _ in self._launches(self.own_queue):
            pass
        self._last = self._download(self.own_queue)
        self.own_queue.flush()

    def finish(self) -> None:
        if self._last:
            self._last.wait()

    def run(self, inputs: Arrays) -> list[np.ndarray]:
        writes = self.enqueue_writes(self.own_queue, inputs)  # noqa: F841  Dropping their events would wait.
        self.start()
        self.finish()
        return [result.copy() for result in self.results]

    def _commands(self, inputs: Arrays) -> Iterator[tuple[int, cl.Event]]:
        """Enqueues a whole run on the timing queue."""
        yield from [(_WRITE, event) for event in self.enqueue_writes(self._timing_queue, inputs)]
        yield from self._launches(self._timing_queue)
        yield _READ, self._download(self._timing_queue)

    @cached_property
    def _has_clock(self) -> bool:
        """Some drivers give every event the same times."""
        first, second = (self._download(self._timing_queue) for _ in range(2))
        cl.wait_for_events([first, second])
        return second.profile.end > first.profile.end

    def profile(self, inputs: Arrays) -> tuple[list[np.ndarray], list[Event]]:
        measure, calls = _device_spans if self._has_clock else _host_spans, self.executable.image.calls
        began = time.perf_counter_ns()
        *spans, (_, _, read_end) = measure(self._commands(inputs))
        outputs = [result.copy() for result in self.results]
        elapsed = time.perf_counter_ns() - began
        timeline = Timeline()
        if written := [end for number, _, end in spans if number == _WRITE]:
            timeline.transfer(written[-1], "inputs to the device", inputs)
        totals, last_end = np.zeros((len(calls), 3), np.int64), int(timeline.now)
        for number, start, end in spans[len(written) :]:
            start, end = max(start, last_end), max(end, last_end)
            totals[number] += start - last_end, end - start, 1
            last_end = end
        for call, (waited, ran, repeats) in zip(calls, totals.tolist(), strict=True):
            timeline.overhead(timeline.now + waited, "between launches")
            timeline.call(ran, call, repeats)
        timeline.transfer(read_end, "outputs to the host", outputs)
        timeline.overhead(elapsed, "waiting for the device")
        return outputs, timeline.events


def _device_spans(commands: Iterator[tuple[int, cl.Event]]) -> list[Span]:
    events = list(commands)
    events[-1][1].wait()
    origin = events[0][1].profile.queued
    return [(number, each.profile.start - origin, each.profile.end - origin) for number, each in events]


def _host_spans(commands: Iterator[tuple[int, cl.Event]]) -> list[Span]:
    """Waits for each command before the next is enqueued, so a step's time includes its launch."""
    origin, spans, start = time.perf_counter_ns(), [], 0
    for number, event in commands:
        event.wait()
        end = time.perf_counter_ns() - origin
        spans.append((number, start, end))
        start = end
    return spans
