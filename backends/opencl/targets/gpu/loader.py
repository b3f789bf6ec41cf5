"""Puts an image on a GPU."""

from armnn_cli.backends.opencl.codegen.linker import Image
from armnn_cli.backends.opencl.targets.gpu.common.executable import Executable, Gpu
from armnn_cli.backends.opencl.targets.gpu.machine import Machine
from armnn_cli.backends.opencl.targets.gpu.nvidia.one_launch import OneLaunch
from armnn_cli.backends.opencl.targets.gpu.portable.separate_launches import SeparateLaunches


def load_executable(gpu: Gpu, image: Image) -> Executable:
    if gpu.machine.nvidia:
        return OneLaunch(gpu, image)
    machine = Machine.portable(gpu.device.cl_device, image.settings["group_size"])
    return SeparateLaunches(gpu.with_machine(machine), image)
