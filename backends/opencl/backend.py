"""What CpuAcc and GpuAcc share: everything up to the fused stages, and the caching of what comes after."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Generic

import numpy as np

from armnn_cli.backends.opencl.codegen.image import Image
from armnn_cli.backends.opencl.driver import Device, device_errors
from armnn_cli.backends.opencl.execution.fingerprint import code_digest, graph_digest
from armnn_cli.backends.opencl.execution.image_cache import has_image, load_image, save_image
from armnn_cli.backends.opencl.execution.weights import Memory, MissingConstant, PlacedImage, WeightStore
from armnn_cli.backends.opencl.ir.abilities import Abilities
from armnn_cli.backends.opencl.ir.stages import Fault, Program
from armnn_cli.backends.protocol import Arrays, Backend, BackendOptions, Event, Workload
from armnn_cli.errors import DeviceError, InputError, ModelError
from armnn_cli.network import Graph, Layer
from armnn_cli.network.control import walk_graphs

if TYPE_CHECKING:
    from armnn_cli.backends.opencl.execution.dump import Dump
    from armnn_cli.backends.opencl.lowering import Lowering


class OpenClBackend(Backend, Generic[Memory]):
    keeps_state = runs_control_flow = True
    weights: WeightStore[Memory]

    def __init__(self, device: Device, options: BackendOptions) -> None:
        self.device, self.options = device, options
        self.device_name = device.name
        self._last_digest: tuple[object, str] = None, ""

    def abilities(self) -> Abilities:
        return Abilities(has_doubles=bool(self.device.cl_device.double_fp_config))

    @cached_property
    def _lowering(self) -> "Lowering":
        from armnn_cli.backends.opencl.lowering import Lowering  # A warm start needs none of it.

        return Lowering(self.options, self.abilities())

    def refusal(self, layer: Layer) -> str | None:
        return self._lowering.refusal(layer)

    def has_compiled(self, graph: Graph) -> bool:
        with suppress(DeviceError):  # Compiling will meet it again, and can then turn to another backend.
            return has_image(self._key(graph))
        return False

    def compile(self, graph: Graph) -> Workload:
        dump = None
        if self.options.dump_kernels is not None:
            from armnn_cli.backends.opencl.execution.dump import Dump

            dump = Dump(self.options.dump_kernels, self.id)
        placed = self.placed_image(graph, self.generate, dump=dump)
        with dump.loading(placed.image, self.device) if dump else nullcontext():
            workload = self.load(placed, graph)
        return _Checked(workload, placed.image.faults) if placed.image.faults else workload

    def placed_image(
        self,
        graph: Graph,
        generate: Callable[[Program], Image],
        variant: str = "",
        dump: "Dump | None" = None,
    ) -> PlacedImage[Memory]:
        """What `generate` makes of the graph's stages, now or in an earlier process, with its weights."""
        key = self._key(graph, variant)
        self._last_digest = None, ""
        layers = [layer for _, each in walk_graphs(graph) for layer in each.layers]
        # Tuning is asked for to measure afresh, and a dump to see every stage, so neither is skipped.
        cached = None if self.options.tuning_level or dump else load_image(key, layers)
        with device_errors("loading the weights"):
            if cached:
                with suppress(MissingConstant):
                    return self.weights.place(cached)
            with self.device.expecting_build():
                image = generate(self._program(graph, dump))
                placed = self.weights.place(image)
        save_image(key, image, layers)
        return placed

    def _key(self, graph: Graph, variant: str = "") -> str:
        # Most graphs come twice in a row: to be assigned, and as their own only part.
        parts, (last_parts, digest) = [*graph.inputs, *graph.layers, *graph.outputs], self._last_digest
        if parts != last_parts:
            digest = graph_digest(graph)
            self._last_digest = parts, digest
        options = self.options
        # The number of threads is part of the target, which is the same however the user asked for it.
        heeded = [options.rounding, options.fp16, options.fast_math, options.fusion]
        return f"{digest} {code_digest()} {[self.id, self.device.identity, self.target(), heeded, variant]}"

    def _program(self, graph: Graph, dump: "Dump | None") -> Program:
        from armnn_cli.backends.opencl.fusion import fuse

        program = self._lowering.lower(graph)
        if dump:
            dump.stages("lowered", program)
        if self.options.fusion:
            program = fuse(program)
            if dump:
                dump.stages("fused", program)
        return program

    @abstractmethod
    def target(self) -> object:
        """Its `repr` has all else that generated code depends on, beyond the device and the options."""

    @abstractmethod
    def generate(self, program: Program) -> Image: ...

    @abstractmethod
    def load(self, placed: PlacedImage[Memory], graph: Graph) -> Workload:
        """Compile the graph's image for the device."""


class _Checked(Workload):
    """Turns the fault flags that follow a program's outputs into errors."""

    def __init__(self, workload: Workload, faults: list[Fault]) -> None:
        self._workload, self._faults = workload, faults
        self.footprint, self.state = workload.footprint, workload.state

    def run(self, inputs: Arrays) -> list[np.ndarray]:
        return self._check(self._workload.run(inputs))

    def profile(self, inputs: Arrays) -> tuple[list[np.ndarray], list[Event]]:
        outputs, events = self._workload.profile(inputs)
        return self._check(outputs), events

    def run_many(self, stream: Iterable[Arrays]) -> Iterator[list[np.ndarray]]:
        return map(self._check, self._workload.run_many(stream))

    def _check(self, outputs: list[np.ndarray]) -> list[np.ndarray]:
        count = len(outputs) - len(self._faults)
        for position, fault in enumerate(self._faults, count):
            if outputs[position].item():
                raise (ModelError if fault.blames_model else InputError)(fault.message)
        return outputs[:count]
