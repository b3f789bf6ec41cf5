"""-A and -B tell a fault from rounding that adds up, from ties, and from LiteRT's own faults."""

import json

import numpy as np
import pytest

from tests.cli.helpers import fail, succeed
from tests.model_builder import ModelBuilder, constant, tensor
from tests.profiling import models


@pytest.fixture
def spoil(monkeypatch):
    """Changes a layer's result in the first session, which is the one under test."""
    from armnn_cli.backends.reference import backend

    def plant(name, change):
        prepare, spoiled = backend.prepare, []

        def faulty(layer, options):
            kernel = prepare(layer, options)
            spoiled[:] = spoiled or [options]
            if layer.name != name or options is not spoiled[0]:
                return kernel
            return lambda *operands: [change(kernel(*operands)[0])]

        monkeypatch.setattr(backend, "prepare", faulty)

    return plant


def steps(shape, most=127, seed=0):
    return np.random.default_rng(seed).integers(-most, most + 1, shape, np.int8)


def amplifier():
    """The last bit of `first` grows ten thousand times in `difference`, which is right by itself."""
    model = ModelBuilder()
    x = model.input((64,))
    first = model.op("ADD", [x, 1000.0], tensor(name="first"))
    return model.build(
        model.op("TANH", [model.op("SUB", [first, 1000.0], tensor(name="difference"))], tensor(name="y"))
    )


def test_rounding_that_adds_up_is_no_fault(tmp_path, spoil):
    model = models.saved(tmp_path, amplifier())
    spoil("first", lambda values: values * np.float32(1 + 1e-6))
    assert "rounding which adds up" in succeed(model, "--random", "-B", "CpuRef").stderr


def test_drift_is_held_to_a_tolerance_that_is_asked_for(tmp_path, spoil):
    spoil("first", lambda values: values * np.float32(1 + 1e-6))
    error = fail(
        models.saved(tmp_path, amplifier()), "--random", "-B", "CpuRef", "--tolerance", 1e-4, status=3
    )
    assert "each layer matches by itself" in error


def test_the_layer_to_blame_is_the_one_whose_own_result_is_off(tmp_path, spoil):
    spoil("first", lambda values: values * np.float32(1 + 1e-6))
    spoil("y", lambda values: values * np.float32(1.001))
    error = fail(models.saved(tmp_path, amplifier()), "--random", "-B", "CpuRef", status=3)
    assert "TANH (operator 2) 'y' is the first layer" in error


def dynamic_range_chain(length):
    model = ModelBuilder()
    x = model.op("EXP", [model.input((4, 64))], tensor((4, 64), name="start"))
    for seed in range(length):
        weights = constant(steps((64, 64), seed=seed), scale=np.linspace(0.004, 0.005, 64))
        x = model.op(
            "TANH",
            [model.op("FULLY_CONNECTED", [x, weights, np.zeros(64, "f")], tensor((4, 64)))],
            tensor((4, 64), name="tanh"),
        )
    return model.build(x)


def test_a_small_fault_after_a_coarse_rounding_is_found(tmp_path, spoil):
    spoil("tanh", lambda values: values * np.float32(1.001))
    assert "TANH (operator 2)" in fail(
        models.saved(tmp_path, dynamic_range_chain(1)), "--random", "-B", "CpuRef", status=3
    )


def test_it_may_differ_from_litert_as_much_as_litert_does_from_itself(tmp_path, spoil):
    model = models.saved(tmp_path, dynamic_range_chain(16))
    spoil("start", lambda values: values + np.float32(1e-3))
    assert "default and reference kernels differ as much" in succeed(model, "--random", "-A").stderr


def test_but_not_by_much_more(tmp_path, spoil):
    spoil("tanh", lambda values: values / 2)
    fail(models.saved(tmp_path, dynamic_range_chain(2)), "--random", "-A", status=3)


@pytest.mark.parametrize("against", [["-A"], ["-B", "CpuRef"]])
@pytest.mark.parametrize("op", ["TOPK_V2", "ARG_MAX"])
def test_scores_that_are_tied_may_come_in_any_order(tmp_path, spoil, op, against):
    model = ModelBuilder()
    scores, indices = model.op("EXP", [model.input((4,))], tensor(name="scores")), tensor(dtype="int32")
    options = {"output_type": "INT32"} if op == "ARG_MAX" else {}
    model.op(op, [scores, 0 if options else 3], [indices] if options else [tensor(), indices], **options)
    spoil("scores", lambda values: values * np.float32([1, 1 + 1e-6, 1, 1]))
    report = succeed(models.saved(tmp_path, model.build(indices)), "-", *against, stdin="3 3 2 1").stderr
    assert "differs from" in report


def test_a_wrong_order_of_scores_that_are_not_tied_is_a_fault(tmp_path, spoil):
    model = ModelBuilder()
    scores = model.op("EXP", [model.input((4,))], tensor(name="scores"))
    _, indices = model.op("TOPK_V2", [scores, 3], [tensor(), tensor(dtype="int32")])
    spoil("scores", lambda values: values[::-1])
    fail(models.saved(tmp_path, model.build(indices)), "-", "-A", stdin="4 3 2 1", status=3)


def one_scale_depthwise(model):
    inputs = [model.input((1, 4, 4, 8)), constant(steps((1, 3, 3, 8)), scale=0.01), np.zeros(8, np.float32)]
    return model.op("DEPTHWISE_CONV_2D", inputs, depth_multiplier=1)


def per_channel_product(model):
    weights = constant(steps((16, 8)), scale=np.linspace(0.001, 0.002, 8), axis=1)
    return model.op("BATCH_MATMUL", [model.input((3, 16), "int8", scale=0.02), weights])


def product_with_two_batch_axes(model):
    x = model.op("MUL", [model.input((2, 2, 3, 16)), np.float32([1, 9]).reshape(2, 1, 1, 1)])
    return model.op("BATCH_MATMUL", [x, constant(steps((2, 16, 8)), scale=0.01)])


def int2_convolution(model):
    weights = constant(steps((8, 1, 1, 8), 1), "int2", scale=0.1)
    return model.op("CONV_2D", [model.input((1, 4, 4, 8)), weights, np.zeros(8, np.float32)])


def coarse_comparison(model, scale=3.0):
    return model.op("LESS", [model.input((99,), "int8", scale=scale) for _ in range(2)], tensor(dtype="bool"))


def response_normalization(model):
    return model.op(
        "LOCAL_RESPONSE_NORMALIZATION", [model.input((1, 2, 2, 8))], radius=1, bias=1, alpha=1, beta=1
    )


@pytest.mark.parametrize(
    "build",
    [
        one_scale_depthwise,
        per_channel_product,
        product_with_two_batch_axes,
        int2_convolution,
        coarse_comparison,
        response_normalization,
    ],
)
def test_a_known_fault_of_litert_is_named(tmp_path, build):
    model = ModelBuilder()
    y = model.op("RESHAPE", [build(model), [-1]])
    assert (
        "known fault of LiteRT's" in succeed(models.saved(tmp_path, model.build(y)), "--random", "-A").stderr
    )


def test_a_known_fault_excuses_only_what_follows_it(tmp_path, spoil):
    model = ModelBuilder()
    outputs = one_scale_depthwise(model), model.op("EXP", [model.inputs[0]], tensor(name="other"))
    spoil("other", lambda values: values * 2)
    assert "'other' differs" in fail(
        models.saved(tmp_path, model.build(*outputs)), "--random", "-A", status=3
    )


def test_litert_is_not_given_what_crashes_it(tmp_path):
    model = ModelBuilder()
    assert "known to crash" in fail(models.saved(tmp_path, model.build(coarse_comparison(model, 1.0))), "-A")


def test_fed_back_state_is_compared_in_step(tmp_path, compute):
    model = ModelBuilder()
    total, x = model.input((2,), name="before"), model.input((2,))
    after = model.op("ADD", [total, x], tensor((2,), name="after"))
    path = models.saved(tmp_path, model.build(after, model.op("NEG", [after], tensor(name="y"))))
    backend = ["-c", *compute["compute"], *(["--device", compute["device"]] if "device" in compute else [])]
    result = succeed(
        path, "-", "--feedback", "after=before", "-A", "-B", "CpuRef", *backend, stdin="1 2 10 20"
    )
    assert result.stdout.splitlines() == ["y: -1.0 -2.0", "y: -11.0 -22.0"]
    assert "'y' matches LiteRT: identical" in result.stderr


@pytest.mark.parametrize(("options", "rows"), [([], 30), (["--group-by", "none"], 252)])
def test_a_long_list_of_layers_is_cut_to_the_worst(tmp_path, spoil, options, rows):
    model = models.saved(tmp_path, models.unary_chain("EXP", *["NEG"] * 250, "ABS"))
    spoil("exp", lambda values: values * np.float32(1 + 1e-6))
    report = succeed(model, "-B", "CpuRef", *options).stderr
    assert report.count(" ok ") == rows
    assert "EXP 0" in report


def test_raw_values_are_written_with_their_scales(tmp_path):
    succeed(models.saved(tmp_path, models.quantized_chain(1)), "-F", "--layer-folder", tmp_path)
    assert np.load(tmp_path / "0000-0000-op0-dense0.npy").dtype == np.int8
    scales = json.loads((tmp_path / "0000-0000-op0-dense0.json").read_text())
    assert scales == {"name": "dense0", "scale": pytest.approx(0.05), "zero_point": 0}


def test_files_are_named_by_module(tmp_path):
    succeed(models.saved(tmp_path, models.transformer(2)), "-F", "--layer-folder", tmp_path)
    names = [path.stem.split("-", 3)[3] for path in sorted(tmp_path.glob("*.npy"))]
    assert len(set(names)) == len(names) == 10
    assert names[7] == "layers_1_self_attn_q_proj_FULLY_CONNECTED"
