"""A linked image as the source of one kernel, and the layout of the memory that the kernel works in."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from armnn_cli.backends.opencl.codegen.linker import ALIGNMENT, Argument, Function, Image, Region

COUNTER_BYTES = 128
"""The size of scheduler.cl's `Counter`."""
FEWEST_BYTES_IN_PLACE = 16 << 10
"""A smaller input is copied faster than its address is found."""
_SHARED_COUNTERS, _COUNTERS_PER_WORKER = 4, 3
_GAP_BYTES = 256 << 10
"""Never used. Without it a core's prefetchers run on into another's scratch, and take its lines away."""


@dataclass(frozen=True)
class Layout:
    """Where things are in one working memory, in bytes. It begins with scheduler.cl's `Board`."""

    workers: int
    callers_inputs: int
    clocks: int
    clocks_per_worker: int
    regions: dict[Region, int]
    scratch: int
    scratch_per_worker: int

    @classmethod
    def of(cls, image: Image, workers: int, scratch_per_worker: int) -> "Layout":
        callers_inputs = (_SHARED_COUNTERS + _COUNTERS_PER_WORKER * workers) * COUNTER_BYTES
        clocks = callers_inputs + _aligned(8 * (len(image.inputs) + 1))
        clock_bytes = _aligned(8 * (len(image.calls) + 1))
        names: tuple[Region, ...] = ("inputs", "outputs", "arena")
        sizes = [_aligned(image.sizes[name]) for name in names]
        *starts, scratch = accumulate(sizes, initial=clocks + workers * clock_bytes)
        regions = dict(zip(names, starts, strict=True))
        gap = _GAP_BYTES if workers > 1 and scratch_per_worker else 0
        spaced = (scratch + gap, scratch_per_worker + gap)
        return cls(workers, callers_inputs, clocks, clock_bytes // 8, regions, *spaced)

    @property
    def size(self) -> int:
        return self.scratch + self.workers * self.scratch_per_worker


def _aligned(size: int) -> int:
    return size + -size % ALIGNMENT


def library(name: str) -> str:
    """The text of one of the CPU target's .cl files, such as `isa/dot`."""
    return (Path(__file__).parents[1] / f"{name}.cl").read_text(encoding="utf-8")


def kernel_source(image: Image, layout: Layout, macros: dict[str, int]) -> str:
    calls = image.calls
    sizes = {
        **macros,
        "WORKERS": layout.workers,
        "INPUTS": len(image.inputs),
        "MOST_BUFFERS": max([1, *(len(call.arguments) for call in calls)]),
        "STEPS": len(calls),
        "CLOCKS_PER_WORKER": layout.clocks_per_worker,
        "SCRATCH_START": layout.scratch,
        "SCRATCH_BYTES": layout.scratch_per_worker,
    }
    return "\n".join(
        [
            library("isa/vectors"),
            library("runtime/host"),
            *(f"#define {name} {value}" for name, value in sizes.items()),
            library("isa/dot"),
            library("isa/tables"),
            _table("uint step_ends", accumulate((call.tiles for call in calls), initial=0)),
            _table("uint step_functions", (call.function for call in calls)),
            _table("uint step_places", accumulate((len(call.arguments) for call in calls), initial=0)),
            "enum { IN_MEMORY = -1, IN_WEIGHTS = -2 };",
            "typedef struct { ulong offset; int base; } Place;  // Any other base is an input's number.",
            _table(
                "Place places", (_place(buffer, image, layout) for call in calls for buffer in call.arguments)
            ),
            *(
                function.source(f"STEP void f{number}", "int tile, global uchar* scratch")
                for number, function in enumerate(image.functions)
            ),
            _dispatcher(image.functions),
            library("runtime/scheduler"),
            library("runtime/roles"),
        ]
    )


def _table(declaration: str, values: Iterable[int | str]) -> str:
    return f"constant {declaration}[] = {{{', '.join(map(str, values)) or 0}}};"


def _place(buffer: Argument, image: Image, layout: Layout) -> str:
    """As a `Place`."""
    if buffer.region == "weights":
        return f"{{{buffer.offset}, IN_WEIGHTS}}"
    base = "IN_MEMORY"
    if buffer.region == "inputs" and buffer.nbytes >= FEWEST_BYTES_IN_PLACE:
        base = str(bisect_right(image.input_offsets, buffer.offset) - 1)
    return f"{{{layout.regions[buffer.region] + buffer.offset}, {base}}}"


def _dispatcher(functions: list[Function]) -> str:
    lines = [
        "static void call(uint function, int tile, global uchar* scratch, global uchar** buffers) {",
        "  switch (function) {",
    ]
    for number, function in enumerate(functions):
        buffers = [f"({type})buffers[{position}]" for position, type in enumerate(function.pointer_types)]
        lines.append(f"    case {number}: f{number}({', '.join(['tile', 'scratch', *buffers])}); break;")
    return "\n".join([*lines, "  }", "}"])
