"""What CpuAcc and GpuAcc share: everything up to the fused stages."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator

import numpy as np

from armnn_cli.backends.opencl.driver import Device
from armnn_cli.backends.opencl.fusion import fuse
from armnn_cli.backends.opencl.ir.stages import Program
from armnn_cli.backends.opencl.lowering import Lowering
from armnn_cli.backends.protocol import Arrays, Backend, BackendOptions, Event, Workload
from armnn_cli.errors import InputError
from armnn_cli.network import Graph, Layer


class OpenClBackend(Backend):
    def __init__(self, device: Device, options: BackendOptions) -> None:
        self.device, self.options = device, options
        self.device_name = device.name
        self._lowering = Lowering(options, has_doubles=bool(device.cl_device.double_fp_config))

    def refusal(self, layer: Layer) -> str | None:
        return self._lowering.refusal(layer)

    def compile(self, graph: Graph) -> Workload:
        program = self._lowering.lower(graph)
        if self.options.fusion:
            program = fuse(program)
        workload = self.build(program)
        return _Checked(workload, program.faults) if program.faults else workload

    @abstractmethod
    def build(self, program: Program) -> Workload:
        """Generate, compile and load the code for this kind of device."""


class _Checked(Workload):
    """Turns the fault flags that follow a program's outputs into errors."""

    def __init__(self, workload: Workload, faults: list[str]) -> None:
        self._workload, self._faults = workload, faults
        self.footprint = workload.footprint

    def run(self, inputs: Arrays) -> list[np.ndarray]:
        return self._check(self._workload.run(inputs))

    def profile(self, inputs: Arrays) -> tuple[list[np.ndarray], list[Event]]:
        outputs, events = self._workload.profile(inputs)
        return self._check(outputs), events

    def run_many(self, stream: Iterable[Arrays]) -> Iterator[list[np.ndarray]]:
        return map(self._check, self._workload.run_many(stream))

    def _check(self, outputs: list[np.ndarray]) -> list[np.ndarray]:
        count = len(outputs) - len(self._faults)
        for flag, message in zip(outputs[count:], self._faults, strict=True):
            if flag.any():
                raise InputError(message)
        return outputs[:count]
