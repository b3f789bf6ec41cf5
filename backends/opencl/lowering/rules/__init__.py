"""A rule for each operator. Importing a module registers its rules."""

from armnn_cli.backends.opencl.lowering.rules import (  # noqa: F401
    binary,
    conversions,
    convolutions,
    generators,
    layout,
    lookups,
    matrices,
    mediapipe,
    normalizations,
    padding,
    pools,
    recurrent,
    reductions,
    resizing,
    scatters,
    selection,
    spectra,
    top_k,
    transposed_convolutions,
    unary,
)
