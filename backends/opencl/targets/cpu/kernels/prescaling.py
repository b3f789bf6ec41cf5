"""Moves a requantization's first step, a multiplication of the sums by a power of two, into the weights."""

from dataclasses import replace

import numpy as np

from armnn_cli.backends.opencl.ir.expr import bounded, rewriter, terms
from armnn_cli.backends.opencl.ir.stages import Convolution, Window
from armnn_cli.backends.opencl.targets.cpu.isa.micro_kernel import SHORT

_MOST_FACTOR = 4


def prescaled(stage: Convolution | Window) -> Convolution | Window:
    """A stage with the same stores, whose weights are then int16."""
    total = stage.accumulator
    uses = [node for node in stage.nodes if total in node.args]
    if stage.weights is None or total.type != "int" or len(uses) != 1 or total in stage.expressions:
        return stage
    factors, offset = terms(uses[0])
    factor = factors.get(total, 0)
    if len(factors) > 1 or offset or not 1 < factor <= _MOST_FACTOR or stage.weights.itemsize > 1:
        return stage
    scaled = bounded("total", uses[0].low, uses[0].high)
    return replace(
        stage.rewritten(rewriter(lambda node: scaled if node is uses[0] else node)),
        accumulator=scaled,
        weights=np.subtract(stage.weights, stage.weight_zero_point, dtype=SHORT) * factor,
        weight_zero_point=0,
        bias=stage.bias * factor,
    )
