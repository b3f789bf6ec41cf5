"""The registry of backends. One is imported only when it is asked for."""

import pkgutil
from collections.abc import Callable
from typing import TYPE_CHECKING

from armnn_cli.errors import DeviceError, InputError

if TYPE_CHECKING:
    from armnn_cli.backends.protocol import Backend, BackendOptions

ENTRY_POINT_GROUP = "armnn_cli.backends"
BUILT_IN = {
    "GpuAcc": "armnn_cli.backends.opencl:GpuAcc",
    "CpuAcc": "armnn_cli.backends.opencl:CpuAcc",
    "CpuRef": "armnn_cli.backends.reference:ReferenceBackend",
}
"""Fastest first, which is the default order."""


def find_backend(name: str) -> "Callable[[BackendOptions], Backend]":
    """The class of the backend with that id."""
    location = BUILT_IN.get(name) or _plugin_location(name)
    try:
        return pkgutil.resolve_name(location)
    except (ImportError, AttributeError) as error:
        raise DeviceError(f"it cannot be imported: {error}") from error


def _plugin_location(name: str) -> str:
    from importlib.metadata import entry_points  # Slow to import and to scan.

    plugins = {entry.name: entry.value for entry in entry_points(group=ENTRY_POINT_GROUP)}
    if name not in plugins:
        raise InputError(f"there is no backend {name!r}; choose from {', '.join([*BUILT_IN, *plugins])}")
    return plugins[name]
