"""Shape inference. Backends trust these shapes, so each rule also checks that the operands fit.

Importing a module of rules registers them.
"""

from armnn_cli.network.shapes import (  # noqa: F401
    contractions,
    detection,
    elementwise,
    generators,
    layout,
    lookups,
    mediapipe,
    recurrent,
    spectra,
    stablehlo,
    windows,
)
from armnn_cli.network.shapes.registry import awaited_operand, check_operand_count, has_rule, infer_shapes

__all__ = ["awaited_operand", "check_operand_count", "has_rule", "infer_shapes"]
