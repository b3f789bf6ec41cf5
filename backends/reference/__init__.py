"""CpuRef, the NumPy reference backend. Importing a module of kernels registers them."""

from armnn_cli.backends.reference import casts, detection, generators, layout, lookups, selection, spectra  # noqa: F401
from armnn_cli.backends.reference.backend import ReferenceBackend
from armnn_cli.backends.reference.preparation import prepare

__all__ = ["ReferenceBackend", "prepare"]
