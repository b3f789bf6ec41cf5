"""A compiled program on a GPU, and the working memory of one run of it."""

from abc import ABC, abstractmethod

import numpy as np
import pyopencl as cl

from armnn_cli.backends.opencl.codegen.image import views
from armnn_cli.backends.opencl.driver.private_calls import enqueue_write
from armnn_cli.backends.opencl.execution.weights import PlacedImage
from armnn_cli.backends.opencl.targets.gpu.target import GpuState, GpuTarget
from armnn_cli.backends.protocol import Arrays, Event


class Executable(ABC):
    def __init__(self, gpu: GpuTarget, placed: PlacedImage[cl.Buffer], state: GpuState | None) -> None:
        self.gpu, self.image, self.segments, self.state = gpu, placed.image, placed.segments, state
        self.footprint = placed.footprint(self.image.sizes["arena"])

    @abstractmethod
    def new_run(self) -> "Run": ...


class Run(ABC):
    """One thread uses it at a time: either `run`, or `upload` for each item, then `start` and `finish`."""

    def __init__(self, executable: Executable) -> None:
        gpu, image, self.executable = executable.gpu, executable.image, executable
        self.arena = gpu.buffer(image.sizes["arena"])
        self.device_inputs = gpu.buffer(image.sizes["inputs"])
        self.own_queue = cl.CommandQueue(gpu.device.context)
        self.output_bytes = gpu.pinned.array((image.sizes["outputs"],), np.dtype(np.uint8))
        self.results = views(self.output_bytes, image.outputs, image.output_offsets)
        """The outputs of the last run, until the next one starts."""

    def enqueue_writes(self, queue: cl.CommandQueue, inputs: Arrays, item: int = 0) -> list[cl.Event]:
        return [
            enqueue_write(queue, self.device_inputs, _bytes(array), offset + item * array.nbytes)
            for array, offset in zip(inputs, self.executable.image.input_offsets, strict=True)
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
