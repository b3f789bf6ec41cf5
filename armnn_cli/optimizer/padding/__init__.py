"""Runs a graph for short sequences on its shapes for a longer one, so that few lengths need a compile.

Padding the inputs is not enough: a softmax or a mean would see the padding. So the graph is followed layer by
layer with both sets of shapes, to find where each tensor's real values lie and which operands need a mask.
Where that cannot be shown to give the same results, the length gets a compile of its own.
"""

from armnn_cli.optimizer.padding.bucket import Bucket, Fit, padded_length
from armnn_cli.optimizer.padding.layouts import CannotPad

__all__ = ["Bucket", "CannotPad", "Fit", "padded_length"]
