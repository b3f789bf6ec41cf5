"""From a program of stages to an image for a GPU."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial

from armnn_cli.backends.opencl.codegen.image import Image
from armnn_cli.backends.opencl.codegen.linker import Step, link
from armnn_cli.backends.opencl.codegen.reuse import StepReuse
from armnn_cli.backends.opencl.codegen.sharing import define_numbers
from armnn_cli.backends.opencl.ir.attention import Attention
from armnn_cli.backends.opencl.ir.control import Control, Jump, for_each_block
from armnn_cli.backends.opencl.ir.expr import Buffer
from armnn_cli.backends.opencl.ir.stages import Convolution, Map, Program, Stage
from armnn_cli.backends.opencl.targets.gpu.common.emitter import PortableEmitter
from armnn_cli.backends.opencl.targets.gpu.common.rewrites import (
    batched,
    with_downloads,
    with_half_storage,
    with_uploads,
)
from armnn_cli.backends.opencl.targets.gpu.machine import Machine
from armnn_cli.backends.opencl.targets.gpu.nvidia.attention.step import FlashAttention
from armnn_cli.backends.opencl.targets.gpu.nvidia.emitter import NvidiaEmitter
from armnn_cli.backends.opencl.targets.gpu.nvidia.mail import MAIL_BYTES, Traffic, choose_mailboxes
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.choice import common_tilings
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.estimates import AnyTiling
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.step import Contraction
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.tiling import Problem
from armnn_cli.backends.opencl.targets.gpu.schedule import Entry, group_stages, make_step, stages_of
from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.errors import DeviceError

_MOST_CHARACTERS = 280_000
"""NVIDIA's driver takes about three seconds for this much source."""
_MOST_HOST_INPUTS = 256
"""The address of each takes eight of the 4,096 bytes that a kernel's arguments may have."""


class Compilation:
    """A program's steps, before their tilings are chosen."""

    def __init__(self, machine: Machine, program: Program, options: BackendOptions, batch: int = 1) -> None:
        # The kernel cannot both jump and come back from the inlined steps that groups of warps need.
        has_jumps = any(isinstance(stage, Jump) for stage in program.stages)
        self.machine = replace(machine, warp_groups=False) if has_jumps else machine
        self.host_inputs = machine.host_pointers and batch == 1
        if self.host_inputs and len(program.inputs) > _MOST_HOST_INPUTS:
            raise DeviceError(
                f"a subgraph has {len(program.inputs)} inputs, and a kernel takes {_MOST_HOST_INPUTS}"
            )
        stages = program.stages if machine.tensor_cores else [p for s in program.stages for p in _unfused(s)]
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
        self._mailboxes: dict[Buffer, Buffer] = {}
        self.entries = for_each_block(program, lambda block: self._plan(block, options.fusion))

    def _plan(self, block: Program, fusion: bool) -> list[Entry]:
        entries = group_stages(block, self.machine, fusion)
        if self.machine.capability and self.machine.local_bytes > 3 * MAIL_BYTES:
            traffic = [
                Traffic(stages_of(e), e.reads() if isinstance(e, Stage) else e.receivable) for e in entries
            ]
            self._mailboxes |= choose_mailboxes(
                traffic, self._bases | {port.buffer for port in block.outputs}
            )
        return entries

    @cached_property
    def problems(self) -> list[Problem | None]:
        """For each step that is a contraction, what its tiling depends on."""
        steps = [entry for entry in self.entries if not isinstance(entry, Control)]
        return [entry.problem if isinstance(entry, Contraction) else None for entry in steps]

    @cached_property
    def _bases(self) -> set[Buffer]:
        return {buffer.root for stage in self.program.stages for buffer in stage.writes() if buffer.base}

    def image(self, tilings: Mapping[Problem, AnyTiling]) -> Image:
        machine, reuse = self.machine, StepReuse()
        tilings = {**common_tilings(filter(None, self.problems), machine), **tilings}

        def step(entry: Entry) -> Step:
            code = NvidiaEmitter(machine, self._mailboxes) if machine.inline_ptx else PortableEmitter(machine)
            generate = partial(make_step, entry, code, tilings)
            if not isinstance(entry, Map | FlashAttention):
                return generate()
            buffers = [each for stage in stages_of(entry) for each in stage.reads() + stage.writes()]
            mail = [self._mailboxes.get(each) for each in buffers]
            stage = entry if isinstance(entry, Map) else entry.blocking.stage
            variant = bool(stage.layers), tuple(map(bool, mail))
            return reuse.step(stage, generate, [*buffers, *filter(None, mail)], variant)

        steps = [each if isinstance(each, Control) else step(each) for each in self.entries]
        in_ptx = [
            step.code for step in steps if isinstance(step, Step) and isinstance(step.code, NvidiaEmitter)
        ]
        define_numbers(in_ptx, _MOST_CHARACTERS)
        return link(
            steps,
            self.program,
            group_size=machine.group_size,
            local_bytes=max([machine.local_bytes, *(code.local_bytes for code in in_ptx)]),
            host_inputs=self.host_inputs,
        )


def _unfused(stage: Stage) -> list[Stage]:
    return stage.unfused(along_columns=True) if isinstance(stage, Attention) else [stage]
