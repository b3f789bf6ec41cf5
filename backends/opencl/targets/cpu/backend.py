"""CpuAcc: the OpenCL backend on a CPU."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from armnn_cli.backends.opencl.backend import OpenClBackend
from armnn_cli.backends.opencl.codegen.image import Image
from armnn_cli.backends.opencl.driver import open_device
from armnn_cli.backends.opencl.execution.state import StateBlocks
from armnn_cli.backends.opencl.execution.weights import PlacedImage, WeightStore
from armnn_cli.backends.opencl.ir.abilities import Abilities
from armnn_cli.backends.opencl.ir.stages import Program
from armnn_cli.backends.opencl.targets.cpu.processor import Processor
from armnn_cli.backends.opencl.targets.cpu.runtime.workload import CpuState, CpuWorkload
from armnn_cli.backends.opencl.targets.cpu.trials import NEEDS
from armnn_cli.backends.protocol import BackendOptions, Ceilings, Workload
from armnn_cli.errors import DeviceError
from armnn_cli.network import Graph

_SEGMENT_BYTES = 1 << 40
"""No limit: the weights are in the host's own memory."""


class CpuAcc(OpenClBackend[np.ndarray]):
    id = "CpuAcc"
    heeded_options = OpenClBackend.heeded_options - {"fp16", "tuning_level", "tuning_path"}

    def __init__(self, options: BackendOptions) -> None:
        super().__init__(open_device("cpu", options, NEEDS), options)
        self.weights = WeightStore(np.asarray, _SEGMENT_BYTES)
        self._states = StateBlocks(CpuState)

    @cached_property
    def processor(self) -> Processor:
        """Asking the compiler takes a moment, which a run on a GPU need not wait for."""
        return Processor.of(self.device)

    def abilities(self) -> Abilities:
        with suppress(DeviceError):  # Compiling will meet it again, and can then turn to another backend.
            return self.processor.abilities(super().abilities())
        return super().abilities()

    def target(self) -> Processor:
        return self.processor

    def generate(self, program: Program) -> Image:
        # A warm start needs none of these.
        from armnn_cli.backends.opencl.targets.cpu.linking import link_steps
        from armnn_cli.backends.opencl.targets.cpu.planner import plan_steps

        return link_steps(plan_steps(program, self.processor.evened(), self.options), program)

    def load(self, placed: PlacedImage[np.ndarray], graph: Graph | None = None) -> Workload:
        state = self._states.of(graph, placed.image) if graph else None
        return CpuWorkload(self.device, placed, state, self.processor.workers, self.processor.macros)

    def ceilings(self) -> Ceilings:
        from armnn_cli.backends.opencl.targets.cpu.ceilings import measure

        return measure(self.processor, lambda image: self.load(self.weights.place(image, keep_on_disk=False)))
