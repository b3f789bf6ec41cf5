"""CpuAcc: the OpenCL backend on a CPU."""

from collections.abc import Sequence
from typing import cast

from armnn_cli.backends.opencl.backend import OpenClBackend
from armnn_cli.backends.opencl.codegen.linker import Image, Step, link
from armnn_cli.backends.opencl.cpu.arena import place_by_size
from armnn_cli.backends.opencl.cpu.emitter import CpuEmitter
from armnn_cli.backends.opencl.cpu.processor import Processor
from armnn_cli.backends.opencl.cpu.source import Layout
from armnn_cli.backends.opencl.cpu.workload import CpuWorkload
from armnn_cli.backends.opencl.driver import open_device
from armnn_cli.backends.opencl.ir.stages import Program
from armnn_cli.backends.protocol import BackendOptions, Ceilings, Workload
from armnn_cli.network import Graph


class CpuAcc(OpenClBackend):
    id = "CpuAcc"

    def __init__(self, options: BackendOptions) -> None:
        super().__init__(open_device("cpu", options), options)
        self.processor = Processor.of(self.device)

    def target(self) -> Processor:
        return self.processor

    def generate(self, program: Program) -> Image:
        from armnn_cli.backends.opencl.cpu.planner import plan_steps  # A warm start needs none of it.

        return _link(plan_steps(program, self.processor, self.options), program)

    def load(self, image: Image, graph: Graph | None = None) -> Workload:
        workers = min(self.processor.workers, max((call.tiles for call in image.calls), default=1))
        layout = Layout.of(image, workers, self.processor.lanes, image.settings["scratch_bytes"])
        return CpuWorkload(self.device, image, layout)

    def ceilings(self) -> Ceilings:
        from armnn_cli.backends.opencl.cpu.ceilings import measure

        return measure(self.processor, lambda steps, program: self.load(_link(steps, program)))


def _link(steps: Sequence[Step], program: Program) -> Image:
    scratch = max((cast(CpuEmitter, step.code).scratch_bytes for step in steps), default=0)
    return link(steps, program, place_by_size, scratch_bytes=scratch)
