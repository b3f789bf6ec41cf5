"""What the random models do not reach: bad indices, run-time shapes, empty tensors and rare types."""

import numpy as np
import pytest

import armnn_cli
from armnn_cli.errors import InputError
from tests.model_builder import ModelBuilder, constant, tensor
from tests.oracle import assert_matches_litert, assert_same, random_array

REFERENCE = {"compute": ["CpuRef"]}
TABLE = np.arange(12, dtype=np.float32).reshape(4, 3)
INDEX = object()
"""Stands for the operand that the test feeds."""

INDEXING = {
    "GATHER": ([TABLE, INDEX], (1,), {}),
    "GATHER_ND": ([TABLE, INDEX], (1, 1), {}),
    "EMBEDDING_LOOKUP": ([INDEX, TABLE], (1,), {}),
    "SCATTER_ND": ([INDEX, TABLE[:1], [4, 3]], (1, 1), {}),
    "SPARSE_TO_DENSE": ([INDEX, [4], 1.0, 0.0], (1,), {}),
    "SLICE": ([TABLE[:, 0], INDEX, [1]], (1,), {}),
    "REVERSE_SEQUENCE": ([TABLE[:1], INDEX], (1,), {"seq_dim": 1}),
}


@pytest.mark.parametrize("op", INDEXING)
def test_an_index_out_of_range_is_an_error_and_the_session_goes_on(compute_with_fallback, op):
    operands, shape, options = INDEXING[op]
    model = ModelBuilder()
    index = model.input(shape, "int32")
    data = model.build(model.op(op, [index if x is INDEX else x for x in operands], tensor(), **options))
    last = np.full(shape, 3, np.int32)
    session = assert_matches_litert(data, [last], **compute_with_fallback)
    expected = session.run(last)
    for bad in (4, -1, 2**31 - 1, -(2**31)):
        with pytest.raises(InputError, match=op):
            session.run(np.full(shape, bad, np.int32))
    assert_same(session.run(last), expected)


def test_a_wide_index_is_not_cut_to_32_bits(compute):
    model = ModelBuilder()
    session = armnn_cli.load(model.build(model.op("GATHER", [TABLE, model.input((1,), "int64")])), **compute)
    with pytest.raises(InputError, match="GATHER"):
        session.run(np.int64([2**32 + 1]))


RUN_TIME_OPERANDS = {
    "RESHAPE": ([3, 4], [-1, 2], [5, 2]),
    "TRANSPOSE": ([0, 1], [1, 0], [1, 1]),
    "TILE": ([1, 2], [3, 1], [-1, 1]),
    "PAD": ([[0, 1], [2, 0]], [[1, 1], [0, 0]], [[0, 2**31 - 1], [0, 0]]),
    "SUM": ([0], [-1], [2]),
}


@pytest.mark.parametrize("op", RUN_TIME_OPERANDS)
def test_operands_that_settle_a_shape_may_change_from_run_to_run(op):
    *good, bad = map(np.int32, RUN_TIME_OPERANDS[op])
    model = ModelBuilder()
    moved = model.op(op, [model.input(TABLE.shape), model.input(bad.shape, "int32")])
    data = model.build(model.op("ADD", [moved, 1.0]))
    session = assert_matches_litert(data, *([TABLE, values] for values in good), **REFERENCE)
    with pytest.raises(InputError, match=op):
        session.run(TABLE, bad)


def test_an_empty_selection_passes_through_later_layers():
    model = ModelBuilder()
    x = model.input((4, 3))
    above = model.op("GREATER", [x, 5.0], tensor(dtype="bool"))
    chosen = model.op("GATHER_ND", [x, model.op("WHERE", [above], tensor(dtype="int64"))])
    joined = model.op("CONCATENATION", [chosen, [1.0]])
    assert_matches_litert(model.build(chosen, joined), [TABLE], [-TABLE], [TABLE + 9], **REFERENCE)


def test_padding_is_a_real_zero_in_every_type(compute):
    zero_points = {"float32": 0, "float16": 0, "bfloat16": 0, "uint8": 131, "int8": -7, "int16": 0}
    paddings = [[0, 0], [1, 2], [0, 1]]
    model, inputs, expected = ModelBuilder(), [], []
    for dtype, zero_point in zero_points.items():
        x = model.input((1, 2, 3), dtype, scale=None if "float" in dtype else 0.5, zero_point=zero_point)
        model.output(model.op("PAD", [x, paddings]))
        inputs.append(random_array(np.random.default_rng(0), x.shape, dtype))
        expected.append(np.pad(inputs[-1], paddings, constant_values=zero_point))
    assert_same(armnn_cli.load(model.build(), **compute).run(*inputs), expected, tolerance=0)


def test_a_float_out_of_range_is_cast_to_the_nearest_integer(compute):
    model = ModelBuilder()
    values = np.float32([0.9, -1.9, 127.5, 300, -300, 2**31, -3e9, 1e19, np.inf, -np.inf, np.nan])
    x = model.input(values.shape)
    results = [model.op("CAST", [x], tensor(dtype=dtype)) for dtype in ("int8", "uint8", "int32", "int64")]
    assert_matches_litert(model.build(*results), [values], **compute)


def test_strided_slice_with_lengths_for_ends_and_with_fewer_entries_than_axes(compute):
    model = ModelBuilder()
    x = model.input((5, 6))
    by_lengths = model.op("STRIDED_SLICE", [x, [1, -4], [2, 3], [1, 2]], offset=True)
    assert_matches_litert(model.build(by_lengths, model.op("STRIDED_SLICE", [x, [3], [0], [-2]])), **compute)


def test_only_the_wanted_rows_of_a_blockwise_table_are_dequantized(compute_with_fallback):
    rng, model = np.random.default_rng(0), ModelBuilder()
    table = constant(rng.integers(-8, 8, (5, 64)), "int4", scale=rng.random((5, 2)), block_size=32)
    rows = model.op("EMBEDDING_LOOKUP", [model.input((3,), "int32"), table], tensor())
    assert_matches_litert(model.build(rows), [np.int32([4, 0, 4])], **compute_with_fallback)


def test_of_tied_boxes_the_first_wins_and_a_box_without_area_is_chosen_once():
    model = ModelBuilder()
    boxes = np.float32([[0, 0, 1, 1], [0, 0, 1, 1.1], [5, 5, 5, 5]])
    results = [tensor(dtype="int32"), tensor(dtype="int32")]
    model.op("NON_MAX_SUPPRESSION_V4", [boxes, model.input((3,)), 3, 0.5, 0.0], results)
    chosen, count = armnn_cli.load(model.build(*results), **REFERENCE).run(np.float32([0.5, 0.5, 0.9]))
    assert (chosen.tolist(), count) == ([2, 0, 0], 2)
