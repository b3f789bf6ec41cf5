"""Matrices that stay as the file stores them: int4, int2, scales by block, and weight-only layers."""

from unittest import mock

import numpy as np
import pytest

import armnn_cli
from armnn_cli.backends.opencl.execution.weight_files import WeightFiles
from armnn_cli.backends.opencl.ir.abilities import Abilities
from armnn_cli.backends.opencl.lowering import RULES, Lowering
from armnn_cli.backends.opencl.targets.cpu.processor import INSTRUCTION_SETS, Processor
from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.network.lazy_arrays import LazyArray, PackedArray
from armnn_cli.network.quantization.dynamic_range import quantize_rows
from armnn_cli.parsers import parse
from tests.model_builder import ModelBuilder, constant, tensor
from tests.oracle import assert_same, random_array

RANGES = {"int8": (-128, 128), "uint8": (0, 256), "int4": (-8, 8), "uint4": (0, 16), "int2": (-2, 2)}


def matrix(rng, shape, dtype, block=0, zero_points=False):
    """A constant with scales by row or by block, and the real numbers that it stands for."""
    values, layout = rng.integers(*RANGES[dtype], shape), (shape[0], shape[1] // block if block else 1)
    scales = np.float16(rng.uniform(0.01, 0.1, layout) * (rng.choice([-1, 1], layout) if block else 1))
    offsets = rng.integers(*RANGES[dtype], layout) * zero_points
    real = (values.reshape(*layout, -1) - offsets[..., None]) * np.float64(scales)[..., None]
    if not block:
        scales, offsets = scales.ravel(), offsets.ravel()
    return constant(values, dtype, scale=scales, zero_point=offsets, block_size=block), real.reshape(shape)


def dynamic_range_cases(rng, rows):
    """A model with one layer of each kind, its inputs, and its outputs as float64 gives them."""
    model, inputs, expected = ModelBuilder(), [], []
    for shape, dtype, block, zero_points, asymmetric in [
        ((75, 96), "int4", 32, False, True),
        ((40, 256), "int4", 128, False, True),
        ((130, 36), "int4", 6, False, True),
        ((64, 128), "int2", 32, False, True),
        ((50, 96), "int8", 32, False, True),
        ((64, 96), "int4", 32, True, True),
        ((70, 83), "int4", 0, False, False),
        ((33, 250), "int2", 0, False, True),
        ((70, 83), "int8", 0, False, True),
        ((24, 2048), "int4", 32, False, True),
    ]:
        weights, real = matrix(rng, shape, dtype, block, zero_points)
        bias = random_array(rng, shape[:1], "float32")
        # Whole numbers over the whole range, so that no input lies near a tie between two steps.
        inputs.append(np.float32(rng.integers(-127, 128, (rows, shape[1]))))
        inputs[-1][:, :2] = (-128 if asymmetric else -127), 127
        inputs[-1] += 50 * asymmetric
        operands = [model.input(inputs[-1].shape), weights, bias]
        model.output(model.op("FULLY_CONNECTED", operands, asymmetric_quantize_inputs=asymmetric))
        steps = quantize_rows(inputs[-1], asymmetric)
        expected.append(np.float32(steps.steps * steps.scales @ real.T + bias))
    return model.build(), inputs, expected


def weight_only_cases(rng, rows):
    model, inputs, expected = ModelBuilder(), [], []
    for shape, dtype, block, zero_points in [
        ((300, 221), "int8", 0, False),
        ((256, 256), "int8", 0, True),
        ((256, 256), "uint8", 0, True),
        ((260, 256), "int4", 32, False),
        ((256, 258), "uint4", 6, True),
        ((256, 256), "int2", 0, False),
    ]:
        weights, real = matrix(rng, shape, dtype, block, zero_points)
        inputs.append(random_array(rng, (rows, shape[1]), "float32"))
        floats = model.op("DEQUANTIZE", [weights], tensor(shape))
        model.output(model.op("FULLY_CONNECTED", [model.input(inputs[-1].shape), floats, None]))
        expected.append(np.float32(inputs[-1] @ real.T))
    return model.build(), inputs, expected


@pytest.mark.parametrize("rows", [1, 37])
@pytest.mark.parametrize("cases", [dynamic_range_cases, weight_only_cases])
def test_products(cases, rows, compute):
    model, inputs, expected = cases(np.random.default_rng(0), rows)
    assert_same(armnn_cli.load(model, **compute).run(*inputs), expected, 1e-5)


def test_lookups(compute):
    rng, model = np.random.default_rng(0), ModelBuilder()
    picks, positions = model.input((3,), "int32"), np.int32([299, 0, 7])
    (blocks, by_block), (narrow, by_row) = matrix(rng, (300, 224), "int4", 32), matrix(rng, (300, 33), "int2")
    floats = model.op("DEQUANTIZE", [blocks], tensor((300, 224)))
    outputs = [model.op("EMBEDDING_LOOKUP", [picks, table], tensor()) for table in (blocks, narrow, floats)]
    session = armnn_cli.load(model.build(*outputs, model.op("GATHER", [floats, picks])), **compute)
    expected = [np.float32(real[positions]) for real in (by_block, by_row, by_block, by_block)]
    assert_same(session.run(positions), expected, 1e-6)


def test_a_warm_start_expands_no_weights(cpu_device, monkeypatch):
    for cases in (dynamic_range_cases, weight_only_cases):
        model, inputs, expected = cases(np.random.default_rng(0), 1)
        armnn_cli.load(model, ["CpuAcc"]).run(*inputs)
        with monkeypatch.context() as patch:
            patch.setattr(PackedArray, "_values", None)
            patch.setattr(LazyArray, "__array__", None)
            assert_same(armnn_cli.load(model, ["CpuAcc"]).run(*inputs), expected, 1e-5)


@pytest.mark.parametrize("dtype", ["int4", "uint4", "int2"])
def test_packed_data_works_as_an_array(dtype):
    values, model = np.random.default_rng(0).integers(*RANGES[dtype], (99, 45)), ModelBuilder()
    floats = model.op("DEQUANTIZE", [constant(values, dtype, scale=1.0)], tensor(values.shape))
    data = parse(model.build(floats)).graphs[0].layers[0].inputs[0].data
    assert isinstance(data, PackedArray) and data.packed.nbytes < values.size * 0.51
    for use in (
        np.asarray,
        lambda array: array[3:8],
        lambda array: array[-1, ::2],
        lambda array: array.reshape(-1, 9)[7:],
        lambda array: array.T.astype(np.float32) @ array,
        lambda array: np.concatenate([array, 2 * array]),
        lambda array: [row.max() for row in array],
        lambda array: array == 1,
    ):
        np.testing.assert_array_equal(use(data), use(values))


@pytest.mark.parametrize("rows", [2, 130])
@pytest.mark.parametrize("instructions", ["avx2", "avx512", "avx512_vnni", "neon_dot"])
def test_extreme_sums_fit_with_any_instructions(instructions, rows, cpu_device):
    """Some processors add the products of small weights in 16 bits."""
    model, inputs = ModelBuilder(), np.full((rows, 128), 127, np.float32)
    inputs[1::2] *= -1
    source, expected = model.input(inputs.shape), []
    for dtype, block in [("int4", 0), ("int4", 128), ("uint4", 64), ("int2", 0), ("int8", 32), ("int8", 0)]:
        lowest, stop = RANGES[dtype]
        values = np.resize([lowest, stop - 1], 515)[:, None].repeat(128, axis=1)
        scales = np.ones((515, 128 // block) if block else 515)
        weights = constant(values, dtype, scale=scales, block_size=block)
        model.output(model.op("FULLY_CONNECTED", [source, weights, None]))
        expected.append(np.float32(inputs @ values.T))
    with mock.patch.object(Processor, "of", return_value=Processor(2, INSTRUCTION_SETS[instructions])):
        assert_same(armnn_cli.load(model.build(), ["CpuAcc"]).run(inputs), expected, 1e-6)


@pytest.mark.parametrize("dtype, block", [("float32", 0), ("int8", 0), ("int4", 32)])
def test_one_packing_serves_any_rows_and_threads(dtype, block, cpu_device, monkeypatch):
    rng, packed = np.random.default_rng(0), []
    weights = (
        constant(rng.normal(size=(400, 256)), dtype)
        if dtype == "float32"
        else matrix(rng, (400, 256), dtype, block)[0]
    )
    monkeypatch.setattr(
        WeightFiles, "write", lambda _, name, contents: packed.append((contents.nbytes, name))
    )
    largest = set()
    for rows, threads in [(1, 1), (7, 2), (128, 1)]:
        model = ModelBuilder()
        output = model.op("FULLY_CONNECTED", [model.input((rows, 256)), weights, None])
        armnn_cli.load(model.build(output), ["CpuAcc"], threads=threads)
        largest.add(max(packed))
        packed.clear()
    assert len(largest) == 1


def test_like_layers_are_tried_once(monkeypatch):
    rng, model, tried = np.random.default_rng(0), ModelBuilder(), []
    source = model.input((1, 64))
    for channels in (32, 32, 32, 48):
        model.output(model.op("FULLY_CONNECTED", [source, matrix(rng, (channels, 64), "int4", 32)[0], None]))
    layers = parse(model.build()).graphs[0].layers
    layers[2].options["weights_format"] = "SHUFFLED4x16INT8"
    rule = RULES["FULLY_CONNECTED"]
    monkeypatch.setitem(
        RULES, "FULLY_CONNECTED", lambda layer, build: (tried.append(layer), rule(layer, build))
    )
    refusals = list(map(Lowering(BackendOptions(), Abilities()).refusal, layers))
    assert refusals == [None, None, "no kernel for shuffled weights", None]
    assert tried == [layers[0], *layers[2:]]


@pytest.mark.parametrize("dynamic_range", ["symmetric", "asymmetric"])
def test_each_large_image_is_rounded_and_padded_on_its_own_scale(dynamic_range, compute):
    rng, model = np.random.default_rng(0), ModelBuilder()
    images = np.float32(rng.integers(-100, 100, (2, 48, 44, 16)))
    # The ends of each range lie in different pieces, and no value is near a tie between two steps.
    images[:, 0, 0, 0], images[:, -1, -1, -1] = 127, -128 if dynamic_range == "asymmetric" else -127
    images[1] = 4 * images[1] + 200 * (dynamic_range == "asymmetric")
    weights = constant(rng.integers(-127, 128, (20, 3, 3, 16)), "int8", scale=rng.uniform(0.01, 0.1, 20))
    operands = [model.input(images.shape), weights, np.zeros(20, np.float32)]
    for stride, dilation in [(1, 1), (2, 1), (1, 60)]:
        window = {
            "stride_h": stride,
            "stride_w": stride,
            "dilation_h_factor": dilation,
            "dilation_w_factor": dilation,
        }
        model.output(model.op("CONV_2D", operands, padding="SAME", **window))
    expected = armnn_cli.load(model.build(), ["CpuRef"], dynamic_range=dynamic_range).run(images)
    assert_same(
        armnn_cli.load(model.build(), dynamic_range=dynamic_range, **compute).run(images), expected, 1e-5
    )
