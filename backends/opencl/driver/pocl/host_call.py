"""Lets the host's thread call a function of a kernel's program, since waking PoCL's threads is slow.

PoCL links each kernel into a shared library and loads it into this process. A kernel can therefore report
the address of one of its functions, which is then an ordinary C function to us.
"""

import ctypes
import os
from collections.abc import Callable

_HostFunction = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)


class _SymbolInfo(ctypes.Structure):
    _fields_ = (("file", ctypes.c_char_p), ("others", ctypes.c_void_p * 3))


def loaded_function(address: int) -> Callable[..., int] | None:
    """The `int f(void*)` at an address, if it is in a shared library. That library then stays loaded."""
    info = _SymbolInfo()
    if not address or not ctypes.CDLL(None).dladdr(ctypes.c_void_p(address), ctypes.byref(info)):
        return None
    ctypes.CDLL(os.fsdecode(info.file), os.RTLD_NOLOAD)
    return _HostFunction(address)
