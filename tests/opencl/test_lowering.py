"""The lowerings that only large, odd or faulty layers reach. Small cases are in tests/operators."""

import numpy as np
import pytest

import armnn_cli
from armnn_cli.errors import InputError, UnsupportedError
from tests.model_builder import ModelBuilder, constant, tensor
from tests.oracle import assert_same, random_array

RNG = np.random.default_rng(0)


def assert_as_cpuref(data, compute, *inputs):
    reference = armnn_cli.load(data, ["CpuRef"])
    inputs = inputs or [random_array(RNG, each.shape, each.dtype) for each in reference.inputs]
    assert_same(armnn_cli.load(data, **compute).run(*inputs), reference.run(*inputs))


def test_top_k_by_passes_and_by_ranks_with_ties_and_nan(opencl):
    model, outputs = ModelBuilder(), []
    floats, stored = model.input((3, 100)), model.input((3, 100), "int8", scale=0.1)
    for source, wanted in [(floats, 11), (floats, 100), (stored, 10)]:
        results = [tensor(dtype=source.dtype, scale=source.scale), tensor(dtype="int32")]
        outputs += model.op("TOPK_V2", [source, wanted], results)
    values = RNG.integers(-9, 9, (3, 100))
    special = np.where(values == 3, np.nan, np.where(values == 4, -0.0, values)).astype(np.float32)
    assert_as_cpuref(model.build(*outputs), opencl, special, values.astype(np.int8))


def test_running_sums_over_several_levels_of_blocks(opencl):
    model = ModelBuilder()
    source = model.input((2, 301, 3), "int32")
    flat = model.op("RESHAPE", [source, [-1]])
    sums = [model.op("CUMSUM", [source, 1], reverse=True), model.op("CUMSUM", [flat, 0], exclusive=True)]
    assert_as_cpuref(model.build(*sums), opencl)


def test_int16_sums_beyond_32_bits(opencl):
    model = ModelBuilder()
    source = model.input((1, 3, 3, 128), "int16", scale=1e-3)
    weights = constant(
        np.full((4, 3, 3, 128), 127) * [[[[1]]], [[[-1]]], [[[1]]], [[[0]]]], "int8", scale=1e-2
    )
    bias = constant([2**33, 5, -(2**32), 2**20], "int64", scale=1e-5)
    data = model.build(model.op("CONV_2D", [source, weights, bias], tensor(dtype="int16", scale=5.0)))
    assert_as_cpuref(data, opencl, RNG.integers(20_000, 32_768, source.shape).astype(np.int16))


def test_padding_that_ends_within_a_vector(opencl):
    model = ModelBuilder()
    padded = model.op("PADV2", [model.input((3, 45)), [[1, 0], [19, 21]], 7.0])
    assert_as_cpuref(model.build(padded), opencl)


def test_a_bad_index_or_divisor_is_an_error_and_the_next_run_is_right(opencl):
    model = ModelBuilder()
    indices, divisors = model.input((2,), "int64"), model.input((2,), "int32")
    session = armnn_cli.load(
        model.build(model.op("DIV", [model.op("GATHER", [[-(2**31), 8, 9], indices]), divisors])), **opencl
    )
    for bad in (-1, 3, 2**32, -(2**63)):
        with pytest.raises(InputError, match=r"GATHER.*out of range"):
            session.run(np.int64([0, bad]), np.int32([1, 1]))
    with pytest.raises(InputError, match=r"DIV.*by zero"):
        session.run(np.int64([0, 1]), np.int32([1, 0]))
    assert session.run(np.int64([0, 2]), np.int32([-1, 2]))[0].tolist() == [-(2**31), 4]


def test_a_quadratic_scatter_is_left_to_cpuref(opencl):
    model = ModelBuilder()
    inputs = [model.input((10_000, 1), "int32"), model.input((10_000,)), [10_000]]
    with pytest.raises(UnsupportedError, match="comparisons"):
        armnn_cli.load(model.build(model.op("SCATTER_ND", inputs, tensor())), **opencl)


@pytest.fixture(params=["CpuAcc", "GpuAcc"])
def opencl(request, cpu_device):
    return {"compute": [request.param], "device": cpu_device}


def test_a_sum_whose_parts_overflow(compute):
    model = ModelBuilder()
    source = model.input((4, 71), "uint8", scale=0.01768042459393772, zero_point=129)
    total = tensor(dtype="uint8", scale=0.07582044889099845, zero_point=152)
    data = model.build(model.op("SUM", [source, np.int32([0])], total))
    values = np.broadcast_to(np.linspace(0, 255, 71), (4, 71)).astype(np.uint8, order="C")
    assert_as_cpuref(data, compute, values)


def test_halves_at_any_address(compute):
    model, outputs, paddings = ModelBuilder(), [], np.int32([[1, 1], [1, 0], [0, 0]])
    for channels in (3, 5, 9, 46):
        outputs.append(model.op("PAD", [model.input((18, 11, channels), "float16"), paddings]))
    assert_as_cpuref(model.build(*outputs), compute)


def test_unsigned_positions(compute_with_fallback):
    model = ModelBuilder()
    values, positions = model.input((2, 3)), model.input((2,), "uint64")
    updated = model.op("DYNAMIC_UPDATE_SLICE", [values, np.float32([[9]]), positions])
    turned = model.op("REVERSE_SEQUENCE", [values, positions], batch_dim=0, seq_dim=1)
    session = armnn_cli.load(model.build(updated, turned), **compute_with_fallback)
    outputs = session.run(np.float32([[0, 1, 2], [3, 4, 5]]), np.uint64([3, 2]))
    assert [output.tolist() for output in outputs] == [[[0, 1, 2], [3, 4, 9]], [[2, 1, 0], [4, 3, 5]]]
