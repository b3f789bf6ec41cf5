"""What a backend is. Other packages add theirs under the entry-point group `armnn_cli.backends`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Footprint:
    """The bytes that a workload holds: `arena` for each concurrent run, `weights` once."""

    arena: int = 0
    weights: int = 0


@dataclass(frozen=True)
class Ceilings:
    """The measured limits of a device."""

    gflops: dict[str, float]
    """Arithmetic rate by operand type (`float32`, `float16`, `int8`); a multiply-add counts as two."""
    gbytes_per_s: float
    step_us: float
    """The cost of a step that does next to nothing."""


class Workload(ABC):
    """A compiled graph. It keeps no state, and several threads may run it at once."""

    footprint = Footprint()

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

    @abstractmethod
    def refusal(self, layer: Layer) -> str | None:
        """Why this backend cannot run the layer, or None if it can."""

    @abstractmethod
    def compile(self, graph: Graph) -> Workload:
        """Turn layers that it accepted into a workload. The graph's inputs are never constants."""

    @abstractmethod
    def ceilings(self) -> Ceilings:
        """Measure the device."""

    def host_array(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """A new zeroed array that this backend's workloads read with the least copying."""
        return np.zeros(shape, dtype)
