"""Any GPU, through plain OpenCL C 1.2."""

from contextlib import suppress
from functools import cached_property

import pyopencl as cl

from armnn_cli.backends.opencl.codegen.image import Image
from armnn_cli.backends.opencl.driver import Device
from armnn_cli.backends.opencl.driver.rehearsal import GroupTooLarge
from armnn_cli.backends.opencl.execution.weights import PlacedImage
from armnn_cli.backends.opencl.ir.abilities import Abilities
from armnn_cli.backends.opencl.ir.stages import Program
from armnn_cli.backends.opencl.targets.gpu.ceilings import Gauge, time_of_one
from armnn_cli.backends.opencl.targets.gpu.common.executable import Executable
from armnn_cli.backends.opencl.targets.gpu.machine import Machine
from armnn_cli.backends.opencl.targets.gpu.portable.dialect import Dialect
from armnn_cli.backends.opencl.targets.gpu.portable.library import abilities_of
from armnn_cli.backends.opencl.targets.gpu.portable.separate_launches import SeparateLaunches
from armnn_cli.backends.opencl.targets.gpu.target import GpuState, GpuTarget, with_definitions
from armnn_cli.backends.opencl.targets.gpu.tuning_file import TuningFile
from armnn_cli.backends.protocol import BackendOptions, Ceilings
from armnn_cli.errors import DeviceError

_GROUP_SIZE = 128
_FLOATS = ("float", "sums[chain] * as_float4(x) + as_float4(x.wzyx)", 8.0)
_BYTE_DOTS = ", ".join(f"dot_bytes_int(sums[chain].{lane}, as_int(x.{lane}))" for lane in "xyzw")
_UPDATES = {
    "float32": _FLOATS,
    "float16": _FLOATS,
    "int8": ("int", f"sums[chain] + (int4)({_BYTE_DOTS})", 32.0),
}


class PortableTarget(GpuTarget):
    def __init__(self, device: Device, sharing: GpuTarget | None = None, group_limit: int = 1 << 30) -> None:
        super().__init__(device, Machine.portable(device.cl_device, min(group_limit, _GROUP_SIZE)), sharing)
        self._group_limit = group_limit

    def __str__(self) -> str:
        return f"portable kernels in work-groups of {self.machine.group_size}"

    @property
    def key(self) -> object:
        return self.machine, self._group_limit, self.abilities().has_doubles

    def abilities(self) -> Abilities:
        with suppress(DeviceError):  # Compiling will meet it again, and can then turn to another backend.
            return abilities_of(self.device)
        return super().abilities()

    def fallback(self, refusal: DeviceError) -> GpuTarget | None:
        if isinstance(refusal, GroupTooLarge) and refusal.limit:
            return PortableTarget(self.device, self, refusal.limit)
        return None

    @cached_property
    def _dialect(self) -> Dialect:
        return Dialect.of(self.device, self.abilities().has_doubles)

    def build(self, source: str, group_size: int | None = None, rehearsed: bool = False) -> cl.Program:
        group_size = group_size or self.machine.group_size
        source = with_definitions(self._dialect.definitions + source, group_size)
        return self.device.build(source, self._dialect.build_options, group_size if rehearsed else 0)

    def generate(self, program: Program, options: BackendOptions, tuning: TuningFile, batch: int) -> Image:
        from armnn_cli.backends.opencl.targets.gpu.tuning import Tuner  # A warm start needs none of it.

        return Tuner(self, options, tuning).with_best_group_size(program, batch, self._group_limit)

    def load(self, placed: PlacedImage[cl.Buffer], state: GpuState | None) -> Executable:
        return SeparateLaunches(self, placed, state)

    def ceilings(self) -> Ceilings:
        gauge = Gauge(self, _UPDATES)
        step = time_of_one(lambda count: gauge.seconds("copy", self.machine.group_size, launches=count))
        return Ceilings(gauge.gflops(), gauge.gbytes_per_s(), step_us=step * 1e6)
