"""What a rule lowers one layer with: it reads tensors as expressions and adds stages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import DTypeLike

from armnn_cli.backends.opencl.ir.abilities import Abilities
from armnn_cli.backends.opencl.ir.axes import with_plain_axes
from armnn_cli.backends.opencl.ir.expr import (
    TRUE,
    Buffer,
    Expr,
    Operand,
    cast,
    const,
    load,
    reduce,
    select,
    variable,
)
from armnn_cli.backends.opencl.ir.indexing import broadcast_index, coordinates, flatten
from armnn_cli.backends.opencl.ir.stages import Map, Stage, Store
from armnn_cli.backends.opencl.lowering import storage
from armnn_cli.backends.opencl.lowering.numerics.numbers import require_one_dtype
from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.errors import UnsupportedError
from armnn_cli.network import Layer, Quantization, Shape, Tensor

MOST_ELEMENTS = 2**30
"""Indices are 32-bit, and those of padding and of partial vectors need room beyond a tensor's end."""

Position = Sequence[Expr]


@dataclass(frozen=True)
class Update:
    """A cheaper way to `target` with a slice replaced: store just the slice, in `target`'s memory."""

    target: Buffer
    slice_only: Stage


@dataclass
class Lowered:
    """One layer's part of a program."""

    stages: list[Stage] = field(default_factory=list)
    views: dict[Buffer, Buffer] = field(default_factory=dict)
    """Outputs that need no memory, each with the buffer that already holds its bytes."""
    faults: dict[Buffer, str] = field(default_factory=dict)
    updates: dict[Buffer, Update] = field(default_factory=dict)


class Builder:
    def __init__(
        self, layer: Layer, options: BackendOptions, abilities: Abilities, buffers: storage.Buffers
    ) -> None:
        self.layer, self.options, self.abilities = layer, options, abilities
        self._buffers = buffers
        self._lowered = Lowered()
        self._steps: list[Stage | Callable[[], None]] = []

    def defer(self, action: Callable[[], None]) -> None:
        """Put off adding stages that cannot be refused any more. A cached program never needs them."""
        self._steps.append(action)

    def finish(self) -> Lowered:
        steps, self._steps = self._steps, []
        for step in steps:
            if isinstance(step, Stage):
                self._lowered.stages.append(step)
            else:
                step()
                self.finish()
        return self._lowered

    def check_tensors(self) -> None:
        """Refuse what no rule can take."""
        for tensor in (*self.layer.given_inputs, *self.layer.outputs):
            if tensor.dynamic:
                raise UnsupportedError("a shape depends on data")
            if storage.value_type(tensor.dtype) == "double" and not self.abilities.has_doubles:
                raise UnsupportedError("the device has no float64")
            _check_size(tensor)

    def buffer(self, tensor: Tensor) -> Buffer:
        return storage.buffer_of(tensor, self._buffers)

    def temporary(self, shape: Shape, dtype: DTypeLike, quantization: Quantization | None = None) -> Tensor:
        tensor = Tensor("temporary", np.dtype(dtype), shape, quantization)
        _check_size(tensor)
        return tensor

    def reshaped(self, tensor: Tensor, shape: Shape) -> Tensor:
        """The same memory under another shape."""
        data = None if tensor.data is None else tensor.data.reshape(shape)
        return self.alias(tensor, replace(tensor, shape=shape, data=data))

    def alias(self, tensor: Tensor, other: Tensor) -> Tensor:
        """Make a new tensor stand for the memory of another."""
        self._buffers[other] = self.buffer(tensor)
        return other

    def element(self, tensor: Tensor, index: Operand, guard: Expr = TRUE) -> Expr:
        """The value at a flat index, or zero where the guard is false."""
        _check_real(tensor)
        if tensor.size == 0:
            raise UnsupportedError("no kernel for an empty input")
        if tensor.data is not None and tensor.size == 1:
            return select(guard, storage.literal(tensor.data.flat[0], tensor.dtype), 0)
        return storage.decode(load(self.buffer(tensor), index, guard), tensor.dtype)

    def read(self, tensor: Tensor, position: Sequence[Operand] = (), guard: Expr = TRUE) -> Expr:
        """The value at a position, broadcasting the tensor as NumPy does."""
        return self.element(tensor, broadcast_index(position, tensor.shape), guard)

    def store(self, tensor: Tensor, index: Expr, value: Expr, guard: Expr = TRUE) -> Store:
        _check_real(tensor)
        return Store(self.buffer(tensor), index, storage.encode(value, tensor.dtype), guard)

    def add(self, stage: Stage) -> None:
        for function in sorted(self.abilities.lacking_functions):
            if any(node.op == function for node in stage.nodes):
                raise UnsupportedError(f"the driver has no working {function}()")
        if all(stage.shape):
            self._steps.append(with_plain_axes(stage) if isinstance(stage, Map) else stage)

    def map(self, axes: Position, *stores: Store) -> None:
        self.add(Map(axes=tuple(axes), stores=stores))

    def compute(self, output: Tensor, value: Callable[[Position], Expr], shape: Shape | None = None) -> None:
        """Fill a tensor from the value at each position of its shape, or of another of the same size."""
        if output.size:
            shape = output.shape if shape is None else shape
            position = coordinates(shape)
            self.map(position, self.store(output, flatten(position, shape), value(position)))

    def elementwise(self, output: Tensor, function: Callable[..., Expr], *operands: Tensor) -> None:
        """Fill a tensor with a function of the operands' values, broadcasting them."""
        if all(operand.size in (1, output.size) for operand in operands):
            self.compute(
                output,
                lambda at: function(*[self.element(each, at[0] * int(each.size > 1)) for each in operands]),
                (output.size,),
            )
        else:
            self.compute(output, lambda at: function(*[self.read(each, at) for each in operands]))

    def view(self, output: Tensor, source: Tensor) -> None:
        require_one_dtype(source, output)
        self._lowered.views[self.buffer(output)] = self.buffer(source)

    def offer_in_place(self, target: Tensor, axes: Position, store: Store) -> None:
        """Say that the store makes its buffer from `target`, should `target` not be needed afterwards."""
        stage = with_plain_axes(Map(axes=tuple(axes), stores=(store,)))
        self._lowered.updates[store.buffer] = Update(self.buffer(target), stage)

    def check(self, count: int, is_wrong: Callable[[Expr], Expr], problem: str) -> None:
        """Make a run fail with a message if a condition holds for any index below `count`."""
        index = variable("checked", count)
        wrong = cast(is_wrong(index), "int")
        if wrong is not const(0):
            flag = Buffer(1, np.dtype(np.int32))
            self.map((), Store(flag, const(0), reduce("max", wrong, index)))
            self._lowered.faults[flag] = f"{self.layer.describe()}: {problem}"


def _check_size(tensor: Tensor) -> None:
    if tensor.size > MOST_ELEMENTS:
        raise UnsupportedError(f"{tensor.describe()} is too large for 32-bit indices")


def _check_real(tensor: Tensor) -> None:
    if tensor.dtype.kind == "c":
        raise UnsupportedError(f"no kernel for {tensor.dtype.name}")


def constant(values: np.ndarray) -> Tensor:
    return Tensor("constant", values.dtype, values.shape, data=values)


def looked_up(values: np.ndarray, index: Expr, dtype: DTypeLike = np.int32) -> Expr:
    """An entry of a table from the host. A table of one value, or of equal ones, is a literal."""
    table = np.asarray(values, dtype).ravel()
    if table.size == 1 or (table == table[0]).all():
        return storage.literal(table[0], table.dtype)
    return load(Buffer.constant(table), index)
