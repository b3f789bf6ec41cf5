"""CpuAcc: the OpenCL backend on a CPU."""

import logging
from collections.abc import Sequence
from typing import cast

from armnn_cli.backends.opencl.backend import OpenClBackend
from armnn_cli.backends.opencl.codegen.linker import Step, link
from armnn_cli.backends.opencl.cpu.emitter import CpuEmitter
from armnn_cli.backends.opencl.cpu.planner import plan_steps
from armnn_cli.backends.opencl.cpu.processor import Processor
from armnn_cli.backends.opencl.cpu.source import Layout, kernel_source
from armnn_cli.backends.opencl.cpu.workload import CpuWorkload
from armnn_cli.backends.opencl.driver import open_device
from armnn_cli.backends.opencl.ir.stages import Program
from armnn_cli.backends.protocol import BackendOptions, Ceilings, Workload

log = logging.getLogger("armnn_cli")


class CpuAcc(OpenClBackend):
    id = "CpuAcc"

    def __init__(self, options: BackendOptions) -> None:
        super().__init__(open_device("cpu", options), options)
        self.processor = Processor.of(self.device)

    def build(self, program: Program) -> Workload:
        steps = plan_steps(program, self.processor, self.options)
        return self._load(steps, program)

    def ceilings(self) -> Ceilings:
        from armnn_cli.backends.opencl.cpu.ceilings import measure

        return measure(self.processor, self._load)

    def _load(self, steps: Sequence[Step], program: Program) -> Workload:
        image = link(steps, program)
        workers = min(self.processor.workers, max((step.tiles for step in steps), default=1))
        scratch = max((cast(CpuEmitter, step.code).scratch_bytes for step in steps), default=0)
        layout = Layout.of(image, workers, scratch)
        return CpuWorkload(
            self.device,
            kernel_source(image, layout, self.processor.lanes),
            image,
            layout,
            program.inputs,
            program.outputs,
        )
