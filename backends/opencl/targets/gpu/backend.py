"""GpuAcc: the OpenCL backend on a GPU."""

from functools import partial

import numpy as np

from armnn_cli.backends.opencl.backend import OpenClBackend
from armnn_cli.backends.opencl.codegen.linker import Image
from armnn_cli.backends.opencl.driver import device_errors, open_device
from armnn_cli.backends.opencl.ir.stages import Program
from armnn_cli.backends.opencl.targets.gpu.ceilings import measure_ceilings
from armnn_cli.backends.opencl.targets.gpu.common.executable import Executable, Gpu
from armnn_cli.backends.opencl.targets.gpu.common.workload import GpuWorkload
from armnn_cli.backends.opencl.targets.gpu.loader import load_executable
from armnn_cli.backends.opencl.targets.gpu.machine import Machine
from armnn_cli.backends.opencl.targets.gpu.tuning_file import TuningFile
from armnn_cli.backends.protocol import BackendOptions, Ceilings, Workload
from armnn_cli.network import Graph


class GpuAcc(OpenClBackend):
    id = "GpuAcc"

    def __init__(self, options: BackendOptions) -> None:
        super().__init__(open_device("gpu", options), options)
        with device_errors(f"opening {self.device_name}"):
            self.gpu = Gpu(self.device, Machine.of(self.device.cl_device))
        self._tuning = TuningFile(options.tuning_path, self.device_name, may_be_new=options.tuning_level > 0)

    def target(self) -> object:
        return self.gpu.machine, self._tuning.settings

    def generate(self, program: Program, batch: int = 1) -> Image:
        from armnn_cli.backends.opencl.targets.gpu.tuning import Tuner  # A warm start needs none of it.

        with device_errors("tuning"):
            return Tuner(self.gpu, self.options, self._tuning).image(program, batch)

    def load(self, image: Image, graph: Graph) -> Workload:
        def load_batch(size: int) -> Executable:
            with graph.reading_constants():
                batch = self.cached_image(graph, partial(self.generate, batch=size), variant=f"batch {size}")
            return load_executable(self.gpu, batch)

        with device_errors("loading the network"):
            return GpuWorkload(load_executable(self.gpu, image), load_batch)

    def ceilings(self) -> Ceilings:
        with device_errors("measuring the device"):
            return measure_ceilings(self.gpu)

    def host_array(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        with device_errors("allocating pinned memory"):
            return self.gpu.pinned.array(shape, dtype)
