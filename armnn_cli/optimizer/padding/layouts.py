"""Where a tensor's real values lie within its padded form. The rest may hold anything, even NaN."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from armnn_cli.network import Shape


class CannotPad(Exception):
    """Padding might change the results."""


class Extent(NamedTuple):
    """The first `real` of `padded` positions count."""

    real: int
    padded: int


Axis = tuple[Extent, ...]
"""Outermost first. An axis has several extents if it was merged from several: 12 heads of 5 in 8 rows."""
Layout = tuple[Axis, ...]
ONE: Axis = (Extent(1, 1),)


def require(condition: object) -> None:
    if not condition:
        raise CannotPad


def corner(real: Shape, padded: Shape) -> Layout:
    """The real values come first along each axis."""
    require(len(real) == len(padded) and all(0 < r <= p for r, p in zip(real, padded, strict=True)))
    return tuple((Extent(*sizes),) for sizes in zip(real, padded, strict=True))


def is_padded(axis: Axis) -> bool:
    return axis[-1].real != axis[-1].padded


def real_shape(layout: Layout) -> Shape:
    return tuple(math.prod(extent.real for extent in axis) for axis in layout)


def padded_shape(layout: Layout) -> Shape:
    return tuple(math.prod(extent.padded for extent in axis) for axis in layout)


def merged(extents: Iterable[Extent]) -> Axis:
    """In the one form that has no whole extent after another: 5 in 8 rows of 4 values are 20 in 32 values."""
    result = [Extent(1, 1)]
    for real, padded in extents:
        if real == padded:
            result[-1] = Extent(result[-1].real * real, result[-1].padded * padded)
        else:
            result.append(Extent(real, padded))
    return tuple(result[1:] if len(result) > 1 and result[0] == (1, 1) else result)


def reshaped(layout: Layout, real: Shape, padded: Shape) -> Layout:
    """The same values under other axes, which are cut from the innermost outwards."""
    require(len(real) == len(padded))
    left = list(merged(extent for axis in layout for extent in axis))
    axes: list[Axis] = []
    for wanted_real, wanted_padded in zip(real[::-1], padded[::-1], strict=True):
        taken: list[Extent] = []
        while (wanted_real, wanted_padded) != (1, 1):
            require(left)
            last = left.pop()
            if wanted_real == wanted_padded:
                require(last.real % wanted_real == last.padded % wanted_real == 0)
                left.append(Extent(last.real // wanted_real, last.padded // wanted_real))
                last = Extent(wanted_real, wanted_real)
            require(wanted_real % last.real == wanted_padded % last.padded == 0)
            taken.insert(0, last)
            wanted_real, wanted_padded = wanted_real // last.real, wanted_padded // last.padded
        axes.insert(0, merged(taken))
    require(merged(left) == ONE)
    return tuple(axes)


def broadcast(layouts: Sequence[Layout]) -> Layout:
    rank = max(map(len, layouts))
    result = []
    for axes in zip(*[(ONE,) * (rank - len(layout)) + layout for layout in layouts], strict=True):
        axis, *others = set(axes) - {ONE} or [ONE]
        require(not others)
        result.append(axis)
    return tuple(result)


def real_part(array: np.ndarray, layout: Layout) -> np.ndarray:
    extents = [extent for axis in layout for extent in axis]
    split = array.reshape([extent.padded for extent in extents])
    return np.asarray(split[tuple(slice(extent.real) for extent in extents)]).reshape(real_shape(layout))


def with_padding(array: np.ndarray, shape: Shape) -> np.ndarray:
    """The array in the corner of one of zeros."""
    if array.shape == shape:
        return array
    padded = np.zeros(shape, array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded


def mask_of(axis: Axis) -> np.ndarray:
    """True at the real positions."""
    real, padded = zip(*axis, strict=True)
    return with_padding(np.ones(real, bool), padded).ravel()
