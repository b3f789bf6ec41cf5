"""CpuRef, the NumPy reference backend. Importing a module of kernels registers them."""

from armnn_cli.backends.reference import (  # noqa: F401
    binary,
    casts,
    convolutions,
    detection,
    generators,
    interpolation,
    layout,
    lookups,
    matrices,
    mediapipe,
    normalizations,
    pools,
    recurrent,
    reductions,
    sampling,
    selection,
    spectra,
    stablehlo,
    unary,
)
from armnn_cli.backends.reference.backend import ReferenceBackend
from armnn_cli.backends.reference.preparation import prepare

__all__ = ["ReferenceBackend", "prepare"]
