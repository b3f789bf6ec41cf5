"""A GPU with one way of running programs on it. `nvidia` and `portable` each have a subclass."""

from abc import ABC, abstractmethod
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyopencl as cl

from armnn_cli.backends.opencl.codegen.image import Image
from armnn_cli.backends.opencl.driver import Device, device_errors
from armnn_cli.backends.opencl.execution.state import StateBlock
from armnn_cli.backends.opencl.execution.weights import PlacedImage, WeightStore
from armnn_cli.backends.opencl.ir.abilities import Abilities
from armnn_cli.backends.opencl.ir.stages import Program
from armnn_cli.backends.opencl.targets.gpu.common.pinned import PinnedMemory
from armnn_cli.backends.opencl.targets.gpu.machine import Machine
from armnn_cli.backends.opencl.targets.gpu.tuning_file import TuningFile
from armnn_cli.backends.protocol import Arrays, BackendOptions, Ceilings
from armnn_cli.errors import DeviceError

if TYPE_CHECKING:
    from armnn_cli.backends.opencl.targets.gpu.common.executable import Executable

_HEAD = """\
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#define GROUP_SIZE {group_size}
#define KERNEL kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
"""


def with_definitions(source: str, group_size: int) -> str:
    return _HEAD.format(group_size=group_size) + source


class GpuTarget(ABC):
    """Holds what all programs on the device share."""

    queue: cl.CommandQueue
    pinned: PinnedMemory
    weights: WeightStore[cl.Buffer]

    def __init__(self, device: Device, machine: Machine, sharing: "GpuTarget | None" = None) -> None:
        self.device, self.machine, context = device, machine, device.context
        if sharing:
            self.queue, self.pinned, self.weights = sharing.queue, sharing.pinned, sharing.weights
        else:
            self.queue, self.pinned = cl.CommandQueue(context), PinnedMemory(cl.CommandQueue(context))
            self.weights = WeightStore(partial(_buffer_of, context), device.cl_device.max_mem_alloc_size)

    @property
    def key(self) -> object:
        """All of the target that generated code depends on."""
        return self.machine

    def abilities(self) -> Abilities:
        return Abilities(has_doubles=bool(self.device.cl_device.double_fp_config))

    @abstractmethod
    def fallback(self, refusal: DeviceError) -> "GpuTarget | None":
        """A target that asks less of the device, if that may help."""

    @abstractmethod
    def generate(self, program: Program, options: BackendOptions, tuning: TuningFile, batch: int) -> Image:
        """With the best known settings, after measuring the alternatives if the options ask for that."""

    @abstractmethod
    def load(self, placed: PlacedImage[cl.Buffer], state: "GpuState | None") -> "Executable": ...

    @abstractmethod
    def ceilings(self) -> Ceilings: ...

    @abstractmethod
    def build(self, source: str, group_size: int | None = None) -> cl.Program: ...

    def buffer(self, size: int) -> cl.Buffer:
        return cl.Buffer(self.device.context, cl.mem_flags.READ_WRITE, size)

    def buffer_of(self, array: np.ndarray) -> cl.Buffer:
        return _buffer_of(self.device.context, array)


def _buffer_of(context: cl.Context, array: np.ndarray) -> cl.Buffer:
    return cl.Buffer(context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=array)


class GpuState(StateBlock):
    def __init__(self, gpu: GpuTarget, image: Image) -> None:
        super().__init__(image)
        self._queue, self.buffer = gpu.queue, gpu.buffer(self.nbytes)
        cl.enqueue_fill_buffer(gpu.queue, self.buffer, np.zeros(1, np.uint8), 0, self.nbytes).wait()

    def write(self, values: Arrays) -> None:
        with device_errors("writing the state"):
            super().write(values)
            self._queue.finish()  # Runs may use other queues.

    def _download(self, memory: np.ndarray) -> None:
        with device_errors("reading the state"):
            cl.enqueue_copy(self._queue, memory, self.buffer)

    def _upload(self, offset: int, contents: np.ndarray) -> None:
        cl.enqueue_copy(self._queue, self.buffer, contents, dst_offset=offset)
