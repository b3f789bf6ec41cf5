"""Any GPU, through plain OpenCL C 1.2."""

import pyopencl as cl

from armnn_cli.backends.opencl.codegen.image import Image
from armnn_cli.backends.opencl.driver import Device
from armnn_cli.backends.opencl.execution.weights import PlacedImage
from armnn_cli.backends.opencl.ir.stages import Program
from armnn_cli.backends.opencl.targets.gpu.ceilings import Gauge, time_of_one
from armnn_cli.backends.opencl.targets.gpu.common.executable import Executable
from armnn_cli.backends.opencl.targets.gpu.machine import Machine
from armnn_cli.backends.opencl.targets.gpu.portable.separate_launches import SeparateLaunches
from armnn_cli.backends.opencl.targets.gpu.target import GpuState, GpuTarget
from armnn_cli.backends.opencl.targets.gpu.tuning_file import TuningFile
from armnn_cli.backends.protocol import BackendOptions, Ceilings

_UPDATES = {
    name: (sums, f"sums[chain] * as_{sums}4(x) + as_{sums}4(x.wzyx)", 8.0)
    for name, sums in (("float32", "float"), ("float16", "float"), ("int8", "int"))
}


class PortableTarget(GpuTarget):
    def __init__(self, device: Device) -> None:
        super().__init__(device, Machine.portable(device.cl_device))

    def generate(self, program: Program, options: BackendOptions, tuning: TuningFile, batch: int) -> Image:
        from armnn_cli.backends.opencl.targets.gpu.tuning import Tuner  # A warm start needs none of it.

        return Tuner(self, options, tuning).with_best_group_size(program, batch)

    def load(self, placed: PlacedImage[cl.Buffer], state: GpuState | None) -> Executable:
        return SeparateLaunches(self, placed, state)

    def ceilings(self) -> Ceilings:
        gauge = Gauge(self, _UPDATES)
        step = time_of_one(lambda count: gauge.seconds("copy", self.machine.group_size, launches=count))
        return Ceilings(gauge.gflops(), gauge.gbytes_per_s(), step_us=step * 1e6)
