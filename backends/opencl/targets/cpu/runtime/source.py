"""A linked image as the source of one kernel. The steps are not in it, but in a table that it is given."""

from pathlib import Path

from armnn_cli.backends.opencl.codegen.image import Function, Image
from armnn_cli.backends.opencl.execution.timeline import TALLY
from armnn_cli.backends.opencl.targets.cpu.runtime.board import COUNTER, JUMP, TABLE_ROW, board_struct


def library(name: str) -> str:
    """The text of one of the CPU target's .cl files, such as `isa/dot`."""
    return (Path(__file__).parents[1] / f"{name}.cl").read_text(encoding="utf-8")


def kernel_source(image: Image, workers: int, macros: dict[str, int]) -> str:
    return "\n".join(
        [
            library("isa/vectors"),
            *(
                f"#define {name} {value}"
                for name, value in {**macros, "WORKERS": workers, "JUMP": JUMP}.items()
            ),
            library("runtime/host"),
            library("isa/arm"),
            library("isa/dot"),
            library("isa/tables"),
            *(struct.declaration for struct in (COUNTER, TABLE_ROW, TALLY, board_struct(workers))),
            *dict.fromkeys(source for function in image.functions for source in function.subroutines),
            *(
                function.source(f"STEP void f{number}", "int tile, global uchar* scratch")
                for number, function in enumerate(image.functions)
            ),
            _dispatcher(image.functions),
            library("runtime/scheduler"),
            library("runtime/roles"),
        ]
    )


def _dispatcher(functions: list[Function]) -> str:
    lines = [
        "ONCE void call(int function, int tile, global uchar* scratch, global ulong* buffers) {",
        "  switch (function) {",
    ]
    for number, function in enumerate(functions):
        buffers = [f"({type})buffers[{position}]" for position, type in enumerate(function.pointer_types)]
        lines.append(f"    case {number}: f{number}({', '.join(['tile', 'scratch', *buffers])}); break;")
    return "\n".join([*lines, "  }", "}"])
