"""From source to binary and from binary to program, in the way that is safe for each driver."""

import contextlib
import threading
from contextlib import AbstractContextManager

import pyopencl as cl

from armnn_cli.backends.opencl.driver import cache, pocl
from armnn_cli.backends.opencl.driver.children import Children
from armnn_cli.backends.opencl.driver.discovery import DeviceInfo
from armnn_cli.backends.opencl.driver.faults import device_errors
from armnn_cli.backends.opencl.driver.private_calls import build_program
from armnn_cli.backends.opencl.driver.self_test import SelfTest
from armnn_cli.backends.opencl.driver.signals import handlers_kept
from armnn_cli.errors import DeviceError


class ProgramBuilder:
    """Compiles in a child process: PoCL and Mesa abort on code that they cannot translate."""

    def __init__(self, info: DeviceInfo) -> None:
        self._device, self._identity, self.children = info.cl_device, info.identity, Children(info)
        self.self_test = SelfTest(info, self.children)
        with device_errors(f"opening {info.name}"), handlers_kept():
            self.context = cl.Context([info.cl_device])

    def expecting_build(self) -> AbstractContextManager[None]:
        return self.children.kept_ready()

    def compile(self, source: str, options: str, rehearsed_group: int) -> tuple[cl.Program, bytes]:
        binary = self.children.ask("binary", source, options, [rehearsed_group])
        try:
            return self.load(binary, options), binary
        except (
            DeviceError
        ):  # Not every driver takes its own binaries back. The source is now known to be safe.
            return self._build(source, options, "building a kernel"), binary

    def load(self, binary: bytes, options: str) -> cl.Program:
        return self._build(binary, options, "loading a kernel")

    def _build(self, code: str | bytes, options: str, doing: str) -> cl.Program:
        with device_errors(doing), handlers_kept():
            return build_program(self._device, self.context, code, options)


class NvidiaBuilder(ProgramBuilder):
    """Compiles in this process. NVIDIA's driver reports its failures, and is slow to open a second time."""

    def expecting_build(self) -> AbstractContextManager[None]:
        return contextlib.nullcontext()

    def compile(self, source: str, options: str, rehearsed_group: int) -> tuple[cl.Program, bytes]:
        # A refusal is remembered, or every start would spend a compile on it before falling back.
        key = f"refused\0{self._identity}\0{options}\0{source}"
        if refusal := cache.read(key):
            raise DeviceError(refusal.decode())
        try:
            program = self._build(source, options, "building a kernel")
        except DeviceError as error:
            if getattr(error.__cause__, "code", None) == cl.status_code.BUILD_PROGRAM_FAILURE:
                cache.write(key, str(error).encode())
            raise
        with device_errors("building a kernel"):
            return program, program.binaries[0]


class PoclBuilder(ProgramBuilder):
    """Never compiles in this process, where the processor's name is wrong. Its binaries are final code."""

    def __init__(self, info: DeviceInfo) -> None:
        super().__init__(info)
        self._unpacking = threading.Lock()

    def compile(self, source: str, options: str, rehearsed_group: int) -> tuple[cl.Program, bytes]:
        binary = self.children.ask("binary", source, options)
        return self.load(binary, options), binary

    def load(self, binary: bytes, options: str) -> cl.Program:
        pocl.require_room(2 * len(binary))
        with self._unpacking, device_errors("loading a kernel"):
            program = super().load(binary, options)
            pocl.link_generic_code(program, binary, self._device)
        return program


_builders: dict[DeviceInfo, ProgramBuilder] = {}
_lock = threading.Lock()


def builder_for(info: DeviceInfo) -> ProgramBuilder:
    """The process has one for each device."""
    with _lock:
        if info not in _builders:
            kind = (
                PoclBuilder
                if info.is_pocl
                else NvidiaBuilder
                if "NVIDIA" in info.platform
                else ProgramBuilder
            )
            _builders[info] = kind(info)
        return _builders[info]
