"""From source to binary and from binary to program, in the way that is safe for each driver."""

import functools

import pyopencl as cl

from armnn_cli.backends.opencl.driver import pocl
from armnn_cli.backends.opencl.driver.children import Compiler, Wanted
from armnn_cli.backends.opencl.driver.discovery import DeviceInfo
from armnn_cli.backends.opencl.driver.faults import device_errors
from armnn_cli.backends.opencl.driver.trial import Trial
from armnn_cli.errors import DeviceError


class Builder:
    """Builds in this process. A GPU's driver reports its failures, and is slow to open a second time."""

    def __init__(self, info: DeviceInfo) -> None:
        self.trial = Trial(info)
        self._device = info.cl_device
        with device_errors(f"opening {info.name}"):
            self.context = cl.Context([info.cl_device])

    def get_ready(self) -> None:
        """Raise a fault that is known. Otherwise the trial can run while the model's code is generated."""
        self.trial.begin()

    def compile(self, source: str, options: str) -> tuple[cl.Program, bytes]:
        self.trial.require_pass()
        with device_errors("building a kernel"):
            program = cl.Program(self.context, source).build(options)
            return program, program.binaries[0]

    def kernel_names(self, source: str, options: str) -> bytes:
        return self.compile(source, options)[0].kernel_names.encode()

    def load(self, binary: bytes, options: str) -> cl.Program:
        self.trial.require_pass()
        with device_errors("loading a kernel"):
            return cl.Program(self.context, [self._device], [binary]).build(options)


class PoclBuilder(Builder):
    """Compiles in a child process, with the trial beside it."""

    def __init__(self, info: DeviceInfo) -> None:
        super().__init__(info)
        self._compiler = Compiler(info)

    def get_ready(self) -> None:
        # Behind a GPU this device may never be used, so its trial waits for a build unless it looks doomed.
        if self.trial.lacks_linker or self.trial.has_ended:
            self.trial.require_pass()

    def compile(self, source: str, options: str) -> tuple[cl.Program, bytes]:
        binary = self._in_child(source, options, "binary")
        return self.load(binary, options), binary

    def kernel_names(self, source: str, options: str) -> bytes:
        return self._in_child(source, options, "kernel names")

    def load(self, binary: bytes, options: str) -> cl.Program:
        pocl.require_room(2 * len(binary))
        program = super().load(binary, options)
        with device_errors("loading a kernel"):
            pocl.reuse_generic_code(program, binary, self._device)
        return program

    def _in_child(self, source: str, options: str, wanted: Wanted) -> bytes:
        self.trial.begin()
        try:
            return self._compiler.build(source, options, wanted)
        except DeviceError:
            self.trial.require_pass()  # If the machine is at fault, this says what to do.
            raise


@functools.cache
def builder_for(info: DeviceInfo) -> Builder:
    """The process has one for each device."""
    return PoclBuilder(info) if info.is_pocl else Builder(info)
