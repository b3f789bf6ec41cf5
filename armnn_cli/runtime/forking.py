"""Lets sessions go on in a forked child, which inherits neither the drivers' threads nor usable locks."""

import ctypes
import os
from typing import Protocol
from weakref import WeakSet


class HoldsDevices(Protocol):
    def forget_devices(self) -> None: ...


_watched: WeakSet[HoldsDevices] = WeakSet()


def watch(holder: HoldsDevices) -> None:
    _watched.add(holder)


def _in_child() -> None:
    for holder in list(_watched):
        # Releasing what the parent opened would call into its driver, so it is kept past even the exit.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(dict(vars(holder))))
        holder.forget_devices()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
