"""What a backend is. Other packages add theirs under the entry-point group `armnn_cli.backends`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal

import numpy as np

from armnn_cli.network import Graph, Layer, Rounding
from armnn_cli.network.quantization.dynamic_range import DynamicRange

Arrays = Sequence[np.ndarray]


@dataclass(frozen=True)
class BackendOptions:
    """The user's settings. Each backend takes those that concern it."""

    rounding: Rounding = "litert"
    fp16: bool = False
    fast_math: bool = False
    fusion: bool = True
    device: int | None = None
    threads: int | None = None
    tuning_level: int = 0
    tuning_path: Path | None = None
    cached_network: Path | None = None
    save_cached_network: bool = False
    dump_kernels: Path | None = None
    dynamic_range: DynamicRange | None = None
    """The runtime writes this into the layers' options, so backends need not read it."""


@dataclass(frozen=True)
class Event:
    """A measured part of one run, in nanoseconds since the workload was called."""

    kind: Literal["layer", "transfer", "launch"]
    start_ns: float
    end_ns: float
    layers: tuple[Layer, ...] = ()
    """What ran, for the kind `layer`. A layer that takes several steps is in each of their events."""
    label: str = ""
    """The method that computed the layers, or what was transferred or launched."""
    bytes_moved: int = 0
    """The size of what was read and written, as the backend stores it."""
    repeats: int = 1
    """How many times a step inside a loop or a branch ran. The event's length and bytes are the totals."""


@dataclass(frozen=True)
class Footprint:
    """The bytes that a workload holds: `arena` for each concurrent run, `weights` once."""

    arena: int = 0
    weights: int = 0
    shares_weights: bool = False
    """Whether the backend holds them once for all workloads of the model."""


@dataclass(frozen=True)
class Ceilings:
    """The measured limits of a device."""

    gflops: dict[str, float]
    """Arithmetic rate by operand type (`float32`, `float16`, `int8`); a multiply-add counts as two."""
    gbytes_per_s: float
    step_us: float
    """The cost of a step that does next to nothing."""


class DeviceState(ABC):
    """The values of a graph's variables in a device's memory, in the order of `control.variables_of`."""

    @abstractmethod
    def read(self) -> list[np.ndarray]:
        """Copies, which later runs do not change."""

    @abstractmethod
    def write(self, values: Arrays) -> None: ...


class Workload(ABC):
    """A compiled graph. Several threads may run it at once, unless it has `state`."""

    footprint = Footprint()
    state: DeviceState | None = None
    """Where its variables are, if the backend `keeps_state`. A run that finds a fault leaves them alone."""

    @abstractmethod
    def run(self, inputs: Arrays) -> list[np.ndarray]:
        """Outputs that belong to the caller, from C-contiguous inputs of the graph's types and shapes."""

    @abstractmethod
    def profile(self, inputs: Arrays) -> tuple[list[np.ndarray], list[Event]]:
        """As `run`, on the same code, with the same sequence of events on every call."""

    def run_many(self, stream: Iterable[Arrays]) -> Iterator[list[np.ndarray]]:
        """`run` for each item, in order. A backend may read ahead, to batch and overlap them."""
        return map(self.run, stream)


class Backend(ABC):
    """Made from `BackendOptions`; raises `DeviceError` if the machine lacks what it needs."""

    id: str
    device_name: str
    heeded_options: frozenset[str] = frozenset(field.name for field in fields(BackendOptions))
    """The fields of `BackendOptions` that make a difference to it."""
    keeps_state = False
    """Whether `compile` also takes READ_VARIABLE and ASSIGN_VARIABLE, of variables with fixed shapes."""
    runs_control_flow = False
    """Whether `compile` also takes WHILE and IF with fixed shapes, where it accepts all their layers."""

    @abstractmethod
    def refusal(self, layer: Layer) -> str | None:
        """Why this backend cannot run the layer, or None if it can."""

    def has_compiled(self, graph: Graph) -> bool:
        """Whether it has this very graph in a cache, which spares asking about each layer."""
        return False

    @abstractmethod
    def compile(self, graph: Graph) -> Workload:
        """Turn layers that it accepted into a workload. The graph's inputs are never constants."""

    @abstractmethod
    def ceilings(self) -> Ceilings:
        """Measure the device."""

    def host_array(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """A new zeroed array that this backend's workloads read with the least copying."""
        return np.zeros(shape, dtype)
