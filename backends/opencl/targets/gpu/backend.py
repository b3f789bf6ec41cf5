"""GpuAcc: the OpenCL backend on a GPU."""

import logging
from functools import partial

import numpy as np
import pyopencl as cl

from armnn_cli.backends.opencl.backend import OpenClBackend
from armnn_cli.backends.opencl.codegen.image import Image
from armnn_cli.backends.opencl.driver import Device, OutOfDeviceMemory, device_errors, open_device
from armnn_cli.backends.opencl.driver.rehearsal import GroupTooLarge
from armnn_cli.backends.opencl.execution.state import StateBlocks
from armnn_cli.backends.opencl.execution.weights import PlacedImage
from armnn_cli.backends.opencl.ir.abilities import Abilities
from armnn_cli.backends.opencl.ir.stages import Program
from armnn_cli.backends.opencl.targets.gpu.common.executable import Executable
from armnn_cli.backends.opencl.targets.gpu.common.workload import GpuWorkload
from armnn_cli.backends.opencl.targets.gpu.nvidia.target import NvidiaTarget
from armnn_cli.backends.opencl.targets.gpu.portable.dialect import NEEDS
from armnn_cli.backends.opencl.targets.gpu.portable.target import PortableTarget
from armnn_cli.backends.opencl.targets.gpu.target import GpuState, GpuTarget
from armnn_cli.backends.opencl.targets.gpu.tuning_file import TuningFile
from armnn_cli.backends.protocol import BackendOptions, Ceilings, Workload
from armnn_cli.errors import DeviceError
from armnn_cli.network import Graph

log = logging.getLogger("armnn_cli")


def best_target(device: Device) -> GpuTarget:
    return NvidiaTarget(device) if NvidiaTarget.suits(device.cl_device) else PortableTarget(device)


class GpuAcc(OpenClBackend[cl.Buffer]):
    id = "GpuAcc"
    heeded_options = OpenClBackend.heeded_options - {"fast_math", "threads"}

    def __init__(self, options: BackendOptions) -> None:
        super().__init__(open_device("gpu", options, NEEDS), options)
        with device_errors(f"opening {self.device_name}"):
            self.gpu = best_target(self.device)
        self.weights, self._states = self.gpu.weights, StateBlocks(partial(GpuState, self.gpu))
        self._tuning = TuningFile(options.tuning_path, self.device_name, may_be_new=options.tuning_level > 0)

    def abilities(self) -> Abilities:
        return self.gpu.abilities()

    def compile(self, graph: Graph) -> Workload:
        """What the device refuses is tried again on lesser targets. Later graphs start where that ends."""
        refusal = None
        while True:
            try:
                workload = super().compile(graph)
                break
            except OutOfDeviceMemory:
                raise
            except DeviceError as error:
                lesser, refusal = self.gpu.fallback(error), refusal or error
                if lesser is None:
                    raise
                self.gpu = lesser
        if refusal and not isinstance(refusal, GroupTooLarge):  # That is an everyday matter on small GPUs.
            log.warning("GpuAcc is using %s: %s", self.gpu, refusal)
        return workload

    def target(self) -> object:
        return self.gpu.key, self._tuning.settings

    def generate(self, program: Program, batch: int = 1) -> Image:
        with device_errors("tuning"):
            return self.gpu.generate(program, self.options, self._tuning, batch)

    def load(self, placed: PlacedImage[cl.Buffer], graph: Graph) -> Workload:
        def load_batch(size: int) -> Executable:
            with graph.reading_constants():
                batch = self.placed_image(graph, partial(self.generate, batch=size), variant=f"batch {size}")
            return self.gpu.load(batch, None)

        with device_errors("loading the network"):
            return GpuWorkload(self.gpu.load(placed, self._states.of(graph, placed.image)), load_batch)

    def ceilings(self) -> Ceilings:
        with device_errors("measuring the device"):
            return self.gpu.ceilings()

    def host_array(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        with device_errors("allocating pinned memory"):
            return self.gpu.pinned.array(shape, dtype)
