"""A compiled program on a GPU, and the working memory of one run of it."""

import copy
from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
import pyopencl as cl

from armnn_cli.backends.opencl.codegen.linker import Call, Image
from armnn_cli.backends.opencl.driver import Device
from armnn_cli.backends.opencl.driver.private_calls import enqueue_write
from armnn_cli.backends.opencl.targets.gpu.common.pinned import PinnedMemory
from armnn_cli.backends.opencl.targets.gpu.machine import Machine
from armnn_cli.backends.protocol import Arrays, Event, Footprint

_HEAD = """\
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#define GROUP_SIZE {group_size}
#define KERNEL kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
"""


def with_definitions(source: str, machine: Machine) -> str:
    return _HEAD.format(group_size=machine.group_size) + source


class Gpu:
    """A device, with what all programs on it share."""

    def __init__(self, device: Device, machine: Machine) -> None:
        self.device, self.machine = device, machine
        self.queue = cl.CommandQueue(device.context)
        self.pinned = PinnedMemory(cl.CommandQueue(device.context))

    def with_machine(self, machine: Machine) -> "Gpu":
        other = copy.copy(self)
        other.machine = machine
        return other

    def build(self, source: str) -> cl.Program:
        # Quantizing divides, and must round as the host does.
        exact = self.device.cl_device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        options = "-cl-fp32-correctly-rounded-divide-sqrt" if exact else ""
        return self.device.build(with_definitions(source, self.machine), options)

    def buffer(self, size: int) -> cl.Buffer:
        return cl.Buffer(self.device.context, cl.mem_flags.READ_WRITE, size)

    def buffer_of(self, array: np.ndarray) -> cl.Buffer:
        return cl.Buffer(
            self.device.context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=array
        )


class Executable(ABC):
    def __init__(self, gpu: Gpu, image: Image) -> None:
        self.gpu, self.inputs, self.outputs = gpu, image.inputs, image.outputs
        self.calls, self.sizes = image.calls, image.sizes
        self.input_offsets, self.output_offsets = image.input_offsets, image.output_offsets
        self.weights = gpu.buffer_of(image.weights)
        self.footprint = Footprint(arena=image.sizes["arena"], weights=image.sizes["weights"])

    @abstractmethod
    def new_run(self) -> "Run": ...


class Run(ABC):
    """One thread uses it at a time: either `run`, or `upload` for each item, then `start` and `finish`."""

    def __init__(self, executable: Executable) -> None:
        gpu, self.executable = executable.gpu, executable
        self.arena = gpu.buffer(executable.sizes["arena"])
        self.device_inputs = gpu.buffer(executable.sizes["inputs"])
        self.own_queue = cl.CommandQueue(gpu.device.context)
        self.output_bytes = gpu.pinned.array((executable.sizes["outputs"],), np.dtype(np.uint8))
        self.results = [
            self.output_bytes[offset : offset + port.buffer.nbytes].view(port.dtype).reshape(port.shape)
            for port, offset in zip(executable.outputs, executable.output_offsets, strict=True)
        ]
        """The outputs of the last run, until the next one starts."""

    def enqueue_writes(self, queue: cl.CommandQueue, inputs: Arrays, item: int = 0) -> list[cl.Event]:
        return [
            enqueue_write(queue, self.device_inputs, _bytes(array), offset + item * array.nbytes)
            for array, offset in zip(inputs, self.executable.input_offsets, strict=True)
            if array.size
        ]

    def upload(self, inputs: Arrays, item: int) -> None:
        """Copy one item of a batch to the device. The caller may then reuse the arrays."""
        for event in self.enqueue_writes(self.own_queue, inputs, item):
            event.wait()

    def settle(self) -> None:
        """After an interruption, wait until the device has let go of this memory and of the inputs."""
        self.own_queue.finish()
        self.executable.gpu.queue.finish()

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def finish(self) -> None:
        """Wait until `results` holds the outputs."""

    @abstractmethod
    def run(self, inputs: Arrays) -> list[np.ndarray]: ...

    @abstractmethod
    def profile(self, inputs: Arrays) -> tuple[list[np.ndarray], list[Event]]: ...


def _bytes(array: np.ndarray) -> np.ndarray:
    # bfloat16 has no buffer format of its own.
    return array.reshape(-1).view(np.uint8) if array.dtype.kind == "V" else array


class Timeline:
    """Events that follow one another without a gap."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.now = 0.0

    def until(self, end_ns: float, event: Event) -> None:
        start, self.now = self.now, max(end_ns, self.now)
        self.events.append(replace(event, start_ns=start, end_ns=self.now))

    def overhead(self, end_ns: float, label: str) -> None:
        self.until(end_ns, Event("launch", 0, 0, label=label))

    def transfer(self, end_ns: float, label: str, size: int) -> None:
        self.until(end_ns, Event("transfer", 0, 0, label=label, bytes_moved=size))

    def call(self, end_ns: float, call: Call) -> None:
        self.until(
            end_ns,
            Event("layer" if call.layers else "transfer", 0, 0, call.layers, call.label, call.bytes_moved),
        )
