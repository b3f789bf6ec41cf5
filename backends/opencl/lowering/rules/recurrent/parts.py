"""What the float and the integer cells are built from."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from armnn_cli.backends.opencl.ir.expr import Expr, Operand, Type, cast, clamp, reduce, variable
from armnn_cli.backends.opencl.ir.indexing import coordinates, flatten
from armnn_cli.backends.opencl.ir.stages import MatrixProduct
from armnn_cli.backends.opencl.lowering.builder import Builder, constant
from armnn_cli.backends.reference.recurrent.recurrence import stacked_tensor
from armnn_cli.errors import UnsupportedError
from armnn_cli.network import Shape, Tensor

Field = Callable[[Expr, Expr], Expr]
"""A value for each sample of the batch and each unit."""

_BLOCK = 16
_FEW_SAMPLES = 3


class Stepper(Protocol):
    """One direction of a layer. Making one lowers the product with the inputs, for all steps at once."""

    def step(self, input_row: Callable[[Expr], Expr], state: list[Tensor]) -> list[Field]:
        """The next state. `input_row` says where a sample's input for this step is in the sequence."""


def stacked(gates: dict[str, Tensor]) -> Tensor:
    """The gates' constants, one after another."""
    arrays = [tensor.data for tensor in gates.values() if tensor.data is not None]
    if len(arrays) < len(gates):
        raise UnsupportedError("no kernel for weights that are not constants")
    return replace(stacked_tensor(gates), data=np.concatenate(arrays))


def field_of(build: Builder, tensor: Tensor) -> Field:
    return lambda sample, unit: build.read(tensor, (sample, unit))


def stored(build: Builder, field: Field, shape: Shape, dtype: DTypeLike) -> Tensor:
    """For what is read more than once, as a whole row is."""
    tensor = build.temporary(shape, dtype)
    build.compute(tensor, lambda at: field(*at))
    return tensor


class Matrices:
    """Weights that every step multiplies by. Convolution stages would each pack a copy of their own."""

    def __init__(self, build: Builder, weights: np.ndarray, gates: int, type: Type) -> None:
        """`weights` is [gates * units, depth], and `type` that of the sums."""
        self._build, self._gates, self._type = build, gates, type
        self._units, self._depth = len(weights) // gates, weights.shape[1]
        # In this order, a vector of units reads its weights for all gates as one stream.
        self._block = _BLOCK if self._units % _BLOCK == 0 else self._units
        by_block = weights.reshape(gates, -1, self._block, self._depth).transpose(1, 3, 0, 2)
        self._weights = constant(by_block)

    def times(self, rows: Field, batch: int) -> list[Field]:
        """For each gate, the sums of the rows times its weights."""
        if batch > _FEW_SAMPLES and self._type != "long":
            return self._as_product(rows, batch)
        inner = variable("inner", self._depth)

        def sums(gate: int, sample: Expr, unit: Expr) -> Expr:
            return reduce(
                "add", cast(rows(sample, inner), self._type) * self._weight(gate, inner, unit), inner
            )

        return [partial(sums, gate) for gate in range(self._gates)]

    def _weight(self, gate: Operand, inner: Expr, unit: Expr) -> Expr:
        position = (unit // self._block, inner, gate, unit % self._block)
        return cast(self._build.read(self._weights, position), self._type)

    def _as_product(self, rows: Field, batch: int) -> list[Field]:
        build, shape = self._build, (self._gates, batch, self._units)
        sums = build.temporary(shape, np.float32 if self._type == "float" else np.int32)
        gate, sample, unit = coordinates(shape)
        inner, total = variable("inner", self._depth), variable("total", type=self._type)
        stage = MatrixProduct(
            axes=(gate, sample, unit),
            depth=inner,
            left=cast(rows(sample, inner), self._type),
            right=self._weight(gate, inner, unit),
            accumulator=total,
            stores=(build.store(sums, flatten((gate, sample, unit), shape), total),),
        )
        build.add(stage)

        def read(gate: int, sample: Expr, unit: Expr) -> Expr:
            return build.read(sums, (gate, sample, unit))

        return [partial(read, gate) for gate in range(self._gates)]


def across_row(width: int, term: Callable[[Expr], Expr]) -> Expr:
    unit = variable("unit", width)
    return reduce("add", term(unit), unit)


def clipped(value: Expr, limit: float) -> Expr:
    """A limit of zero is none."""
    return clamp(value, -limit, limit) if limit > 0 else value
