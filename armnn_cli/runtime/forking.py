"""Lets sessions go on in a forked child, which inherits neither the drivers' threads nor usable locks."""

import ctypes
import os
from contextlib import suppress
from typing import Protocol
from weakref import WeakSet

from armnn_cli.errors import DeviceError
from armnn_cli.runtime.state import State


class HoldsDevices(Protocol):
    def forget_devices(self) -> None: ...


_watched: WeakSet[HoldsDevices] = WeakSet()
_states: WeakSet[State] = WeakSet()


def watch(holder: HoldsDevices) -> None:
    _watched.add(holder)


def watch_state(state: State) -> None:
    _states.add(state)
    watch(state)


def _before() -> None:
    for state in list(_states):
        with suppress(DeviceError):
            state.before_fork()


def _in_child() -> None:
    for holder in list(_watched):
        # Releasing what the parent opened would call into its driver, so it is kept past even the exit.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(dict(vars(holder))))
        holder.forget_devices()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_child=_in_child)
