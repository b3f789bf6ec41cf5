"""Fusion gives the same results in fewer stages. The interpreter runs them, and checks every access."""

import numpy as np
import pytest

import armnn_cli
from armnn_cli.backends import BUILT_IN
from armnn_cli.backends.opencl.fusion.merging import MOST_DEPTH
from tests.model_builder import ModelBuilder, constant, tensor
from tests.opencl.interpreter import InterpreterBackend
from tests.oracle import assert_same, random_array

RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def interpreter(monkeypatch):
    monkeypatch.setitem(BUILT_IN, "Interpreter", "tests.opencl.interpreter:InterpreterBackend")
    monkeypatch.setattr(InterpreterBackend, "programs", [])


def fused(data):
    """The stages of a model, once it has matched CpuRef with and without fusion."""
    reference = armnn_cli.load(data, ["CpuRef"])
    inputs = [random_array(RNG, each.shape, each.dtype) for each in reference.inputs]
    for fusion in (False, True):
        session = armnn_cli.load(data, ["Interpreter"], fusion=fusion)
        assert_same(session.run(*inputs), reference.run(*inputs))
        stages = InterpreterBackend.programs[-1].stages
        assert {layer for stage in stages for layer in stage.layers} == set(session.plan().graph.layers)
    return stages


def kinds(data):
    return [type(stage).__name__ for stage in fused(data)]


def floats(*shape):
    return constant(RNG.uniform(-0.5, 0.5, shape), "float32")


def convolve(model, source, channels=8, filters=8):
    return model.op("CONV_2D", [source, floats(filters, 3, 3, channels), floats(filters)])


def dense(model, source, depth=32, units=32):
    return model.op("FULLY_CONNECTED", [source, floats(units, depth), floats(units)])


def layer_norm(model, source):
    centered = model.op("SUB", [source, model.op("MEAN", [source, [-1]], keep_dims=True)])
    variance = model.op("MEAN", [model.op("SQUARE", [centered]), [-1]], keep_dims=True)
    scaled = model.op("MUL", [centered, model.op("RSQRT", [model.op("ADD", [variance, 1e-5])])])
    return model.op("ADD", [model.op("MUL", [scaled, floats(32)]), floats(32)]), variance


def test_residual_additions_and_activations_are_epilogues():
    model = ModelBuilder()
    first = convolve(model, model.input((1, 6, 6, 8)))
    swish = model.op("MUL", [first, model.op("LOGISTIC", [first])])
    stages = fused(model.build(model.op("TANH", [model.op("ADD", [convolve(model, swish), swish])])))
    assert [len(stage.stores) for stage in stages] == [1, 1]


def test_a_single_value_takes_an_epilogue_too():
    model = ModelBuilder()
    assert len(fused(model.build(model.op("LOGISTIC", [dense(model, model.input((1, 32)), units=1)])))) == 1


def test_an_intermediate_that_is_still_needed_keeps_its_store():
    model = ModelBuilder()
    middle = convolve(model, model.input((1, 6, 6, 8)))
    (stage,) = fused(model.build(model.op("TANH", [middle]), middle))
    assert len(stage.stores) == 2


def test_transposes_and_concatenation_are_store_indices():
    model = ModelBuilder()
    source = model.input((1, 5, 6, 8))
    parts = [model.op("TRANSPOSE", [convolve(model, source, filters=n), [0, 3, 1, 2]]) for n in (3, 5)]
    joined = model.op("TANH", [model.op("CONCATENATION", parts, axis=1)])
    assert kinds(model.build(model.op("RESHAPE", [joined, [8, 30]]))) == ["Convolution"] * 2


def test_a_producer_waits_for_a_later_operand_of_its_epilogue():
    model = ModelBuilder()
    source = model.input((1, 6, 6, 4))
    main = convolve(model, source, channels=4)
    pooled = model.op("MAX_POOL_2D", [source], filter_height=2, filter_width=2)
    shortcut = model.op("PAD", [pooled, [[0, 0], [0, 0], [0, 0], [0, 4]]])
    assert kinds(model.build(model.op("ADD", [main, shortcut]))) == ["Window", "Convolution"]


def test_a_cropped_store_guards_the_loads_of_its_epilogue():
    model = ModelBuilder()
    inputs = [[1, 7, 7, 2], floats(2, 4, 4, 4), model.input((1, 4, 4, 4))]
    larger = model.op("TRANSPOSE_CONV", inputs, tensor(), stride_h=2, stride_w=2)
    assert kinds(model.build(model.op("ADD", [larger, model.input((1, 7, 7, 2))]))) == ["Convolution"]


def test_a_store_whose_place_comes_from_data_takes_an_epilogue():
    model = ModelBuilder()
    best, _ = model.op("TOPK_V2", [model.input((3, 8)), 5], [tensor(), tensor(dtype="int32")])
    assert len(fused(model.build(model.op("ADD", [best, model.input((5,))])))) == 1


def test_layer_norm_is_one_map_whose_reductions_hold_for_a_row():
    model = ModelBuilder()
    (stage,) = fused(model.build(layer_norm(model, model.input((10, 32)))[0]))
    reductions = [node for node in stage.nodes if node.op == "reduce"]
    assert stage.shape == (10, 32) and len(reductions) == 2
    assert all(stage.axes[-1] not in node.free for node in reductions)


def test_layer_norm_still_gives_a_middle_tensor_that_is_an_output():
    model = ModelBuilder()
    assert len(fused(model.build(*layer_norm(model, model.input((10, 32)))))) <= 3


def test_a_mean_over_pixels_is_not_recomputed_for_each_pixel():
    model = ModelBuilder()
    source = model.input((1, 16, 16, 8))
    assert len(fused(model.build(model.op("SUB", [source, model.op("MEAN", [source, [1, 2]])])))) == 2


def test_attention_and_its_projections_take_three_stages():
    model = ModelBuilder()
    source = model.input((10, 32))
    query, key, value = (model.op("RESHAPE", [dense(model, source), [10, 2, 16]]) for _ in range(3))
    query, key, value = (model.op("TRANSPOSE", [each, [1, 0, 2]]) for each in (query, key, value))
    scores = model.op("MUL", [model.op("BATCH_MATMUL", [query, key], adj_y=True), 0.25])
    mixed = model.op("BATCH_MATMUL", [model.op("SOFTMAX", [scores], beta=1.0), value])
    merged = model.op("RESHAPE", [model.op("TRANSPOSE", [mixed, [1, 0, 2]]), [10, 32]])
    data = model.build(model.op("ADD", [dense(model, merged), source]))
    assert kinds(data) == ["Convolution", "Attention", "Convolution"]


def quantized_dense(model, source, units, bits=8):
    values = RNG.integers(-7, 8, (units, 64))
    weights = constant(values, f"int{bits}", scale=RNG.uniform(0.01, 0.02, units))
    return model.op("FULLY_CONNECTED", [source, weights, None], tensor())


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("rows", [1, 3])
def test_a_normed_and_gated_dynamic_range_layer_takes_four_stages(rows, bits):
    model = ModelBuilder()
    source = model.input((rows, 64))
    mean = model.op("MEAN", [model.op("MUL", [source, source]), [-1]], keep_dims=True)
    normed = model.op("MUL", [source, model.op("RSQRT", [mean])])
    gate, up = (quantized_dense(model, normed, 64, bits) for _ in range(2))
    gated = model.op("MUL", [model.op("MUL", [gate, model.op("LOGISTIC", [gate])]), up])
    stages = fused(model.build(model.op("ADD", [quantized_dense(model, gated, 64, bits), source])))
    assert [stage.shape[-1] for stage in stages] == [64, 128, 64, 64]


def test_siblings_of_bytes_keep_their_own_scales():
    model = ModelBuilder()
    source = model.input((3, 32), "int8", scale=0.1, zero_point=3)
    results = [
        model.op(
            "FULLY_CONNECTED",
            [source, constant(RNG.integers(-99, 99, (units, 32)), "int8", scale=0.01), None],
            tensor(dtype="int8", scale=units / 100, zero_point=units),
        )
        for units in (16, 48)
    ]
    assert kinds(model.build(*results)) == ["Convolution"]


def test_a_sibling_with_a_later_operand_keeps_its_place():
    model = ModelBuilder()
    source = model.input((1, 32))
    bias = model.op("RESHAPE", [dense(model, source), [32]])
    assert len(fused(model.build(model.op("FULLY_CONNECTED", [source, floats(32, 32), bias])))) == 2


def test_rotary_positions_of_queries_and_keys_are_one_map():
    model = ModelBuilder()
    cosines, sines = (model.input((5, 8)) for _ in range(2))

    def rotated(heads):
        first, second = model.op("SPLIT", [2, heads], [tensor(), tensor()], num_splits=2)
        turned = model.op("CONCATENATION", [model.op("NEG", [second]), first], axis=2)
        return model.op("ADD", [model.op("MUL", [heads, cosines]), model.op("MUL", [turned, sines])])

    queries, keys = (rotated(model.input((count, 5, 8))) for count in (6, 2))
    assert kinds(model.build(queries, keys, model.op("TANH", [model.input((8,))]))) == ["Map"]


def test_a_tensor_that_is_built_twice_is_computed_once():
    model = ModelBuilder()
    first, second = (model.input((2, 32)) for _ in range(2))
    orders = [first, second], [first, second], [second, first]
    joined = [model.op("CONCATENATION", parts, axis=0) for parts in orders]
    stages = fused(model.build(*[dense(model, each, units=5) for each in joined]))
    once, again, other = (stage.source for stage in stages[-3:])
    assert once is again is not other


def test_a_packed_position_is_read_where_its_numbers_come_from():
    model = ModelBuilder()
    corner = model.op("PACK", [model.input((), "int32"), 1], axis=0, values_count=2)
    updated = model.op("DYNAMIC_UPDATE_SLICE", [model.input((6, 4)), model.input((1, 3)), corner])
    assert kinds(model.build(updated)) == ["Map"]


def test_a_chain_of_bytes_is_one_table():
    model = ModelBuilder()
    source = model.input((4, 64), "int8", scale=0.05, zero_point=7)
    gate = model.op("LOGISTIC", [source], tensor(dtype="int8", scale=1 / 256, zero_point=-128))
    (stage,) = fused(model.build(model.op("MUL", [source, gate], tensor(dtype="int8", scale=0.03))))
    assert sorted(buffer.size for buffer in stage.reads()) == [256, 256]
    assert not any("mul" in node.op for node in stage.nodes)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int8", "bool"])
def test_a_narrow_intermediate_still_loses_its_digits(dtype):
    model = ModelBuilder()
    whole = model.op("CAST", [model.op("MUL", [model.input((64,)), 3000.0])], tensor(dtype="int32"))
    narrow = model.op("CAST", [whole], tensor(dtype=dtype))
    fused(model.build(model.op("CAST", [narrow], tensor(dtype="int32"))))


def test_outputs_that_are_views_get_buffers_of_their_own():
    model = ModelBuilder()
    source = model.input((4, 6))
    doubled = model.op("ADD", [source, source])
    views = [model.op("RESHAPE", [each, [-1]]) for each in (source, doubled)]
    fused(model.build(doubled, *views))
    program = InterpreterBackend.programs[-1]
    assert len({port.buffer for port in program.inputs + program.outputs}) == 4


def test_empty_tensors_make_no_empty_stage():
    model = ModelBuilder()
    empty = model.op("TANH", [model.input((0, 3))])
    fused(model.build(empty, model.op("CONCATENATION", [empty, model.input((2, 3))], axis=0)))


def test_a_long_chain_is_cut_into_stages_of_bounded_depth():
    model = ModelBuilder()
    value = model.input((8,))
    for _ in range(300):
        value = model.op("SIN", [value])
    stages = fused(model.build(value))
    assert len(stages) <= 6
    assert all(expr.depth <= MOST_DEPTH for stage in stages for expr in stage.expressions)


def random_step(model, rng, pool):
    """A layer on earlier tensors, as its result and that result's shape."""
    source, shape = pool[-1] if rng.random() < 0.6 else pool[rng.integers(len(pool))]
    axis, order = int(rng.integers(3)), rng.permutation(3).tolist()
    alike = [
        other for other, its in pool if all(size in (1, own) for size, own in zip(its, shape, strict=True))
    ]

    def resized(size):
        return (*shape[:axis], size, *shape[axis + 1 :])

    match rng.integers(10):
        case 0:
            return model.op("TRANSPOSE", [source, order]), tuple(shape[each] for each in order)
        case 1:
            return model.op("RESHAPE", [source, [shape[each] for each in order]]), tuple(
                shape[n] for n in order
            )
        case 2:
            paddings = [[1, 2] if each == axis else [0, 0] for each in range(3)]
            return model.op("PADV2", [source, paddings, 0.5]), resized(shape[axis] + 3)
        case 3:
            steps = [2 if each == axis else 1 for each in range(3)]
            return model.op("STRIDED_SLICE", [source, [0] * 3, list(shape), steps]), resized(
                -(-shape[axis] // 2)
            )
        case 4:
            parts = [source, model.op("TANH", [source])]
            return model.op("CONCATENATION", parts, axis=axis), resized(2 * shape[axis])
        case 5:
            return model.op(
                str(rng.choice(["MEAN", "REDUCE_MAX"])), [source, [axis]], keep_dims=True
            ), resized(1)
        case 6:
            inputs = [source, floats(16, shape[2]), None]
            return model.op("FULLY_CONNECTED", inputs, keep_num_dims=True), (*shape[:2], 16)
        case 7:
            return model.op("BATCH_MATMUL", [source, source], adj_y=True), (*shape[:2], shape[1])
        case 8:
            return model.op("REVERSE_V2", [model.op("SOFTMAX", [source], beta=1.0), [axis]]), shape
    return model.op(str(rng.choice(["ADD", "MUL"])), [source, alike[rng.integers(len(alike))]]), shape


@pytest.mark.parametrize("seed", range(25))
def test_random_graphs(seed):
    model, rng = ModelBuilder(), np.random.default_rng(seed)
    pool = [(model.input((2, 4, 6)), (2, 4, 6))]
    for _ in range(12):
        pool.append(random_step(model, rng, pool))
    fused(model.build(*[result for result, _ in pool[1:-1] if rng.random() < 0.15], pool[-1][0]))
