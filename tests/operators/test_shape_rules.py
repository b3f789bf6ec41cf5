"""Operands that do not fit are refused before any kernel trusts their shapes."""

import pytest

import armnn_cli
from armnn_cli.backends.reference.registry import FACTORIES
from armnn_cli.errors import ModelError
from armnn_cli.network.shapes.registry import RULES
from tests.model_builder import ModelBuilder, tensor

POOL = {"filter_height": 2, "filter_width": 2}
MISFITS = [
    # A tuple is the shape of a float input; anything else is a constant.
    ("ADD", [(2, 3), (2,)], {}, r"'input1' \(float32\[2\]\) does not broadcast"),
    ("ADD_N", [(2, 3), (1, 3)], {}, r"'input1'.* must have the shape \[2, 3\]"),
    ("CONV_2D", [(4, 4, 3), (2, 1, 1, 3)], {}, "'input0'.* must have 4 dimensions"),
    ("CONV_2D", [(1, 4, 4, 3), (2, 1, 1, 2)], {}, "'input1'.* does not fit an input of 3 channels"),
    ("CONV_2D", [(1, 4, 4, 3), (2, 1, 1, 3), (3,)], {}, "'input2'.* must hold 2 values"),
    ("CONV_2D", [(1, 4, 4, 3), (2, 1, 1, 3)], {"stride_w": 0}, "stride_w must be a positive integer"),
    ("DEPTHWISE_CONV_2D", [(1, 4, 4, 3), (1, 1, 1, 4)], {}, "does not fit an input of 3 channels"),
    ("CONV_3D", [(1, 2, 2, 2, 3), (1, 1, 1, 2, 2)], {}, "must have the weights' 2 channels"),
    ("TRANSPOSE_CONV", [[1, 8, 8, 5], (2, 2, 2, 3), (1, 4, 4, 3)], {}, "for a batch of 1 and 2 filters"),
    ("MAX_POOL_2D", [(1, 4, 4, 3)], POOL | {"filter_width": -1}, "filter_width must be a positive"),
    ("FULLY_CONNECTED", [(2, 5), (3, 4)], {}, "does not divide into rows of 4"),
    ("BATCH_MATMUL", [(2, 3), (4, 2)], {}, "does not fit rows of 3 values"),
    ("BATCH_MATMUL", [(2, 2, 3), (3, 3, 2)], {}, "does not broadcast"),
    ("MEAN", [(2, 3), [2]], {}, "has no axis 2"),
    ("RESHAPE", [(2, 3), [4, -1]], {}, r"cannot take the shape \[4, -1\]"),
    ("RESHAPE", [(2, 3), [-1, -1]], {}, "cannot take the shape"),
    ("SQUEEZE", [(2, 3)], {"squeeze_dims": [0]}, "cannot lose axis 0"),
    ("TRANSPOSE", [(2, 3), [1, 1]], {}, "names an axis twice"),
    ("SLICE", [(4,), [2], [3]], {}, "has no 3 values from position 2"),
    ("STRIDED_SLICE", [(4,), [0], [4], [0]], {}, "a stride of 0"),
    ("STRIDED_SLICE", [(4,), [4], [5], [1]], {"shrink_axis_mask": 1}, "has no position 4"),
    ("STRIDED_SLICE", [(4,), [0, 0], [1, 1], [1, 1]], {}, "has no 2 axes to slice"),
    ("CONCATENATION", [(2, 3), (2, 4)], {"axis": 0}, r"'input1'.* must have the shape \[2, 3\]"),
    ("CONCATENATION", [(2, 3), (2,)], {"axis": 1}, "'input1'.* must have 2 dimensions"),
    ("CONCATENATION", [(2,), None], {}, "input 1 is missing"),
    ("UNPACK", [(2, 3)], {"num": 1}, "does not unpack into 1"),
    ("SPLIT_V", [(4,), [3], 0], {"num_splits": 1}, r"does not split into \[3\]"),
    ("PAD", [(2,), [[-1, 0]]], {}, "holds a negative size"),
    ("PAD", [(2, 2), [[1, 0]]], {}, "must hold 4 values"),
    ("MIRROR_PAD", [(2,), [[2, 0]]], {"mode": "REFLECT"}, "too small to mirror 2"),
    ("BROADCAST_TO", [(2, 3), [1, 3]], {}, r"does not broadcast to \[1, 3\]"),
    ("SPACE_TO_DEPTH", [(1, 3, 4, 1)], {"block_size": 2}, "does not divide into blocks of 2"),
    ("SPACE_TO_BATCH_ND", [(1, 3, 1), [2], [[0, 0]]], {}, "does not divide into blocks"),
    ("BATCH_TO_SPACE_ND", [(2, 3, 1), [2], [[4, 4]]], {}, "crops more than there is"),
    ("RESIZE_BILINEAR", [(1, 2, 2, 1), [0, 4]], {}, "positive height and width"),
    ("GATHER", [(2, 3), [[0], [0], [0]]], {"axis": 1, "batch_dims": 1}, "does not share 1 leading"),
    ("GATHER_ND", [(2,), [[0, 0]]], {}, "coordinates too long"),
    ("SCATTER_ND", [[[0]], (1, 2), [4, 3]], {}, r"must have the shape \[1, 3\]"),
    ("DYNAMIC_UPDATE_SLICE", [(2,), (3,), [0]], {}, "does not fit in"),
    ("RANGE", [0.0, 4.0, -1.0], {}, "does not lead from"),
    (
        "RNN",
        [(1, 3), (2, 3), (2, 3), (2,), tensor((1, 2), variable=True)],
        {},
        r"'input2'.* must have the shape \[2, 2\]",
    ),
    (
        "SVDF",
        [(1, 3), (4, 3), (4, 5), None, tensor((1, 9), variable=True)],
        {"rank": 2},
        "must hold 20 values",
    ),
    (
        "LSTM",
        [(1, 3), None, (2, 3), *[None] * 15, *[tensor((1, 2), variable=True)] * 2],
        {},
        "input 6 is missing",
    ),
]


@pytest.mark.parametrize(("op", "operands", "options", "message"), MISFITS, ids=[row[0] for row in MISFITS])
def test_a_misfit_is_named(op, operands, options, message):
    model = ModelBuilder()
    inputs = [model.input(operand) if isinstance(operand, tuple) else operand for operand in operands]
    data = model.build(model.op(op, inputs, tensor(), **options))
    with pytest.raises(ModelError, match=rf"{op} \(operator 0\).*{message}"):
        armnn_cli.load(data, compute=["CpuRef"])


def test_every_rule_has_a_kernel_and_every_kernel_a_rule():
    assert RULES.keys() == FACTORIES.keys()
