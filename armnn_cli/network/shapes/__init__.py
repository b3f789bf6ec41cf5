"""Shape inference. Backends trust these shapes, so each rule also checks that the operands fit."""

from armnn_cli.network.shapes.registry import has_rule, infer_shapes

__all__ = ["has_rule", "infer_shapes"]
