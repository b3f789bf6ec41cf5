"""Run and profile TFLite models."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from armnn_cli.errors import ArmnnError, DeviceError, InputError, ModelError, UnsupportedError

if TYPE_CHECKING:
    from armnn_cli.api import Session, compare_models, load

__version__ = "0.2.0"
__all__ = [
    "ArmnnError",
    "DeviceError",
    "InputError",
    "ModelError",
    "Session",
    "UnsupportedError",
    "compare_models",
    "load",
]

# Python that is started in a checkout imports this folder, whose `parsers` and `backends` lie beside it.
if not os.path.isdir(os.path.join(__path__[0], "parsers")):
    __path__.append(os.path.dirname(__path__[0]))


def __getattr__(name: str) -> Any:
    # The runtime brings in NumPy, which `armnn-run --help` should not wait for.
    if name in ("Session", "compare_models", "load"):
        return getattr(importlib.import_module("armnn_cli.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
