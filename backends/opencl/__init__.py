"""The OpenCL backend: a small compiler from layers to stages, and on to kernels for a CPU or a GPU."""

from importlib import import_module
from typing import Any

_HOMES = {"CpuAcc": "targets.cpu.backend", "GpuAcc": "targets.gpu.backend"}


def __getattr__(name: str) -> Any:
    # Each target is loaded only when it is asked for, which shortens start-up.
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
