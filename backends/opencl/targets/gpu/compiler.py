"""From a program of stages to an image for a GPU."""

from collections.abc import Mapping
from dataclasses import replace

from armnn_cli.backends.opencl.codegen.linker import Image, link
from armnn_cli.backends.opencl.ir.attention import Attention
from armnn_cli.backends.opencl.ir.stages import Convolution, Program
from armnn_cli.backends.opencl.targets.gpu.common.rewrites import (
    batched,
    with_downloads,
    with_half_storage,
    with_uploads,
)
from armnn_cli.backends.opencl.targets.gpu.machine import Machine
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.tiling import Problem, Tiling
from armnn_cli.backends.opencl.targets.gpu.schedule import group_stages, make_step
from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.errors import DeviceError

_MOST_HOST_INPUTS = 256
"""Each is a kernel argument."""


class Compilation:
    """A program's steps, before their tilings are chosen."""

    def __init__(self, machine: Machine, program: Program, options: BackendOptions, batch: int = 1) -> None:
        self.machine = machine
        self.host_inputs = machine.nvidia and batch == 1
        if self.host_inputs and len(program.inputs) > _MOST_HOST_INPUTS:
            raise DeviceError(
                f"a subgraph has {len(program.inputs)} inputs, and a kernel takes {_MOST_HOST_INPUTS}"
            )
        stages = [
            part
            for stage in program.stages
            for part in (stage.unfused(not machine.nvidia) if isinstance(stage, Attention) else [stage])
        ]
        stages = [stage.dequantized() if isinstance(stage, Convolution) else stage for stage in stages]
        program = replace(program, stages=stages)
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

    def image(self, tilings: Mapping[Problem, Tiling]) -> Image:
        steps = [make_step(entry, self.machine, tilings) for entry in self.entries]
        return link(steps, self.program, group_size=self.machine.group_size, host_inputs=self.host_inputs)
