"""NVIDIA's cards since Ampere, through inline PTX."""

import sys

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
from armnn_cli.backends.opencl.targets.gpu.target import GpuState, GpuTarget
from armnn_cli.backends.opencl.targets.gpu.tuning_file import TuningFile
from armnn_cli.backends.protocol import BackendOptions, Ceilings

_UPDATES = {
    name: (sums, f"chunk_{name}(sums[chain], x, x, x)", 2 * 16 * 8 * (64 // np.dtype(name).itemsize) / WARP)
    for name, sums in (("float16", "float"), ("int8", "int"))
}
_FLOAT16_PRODUCTS_PER_FLOAT32 = 6
"""Three TF32 products, each at half the rate. They start from zero, so a timed loop would hoist them."""
_BARRIERS = """
KERNEL barriers(global Progress* progress, int turns) {
  local int2 notice;
  const int2 roll = join(progress, 0, &notice);
  for (int turn = 1; roll.y && turn <= turns; turn++) {
    finish_tiles(progress, 1, 0);
    await_tiles(progress, turn * roll.y);
  }
  leave(progress, &progress->unused);
}
"""


class NvidiaTarget(GpuTarget):
    def __init__(self, device: Device) -> None:
        super().__init__(device, Machine.ampere(device.cl_device.max_compute_units))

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
        gauge = Gauge(self, _UPDATES, prelude() + _BARRIERS)
        step = time_of_one(lambda count: gauge.seconds("barriers", self.machine.threads, turns=count))
        gflops = gauge.gflops()
        gflops = {"float32": gflops["float16"] / _FLOAT16_PRODUCTS_PER_FLOAT32} | gflops
        return Ceilings(gflops, gauge.gbytes_per_s(), step_us=step * 1e6)
