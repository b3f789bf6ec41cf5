"""The quantizer's Hadamard rotation. A large one is a product of small ones."""

import numpy as np

from armnn_cli.backends.opencl.ir.expr import Expr, reduce, variable
from armnn_cli.backends.opencl.lowering.builder import Builder, Position, constant, looked_up
from armnn_cli.backends.opencl.lowering.numerics.contraction import LayerOperands, float_contraction
from armnn_cli.backends.opencl.lowering.registry import rule
from armnn_cli.backends.opencl.lowering.rules.matrices import dense
from armnn_cli.backends.reference.number_types import require_type
from armnn_cli.network import Layer, Tensor

_FIRST_FACTOR, _LATER_FACTOR = 64, 16
"""The first mixes neighbours, in a matrix product. The later ones add whole vectors."""


@rule("aeq.hadamard_rotation")
def hadamard_rotation(layer: Layer, build: Builder) -> None:
    source, size = layer.inputs[0], layer.options["hadamard_size"]
    require_type([source, layer.output], ["float32"])

    def result(done: int) -> Tensor:
        return layer.output if done == size else build.temporary(source.shape, np.float32)

    done = min(size, _FIRST_FACTOR)
    operands = LayerOperands(source, constant(_signs(done) * size**-0.5), None, 0, source.size // done)
    dense(build, float_contraction(build, operands, asymmetric=False), mixed := result(done))
    while done < size:
        factor = min(size // done, _LATER_FACTOR)
        runs = build.reshaped(mixed, (source.size // done // factor, factor, done))
        done *= factor
        _mix_runs(build, runs, mixed := result(done))


def _mix_runs(build: Builder, runs: Tensor, output: Tensor) -> None:
    """Transforms along the middle axis."""
    factor = runs.shape[1]

    def value(at: Position) -> Expr:
        run = variable("run", factor)
        sign = looked_up(_signs(factor), at[1] * factor + run, np.float32)
        return reduce("add", build.read(runs, (at[0], run, at[2])) * sign, run)

    build.compute(output, value, runs.shape)


def _signs(size: int) -> np.ndarray:
    """Sylvester's Hadamard matrix."""
    indices = np.arange(size)
    return np.where(np.bitwise_count(indices[:, None] & indices) % 2, -1, 1).astype(np.float32)
