"""The simplifier against Python's own integers."""

import itertools
import math
import operator

import numpy as np
import pytest

from armnn_cli.backends.opencl.ir.axes import with_plain_axes
from armnn_cli.backends.opencl.ir.expr import (
    FALSE,
    TRUE,
    Buffer,
    apply,
    const,
    lanes,
    load,
    reduce,
    substitute,
    variable,
)
from armnn_cli.backends.opencl.ir.indexing import coordinates, flatten, inverse, stride_along, unflatten
from armnn_cli.backends.opencl.ir.stages import Map, Store
from tests.opencl.interpreter import Evaluation, Memory

FLOATS = np.dtype(np.float32)


def random_index(rng, axes, grids, depth):
    """The same random arithmetic on variables and on arrays of all their values."""
    if depth == 0:
        pick = rng.integers(len(axes))
        return axes[pick], grids[pick]
    expr, values = random_index(rng, axes, grids, depth - 1)
    if rng.random() < 0.6:
        function = [operator.add, operator.mul, operator.floordiv, operator.mod][rng.integers(4)]
        is_divisor = function in (operator.floordiv, operator.mod)
        number = int(rng.choice([1, 2, 3, 4, 6, 8, 12] if is_divisor else [-7, -4, -1, 2, 3, 4, 8]))
        return function(expr, number), function(values, number)
    other, other_values = random_index(rng, axes, grids, depth - 1)
    op, function = [("add", np.add), ("sub", np.subtract), ("min", np.minimum)][rng.integers(3)]
    return apply(op, expr, other), function(values, other_values)


def test_random_arithmetic_keeps_its_values_and_stays_within_its_bounds():
    rng = np.random.default_rng(0)
    axes = coordinates((5, 24, 4))
    grids = np.indices((5, 24, 4))
    evaluate = Evaluation(Memory(), axes)
    for _ in range(1500):
        expr, values = random_index(rng, axes, grids, depth=int(rng.integers(1, 7)))
        assert (evaluate(expr) == values).all()
        assert expr.low <= values.min() and values.max() <= expr.high
        limit = int(rng.integers(values.min() - 1, values.max() + 2))
        assert (evaluate(expr < limit) == (values < limit)).all()


@pytest.mark.parametrize("shape", [(6, 35), (2, 3, 5, 7), (1, 210, 1), (7, 1, 30)])
def test_a_reshape_and_its_reverse_cancel(shape):
    index = variable("index", math.prod(shape))
    assert flatten(unflatten(index, shape), shape) is index
    position = coordinates(shape)
    expected = [axis if axis.extent > 1 else const(0) for axis in position]
    assert unflatten(flatten(position, shape), shape) == expected


def test_a_remainder_keeps_its_bounds_inside_a_sum():
    index = variable("index", 1000)
    position = index % 10 * 2 + 1
    assert (position.low, position.high) == (1, 19)
    assert (position < 20) is TRUE and (position < 1) is FALSE


def test_a_limit_between_whole_vectors_gives_a_scalar_comparison():
    position = variable("block", 10) * 8 + lanes(8)
    assert (position < 24).width == (position >= 24).width == 1
    assert (position < 25).width == 8


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_the_inverse_of_a_transposed_and_reversed_index(order):
    axes = coordinates((2, 3, 4))
    position = [axes[0], 2 - axes[1], axes[2]]
    index = flatten([position[axis] for axis in order], [axes[axis].extent for axis in order])
    target = variable("target", 24)
    assert substitute(index, inverse(index, axes, 24)(target)) is target


def test_an_index_that_skips_or_repeats_has_no_inverse():
    row, column = axes = coordinates((3, 4))
    for index, size in [(row * 5 + column, 15), (row * 4 + column, 16), (column, 4), (row * 3 + column, 12)]:
        assert inverse(index, axes, size) is None


def copying(axes, value):
    shape = [axis.extent for axis in axes]
    return Map(axes=axes, stores=(Store(Buffer(math.prod(shape), FLOATS), flatten(axes, shape), value),))


def test_axes_merge_up_to_the_one_that_is_broadcast():
    axes = coordinates((1, 5, 6, 7))
    value = load(Buffer(210, FLOATS), flatten(axes, (1, 5, 6, 7))) + load(Buffer(7, FLOATS), axes[3])
    assert with_plain_axes(copying(axes, value)).shape == (30, 7)


def test_an_axis_splits_where_it_is_divided():
    (index,) = axes = coordinates((48,))
    stage = with_plain_axes(copying(axes, load(Buffer(48, FLOATS), index % 8 * 6 + index // 8)))
    assert stage.shape == (6, 8)
    assert stride_along(stage.loads[0].args[0], stage.axes[1]) == 6


def test_a_row_with_a_reduction_stays_an_axis_of_its_own():
    row, column = axes = coordinates((5, 8))
    source, other = Buffer(40, FLOATS), variable("other", 8)
    value = load(source, row * 8 + column) / reduce("add", load(source, row * 8 + other), other)
    assert with_plain_axes(copying(axes, value)).shape == (5, 8)
