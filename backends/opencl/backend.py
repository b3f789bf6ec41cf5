"""What CpuAcc and GpuAcc share: everything up to the fused stages."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

import numpy as np

from armnn_cli.backends.opencl.codegen.linker import Image
from armnn_cli.backends.opencl.driver import Device
from armnn_cli.backends.opencl.execution.fingerprint import code_digest, graph_digest
from armnn_cli.backends.opencl.execution.image_cache import load_image, save_image
from armnn_cli.backends.opencl.ir.abilities import Abilities
from armnn_cli.backends.opencl.ir.stages import Program
from armnn_cli.backends.opencl.lowering import Lowering
from armnn_cli.backends.protocol import Arrays, Backend, BackendOptions, Event, Workload
from armnn_cli.errors import InputError
from armnn_cli.network import Graph, Layer


class OpenClBackend(Backend):
    def __init__(self, device: Device, options: BackendOptions) -> None:
        self.device, self.options = device, options
        self.device_name = device.name

    def abilities(self) -> Abilities:
        return Abilities(has_doubles=bool(self.device.cl_device.double_fp_config))

    @cached_property
    def _lowering(self) -> Lowering:
        return Lowering(self.options, self.abilities())

    def refusal(self, layer: Layer) -> str | None:
        return self._lowering.refusal(layer)

    def compile(self, graph: Graph) -> Workload:
        image = self.cached_image(graph, self.generate)
        self._lowering.forget(graph)
        workload = self.load(image, graph)
        return _Checked(workload, image.faults) if image.faults else workload

    def cached_image(self, graph: Graph, generate: Callable[[Program], Image], variant: str = "") -> Image:
        """What `generate` makes of the graph's stages, now or in an earlier process."""
        setting = [self.id, self.device.identity, self.target(), self.options, variant]
        key = f"{graph_digest(graph)} {code_digest()} {setting}"
        # Tuning is asked for to measure afresh, so it is never skipped.
        image = None if self.options.tuning_level else load_image(key, graph.layers)
        if image is None:
            from armnn_cli.backends.opencl.fusion import fuse

            program = self._lowering.lower(graph)
            image = generate(fuse(program) if self.options.fusion else program)
            save_image(key, image, graph.layers)
        return image

    @abstractmethod
    def target(self) -> object:
        """Its `repr` has all else that generated code depends on, beyond the device and the options."""

    @abstractmethod
    def generate(self, program: Program) -> Image: ...

    @abstractmethod
    def load(self, image: Image, graph: Graph) -> Workload:
        """Compile the graph's image and put it on the device."""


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
