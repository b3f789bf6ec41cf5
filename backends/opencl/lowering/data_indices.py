"""Positions that come from data. They are clamped wherever they are used, and checked by a stage apart."""

from collections.abc import Sequence

import numpy as np

from armnn_cli.backends.opencl.ir.expr import Expr, Operand, cast, clamp
from armnn_cli.backends.opencl.ir.indexing import flatten
from armnn_cli.backends.opencl.lowering.builder import Builder, looked_up
from armnn_cli.backends.opencl.lowering.numerics.numbers import INTEGERS
from armnn_cli.backends.reference.number_types import require_type
from armnn_cli.errors import UnsupportedError
from armnn_cli.network import Tensor

_FEW_COMPARISONS = 2**22
_COMPARISONS_PER_ELEMENT = 256


def position_at(build: Builder, positions: Tensor, index: Operand, count: int) -> Expr:
    """The entry at a flat index, brought into `range(count)`."""
    if count < 1:
        raise UnsupportedError("no kernel for an empty input")
    value = build.element(positions, index)
    if value.type == "long":
        value = cast(clamp(value, 0, count - 1), "int")
    return clamp(value, 0, count - 1)


def flat_position(build: Builder, coordinates: Tensor, row: Expr, shape: Sequence[int]) -> Expr:
    """Where one row of coordinates points to in that shape, when it is flattened."""
    start = row * len(shape)
    return flatten(
        [position_at(build, coordinates, start + axis, size) for axis, size in enumerate(shape)], shape
    )


def checked(build: Builder, positions: Tensor, counts: Sequence[int], least: int | None = 0) -> None:
    """Make a run fail unless each entry is below its count. The counts repeat along the tensor."""
    require_type([positions], INTEGERS)
    if positions.size == 0:
        return
    if positions.data is not None:
        rows = positions.data.reshape(-1, len(counts))
        if (rows < np.array(counts)).all() and (least is None or (rows >= least).all()):
            return

    def is_outside(index: Expr) -> Expr:
        value = build.element(positions, index)
        too_high = value >= cast(looked_up(np.array(counts), index % len(counts)), value.type)
        return too_high if least is None else too_high | (value < least)

    sizes = f"{counts[0]} values" if len(counts) == 1 else f"the sizes {list(counts)}"
    build.check(positions.size, is_outside, f"an index in {positions.name!r} is out of range for {sizes}")


def require_affordable(comparisons: int, elements: int) -> None:
    """Refuse a search that would take far longer than a pass over the layer's elements on CpuRef."""
    if comparisons > max(_FEW_COMPARISONS, _COMPARISONS_PER_ELEMENT * elements):
        raise UnsupportedError(f"its kernel would take {comparisons:.0e} comparisons at this size")
