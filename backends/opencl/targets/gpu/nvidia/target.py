"""NVIDIA's cards since Ampere, through inline PTX."""

import sys
from dataclasses import replace

import numpy as np
import pyopencl as cl

from armnn_cli.backends.opencl.codegen.image import Image
from armnn_cli.backends.opencl.driver import Device
from armnn_cli.backends.opencl.execution.weights import PlacedImage
from armnn_cli.backends.opencl.ir.stages import Program
from armnn_cli.backends.opencl.targets.gpu.ceilings import Gauge, time_of_one
from armnn_cli.backends.opencl.targets.gpu.common.executable import Executable
from armnn_cli.backends.opencl.targets.gpu.machine import WARP, Machine
from armnn_cli.backends.opencl.targets.gpu.nvidia.one_launch import OneLaunch
from armnn_cli.backends.opencl.targets.gpu.nvidia.one_launch_source import prelude
from armnn_cli.backends.opencl.targets.gpu.nvidia.trials import TRIALS
from armnn_cli.backends.opencl.targets.gpu.nvidia.warp_groups.hidden import uncovered
from armnn_cli.backends.opencl.targets.gpu.portable.target import PortableTarget
from armnn_cli.backends.opencl.targets.gpu.target import GpuState, GpuTarget, with_definitions
from armnn_cli.backends.opencl.targets.gpu.tuning_file import TuningFile
from armnn_cli.backends.protocol import BackendOptions, Ceilings
from armnn_cli.errors import DeviceError

_PROMISED_LOCAL_BYTES = 48 * 1024
"""What the driver reports, and all that some versions of its assembler allow."""
_UPDATES = {
    name: (sums, f"chunk_{name}(sums[chain], x, x, x)", 2 * 16 * 8 * (64 // np.dtype(name).itemsize) / WARP)
    for name, sums in (("float16", "float"), ("int8", "int"))
}
_FLOAT16_PRODUCTS_PER_FLOAT32 = 6
"""Three TF32 products, each at half the rate. They start from zero, so a timed loop would hoist them."""
_FIRST_DRIVER_WITH_WGMMA = 535
_BARRIERS = """
KERNEL barriers(global Progress* progress, int turns) {
  local int2 notice;
  const int2 roll = join(progress, 0, &notice);
  for (int turn = 1; roll.y && turn <= turns; turn++) {
    finish_tiles(progress, 1, 0);
    await_tiles(progress, turn * roll.y);
  }
  leave(progress, (global uint*)&progress->unused);
}
"""


def machine_for(card: cl.Device) -> Machine:
    capability = 10 * card.compute_capability_major_nv + card.compute_capability_minor_nv
    if capability == 90 and int(card.driver_version.split(".")[0]) >= _FIRST_DRIVER_WITH_WGMMA:
        return Machine.hopper(card.max_compute_units)
    return Machine.ampere(card.max_compute_units, capability)


class NvidiaTarget(GpuTarget):
    def __init__(
        self, device: Device, machine: Machine | None = None, sharing: GpuTarget | None = None
    ) -> None:
        super().__init__(device, machine or machine_for(device.cl_device), sharing)
        device.begin_trials(TRIALS)

    def __str__(self) -> str:
        return f"NVIDIA kernels with {self.machine.most_local_bytes // 1024} KB of local memory"

    def fallback(self, refusal: DeviceError) -> GpuTarget | None:
        machine = self.machine
        if machine.local_bytes > _PROMISED_LOCAL_BYTES and len(self.device.passed(TRIALS)) == len(TRIALS):
            lesser = Machine.ampere(machine.groups, machine.capability)
            if not machine.warp_groups:
                lesser = replace(machine, local_bytes=_PROMISED_LOCAL_BYTES)
            return NvidiaTarget(self.device, lesser, self)
        return PortableTarget(self.device, self)

    def build(self, source: str, group_size: int | None = None) -> cl.Program:
        self.device.require(TRIALS)
        # Quantizing divides, and must round as the host does.
        options = "-cl-fp32-correctly-rounded-divide-sqrt"
        source = with_definitions(source, group_size or self.machine.group_size)
        return self.device.build(source, options, edit=uncovered if self.machine.warp_groups else None)

    @staticmethod
    def suits(device: cl.Device) -> bool:
        # Kernels follow host pointers, which takes the unified addressing that NVIDIA's Linux driver has.
        is_nvidia = "NVIDIA" in device.platform.name and "cl_nv_device_attribute_query" in device.extensions
        return sys.platform == "linux" and is_nvidia and device.compute_capability_major_nv >= 8

    def generate(self, program: Program, options: BackendOptions, tuning: TuningFile, batch: int) -> Image:
        from armnn_cli.backends.opencl.targets.gpu.tuning import Tuner  # A warm start needs none of it.

        return Tuner(self, options, tuning).with_best_tilings(program, batch)

    def load(self, placed: PlacedImage[cl.Buffer], state: GpuState | None) -> Executable:
        return OneLaunch(self, placed, state)

    def ceilings(self) -> Ceilings:
        gauge = Gauge(self, _UPDATES, prelude(self.machine) + _BARRIERS)
        step = time_of_one(lambda count: gauge.seconds("barriers", self.machine.threads, turns=count))
        gflops = gauge.gflops()
        gflops = {"float32": gflops["float16"] / _FLOAT16_PRODUCTS_PER_FLOAT32} | gflops
        return Ceilings(gflops, gauge.gbytes_per_s(), step_us=step * 1e6)
