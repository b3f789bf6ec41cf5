"""GpuAcc: the OpenCL backend on a GPU."""

from functools import partial

import numpy as np

from armnn_cli.backends.opencl.backend import OpenClBackend
from armnn_cli.backends.opencl.driver import device_errors, open_device
from armnn_cli.backends.opencl.gpu.ceilings import measure_ceilings
from armnn_cli.backends.opencl.gpu.executable import Gpu
from armnn_cli.backends.opencl.gpu.machine import Machine
from armnn_cli.backends.opencl.gpu.tuning import Tuner
from armnn_cli.backends.opencl.gpu.workload import GpuWorkload
from armnn_cli.backends.opencl.ir.stages import Program
from armnn_cli.backends.protocol import BackendOptions, Ceilings, Workload


class GpuAcc(OpenClBackend):
    id = "GpuAcc"

    def __init__(self, options: BackendOptions) -> None:
        super().__init__(open_device("gpu", options), options)
        with device_errors(f"opening {self.device_name}"):
            self.gpu = Gpu(self.device, Machine.of(self.device.cl_device))
        self._tuner = Tuner(self.gpu, options)

    def build(self, program: Program) -> Workload:
        with device_errors("loading the network"):
            return GpuWorkload(self._tuner.executable(program, 1), partial(self._tuner.executable, program))

    def ceilings(self) -> Ceilings:
        with device_errors("measuring the device"):
            return measure_ceilings(self.gpu)

    def host_array(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        with device_errors("allocating pinned memory"):
            return self.gpu.pinned.array(shape, dtype)
