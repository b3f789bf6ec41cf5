"""Runs trials on a device, and remembers their results: its abilities."""

import contextlib
import io
import json
import os
import shutil
import threading
from collections.abc import Sequence

from armnn_cli.backends.opencl.driver import advice, cache, children
from armnn_cli.backends.opencl.driver.children import ChildError, Children
from armnn_cli.backends.opencl.driver.discovery import DeviceInfo
from armnn_cli.backends.opencl.driver.trials import A_KERNEL, Trial, program_of
from armnn_cli.errors import DeviceError

TIMEOUT_S = 60
WRONG = "the result was wrong"


class SelfTest:
    """A result is a fault, or "" for a pass. It lasts until the software changes, unless it may be chance."""

    def __init__(self, device: DeviceInfo, helpers: Children) -> None:
        self._device, self._children = device, helpers
        linker = shutil.which("ld") if device.is_pocl else None
        self.lacks_linker = device.is_pocl and linker is None
        changed = [os.stat(path).st_mtime_ns for path in (linker, children.SCRIPT) if path]
        self._key = f"self-test\n{device.identity}\n{linker}\n{changed}"
        self._results = self._saved()
        self._lock = threading.Lock()

    def is_decided(self, trials: Sequence[Trial], options: str = "") -> bool:
        """Whether `faults` has nothing to run."""
        basic = self._results.get(A_KERNEL.digest)
        return basic is not None and (bool(basic) or all(self._has_run(trial, options) for trial in trials))

    def _has_run(self, trial: Trial, options: str = "") -> bool:
        return trial.digest + options in self._results

    def faults(self, trials: Sequence[Trial], options: str = "") -> list[str]:
        """Each trial's result with those build options. Raises if the device cannot run any kernel."""
        if not self.is_decided(trials, options):
            with self._lock:
                self._run_new(trials, options)
        if fault := self._results[A_KERNEL.digest]:
            raise DeviceError(fault)
        return [self._results[trial.digest + options] for trial in trials]

    def require(self, trials: Sequence[Trial]) -> None:
        for trial, fault in zip(trials, self.faults(trials), strict=True):
            if fault:
                advised = self._device.kind == "cpu" and not self._device.is_pocl
                raise DeviceError(
                    self._failure(trial, fault) + (f"; {advice.install_pocl()}" if advised else "")
                )

    def kernel_names(self, source: str) -> bytes:
        if self.is_decided([]):
            self.require([])
        try:
            return self._children.ask("kernel names", source, "", timeout_s=TIMEOUT_S)
        except ChildError as error:
            if error.was_killed and not self._has_run(A_KERNEL):  # It is not waited for a second time.
                self._record({A_KERNEL.digest: self._failure(A_KERNEL, error.reason)}, lasts=False)
            self.require([])  # If the machine is at fault, this says what to do.
            raise

    def _run_new(self, trials: Sequence[Trial], options: str) -> None:
        """All in one program, which is quick. Only if that goes wrong is each one tried by itself."""
        if self._results.get(A_KERNEL.digest):
            return
        new = [trial for trial in trials if not self._has_run(trial, options)]
        if new:
            with contextlib.suppress(ChildError):
                works, *verdicts = self._are_right([A_KERNEL, *new], options)
                passed = [trial.digest + options for trial, right in zip(new, verdicts, strict=True) if right]
                self._record(dict.fromkeys([A_KERNEL.digest, *passed] if works else [], ""))
        if not self._has_run(A_KERNEL):
            self._try_any_kernel()
        for trial in new:
            if not self._results[A_KERNEL.digest] and not self._has_run(trial, options):
                self._try_alone(trial, options)

    def _try_any_kernel(self) -> None:
        try:
            fault = "" if all(self._are_right([A_KERNEL], "")) else self._failure(A_KERNEL, WRONG)
            lasts = not fault
        except ChildError as error:
            fault, lasts = self._failure(A_KERNEL, error.reason), False
            if "unknown target CPU" in error.log:
                version = self._device.driver_version
                fault, lasts = f"PoCL {version} is older than this processor; {advice.install_pocl()}", True
            elif self.lacks_linker and not error.was_killed:
                fault, lasts = f"PoCL cannot link kernels; {advice.install_linker()}", True
        self._record({A_KERNEL.digest: fault}, lasts)

    def _try_alone(self, trial: Trial, options: str) -> None:
        try:
            self._record({trial.digest + options: "" if all(self._are_right([trial], options)) else WRONG})
        except ChildError as error:
            # If even the simplest kernel fails now, the trouble is the machine's, and may pass.
            lasts = False
            with contextlib.suppress(DeviceError):
                lasts = not error.was_killed and all(self._are_right([A_KERNEL], ""))
            self._record({trial.digest + options: error.reason}, lasts)

    def _are_right(self, trials: Sequence[Trial], options: str) -> list[bool]:
        launches = [
            (each.launch, each.threads, each.given.tobytes().hex(), each.expected.nbytes) for each in trials
        ]
        results = io.BytesIO(self._children.ask("trials", program_of(trials), options, launches, TIMEOUT_S))
        return [results.read(trial.expected.nbytes) == trial.expected.tobytes() for trial in trials]

    def _failure(self, trial: Trial, fault: str) -> str:
        return f"{self._device.name} failed a trial of {trial.name}: {fault}"

    def _record(self, results: dict[str, str], lasts: bool = True) -> None:
        self._results |= results
        if lasts and results:
            cache.write(self._key, json.dumps(self._saved() | results).encode())

    def _saved(self) -> dict[str, str]:
        return json.loads(cache.read(self._key) or b"{}")
