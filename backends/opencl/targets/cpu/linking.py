"""Steps to an image, in the CPU's way."""

from collections.abc import Sequence
from typing import cast

from armnn_cli.backends.opencl.codegen.image import Image
from armnn_cli.backends.opencl.codegen.linker import Step, link
from armnn_cli.backends.opencl.ir.control import Control
from armnn_cli.backends.opencl.ir.stages import Program
from armnn_cli.backends.opencl.targets.cpu.arena import place_by_size
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter
from armnn_cli.backends.opencl.targets.cpu.sharing import fill_in_numbers


def link_steps(steps: Sequence[Step | Control], program: Program) -> Image:
    functions = list(dict.fromkeys(cast(CpuEmitter, step.code) for step in steps if isinstance(step, Step)))
    fill_in_numbers(functions)
    scratch = max((code.scratch_bytes for code in functions), default=0)
    return link(steps, program, place_by_size, scratch_bytes=scratch)
