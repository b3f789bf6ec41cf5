"""Each of the CPU target's methods, at awkward shapes, against LiteRT."""

from unittest import mock

import numpy as np
import pytest

import armnn_cli
from armnn_cli.backends.opencl.codegen import sharing
from armnn_cli.backends.opencl.targets.cpu import linking
from armnn_cli.backends.opencl.targets.cpu.kernels.convolution import Convolver
from armnn_cli.backends.opencl.targets.cpu.processor import INSTRUCTION_SETS, Processor
from tests.model_builder import ModelBuilder, constant, tensor
from tests.opencl.layers import TYPES, Layers, block
from tests.oracle import assert_matches_litert


def methods(model, **options):
    """Checks the model on this processor and on two AVX2 cores. Gives the methods chosen for those."""
    assert_matches_litert(model, compute=["CpuAcc"], **options)
    with mock.patch.object(Processor, "of", return_value=Processor(2, INSTRUCTION_SETS["avx2"])):
        session = assert_matches_litert(model, compute=["CpuAcc"], **options)
    events = session.trace(*session.input_arrays()).events
    return [event.label for event in events if event.kind == "layer"]


@pytest.fixture(autouse=True)
def needs_opencl(cpu_device):
    pass


@pytest.fixture
def generated_afresh(monkeypatch):
    """The cache lasts from one test run to the next."""
    monkeypatch.setattr("armnn_cli.backends.opencl.backend.load_image", lambda *_: None)


def test_few_float_filters_take_vectors_along_the_depth():
    layers = Layers("float32")
    outputs = [layers.conv(layers.input(2, 9, 7, 32), (filters, 3, 3, 32)) for filters in (1, 7)]
    assert sorted(methods(layers.model.build(*outputs))) == ["matrix product", "vector loop"]


@pytest.mark.parametrize("dtype", [*TYPES, "int16"])
def test_convolutions(dtype):
    layers = Layers(dtype)
    outputs = [
        layers.conv(layers.input(2, 13, 11, 3), (19, 3, 3, 3), stride=2),
        layers.conv(layers.input(1, 9, 10, 5), (3, 2, 4, 5), dilation=2),
        layers.conv(layers.input(3, 7, 7, 7), (1, 1, 1, 7), stride=3, padding="VALID"),
        layers.conv(layers.input(1, 1, 301, 6), (40, 1, 5, 6)),
        layers.conv(layers.input(1, 7, 7, 321), (277, 1, 1, 321)),
        layers.conv(layers.input(1, 1, 1, 333), (1001, 1, 1, 333)),
    ]
    if dtype != "uint8":
        outputs.append(layers.conv(layers.input(1, 8, 9, 12), (30, 3, 3, 4)))
    assert set(methods(layers.model.build(*outputs))) >= {"matrix product"}


@pytest.mark.parametrize("dtype", [*TYPES, "int16"])
def test_windows(dtype):
    layers = Layers(dtype)
    outputs = [
        layers.depthwise(layers.input(2, 19, 17, 21), (3, 3, 21), stride=2),
        layers.depthwise(layers.input(1, 12, 9, 3), (5, 5, 6), dilation=2),
        layers.depthwise(layers.input(1, 40, 1, 200), (11, 1, 200), padding="VALID"),
        layers.depthwise(layers.input(1, 7, 7, 530), (3, 3, 530)),
        layers.pool("MAX_POOL_2D", layers.input(2, 15, 14, 20), 3, 2),
        layers.pool("AVERAGE_POOL_2D", layers.input(1, 11, 13, 5), 2, 3),
    ]
    assert methods(layers.model.build(*outputs)).count("sliding window") == len(outputs)


@pytest.mark.parametrize("dtype", TYPES)
def test_chains(dtype):
    layers = Layers(dtype)
    first, second = layers.input(1, 58, 50, 8), layers.input(2, 41, 45, 3)
    residual = layers.op("ADD", [first, block(layers, first, 8, 48)])
    stem = layers.depthwise(layers.conv(second, (24, 3, 3, 3)), (5, 5, 24), stride=2)
    model = layers.model.build(residual, layers.conv(stem, (11, 1, 1, 24)))
    assert methods(model) == ["row by row in cache"] * 2


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_layers_of_many_sizes_share_code_in_a_large_program(dtype, monkeypatch, generated_afresh):
    layers = Layers(dtype)
    source = layers.input(1, 12, 12, 64)
    for channels in (64, 96, 160, 224):
        source = layers.conv(layers.conv(source, (channels, 1, 1, 64)), (64, 1, 1, channels))
    monkeypatch.setattr(linking, "MOST_CHARACTERS", 0)
    with mock.patch.object(sharing, "_share", wraps=sharing._share) as share:
        assert_matches_litert(layers.model.build(source), compute=["CpuAcc"])
    groups = [call.args[0] for call in share.call_args_list]
    assert any(len({tuple(n for n in code.numbers if n.is_size) for code in group}) > 1 for group in groups)


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("rows", [17, 75])
def test_a_transposed_result_among_merged_products(dtype, rows):
    layers = Layers(dtype)
    source = layers.input(rows, 1, 1, 600)
    first, second = (layers.conv(source, (filters, 1, 1, 600)) for filters in (48, 176))
    turned = layers.model.op("TRANSPOSE", [second, [3, 1, 2, 0]])
    assert len(methods(layers.model.build(first, turned))) == 1


@pytest.mark.parametrize("shape", [(1, 5001), (3, 7, 45)])
def test_rows(shape):
    model = ModelBuilder()
    source = model.input(shape)
    centred = model.op("SUB", [source, model.op("MEAN", [source, [-1]], keep_dims=True)])
    results = model.op("SOFTMAX", [model.input(shape)], beta=2.0), model.op("L2_NORMALIZATION", [centred])
    assert set(methods(model.build(*results))) == {"row passes"}


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_equal_blocks_are_generated_once_and_keep_their_own_weights(dtype, generated_afresh):
    model, rng = ModelBuilder(), np.random.default_rng(0)
    source = model.input((3, 64))
    for _ in range(5):
        weights = rng.integers(-99, 99, (64, 64))
        matrix = constant(weights, "int8", scale=0.01) if dtype == "int8" else constant(weights / 99, dtype)
        hidden = model.op("FULLY_CONNECTED", [source, matrix, constant(rng.normal(0, 1, 64), "float32")])
        source = model.op("L2_NORMALIZATION", [hidden])
    with mock.patch.object(Convolver, "emit", autospec=True, side_effect=Convolver.emit) as emit:
        assert_matches_litert(model.build(source), compute=["CpuAcc"], tolerance=1e-3)
    assert emit.call_count == 1


def test_no_chains_without_fusion():
    layers = Layers("int8")
    model = layers.model.build(block(layers, layers.input(1, 58, 50, 8), 8, 48))
    assert methods(model, fusion=False) == ["matrix product", "sliding window", "matrix product"]


def test_a_tensor_that_is_also_an_output_is_not_chained_away():
    layers = Layers("int8")
    wide = layers.conv(layers.input(1, 58, 50, 8), (48, 1, 1, 8))
    assert len(methods(layers.model.build(wide, layers.depthwise(wide, (3, 3, 48))))) == 2


@pytest.mark.parametrize("dtype", TYPES)
def test_winograd(dtype):
    layers = Layers(dtype)
    source = layers.input(2, 19, 22, 40)
    outputs = [
        layers.op("ADD", [source, layers.conv(source, (40, 3, 3, 40))]),
        layers.conv(layers.input(1, 8, 12, 67), (51, 3, 3, 67), padding="VALID"),
    ]
    assert all(method.startswith("Winograd") for method in methods(layers.model.build(*outputs)))


@pytest.mark.parametrize(("channels", "method"), [(224, "Winograd 4x4"), (240, "Winograd 2x2")])
def test_integer_winograd_is_exact_at_the_largest_sums(channels, method):
    layers = Layers("int8")
    source = layers.input(1, 16, 16, channels)
    result = layers.conv(source, (32, 3, 3, channels), values=np.repeat([127, -127], 16)[:, None, None, None])
    result.scale = 3.0
    model = layers.model.build(result)
    extremes = [[np.full(source.shape, value, np.int8)] for value in (-128, 127)]
    assert_matches_litert(model, *extremes, compute=["CpuAcc"])
    assert methods(model) == [method]


def test_fast_math_takes_larger_squares():
    layers = Layers("float32")
    model = layers.model.build(layers.conv(layers.input(1, 36, 36, 64), (64, 3, 3, 64)))
    assert methods(model, fast_math=True) == ["Winograd 6x6"]


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_products_of_computed_matrices(dtype):
    layers = Layers(dtype)
    outputs = [
        layers.op("BATCH_MATMUL", [layers.input(3, 37, 21), layers.input(3, 21, 45)]),
        layers.op("BATCH_MATMUL", [layers.input(2, 50, 64), layers.input(1, 5, 64)], adj_y=True),
        layers.op("BATCH_MATMUL", [layers.input(33, 130), layers.input(33, 70)], adj_x=True),
    ]
    for output in outputs:
        output.scale = output.scale and 0.5
    assert methods(layers.model.build(*outputs)).count("matrix product") == len(outputs)


def test_every_entry_of_a_table():
    layers = Layers("int8")
    source = layers.input(2, 131)
    gate = layers.model.op("LOGISTIC", [source], tensor(dtype="int8", scale=1 / 256, zero_point=-128))
    model = layers.model.build(layers.op("MUL", [source, gate]))
    assert_matches_litert(model, [np.arange(262).astype(np.int8).reshape(2, 131)], compute=["CpuAcc"])


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_tables_after_convolutions(dtype):
    layers, outputs = Layers(dtype), []
    for channels, side, activation in [
        (16, 13, "NONE"),
        (24, 9, "RELU6"),
        (48, 7, "RELU"),
        (128, 11, "NONE"),
    ]:
        source = layers.input(1, side, side, 8)
        wide = layers.conv(source, (channels, 1, 1, 8), fused_activation_function=activation)
        wide = layers.op("HARD_SWISH", [layers.depthwise(layers.op("HARD_SWISH", [wide]), (3, 3, channels))])
        outputs.append(layers.conv(wide, (5, 1, 1, channels)))
    outputs.append(layers.op("HARD_SWISH", [layers.input(3, 1001)]))
    assert_matches_litert(layers.model.build(*outputs), compute=["CpuAcc"])


def test_float_functions_over_their_whole_range():
    magnitudes = np.concatenate([np.geomspace(1e-20, 200, 500), np.geomspace(200, 1e38, 300)])
    values = np.concatenate([magnitudes, -magnitudes, [0, 1e-42, np.inf, -np.inf, np.nan]]).astype(np.float32)
    functions = {
        "EXP": (np.exp, 1e-44),
        "LOGISTIC": (lambda x: 1 / (1 + np.exp(-x)), 1e-37),
        "TANH": (np.tanh, 0),
        "LOG": (np.log, 0),
        "SIN": (np.sin, 1e-9),
        "COS": (np.cos, 1e-9),
    }
    model = ModelBuilder()
    source = model.input(values.shape)
    session = armnn_cli.load(model.build(*(model.op(op, [source]) for op in functions)), ["CpuAcc"])
    for got, (op, (function, floor)) in zip(session.run(values), functions.items(), strict=True):
        with np.errstate(all="ignore"):
            expected = function(values.astype(np.float64)).astype(np.float32)
        np.testing.assert_allclose(got, expected, rtol=2e-6, atol=floor, err_msg=op)


@pytest.mark.parametrize("name", ["avx512_vnni", "neon", "neon_dot", "neon_i8mm", "plain"])
def test_code_for_other_processors(name, monkeypatch):
    """Their shapes of blocks and of packed weights, with plain arithmetic for missing instructions."""
    processor = Processor(5, INSTRUCTION_SETS[name])
    monkeypatch.setattr(Processor, "of", lambda *_: processor)
    outputs, model = [], ModelBuilder()
    for dtype in TYPES:
        layers = Layers(dtype)
        layers.model = model
        outputs.append(block(layers, layers.input(1, 58, 14, 5), 5, 32))
        outputs.append(layers.conv(layers.input(1, 9, 9, 3), (19, 3, 3, 3), stride=2))
        if dtype == "int8":
            outputs.append(layers.op("BATCH_MATMUL", [layers.input(2, 13, 21), layers.input(2, 21, 19)]))
            outputs[-1].scale = 0.5
    assert_matches_litert(model.build(*outputs), compute=["CpuAcc"])


def test_a_transposed_convolution_of_one_channel():
    layers = Layers("int16")
    source = layers.input(2, 1, 13, 1)
    weights, _ = layers.weights(source, (1, 3, 3, 1), 0)
    for stride in (1, 2):
        operands = [np.int32([2, stride, 13 * stride, 1]), weights, source]
        layers.model.output(
            layers.op("TRANSPOSE_CONV", operands, padding="SAME", stride_h=stride, stride_w=stride)
        )
    methods(layers.model.build())


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("rows", [1, 50])
def test_large_matrices_are_widened_once_without_byte_instructions(dtype, rows):
    layers = Layers(dtype)
    hidden = layers.conv(layers.input(rows, 1, 1, 324), (1004, 1, 1, 324))
    assert methods(layers.model.build(layers.conv(hidden, (70, 1, 1, 1004)))) == ["unpacking product"] * 2
