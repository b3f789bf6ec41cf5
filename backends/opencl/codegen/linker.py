"""Steps to one program: equal code is shared, and every buffer gets its address."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from armnn_cli.backends.opencl.codegen.emitter import STORAGE, Emitter
from armnn_cli.backends.opencl.codegen.image import (
    ALIGNMENT,
    SLACK,
    Argument,
    Call,
    Constant,
    Function,
    Image,
    Region,
    aligned,
)
from armnn_cli.backends.opencl.codegen.pages import release_pages
from armnn_cli.backends.opencl.ir.control import Control, Jump, Label
from armnn_cli.backends.opencl.ir.expr import Buffer
from armnn_cli.backends.opencl.ir.stages import Port, Program
from armnn_cli.network import Layer
from armnn_cli.network.mapped_file import file_behind
from armnn_cli.network.memory import Block, place

_FEWEST_SHARED_BYTES = 32 << 10
"""A smaller constant is not worth a file of its own in the cache."""

Placing = Callable[[Sequence[Block], int], tuple[list[int], int]]
Address = tuple[Region, int, int]
"""As in `Argument`: region, offset and part."""


@dataclass(eq=False)
class Deferred(Buffer):
    """A constant that is made only as it goes into the image, so that no two copies of all weights exist."""

    make: Callable[[], np.ndarray] = field(kw_only=True, repr=False)


class Mailbox(Buffer):
    """Memory for a target's own protocol, which no other buffer shares and which outlasts a run."""


@dataclass(frozen=True)
class Step:
    """One or more stages as a function of `tile`. Tiles are independent, and all end before the next step."""

    code: Emitter
    tiles: int
    layers: tuple[Layer, ...]
    label: str
    """How the profile names the method."""


def link(
    steps: Sequence[Step | Control], program: Program, placing: Placing = place, **settings: int
) -> Image:
    called: list[Step | Jump] = []
    labels: dict[int, int] = {}
    for step in steps:
        if isinstance(step, Label):
            labels[step.label] = len(called)
        elif isinstance(step, Jump) or (isinstance(step, Step) and step.tiles):
            called.append(step)
    lifetimes = _lifetimes(called, labels)
    ports: dict[Region, list[Port]] = {
        "inputs": program.inputs,
        "outputs": program.outputs,
        "state": program.variables,
    }
    layouts = {region: _end_to_end([port.buffer for port in each]) for region, each in ports.items()}
    layouts["mail"] = _end_to_end([buffer for buffer in lifetimes if isinstance(buffer, Mailbox)])
    fixed = {buffer for placed, _ in layouts.values() for buffer in placed}
    temporaries = [buffer for buffer in lifetimes if not _is_constant(buffer) and buffer not in fixed]
    offsets, size = placing([Block(buffer.nbytes, *lifetimes[buffer]) for buffer in temporaries], ALIGNMENT)
    layouts["arena"] = dict(zip(temporaries, offsets, strict=True)), size
    constants, addresses = _constants([buffer for buffer in lifetimes if _is_constant(buffer)])
    for region, (placed, _) in layouts.items():
        addresses |= {buffer: (region, offset, 0) for buffer, offset in placed.items()}

    functions: dict[Function, int] = {}
    calls = [
        _call(step, functions, addresses) if isinstance(step, Step) else _jump(step, labels, addresses)
        for step in called
    ]
    return Image(
        list(functions),
        calls,
        constants,
        {region: size + ALIGNMENT + SLACK for region, (_, size) in layouts.items()},
        input_offsets=list(layouts["inputs"][0].values()),
        output_offsets=list(layouts["outputs"][0].values()),
        variable_offsets=list(layouts["state"][0].values()),
        inputs=program.inputs,
        outputs=program.outputs,
        variables=program.variables,
        faults=program.faults,
        settings=settings,
    )


def _lifetimes(steps: Sequence[Step | Jump], labels: Mapping[int, int]) -> dict[Buffer, tuple[int, int]]:
    """The first and the last step that need each buffer's memory."""
    lifetimes: dict[Buffer, tuple[int, int]] = {}
    for time, step in enumerate(steps):
        for buffer in step.code.parameters if isinstance(step, Step) else [step.flag]:
            lifetimes[buffer.root] = (lifetimes.get(buffer.root, (time, time))[0], time)
        if isinstance(step, Jump) and (start := labels[step.label]) <= time:
            # What a loop takes from before it is needed again in its next turn.
            entering = {b: first for b, (first, last) in lifetimes.items() if first < start <= last}
            lifetimes |= {buffer: (first, time) for buffer, first in entering.items()}
    return lifetimes


def _is_constant(buffer: Buffer) -> bool:
    return buffer.data is not None or isinstance(buffer, Deferred)


def _constants(buffers: Sequence[Buffer]) -> tuple[list[Constant], dict[Buffer, Address]]:
    small = [buffer for buffer in buffers if buffer.nbytes < _FEWEST_SHARED_BYTES]
    groups = [small, *([buffer] for buffer in buffers if buffer.nbytes >= _FEWEST_SHARED_BYTES)]
    constants: list[Constant] = []
    addresses: dict[Buffer, Address] = {}
    for part, (offsets, size) in enumerate(map(_end_to_end, groups)):
        constants.append(Constant(size, partial(_fill, offsets), origin=_origin(*offsets) if part else None))
        addresses |= {buffer: ("weights", offset, part) for buffer, offset in offsets.items()}
    return constants, addresses


def _origin(buffer: Buffer) -> Hashable:
    data = buffer.data
    if not isinstance(data, np.ndarray) or file_behind(data) is None:
        return None
    return data.ctypes.data, data.shape, data.strides, data.dtype.str


def _fill(offsets: Mapping[Buffer, int], memory: np.ndarray) -> None:
    for buffer, offset in offsets.items():
        data = buffer.make() if isinstance(buffer, Deferred) else buffer.data
        assert data is not None
        memory[offset : offset + buffer.nbytes].view(buffer.dtype).reshape(data.shape)[...] = data
        memory[offset + buffer.nbytes : offset + aligned(buffer.nbytes)] = 0
        release_pages(data)


def _argument(buffer: Buffer, written: bool, addresses: Mapping[Buffer, Address]) -> Argument:
    type = f"global {'' if written else 'const '}{STORAGE[buffer.dtype.name]}*"
    return Argument(type, written, buffer.nbytes, *addresses[buffer.root])


def _call(step: Step, functions: dict[Function, int], addresses: Mapping[Buffer, Address]) -> Call:
    code = step.code
    arguments = tuple(_argument(buffer, buffer in code.written, addresses) for buffer in code.parameters)
    types = tuple(argument.type for argument in arguments)
    number = functions.setdefault(
        Function(
            types,
            "\n".join(code.lines),
            code.uses_local_memory,
            tuple(code.subroutines),
            code.must_be_inlined,
        ),
        len(functions),
    )
    return Call(number, arguments, step.tiles, step.layers, step.label)


def _jump(jump: Jump, labels: Mapping[int, int], addresses: Mapping[Buffer, Address]) -> Call:
    return Call(-1, (_argument(jump.flag, False, addresses),), 1, jump.layers, "jump", labels[jump.label])


def _end_to_end(buffers: Sequence[Buffer]) -> tuple[dict[Buffer, int], int]:
    offsets, end = {}, 0
    for buffer in buffers:
        offsets[buffer] = end
        end += aligned(buffer.nbytes)
    return offsets, end
