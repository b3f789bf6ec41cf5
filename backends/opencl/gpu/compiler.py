"""From a program of stages to an executable."""

from collections.abc import Mapping

from armnn_cli.backends.opencl.codegen.linker import link
from armnn_cli.backends.opencl.gpu.executable import Executable, Gpu
from armnn_cli.backends.opencl.gpu.one_launch import OneLaunch
from armnn_cli.backends.opencl.gpu.rewrites import batched, with_downloads, with_half_storage, with_uploads
from armnn_cli.backends.opencl.gpu.schedule import group_stages, make_step
from armnn_cli.backends.opencl.gpu.separate_launches import SeparateLaunches
from armnn_cli.backends.opencl.gpu.tensor_cores.tiling import Problem, Tiling
from armnn_cli.backends.opencl.ir.stages import Program
from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.errors import DeviceError

_MOST_HOST_INPUTS = 256
"""Each is a kernel argument."""


class Compilation:
    """A program's steps, before their tilings are chosen."""

    def __init__(self, gpu: Gpu, program: Program, options: BackendOptions, batch: int = 1) -> None:
        self.gpu, machine = gpu, gpu.machine
        self.host_inputs = machine.nvidia and batch == 1
        if self.host_inputs and len(program.inputs) > _MOST_HOST_INPUTS:
            raise DeviceError(
                f"a subgraph has {len(program.inputs)} inputs, and a kernel takes {_MOST_HOST_INPUTS}"
            )
        if batch > 1:
            program = batched(program, batch)
        # Ports keep their types, so half precision starts and ends at these copies.
        if self.host_inputs or options.fp16:
            program = with_uploads(program)
        if machine.nvidia or options.fp16:
            program = with_downloads(program)
        if options.fp16:
            program = with_half_storage(program)
        self.program = program
        self.entries = group_stages(program, machine, options.fusion)

    def executable(self, tilings: Mapping[Problem, Tiling]) -> Executable:
        gpu, program = self.gpu, self.program
        image = link([make_step(entry, gpu.machine, tilings) for entry in self.entries], program)
        if gpu.machine.nvidia:
            return OneLaunch(gpu, image, program.inputs, program.outputs, self.host_inputs)
        return SeparateLaunches(gpu, image, program.inputs, program.outputs)
