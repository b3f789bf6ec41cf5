"""All steps in one launch of a persistent kernel, which reads and writes host memory itself: for NVIDIA."""

import struct
import time

import numpy as np
import pyopencl as cl

from armnn_cli.backends.opencl.codegen.image import views
from armnn_cli.backends.opencl.driver.private_calls import bytes_setter
from armnn_cli.backends.opencl.execution.timeline import TALLY, Timeline
from armnn_cli.backends.opencl.execution.weights import PlacedImage
from armnn_cli.backends.opencl.targets.gpu.common.executable import Executable, Run
from armnn_cli.backends.opencl.targets.gpu.common.lending import FEWEST_LENT_BYTES, OutputBlocks
from armnn_cli.backends.opencl.targets.gpu.nvidia.one_launch_source import (
    FIRST_INPUT_ARGUMENT,
    OUTPUTS_ARGUMENT,
    PROGRESS,
    STATUS_ARGUMENT,
    TIMED_ARGUMENT,
    kernel_source,
    mail_start,
)
from armnn_cli.backends.opencl.targets.gpu.target import GpuState, GpuTarget
from armnn_cli.backends.protocol import Arrays, Event
from armnn_cli.errors import DeviceError

_RUNNING, _DONE = 0, 1
_FIRST_STAMP = 1 << 31
"""Far from that of an empty mailbox."""
_POLLS = range(25_000)
"""About 0.7 ms of watching the status. It saves the driver's 4 us, but keeps other Python threads waiting."""


class OneLaunch(Executable):
    def __init__(self, gpu: GpuTarget, placed: PlacedImage[cl.Buffer], state: GpuState | None) -> None:
        super().__init__(gpu, placed, state)
        self.program = gpu.build(kernel_source(self.image, gpu.machine, len(self.segments)))

    def new_run(self) -> Run:
        return _OneLaunchRun(self)


class _OneLaunchRun(Run):
    def __init__(self, executable: OneLaunch) -> None:
        super().__init__(executable)
        gpu, image = executable.gpu, executable.image
        self._queue, self._pinned = gpu.queue, gpu.pinned.addresses
        self._blank_progress = np.zeros(mail_start(image) + image.sizes["mail"], np.uint8)
        self._blank_progress[: PROGRESS.dtype.itemsize].view(PROGRESS.dtype)["stamp"] = _FIRST_STAMP
        self._progress = gpu.buffer_of(self._blank_progress)
        self._status_bytes = gpu.pinned.array((1,), np.dtype(np.uint32))
        self._status = self._status_bytes.data
        is_large = self.output_bytes.nbytes >= FEWEST_LENT_BYTES and image.settings["host_inputs"]
        self._blocks = OutputBlocks(gpu.pinned, self.output_bytes.nbytes) if is_large else None
        self._own_outputs = self._outputs = self.output_bytes.ctypes.data
        self._kernel = cl.Kernel(executable.program, "run")
        state = executable.state.buffer if executable.state else self.arena  # Without state, any will do.
        for position, buffer in enumerate([self._progress, state, self.arena, self.device_inputs]):
            self._kernel.set_arg(position, buffer)
        self._kernel.set_arg(OUTPUTS_ARGUMENT, struct.pack("Q", self._outputs))
        self._kernel.set_arg(STATUS_ARGUMENT, struct.pack("Q", self._status_bytes.ctypes.data))
        self._kernel.set_arg(TIMED_ARGUMENT, struct.pack("i", 0))
        ports = image.inputs if image.settings["host_inputs"] else []
        for position, segment in enumerate(executable.segments, FIRST_INPUT_ARGUMENT + len(ports)):
            self._kernel.set_arg(position, segment.memory)
        groups = min(gpu.machine.groups, max([call.tiles for call in image.calls], default=1))
        self._group, self._grid = (gpu.machine.group_size,), (groups * gpu.machine.group_size,)
        self._staging = [gpu.pinned.array(port.shape, port.dtype) for port in ports]
        self._set_bytes = bytes_setter(self._kernel)
        self._bound = [0] * len(ports)
        self._rehearse()

    def _rehearse(self) -> None:
        """A launch with nothing to do, so that a refusal comes while there is still a fallback."""
        self._bind(self._staging)
        self._kernel.set_arg(TIMED_ARGUMENT, struct.pack("i", -1))
        cl.enqueue_nd_range_kernel(self._queue, self._kernel, self._grid, self._group).wait()
        self._kernel.set_arg(TIMED_ARGUMENT, struct.pack("i", 0))

    def _bind(self, inputs: Arrays) -> None:
        """Point the kernel at the inputs, after copying those that are not pinned."""
        for position, staging in enumerate(self._staging):
            array = inputs[position]
            address = self._pinned.get(id(array))
            if address is None:
                staging[...] = array
                address = self._pinned[id(staging)]
            if address != self._bound[position]:
                self._set_bytes(FIRST_INPUT_ARGUMENT + position, struct.pack("Q", address))
                self._bound[position] = address

    def start(self) -> None:
        self._status[0] = _RUNNING
        self._launch = cl.enqueue_nd_range_kernel(self._queue, self._kernel, self._grid, self._group)
        self._queue.flush()

    def finish(self) -> None:
        status = self._status
        for _ in _POLLS:
            if status[0]:
                break
        else:
            self._launch.wait()
        if status[0] != _DONE:
            raise DeviceError("a kernel timed out while it waited for other work-groups")

    def run(self, inputs: Arrays) -> list[np.ndarray]:
        self._bind(inputs)
        lent = self._bind_outputs(self._blocks) if self._blocks else None
        self.start()
        return self._finished(lent)

    def _bind_outputs(self, blocks: OutputBlocks) -> np.ndarray | None:
        lent, address = blocks.lend() or (None, self._own_outputs)
        if address != self._outputs:
            self._set_bytes(OUTPUTS_ARGUMENT, struct.pack("Q", address))
            self._outputs = address
        return lent

    def _finished(self, lent: np.ndarray | None) -> list[np.ndarray]:
        image = self.executable.image
        outputs = None if lent is None else views(lent, image.outputs, image.output_offsets)
        self.finish()
        return outputs or [result.copy() for result in self.results]

    def profile(self, inputs: Arrays) -> tuple[list[np.ndarray], list[Event]]:
        self._kernel.set_arg(TIMED_ARGUMENT, struct.pack("i", 1))
        cl.enqueue_copy(self._queue, self._progress, self._blank_progress)
        self._queue.finish()
        began = time.perf_counter_ns()
        self._bind(inputs)
        lent = self._bind_outputs(self._blocks) if self._blocks else None
        bound = time.perf_counter_ns()
        self.start()
        self.finish()
        finished = time.perf_counter_ns()
        outputs = self._finished(lent)
        ended = time.perf_counter_ns()
        self._kernel.set_arg(TIMED_ARGUMENT, struct.pack("i", 0))
        calls = self.executable.image.calls
        tallies = np.zeros(len(calls), TALLY.dtype)
        cl.enqueue_copy(self._queue, tallies, self._progress, src_offset=PROGRESS.dtype.itemsize)
        timeline = Timeline()
        timeline.transfer(
            bound - began, "inputs to pinned memory", [a for a in inputs if id(a) not in self._pinned]
        )
        timeline.launch(finished - began, "launch and wait", calls, tallies, tick_ns=1)
        timeline.transfer(ended - began, "outputs to the caller", outputs)
        return outputs, timeline.events
