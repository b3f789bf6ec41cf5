"""A linked program: its functions, the calls of them in order, and where each buffer is."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from armnn_cli.backends.opencl.ir.stages import Fault, Port
from armnn_cli.network import Layer

ALIGNMENT = 128
SLACK = 64
"""Bytes past the end of any buffer that a kernel may read, as long as it makes no use of them."""

Region = Literal["weights", "arena", "inputs", "outputs", "state", "mail"]


class Argument(NamedTuple):
    type: str
    written: bool
    nbytes: int
    region: Region
    offset: int
    part: int = 0
    """Of the weights: which of the image's constants or, once those are on a device, which of its buffers."""


@dataclass(frozen=True)
class Call:
    """A step as one of the image's functions and the buffers to call it with; or a jump."""

    function: int
    arguments: tuple[Argument, ...]
    tiles: int
    layers: tuple[Layer, ...]
    label: str
    jumps_to: int | None = None
    """Set for a jump, which has no function: the call to go to if its one argument, an int, is not zero."""

    @property
    def bytes_moved(self) -> int:
        return sum(argument.nbytes for argument in self.arguments)


@dataclass(frozen=True)
class Function:
    pointer_types: tuple[str, ...]
    body: str
    uses_local_memory: bool = False
    subroutines: tuple[str, ...] = ()
    """The source of the functions that it calls. Other functions may call the same."""
    inlined: bool = False

    def source(self, head: str, leading: str) -> str:
        """`head` ends in the function's name; `leading` declares the parameters before the buffers."""
        pointers = [f"{type} b{position}" for position, type in enumerate(self.pointer_types)]
        return f"{head}({', '.join([leading, *pointers])}) {{\n{self.body}\n}}\n"


@dataclass(eq=False)
class Constant:
    """Bytes that kernels read. A new image can `fill` memory with them; a cached one knows their `name`."""

    nbytes: int
    fill: Callable[[np.ndarray], None] | None = field(default=None, repr=False)
    name: str = ""
    origin: Hashable = None
    """Where in the model's file they are, if they are a plain copy. They need then be made only once."""


@dataclass(frozen=True)
class Image:
    functions: list[Function]
    calls: list[Call]
    constants: list[Constant]
    """The first holds all the small ones. Each of the others may be the same in other images."""
    sizes: dict[Region, int]
    input_offsets: list[int]
    output_offsets: list[int]
    variable_offsets: list[int]
    inputs: list[Port]
    outputs: list[Port]
    variables: list[Port]
    faults: list[Fault]
    settings: dict[str, int]
    """What else the target must know to load it."""

    @property
    def has_jumps(self) -> bool:
        return any(call.jumps_to is not None for call in self.calls)


def aligned(size: int) -> int:
    return size + -size % ALIGNMENT


def aligned_bytes(size: int) -> np.ndarray:
    """Zeroed host memory that a CPU device can use in place."""
    memory = np.zeros(size + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + size]


def views(memory: np.ndarray, ports: list[Port], offsets: list[int]) -> list[np.ndarray]:
    """The arrays that ports stand for, within the bytes of their region."""
    return [np.ndarray(p.shape, p.dtype, memory, offset) for p, offset in zip(ports, offsets, strict=True)]
