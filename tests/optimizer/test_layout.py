import numpy as np
import pytest

from tests.model_builder import ModelBuilder, tensor
from tests.optimizer.layers import INT8, NCHW, NHWC, convolution, floats, torch_convolution, transpose
from tests.optimizer.verifier import ops_left, optimized


def test_a_chain_of_reshapes_is_one():
    model = ModelBuilder()
    x = model.op("EXPAND_DIMS", [model.input((2, 1, 6)), 0])
    x = model.op("RESHAPE", [model.op("SQUEEZE", [x]), [3, 4]])
    data = model.build(model.op("NEG", [x]))
    assert ops_left(data) == ["RESHAPE", "NEG"]
    assert sorted(optimized(data).layers[0].operators) == [0, 1, 2]


def test_transposes_merge_cancel_and_become_reshapes():
    model = ModelBuilder()
    x = model.op("ABS", [model.input((2, 3, 1, 4))])
    merged = transpose(model, transpose(model, x, NHWC), [1, 0, 2, 3])
    cancelled = model.op("SOFTMAX", [transpose(model, transpose(model, x, NHWC), NCHW)], beta=1.0)
    data = model.build(merged, cancelled, transpose(model, x, [2, 0, 1, 3]))
    assert ops_left(data) == ["ABS", "TRANSPOSE", "SOFTMAX", "RESHAPE"]


def test_twin_transposes_are_shared():
    model = ModelBuilder()
    x = model.input((1, 4, 5, 6))
    data = model.build(*(convolution(model, transpose(model, x, NHWC), 4, taps) for taps in (1, 3)))
    assert ops_left(data) == ["TRANSPOSE", "CONV_2D", "CONV_2D"]


@pytest.mark.parametrize("kind", [{}, INT8], ids=["float32", "int8"])
def test_a_pytorch_network_keeps_only_its_first_transpose(kind):
    model = ModelBuilder()
    x = model.op("RELU", [torch_convolution(model, model.input((1, 4, 8, 6), **kind), 4)])
    for _ in range(2):
        padded = model.op("PAD", [x, [[0, 0], [0, 0], [1, 1], [1, 1]]])
        y = torch_convolution(model, padded, 4, 3)
        squeezed = model.op("MEAN", [y, [2, 3]], keep_dims=True)
        y = model.op("MUL", [y, torch_convolution(model, squeezed, 4)])
        x = model.op("RELU", [model.op("ADD", [x, y])])
    x = model.op("CONCATENATION", [x, torch_convolution(model, x, 4)], axis=1)
    data = model.build(model.op("MEAN", [x, [2, 3]]))

    ops = ops_left(data)
    assert ops[0] == "TRANSPOSE"
    assert not {"TRANSPOSE", "PAD", "RELU"} & set(ops[1:])
    operators = sorted(number for layer in optimized(data).layers for number in layer.operators)
    assert operators == list(range(len(model.operators)))


def test_a_transpose_is_not_moved_to_where_there_is_more_data():
    model = ModelBuilder()
    x = transpose(model, model.input((2, 3, 4)), [2, 0, 1])
    assert ops_left(model.build(model.op("TILE", [x, [2, 2, 2]]))) == ["TRANSPOSE", "TILE"]


def broadcasts_to(shape, target):
    sizes = zip(shape[::-1], target[::-1], strict=False)
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in sizes)


def add_random_layer(model, rng, values):
    """`values` are pairs of a tensor and its shape. The new layer reads one of the latest."""
    x, shape = values[rng.integers(max(len(values) - 3, 0), len(values))]
    zeros, rank = np.zeros(shape), len(shape)
    axis = int(rng.integers(rank))
    match int(rng.integers(13)):
        case 0 | 1 | 2 | 3:
            order = rng.permutation(rank).tolist() if rng.random() < 0.3 or rank != 4 else None
            order = order or (NHWC, NCHW)[rng.integers(2)]
            return transpose(model, x, order), zeros.transpose(order).shape
        case 4:
            return model.op("SUB", [floats(*shape[axis:]), x]), shape
        case 5:
            fitting = [value for value, other in values if broadcasts_to(other, shape)]
            return model.op("ADD", [x, fitting[rng.integers(len(fitting))]]), shape
        case 6:
            margins = rng.integers(2, size=(rank, 2)).tolist()
            op, options = ("PAD", {}) if rng.integers(2) else ("MIRROR_PAD", {"mode": "SYMMETRIC"})
            return model.op(op, [x, margins], **options), np.pad(zeros, margins).shape
        case 7:
            keep = rank < 3 or bool(rng.integers(2))
            return model.op("SUM", [x, [axis - rank]], keep_dims=keep), zeros.sum(axis, keepdims=keep).shape
        case 8:
            joined = model.op("CONCATENATION", [x, model.op("TANH", [x])], axis=axis - rank)
            return joined, np.concatenate([zeros, zeros], axis).shape
        case 9:
            steps = rng.choice([-2, -1, 1, 2], rank).tolist()
            masks = dict.fromkeys(("begin_mask", "end_mask"), 2**rank - 1)
            sliced = model.op("STRIDED_SLICE", [x, [0] * rank, [0] * rank, steps], **masks)
            return sliced, zeros[tuple(slice(None, None, step) for step in steps)].shape
        case 10:
            starts = [size // 2 for size in shape]
            return model.op("SLICE", [x, starts, [-1] * rank]), tuple(np.subtract(shape, starts).tolist())
        case 11 if shape[axis] > 1:
            parts = model.op("SPLIT_V", [x, [1, shape[axis] - 1], axis], [tensor(), tensor()], num_splits=2)
            return parts[1], np.delete(zeros, 0, axis).shape
    return model.op("SOFTMAX", [x], beta=1.0), shape


@pytest.mark.parametrize("seed", range(4))
def test_random_graphs_keep_their_answers(seed):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        model = ModelBuilder()
        shape = tuple(rng.integers(1, 5, 4).tolist())
        values = [(model.input(shape), shape)]
        for _ in range(12):
            values.append(add_random_layer(model, rng, values))
        outputs = {values[-1][0]: None, values[rng.integers(1, len(values))][0]: None}
        ops = ops_left(model.build(*outputs))
        assert ops
