"""Chooses a method for each stage."""

from armnn_cli.backends.opencl.codegen.linker import Step
from armnn_cli.backends.opencl.cpu.chain import window_step
from armnn_cli.backends.opencl.cpu.convolution import convolution_step
from armnn_cli.backends.opencl.cpu.maps import map_step
from armnn_cli.backends.opencl.cpu.processor import Processor
from armnn_cli.backends.opencl.cpu.staging import can_be_padded
from armnn_cli.backends.opencl.ir.stages import Convolution, Program, Stage, Window
from armnn_cli.backends.protocol import BackendOptions


def plan_steps(program: Program, processor: Processor, options: BackendOptions) -> list[Step]:
    return [_step(stage, processor) for stage in program.stages if all(stage.shape)]


def _step(stage: Stage, processor: Processor) -> Step:
    if isinstance(stage, Convolution) and can_be_padded(stage):
        return convolution_step(stage, processor)
    if isinstance(stage, Window) and can_be_padded(stage) and stage.axes[0].extent > stage.batch:
        return window_step(stage, processor)
    return map_step(stage, processor)
