"""Steps to an image, in the CPU's way."""

from collections.abc import Sequence
from typing import cast

from armnn_cli.backends.opencl.codegen.image import Image
from armnn_cli.backends.opencl.codegen.linker import Step, link
from armnn_cli.backends.opencl.codegen.sharing import define_numbers
from armnn_cli.backends.opencl.ir.control import Control
from armnn_cli.backends.opencl.ir.stages import Program
from armnn_cli.backends.opencl.targets.cpu.arena import place_by_size
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter

MOST_CHARACTERS = 600_000
"""PoCL takes about two seconds for this much source."""


def link_steps(steps: Sequence[Step | Control], program: Program) -> Image:
    functions = list(dict.fromkeys(cast(CpuEmitter, step.code) for step in steps if isinstance(step, Step)))
    define_numbers(functions, MOST_CHARACTERS)
    scratch = max((code.scratch_bytes for code in functions), default=0)
    return link(steps, program, place_by_size, scratch_bytes=scratch)
