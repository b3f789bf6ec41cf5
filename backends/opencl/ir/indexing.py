"""Row-major index arithmetic."""

import math
from collections.abc import Callable, Sequence

from armnn_cli.backends.opencl.ir.expr import TRUE, Expr, Operand, const, linear, terms, variable, walk
from armnn_cli.network.geometry import Slide


def coordinates(shape: Sequence[int]) -> tuple[Expr, ...]:
    """A new variable for each axis."""
    return tuple(variable(f"axis{position}", size) for position, size in enumerate(shape))


def flatten(position: Sequence[Operand], shape: Sequence[int]) -> Expr:
    return linear((const(part), math.prod(shape[axis + 1 :])) for axis, part in enumerate(position))


def unflatten(index: Expr, shape: Sequence[int]) -> list[Expr]:
    """The coordinates of an index that is within the shape."""
    parts = [index // math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return [
        const(0) if size == 1 else part if math.prod(shape[:axis]) == 1 else part % size
        for axis, (part, size) in enumerate(zip(parts, shape, strict=True))
    ]


def within(index: Expr, size: int) -> Expr:
    return (index >= 0) & (index < size)


def tap_position(slide: Slide, output: Expr, tap: Operand) -> tuple[Expr, Expr]:
    """The input that a tap of an output reads, and whether it is inside rather than padding."""
    position = output * slide.stride + tap * slide.dilation - slide.before
    return position, within(position, slide.input) if slide.padded else TRUE


def stride_along(index: Expr, axis: Expr) -> int | None:
    """How far the index moves for each step of a variable, or None if that is not constant."""
    factors, _ = terms(index)
    tangled = any(axis in term.free for term in factors if term is not axis)
    return None if tangled else factors.get(axis, 0)


def runs_along(value: Expr, axis: Expr) -> bool:
    """Whether a vector along the axis reads neighbouring elements, in each load that moves with it."""
    return all(stride_along(node.args[0], axis) in (0, 1) for node in walk([value]) if node.op == "load")


def alignment(index: Expr) -> int:
    """A number that always divides the index; 0 if the index is always 0."""
    factors, offset = terms(index)
    return math.gcd(offset, *factors.values())


def inverse(index: Expr, axes: Sequence[Expr], size: int) -> Callable[[Expr], dict[Expr, Expr]] | None:
    """If the axes make `index` take each value in `range(size)` once: the axes' values, from the index's."""
    factors, offset = terms(index)
    moving = [axis for axis in axes if axis.extent > 1]
    if factors.keys() != set(moving):
        return None
    moving.sort(key=lambda axis: -abs(factors[axis]))
    shape = [axis.extent for axis in moving]
    forwards = [axis if factors[axis] > 0 else axis.high - axis for axis in moving]
    if math.prod(shape) != size or terms(flatten(forwards, shape)) != (factors, offset):
        return None

    def solve(value: Expr) -> dict[Expr, Expr]:
        parts = zip(moving, unflatten(value, shape), strict=True)
        solved = {axis: part if factors[axis] > 0 else axis.high - part for axis, part in parts}
        return dict.fromkeys(axes, const(0)) | solved

    return solve


def broadcast_index(position: Sequence[Operand], shape: Sequence[int]) -> Expr:
    """The index, within a shape, of a position in another to which NumPy would broadcast it."""
    aligned = [*[0] * len(shape), *position][len(position) :]
    return flatten([0 if size == 1 else part for part, size in zip(aligned, shape, strict=True)], shape)
