"""An opened device: its abilities, and the building of programs for it."""

import contextlib
import hashlib
import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import pyopencl as cl

from armnn_cli.backends.opencl.driver import cache, cpus
from armnn_cli.backends.opencl.driver.builders import builder_for
from armnn_cli.backends.opencl.driver.bundle import Bundle
from armnn_cli.backends.opencl.driver.choice import candidates
from armnn_cli.backends.opencl.driver.discovery import DeviceInfo, Kind
from armnn_cli.backends.opencl.driver.faults import device_errors
from armnn_cli.backends.opencl.driver.rehearsal import rehearse
from armnn_cli.backends.opencl.driver.trials import Trial
from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.errors import DeviceError

NO_WARNINGS = "-w"

log = logging.getLogger("armnn_cli")
progress = logging.getLogger("armnn_cli.progress")


class Device:
    """One backend's view of a device. All views of a device share its context and its self-test."""

    def __init__(self, info: DeviceInfo, options: BackendOptions, needs: Sequence[Trial] = ()) -> None:
        self.name, self.kind, self.identity = info.name, info.kind, info.identity
        self._builder, self._needs = builder_for(info), needs
        self.cl_device, self.context = info.cl_device, self._builder.context
        units = info.cl_device.max_compute_units
        if info.kind == "cpu":  # Only a PoCL that we started ourselves has been told of the limit.
            units = min(units, cpus.usable_cpus())
        self.threads = min(options.threads or units, units)
        """How many work-groups a CPU should run at once."""
        self.builds: list[tuple[str, bytes]] | None = None
        """While this is a list, the source and the binary of each program are added to it."""
        self._bundle, self._bundle_lock = None, threading.Lock()
        if options.cached_network is not None:
            self._bundle = Bundle(Path(options.cached_network), info.identity, options.save_cached_network)

    def passed(self, trials: Sequence[Trial], build_options: str = "") -> list[Trial]:
        """Those that the device gets right. Results are remembered, and new trials share one compile."""
        faults = self._builder.self_test.faults(trials, build_options)
        return [trial for trial, fault in zip(trials, faults, strict=True) if not fault]

    def require(self, trials: Sequence[Trial] = ()) -> None:
        """Raise unless the device passes these, and those that its backend cannot do without."""
        self._builder.self_test.require([*self._needs, *trials])

    def begin_trials(self, trials: Sequence[Trial]) -> None:
        """Let what `require` will need run while the source is generated."""

        def run() -> None:
            with contextlib.suppress(DeviceError):
                self.require(trials)

        if not self._builder.self_test.is_decided([*self._needs, *trials]):
            threading.Thread(target=run, daemon=True).start()

    def expecting_build(self) -> AbstractContextManager[None]:
        """Surrounds the generating of source, so that the compiler can start meanwhile."""
        return self._builder.expecting_build()

    def build(
        self,
        source: str,
        build_options: str = "",
        rehearsed_group: int = 0,
        edit: Callable[[bytes], bytes] | None = None,
    ) -> cl.Program:
        """A program that is ready to launch, compiled only if no cache has it.

        With `rehearsed_group`, its kernels have been launched at that size; see `rehearsal`.
        `edit` changes a new binary before it is used.
        """
        self.require()
        options, program = f"{NO_WARNINGS} {build_options}", None
        key = self._key(options, source)
        binary = (self._bundle and self._bundle.read(key)) or cache.read(key)
        if binary:
            with contextlib.suppress(DeviceError):
                program = self._builder.load(binary, options)
        if not binary or program is None:
            progress.info("compiling for %s", self.name)
            program, binary = self._builder.compile(source, options, rehearsed_group)
            if edit and (edited := edit(binary)) != binary:
                program, binary = self._builder.load(edited, options), edited
            cache.write(key, binary)
        if self.builds is not None:
            self.builds.append((source, binary))
        if rehearsed_group:
            with device_errors("launching a kernel"):
                rehearse(program, cl.CommandQueue(self.context), rehearsed_group)
        if self._bundle:
            with self._bundle_lock:
                self._bundle.add(key, binary)
        return program

    def kernel_names(self, source: str) -> str:
        """The kernels that a source declares here. Behind `#if`, they tell what the compiler supports."""
        key = self._key("kernel names", source)
        names = cache.read(key)
        if names is None:
            names = self._builder.self_test.kernel_names(source)
            cache.write(key, names)
        return names.decode()

    def _key(self, *parts: str) -> str:
        return hashlib.sha256("\0".join((self.identity, *parts)).encode()).hexdigest()


def open_device(kind: Kind, options: BackendOptions, needs: Sequence[Trial] = ()) -> Device:
    """The device that `options.device` names, or else the best of that kind that passes `needs`."""
    *earlier, last = candidates(kind, options.device)
    for info in earlier:
        try:
            builder_for(info).self_test.require(needs)
            return Device(info, options, needs)
        except DeviceError as error:
            if kind == "gpu":  # Another driver for the same processor is no loss.
                log.warning("skipping a GPU: %s", error)
    # The last one may never be used, as a CPU behind a GPU, so a first self-test waits for a build.
    self_test = builder_for(last).self_test
    if self_test.lacks_linker or self_test.is_decided(needs):
        self_test.require(needs)
    return Device(last, options, needs)
