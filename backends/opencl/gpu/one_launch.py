"""All steps in one launch of a persistent kernel, which reads and writes host memory itself: for NVIDIA."""

import struct
import time
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from importlib import resources

import numpy as np
import pyopencl as cl

from armnn_cli.backends.opencl.codegen.linker import Argument, Call, Function, Image
from armnn_cli.backends.opencl.gpu.executable import Executable, Gpu, Run, Timeline
from armnn_cli.backends.opencl.gpu.machine import Machine
from armnn_cli.backends.protocol import Arrays, Event
from armnn_cli.errors import DeviceError

_CLOCKS_OFFSET = 144  # Of `clocks` in one_launch.cl's `Progress`.
_STATUS_FROM_END = 4  # The status is the last word of the outputs, in the linker's padding.
_RUNNING, _DONE = 0, 1
_POLLS = range(10_000)
"""About 0.3 ms of watching the status. It saves the driver's 4 us, but keeps other Python threads waiting."""
_OUTPUTS, _TIMED, _FIRST_INPUT = 4, 5, 6

_STEP = """\
  int done = 0;
  for (; tile < tiles; tile += members, done++) {{
{body}
  barrier(CLK_LOCAL_MEM_FENCE);
  }}
  finish_tiles(progress, done, clock);
  return tile - tiles;"""
_STEP_PARAMETERS = (
    "local uint4* shared, global Progress* progress, int members, int tile, int tiles, uint ready, "
    "global ulong* clock"
)
_KERNEL = """\
KERNEL run(global Progress* progress, global char* weights, global char* arena, global char* inputs,
           ulong outputs, int timed{inputs}) {{
  local uint4 shared[{shared}];
  local int2 roll;
  if (get_local_id(0) == 0) roll = roll_call(progress, timed);
  barrier(CLK_LOCAL_MEM_FENCE);
  int tile = roll.x;
  const int members = roll.y;
  if (members) {{
{calls}
  }}
  leave(progress, (global uint*)(outputs + {status}));
}}
"""


def tiles_awaited(calls: Sequence[Call]) -> list[int]:
    """For each call, how many tiles must have finished. Neighbours that share no memory run side by side."""
    counts, total, ready = [], 0, 0
    running: list[Argument] = []
    for call in calls:
        arguments = [argument for argument in call.arguments if argument.region != "weights"]
        if len(running) > 256 or any(_conflict(new, old) for new in arguments for old in running):
            ready, running = total, []
        counts.append(ready)
        running += arguments
        total += call.tiles
    return counts


def _conflict(one: Argument, other: Argument) -> bool:
    overlap = one.offset < other.offset + other.nbytes and other.offset < one.offset + one.nbytes
    return overlap and one.region == other.region and (one.written or other.written)


def kernel_source(image: Image, machine: Machine, host_inputs: bool) -> str:
    def address(argument: Argument) -> str:
        if host_inputs and argument.region == "inputs":
            # An empty input has the offset of the next one, and is never read.
            return f"({argument.type})input{bisect_right(image.input_offsets, argument.offset) - 1}"
        return f"({argument.type})({argument.region} + {argument.offset}UL)"

    def statement(number: int, call: Call, ready: int) -> str:
        clock = f"timed ? progress->clocks + {number + 1} : 0"
        arguments = ", ".join([f"{call.tiles}, {ready}, {clock}", *map(address, call.arguments)])
        return f"    tile = step{call.function}(shared, progress, members, tile, {arguments});"

    calls = [
        statement(number, *pair)
        for number, pair in enumerate(zip(image.calls, tiles_awaited(image.calls), strict=True))
    ]
    kernel = _KERNEL.format(
        inputs="".join(f", ulong input{at}" for at in range(len(image.input_offsets) if host_inputs else 0)),
        shared=machine.local_bytes // 16,
        calls="\n".join(calls),
        status=image.sizes["outputs"] - _STATUS_FROM_END,
    )
    return "\n".join([prelude(), *map(_step_source, range(len(image.functions)), image.functions), kernel])


def prelude() -> str:
    folder = resources.files(__package__)
    return "\n".join(folder.joinpath(name).read_text() for name in ("nvidia.cl", "one_launch.cl"))


def _step_source(number: int, function: Function) -> str:
    # Kept out of line, so that steps of one shape share their code and its place in the instruction cache.
    head = f"__attribute__((noinline)) int step{number}"
    return replace(function, body=_STEP.format(body=function.body)).source(head, _STEP_PARAMETERS)


class OneLaunch(Executable):
    def __init__(self, gpu: Gpu, image: Image) -> None:
        super().__init__(gpu, image)
        self.host_inputs = bool(image.settings["host_inputs"])
        self.program = gpu.build(kernel_source(image, gpu.machine, self.host_inputs))

    def new_run(self) -> Run:
        return _Run(self)


class _Run(Run):
    def __init__(self, executable: OneLaunch) -> None:
        super().__init__(executable)
        gpu = executable.gpu
        self._queue, self._pinned = gpu.queue, gpu.pinned.addresses
        self._clocks = np.zeros(len(executable.calls) + 1, np.int64)
        self._progress = gpu.buffer_of(np.zeros(_CLOCKS_OFFSET + self._clocks.nbytes, np.uint8))
        self._status = self.output_bytes[-_STATUS_FROM_END:].data.cast("I")
        self._kernel = cl.Kernel(executable.program, "run")
        outputs = struct.pack("Q", self.output_bytes.ctypes.data)
        for position, buffer in enumerate(
            [self._progress, executable.weights, self.arena, self.device_inputs]
        ):
            self._kernel.set_arg(position, buffer)
        self._kernel.set_arg(_OUTPUTS, outputs)
        self._kernel.set_arg(_TIMED, struct.pack("i", 0))
        groups = min(gpu.machine.groups, max([call.tiles for call in executable.calls], default=1))
        self._group, self._grid = (gpu.machine.group_size,), (groups * gpu.machine.group_size,)
        ports = executable.inputs if executable.host_inputs else []
        self._staging = [gpu.pinned.array(port.shape, port.dtype) for port in ports]
        # The public `set_arg` tries every kind of argument in turn, which takes 12 us.
        self._set_bytes = self._kernel._set_arg_buf  # type: ignore[attr-defined]
        self._bound = [0] * len(ports)

    def _bind(self, inputs: Arrays) -> None:
        """Point the kernel at the inputs, after copying those that are not pinned."""
        for position, staging in enumerate(self._staging):
            array = inputs[position]
            address = self._pinned.get(id(array))
            if address is None:
                staging[...] = array
                address = self._pinned[id(staging)]
            if address != self._bound[position]:
                self._set_bytes(_FIRST_INPUT + position, struct.pack("Q", address))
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
        self.start()
        self.finish()
        return [result.copy() for result in self.results]

    def profile(self, inputs: Arrays) -> tuple[list[np.ndarray], list[Event]]:
        self._kernel.set_arg(_TIMED, struct.pack("i", 1))
        began = time.perf_counter_ns()
        self._bind(inputs)
        bound = time.perf_counter_ns()
        self.start()
        self.finish()
        finished = time.perf_counter_ns()
        outputs = [result.copy() for result in self.results]
        ended = time.perf_counter_ns()
        self._kernel.set_arg(_TIMED, struct.pack("i", 0))
        cl.enqueue_copy(self._queue, self._clocks, self._progress, src_offset=_CLOCKS_OFFSET)
        # The two clocks share no origin: all the host's time outside the steps is put before them.
        ends = (self._clocks - self._clocks.max() + finished - began).tolist()
        timeline = Timeline()
        timeline.transfer(
            bound - began,
            "inputs to pinned memory",
            sum(a.nbytes for a in inputs if id(a) not in self._pinned),
        )
        timeline.overhead(ends[0], "launch and wait")
        for call, end in zip(self.executable.calls, ends[1:], strict=True):
            timeline.call(end, call)
        timeline.transfer(ended - began, "outputs to the caller", sum(array.nbytes for array in outputs))
        return outputs, timeline.events
