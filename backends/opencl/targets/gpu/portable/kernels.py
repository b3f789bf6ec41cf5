"""An image's functions as kernels.

A device need take no more than 1,024 bytes of arguments. So a kernel is given only the few buffers that its
step touches, and finds the places of its tensors in a table.
"""

from typing import NamedTuple

import numpy as np

from armnn_cli.backends.opencl.codegen.image import Function, Image, Region
from armnn_cli.backends.opencl.driver.rehearsal import REHEARSAL


class Launch(NamedTuple):
    kernel: str
    first_offset: int
    buffers: list[tuple[Region, int]]
    """Each as a region and its part."""


class Kernels:
    def __init__(self, image: Image) -> None:
        self.launches: dict[int, Launch] = {}
        """By the number of the call. A jump has none."""
        names: dict[tuple[int, tuple[int, ...]], str] = {}
        offsets: list[int] = []
        for number, call in enumerate(image.calls):
            if call.jumps_to is None:
                buffers = list(dict.fromkeys((each.region, each.part) for each in call.arguments))
                bases = tuple(buffers.index((each.region, each.part)) for each in call.arguments)
                name = names.setdefault((call.function, bases), f"step{len(names)}")
                self.launches[number] = Launch(name, len(offsets), buffers)
                offsets += [each.offset for each in call.arguments]
        self.offsets = np.array([*offsets, 0], np.uint64)
        self.source = "".join(
            _kernel(name, image.functions[function], bases, image.settings["local_bytes"])
            for (function, bases), name in names.items()
        )


def _kernel(name: str, function: Function, bases: tuple[int, ...], local_bytes: int) -> str:
    buffers = "".join(f", global char* base{base}" for base in range(len(set(bases))))
    pointers = [
        f"  {type} b{at} = ({type})(base{base} + offsets[first + {at}]);"
        for at, (type, base) in enumerate(zip(function.pointer_types, bases, strict=True))
    ]
    lines = [
        f"KERNEL {name}(int first, global const ulong* offsets{buffers}) {{",
        *([f"  local long4 shared[{local_bytes // 32}];"] if function.uses_local_memory else []),
        f"  if (first == {REHEARSAL}) return;",
        "  const int tile = get_group_id(0);",
    ]
    return "\n".join([*lines, *pointers, function.body, "}\n"])
