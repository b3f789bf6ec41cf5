"""From a program of stages to an image for a GPU."""

from collections.abc import Mapping
from dataclasses import replace

from armnn_cli.backends.opencl.codegen.image import Image
from armnn_cli.backends.opencl.codegen.linker import link
from armnn_cli.backends.opencl.ir.attention import Attention
from armnn_cli.backends.opencl.ir.control import Control, for_each_block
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
"""The address of each takes eight of the 4,096 bytes that a kernel's arguments may have."""


class Compilation:
    """A program's steps, before their tilings are chosen."""

    def __init__(self, machine: Machine, program: Program, options: BackendOptions, batch: int = 1) -> None:
        self.machine = machine
        self.host_inputs = machine.host_pointers and batch == 1
        if self.host_inputs and len(program.inputs) > _MOST_HOST_INPUTS:
            raise DeviceError(
                f"a subgraph has {len(program.inputs)} inputs, and a kernel takes {_MOST_HOST_INPUTS}"
            )
        stages = [
            part
            for stage in program.stages
            for part in (stage.unfused(not machine.tensor_cores) if isinstance(stage, Attention) else [stage])
        ]
        stages = [stage.dequantized() if isinstance(stage, Convolution) else stage for stage in stages]
        program = replace(program, stages=stages)
        if batch > 1:
            program = batched(program, batch)
        # Ports keep their types, so half precision starts and ends at these copies.
        if self.host_inputs or options.fp16:
            program = with_uploads(program)
        if machine.host_pointers or options.fp16:
            program = with_downloads(program)
        if options.fp16:
            program = with_half_storage(program)
        self.program = program
        self.entries = for_each_block(program, lambda block: group_stages(block, machine, options.fusion))

    def image(self, tilings: Mapping[Problem, Tiling]) -> Image:
        steps = [
            each if isinstance(each, Control) else make_step(each, self.machine, tilings)
            for each in self.entries
        ]
        return link(
            steps,
            self.program,
            group_size=self.machine.group_size,
            local_bytes=self.machine.local_bytes,
            host_inputs=self.host_inputs,
        )
