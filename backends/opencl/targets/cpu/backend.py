"""CpuAcc: the OpenCL backend on a CPU."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from armnn_cli.backends.opencl.backend import OpenClBackend
from armnn_cli.backends.opencl.codegen.linker import Image
from armnn_cli.backends.opencl.driver import open_device
from armnn_cli.backends.opencl.ir.abilities import Abilities
from armnn_cli.backends.opencl.ir.stages import Program
from armnn_cli.backends.opencl.targets.cpu.processor import Processor
from armnn_cli.backends.opencl.targets.cpu.runtime.source import Layout, kernel_source
from armnn_cli.backends.opencl.targets.cpu.runtime.workload import CpuWorkload
from armnn_cli.backends.opencl.targets.cpu.trials import NEEDS
from armnn_cli.backends.protocol import BackendOptions, Ceilings, Workload
from armnn_cli.errors import DeviceError
from armnn_cli.network import Graph


class CpuAcc(OpenClBackend):
    id = "CpuAcc"

    def __init__(self, options: BackendOptions) -> None:
        super().__init__(open_device("cpu", options, NEEDS), options)

    @cached_property
    def processor(self) -> Processor:
        """Asking the compiler takes a moment, which a run on a GPU need not wait for."""
        return Processor.of(self.device)

    def abilities(self) -> Abilities:
        with suppress(DeviceError):  # Compiling will meet it again, and can then turn to another backend.
            return replace(super().abilities(), rounds_down=self.processor.rounds_down)
        return super().abilities()

    def target(self) -> Processor:
        return self.processor

    def generate(self, program: Program) -> Image:
        # A warm start needs none of these.
        from armnn_cli.backends.opencl.targets.cpu.linking import link_steps
        from armnn_cli.backends.opencl.targets.cpu.planner import plan_steps

        return link_steps(plan_steps(program, self.processor, self.options), program)

    def load(self, image: Image, graph: Graph | None = None) -> Workload:
        workers = min(self.processor.workers, max((call.tiles for call in image.calls), default=1))
        layout = Layout.of(image, workers, image.settings["scratch_bytes"])
        return CpuWorkload(self.device, image, layout, kernel_source(image, layout, self.processor.macros))

    def ceilings(self) -> Ceilings:
        from armnn_cli.backends.opencl.targets.cpu.ceilings import measure

        return measure(self.processor, self.load)
