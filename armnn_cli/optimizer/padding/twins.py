"""What a padding rule works with: a layer with both sets of shapes, and the edits that it can ask for."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from armnn_cli.network import Layer
from armnn_cli.optimizer.padding.edits import Action, Bound, Count, Fill, Mask, Move, Scale
from armnn_cli.optimizer.padding.layouts import (
    Axis,
    Extent,
    Layout,
    corner,
    is_padded,
    mask_of,
    require,
    reshaped,
)


class Need(NamedTuple):
    """An edit of a layer, with the value of its extra input."""

    action: Action
    value: np.ndarray
    idle: np.ndarray
    """The value with which the edit changes nothing."""
    key: Hashable
    """Needs with equal keys share their input."""


@dataclass
class Twins:
    """One layer with its real shapes and constants, and with its padded ones. A rule notes its needs here."""

    real: Layer
    padded: Layer
    layout_of: Callable[[int], Layout]
    """Of an operand whose values the layer computes with. It must not be asked of axes or sizes."""
    needs: list[Need] = field(default_factory=list)

    def mask(self, operand: int, axis: int, fill: Fill, shift: int = 0) -> None:
        """Fill the padding along an axis, whose real values have been moved on by `shift`."""
        layout = self.layout_of(operand)
        if is_padded(layout[axis]):
            inner = len(layout) - 1 - axis % len(layout)
            is_real = np.roll(mask_of(layout[axis]), shift).reshape(-1, *[1] * inner)
            key = (self.padded, operand, axis) if self._has_moved(operand) else (layout[axis], inner)
            self.needs.append(Need(Mask(operand, fill), is_real, np.ones_like(is_real), key))

    def move(self, operand: int, axis: int, sources: Sequence[int], targets: Sequence[int]) -> None:
        """Put the values at some positions along an axis at others. The rest are then padding."""
        (extent, *others) = self.layout_of(operand)[axis]
        require(not others and len(sources) <= len(targets))
        positions = np.zeros(extent.padded, np.int32)
        positions[list(targets[: len(sources)])] = sources
        same = np.arange(extent.padded, dtype=np.int32)
        self.needs.append(Need(Move(operand, axis), positions, same, (self.padded, axis)))

    def bound(self, operand: int, real: ArrayLike, padded: ArrayLike) -> None:
        """Keep it an error that an index is not below `real`, though the layer checks it against `padded`."""
        indices = self.real.inputs[operand]
        require(indices.dtype.kind == "i" and indices.quantization is None)
        limit, idle = (np.array(each, indices.dtype) for each in (real, padded))
        self.needs.append(Need(Bound(operand), limit, idle, (self.padded, "bound")))

    def count(self, steps: Extent) -> None:
        real, padded = (np.array(each, np.int32) for each in steps)
        self.needs.append(Need(Count(), real, padded, (steps, "count")))

    def scale(self, factors: ArrayLike) -> None:
        values = np.array(factors, np.float32)
        self.needs.append(Need(Scale(), values, np.ones_like(values), (self.padded, "scale", values.ndim)))

    def as_output(self, layout: Layout | None, position: int = 0) -> Layout:
        shapes = self.real.outputs[position].shape, self.padded.outputs[position].shape
        return corner(*shapes) if layout is None else reshaped(layout, *shapes)

    def require_whole(self, *operands: int) -> None:
        given = [operand for operand in operands if self.real.optional(operand)]
        require(not any(is_padded(axis) for operand in given for axis in self.layout_of(operand)))

    def same(self, setting: Callable[[Layer], object]) -> None:
        require(setting(self.real) == setting(self.padded))

    def output_extent(self, axis: int) -> Axis:
        return corner(self.real.output.shape, self.padded.output.shape)[axis]

    def _has_moved(self, operand: int) -> bool:
        return any(isinstance(need.action, Move) and need.action.operand == operand for need in self.needs)
