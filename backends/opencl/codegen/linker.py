"""Steps to one program: equal code is shared, and every buffer gets its address."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from armnn_cli.backends.opencl.codegen.emitter import STORAGE, Emitter
from armnn_cli.backends.opencl.ir.expr import Buffer
from armnn_cli.backends.opencl.ir.stages import Port, Program
from armnn_cli.network import Layer
from armnn_cli.network.memory import Block, place

ALIGNMENT = 128
SLACK = 64
"""Bytes past the end of any buffer that a kernel may read, as long as it makes no use of them."""

Region = Literal["weights", "arena", "inputs", "outputs"]
Placing = Callable[[Sequence[Block], int], tuple[list[int], int]]


@dataclass(eq=False)
class Deferred(Buffer):
    """A constant that is made only as it goes into the image, so that no two copies of all weights exist."""

    make: Callable[[], np.ndarray] = field(kw_only=True, repr=False)


@dataclass(frozen=True)
class Step:
    """One or more stages as a function of `tile`. Tiles are independent, and all end before the next step."""

    code: Emitter
    tiles: int
    layers: tuple[Layer, ...]
    label: str
    """How the profile names the method."""


@dataclass(frozen=True)
class Argument:
    type: str
    region: Region
    offset: int
    nbytes: int

    @property
    def written(self) -> bool:
        return "const" not in self.type


@dataclass(frozen=True)
class Call:
    """A step as one of the image's functions and the buffers to call it with."""

    function: int
    arguments: tuple[Argument, ...]
    tiles: int
    layers: tuple[Layer, ...]
    label: str

    @property
    def bytes_moved(self) -> int:
        return sum(argument.nbytes for argument in self.arguments)


@dataclass(frozen=True)
class Function:
    pointer_types: tuple[str, ...]
    body: str

    def source(self, head: str, leading: str) -> str:
        """`head` ends in the function's name; `leading` declares the parameters before the buffers."""
        pointers = [f"{type} b{position}" for position, type in enumerate(self.pointer_types)]
        return f"{head}({', '.join([leading, *pointers])}) {{\n{self.body}\n}}\n"


@dataclass(frozen=True)
class Image:
    functions: list[Function]
    calls: list[Call]
    weights: np.ndarray
    sizes: dict[Region, int]
    input_offsets: list[int]
    output_offsets: list[int]
    inputs: list[Port]
    outputs: list[Port]
    faults: list[str]
    settings: dict[str, int]
    """What else the target must know to load it."""


def link(steps: Sequence[Step], program: Program, placing: Placing = place, **settings: int) -> Image:
    lifetimes: dict[Buffer, tuple[int, int]] = {}
    for time, step in enumerate(steps):
        for buffer in step.code.parameters:
            lifetimes[buffer] = (lifetimes.get(buffer, (time, time))[0], time)
    ports = {port.buffer for port in program.inputs + program.outputs}
    temporaries = [buffer for buffer in lifetimes if not _is_constant(buffer) and buffer not in ports]
    blocks = [Block(buffer.nbytes, *lifetimes[buffer]) for buffer in temporaries]
    arena_offsets, arena_size = placing(blocks, ALIGNMENT)
    layouts: dict[Region, tuple[dict[Buffer, int], int]] = {
        "weights": _end_to_end([buffer for buffer in lifetimes if _is_constant(buffer)]),
        "arena": (dict(zip(temporaries, arena_offsets, strict=True)), arena_size),
        "inputs": _end_to_end([port.buffer for port in program.inputs]),
        "outputs": _end_to_end([port.buffer for port in program.outputs]),
    }
    addresses = {
        buffer: (region, offset)
        for region, (offsets, _) in layouts.items()
        for buffer, offset in offsets.items()
    }
    functions: dict[Function, int] = {}
    calls = [_call(step, functions, addresses) for step in steps]
    sizes = {region: size + ALIGNMENT + SLACK for region, (_, size) in layouts.items()}

    def port_offsets(ports: list[Port]) -> list[int]:
        return [addresses[port.buffer][1] for port in ports]

    weights = _gather_weights(layouts["weights"][0], sizes["weights"])
    offsets = port_offsets(program.inputs), port_offsets(program.outputs)
    return Image(
        list(functions),
        calls,
        weights,
        sizes,
        *offsets,
        program.inputs,
        program.outputs,
        program.faults,
        settings,
    )


def _is_constant(buffer: Buffer) -> bool:
    return buffer.data is not None or isinstance(buffer, Deferred)


def _call(step: Step, functions: dict[Function, int], addresses: dict[Buffer, tuple[Region, int]]) -> Call:
    code = step.code
    arguments = tuple(
        Argument(_pointer_type(buffer, buffer in code.written), *addresses[buffer], buffer.nbytes)
        for buffer in code.parameters
    )
    function = Function(tuple(argument.type for argument in arguments), "\n".join(code.lines))
    return Call(
        functions.setdefault(function, len(functions)), arguments, step.tiles, step.layers, step.label
    )


def _pointer_type(buffer: Buffer, written: bool) -> str:
    return f"global {'' if written else 'const '}{STORAGE[buffer.dtype.name]}*"


def _end_to_end(buffers: Sequence[Buffer]) -> tuple[dict[Buffer, int], int]:
    offsets, end = {}, 0
    for buffer in buffers:
        offsets[buffer] = end
        end += -(-buffer.nbytes // ALIGNMENT) * ALIGNMENT
    return offsets, end


def aligned_bytes(size: int) -> np.ndarray:
    """Zeroed host memory that a CPU device can use in place."""
    memory = np.zeros(size + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + size]


def _gather_weights(offsets: dict[Buffer, int], size: int) -> np.ndarray:
    weights = aligned_bytes(size)
    for buffer, offset in offsets.items():
        data = buffer.make() if isinstance(buffer, Deferred) else buffer.data
        assert data is not None
        weights[offset : offset + buffer.nbytes].view(buffer.dtype).reshape(data.shape)[...] = data
    return weights
