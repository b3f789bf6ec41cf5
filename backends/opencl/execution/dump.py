"""Writes what the compiler made of a graph into a folder, for people to read."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from armnn_cli.backends.opencl.codegen.image import Argument, Image
from armnn_cli.backends.opencl.driver import Device
from armnn_cli.backends.opencl.ir.printer import format_program
from armnn_cli.backends.opencl.ir.stages import Program
from armnn_cli.backends.opencl.ir.verifier import verify
from armnn_cli.errors import InputError

_numbers = count()


class Dump:
    """One program's files. Their names start with the backend and the program's turn in this process."""

    def __init__(self, folder: Path, backend: str) -> None:
        self._folder, self._stem = Path(folder), f"{backend}-{next(_numbers)}"

    def stages(self, name: str, program: Program) -> None:
        self._write(f"{name}.txt", format_program(program).encode())
        verify(program)

    @contextmanager
    def loading(self, image: Image, device: Device) -> Iterator[None]:
        """Surrounds the building of the image's program."""
        self._steps(image)
        builds = device.builds = []
        try:
            yield
        finally:
            device.builds = None
        source, binary = builds[-1]
        self._write("cl", source.encode())
        self._write("bin", binary)

    def _steps(self, image: Image) -> None:
        lines = []
        for number, call in enumerate(image.calls):
            what = f"function {call.function}, {call.tiles} tiles, {call.label}"
            lines.append(f"{number}: {what if call.jumps_to is None else f'jump to {call.jumps_to}'}")
            lines += [f"  # {layer.describe()!a} {layer.name!a}" for layer in call.layers]
            lines += [f"  b{position}: {_place(each)}" for position, each in enumerate(call.arguments)]
        self._write("steps.txt", "\n".join([*lines, ""]).encode())

    def _write(self, suffix: str, contents: bytes) -> None:
        path = self._folder / f"{self._stem}.{suffix}"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            path.write_bytes(contents)
        except OSError as error:
            raise InputError(f"cannot write {str(path)!r}: {error.strerror}") from error


def _place(argument: Argument) -> str:
    region = f"weights {argument.part}" if argument.region == "weights" else argument.region
    verb = "writes" if argument.written else "reads"
    return f"{verb} {argument.nbytes} bytes at {argument.offset} of the {region}"
