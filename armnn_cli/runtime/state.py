"""What lasts from one run to the next."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from armnn_cli.backends.protocol import Arrays, DeviceState
from armnn_cli.errors import DeviceError

Values = dict[Any, Any]
"""Variables and tables by number, and a mark for each CALL_ONCE done. No value is changed in place."""

_POLL_BEFORE_FORK_S = 0.01


class State:
    """A model's variables, shared by the sessions of all its signatures.

    They move to a device when a workload there needs them, and are fetched only when the host does.
    """

    def __init__(self, initial: Mapping[int, np.ndarray]) -> None:
        self._initial = initial
        self.on_host: Values = dict(initial)
        """Out of date for the variables that are on `device`."""
        self.device: DeviceState | None = None
        self._on_device: Sequence[int] = ()
        self._loss: str | None = None
        self._kept: list[tuple[int, Values]] = []
        """For each `preserved` that is under way: its thread, and the values that it will put back."""
        self.lock = threading.RLock()

    @property
    def values(self) -> Values:
        with self.lock:
            if self._loss:
                raise DeviceError(f"the model's state was lost when {self._loss}; reset the session")
            if self.device:
                self.on_host = self.on_host | dict(zip(self._on_device, self.device.read(), strict=True))
            return self.on_host

    @values.setter
    def values(self, values: Values) -> None:
        self.on_host, self.device, self._loss = values, None, None

    def move_to(self, device: DeviceState, variables: Sequence[int], values: Arrays) -> None:
        self.device = None
        device.write(values)
        self.device, self._on_device = device, variables

    def lose(self, error: DeviceError) -> None:
        """A device that fails in the middle of a run may have updated some variables and not others."""
        self.device, self._loss = None, str(error)

    def reset(self) -> None:
        with self.lock:
            self.values = dict(self._initial)

    @contextmanager
    def preserved(self) -> Iterator[None]:
        with self.lock:
            self._kept.append((threading.get_ident(), self.values))
            try:
                yield
            finally:
                self.values = self._kept[-1][1]
                self._kept.pop()

    def before_fork(self) -> None:
        """A child has only the host's copy, so wait for a run to end, though not for a `preserved` to."""
        while self.device:
            if self.lock.acquire(timeout=_POLL_BEFORE_FORK_S):
                try:
                    self.on_host = self.values
                finally:
                    self.lock.release()
                return
            if self._kept:
                return

    def forget_devices(self) -> None:
        """In a forked child, where another thread's `preserved` would never end."""
        self.device, self.lock = None, threading.RLock()
        if self._kept and self._kept[0][0] != threading.get_ident():
            self.values, self._kept = self._kept[0][1], []
