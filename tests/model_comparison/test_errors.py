"""The figures of a comparison of two models, and whom it blames."""

import tracemalloc
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

import armnn_cli
from armnn_cli.network.quantization import dequantize, quantize
from armnn_cli.profiling.model_comparison import blame
from tests.model_builder import ModelBuilder, constant, tensor
from tests.model_comparison import forms
from tests.model_comparison.forms import LAYERS, PRODUCTS, SAMPLES, DenseOnly, Float, Int8, by_name, compare
from tests.profiling import models


def decibels(got, want):
    return 10 * np.log10(np.sum(np.square(want)) / np.sum(np.square(np.subtract(got, want))))


def test_the_error_so_far_is_that_of_two_plain_runs(compute):
    model = armnn_cli.load(Int8().build(every_output=True), **compute)
    original = armnn_cli.load(Float().build(every_output=True), **compute)
    got = [list(map(dequantize, model.run(quantize(x, model.inputs[0])), model.outputs)) for x in SAMPLES]
    want = list(map(original.run, SAMPLES))
    comparison = compare(Int8())
    for position, name in enumerate(LAYERS):
        ours, theirs = (np.array([run[position] for run in runs]) for runs in (got, want))
        assert by_name(comparison)[name].sqnr_db == pytest.approx(decibels(ours, theirs), abs=0.01)
    (output,) = comparison.outputs
    assert output.sqnr_db == by_name(comparison)["dense"].sqnr_db
    assert output.cosine == pytest.approx(
        np.vdot(ours, theirs) / np.linalg.norm(ours) / np.linalg.norm(theirs)
    )
    assert output.top1_agreement == np.mean(ours.argmax(-1) == theirs.argmax(-1))
    assert output.relative_error == pytest.approx(
        np.linalg.norm(ours - theirs) / np.linalg.norm(theirs), 1e-3
    )


def test_a_model_has_no_error_against_itself():
    comparison = compare(Int8(), Int8(), [np.zeros(forms.SHAPE, np.int8)])
    assert {(layer.sqnr_db, layer.own_sqnr_db, layer.weights_sqnr_db) for layer in comparison.layers} == {
        (None,) * 3
    }
    assert (comparison.suspects, comparison.outputs[0].relative_error) == ([], 0)


FAULTS = [
    *((name, "range", {"ranges": {name: 11}}) for name in LAYERS),
    *((name, "clipping", {"ranges": {name: 0.3}}) for name in LAYERS),
    *((name, "weights", {"weights": {name: lambda steps: np.rint(steps / 32) * 32}}) for name in PRODUCTS),
    *((name, "bias", {"biases": {name: 0.5}}) for name in PRODUCTS),
]


@pytest.mark.parametrize(
    ("name", "cause", "fault"), FAULTS, ids=[f"{name}-{cause}" for name, cause, _ in FAULTS]
)
def test_a_planted_fault_is_named_first_with_its_cause(name, cause, fault):
    comparison = compare(Int8(**fault))
    first = comparison.suspects[0]
    assert (first.name, first.cause) == (name, cause)
    assert cause in first.explanation.lower()
    assert all(layer.own_sqnr_db > first.own_sqnr_db + 6 for layer in comparison.suspects[1:])


@pytest.mark.parametrize(("name", "reader"), [("conv", "CONV_2D"), ("sum", "FULLY_CONNECTED")])
def test_a_scale_that_was_changed_without_the_next_bias_is_named_first(name, reader):
    class Edited(Int8):
        def constants(self, layer, source):
            is_changed = layer in {"conv": ("left", "right"), "sum": ("dense",)}[name]
            return super().constants(
                layer, replace(source, scale=source.scale / 11) if is_changed else source
            )

    comparison = compare(Edited(ranges={name: 11}))
    first = comparison.suspects[0]
    assert first.name == name
    assert first is min(comparison.layers, key=lambda layer: layer.own_sqnr_db or 1000)
    assert f"not the one that {reader}" in first.explanation


@pytest.mark.parametrize(
    ("ranges", "weights"), [({"left": 5}, {}), ({}, {"left": lambda steps: np.rint(steps / 4) * 4})]
)
def test_a_defect_ranks_before_a_greater_loss_to_clipped_outliers(ranges, weights):
    comparison = compare(Int8(ranges={"sum": 0.7, **ranges}, weights=weights))
    layers = by_name(comparison)
    assert layers["sum"].own_sqnr_db < layers["left"].own_sqnr_db
    assert comparison.suspects[0].name == "left"


def test_an_input_that_is_clipped_is_a_suspect_too():
    comparison = compare(Int8(ranges={"input": 0.5}))
    assert comparison.suspects[0] is comparison.inputs[0]
    assert comparison.inputs[0].clipped == pytest.approx(0.5, abs=0.05)


def test_the_shares_of_clipped_values_and_of_the_range():
    layers = by_name(compare(Int8(ranges={"left": 4, "right": 0.5})))
    assert (layers["left"].clipped, layers["left"].range_used) == (0, pytest.approx(0.25, abs=0.01))
    assert layers["right"].clipped > 0.02
    assert layers["right"].range_used == 1


def test_outliers_are_traced_to_the_layer_that_makes_them():
    def build(quantized):
        def stored(name, scale):
            return tensor(name=name, **({"dtype": "int8", "scale": scale} if quantized else {}))

        model = ModelBuilder()
        model.inputs.append(x := replace(stored("x", 1 / 127), shape=(1, 256)))
        gains = np.float32([100, *[1] * 255])
        weights = constant(np.eye(256, dtype=np.int8), scale=gains) if quantized else np.diag(gains)
        y = model.op("FULLY_CONNECTED", [x, weights, None], stored("projection", 0.8))
        return model.build(model.op("ADD", [x, y], stored("residual", 1.0)))

    sample = np.linspace(1, -1, 256, dtype=np.float32)[None]
    comparison = armnn_cli.compare_models(build(True), build(False), [sample, -sample])
    assert "first appear in FULLY_CONNECTED 0 projection" in by_name(comparison)["residual"].explanation


def test_an_error_that_does_not_reach_the_output_ranks_after_one_that_does():
    def build(faint_gain, loud_gain):
        model = ModelBuilder()
        x = model.input((64,))
        faint = model.op("MUL", [x, 0.001 * faint_gain], tensor(name="faint"))
        loud = model.op("MUL", [x, 1.0 * loud_gain], tensor(name="loud"))
        return model.build(model.op("ADD", [faint, loud]))

    loud, faint = armnn_cli.compare_models(build(1.3, 1.1), build(1, 1), [np.ones(64, np.float32)]).suspects
    assert (loud.name, faint.name) == ("loud", "faint")
    assert faint.own_sqnr_db < loud.own_sqnr_db
    assert (loud.effect_db, faint.effect_db) == pytest.approx((20, 70.5), abs=0.1)


@pytest.mark.parametrize(
    ("store", "weights_db"), [(forms.dynamic_range, 43), (forms.int4_blocks, 20), (forms.float16, 74)]
)
def test_other_ways_to_store_weights(store, weights_db):
    comparison = compare(DenseOnly(store))
    (dense,) = comparison.suspects
    assert dense.name == "dense"
    assert dense.weights_sqnr_db == pytest.approx(weights_db, abs=1.5)
    assert dense.own_sqnr_db == dense.sqnr_db == pytest.approx(dense.effect_db, abs=0.01)


def test_it_says_when_asymmetric_rounding_would_do_better():
    steps = np.random.default_rng(0).integers(-127, 128, (32, 256), np.int8)
    samples = np.random.default_rng(1).random((4, 1, 256), np.float32)

    def build(weights):
        model = ModelBuilder()
        return model.build(model.op("FULLY_CONNECTED", [model.input((1, 256)), weights, None]))

    pair = build(constant(steps, scale=1.0)), build(steps.astype(np.float32))
    symmetric = armnn_cli.compare_models(*pair, samples)
    asymmetric = armnn_cli.compare_models(*pair, samples, dynamic_range="asymmetric")
    assert symmetric.suspects[0].cause == "input rounding"
    assert symmetric.outputs[0].asymmetric_sqnr_db == asymmetric.outputs[0].sqnr_db
    assert "XNNPACK" in str(symmetric)
    assert "XNNPACK" not in str(asymmetric)


def test_state_lasts_unless_it_is_reset_and_trials_leave_it_alone():
    samples = np.full((3, 2), 1, np.float32)
    pair = models.accumulator("SQUARE"), models.accumulator("ABS")
    kept = armnn_cli.compare_models(*pair, samples).outputs[0]
    assert kept.sqnr_db == pytest.approx(decibels([1, 4, 9], [1, 2, 3]))
    assert armnn_cli.compare_models(*pair, samples, reset_state=True).outputs[0].sqnr_db is None


def test_a_loop_is_one_layer():
    comparison = armnn_cli.compare_models(models.loop(), models.loop(), [(3, np.ones((1, 4), np.float32))])
    assert [(layer.family, layer.twin is not None) for layer in comparison.layers] == [("WHILE", True)]


def test_inputs_of_many_lengths_add_up_in_one_row():
    def build(gain):
        model = ModelBuilder()
        return model.build(model.op("MUL", [model.input((1, 1), signature=(1, -1)), gain]))

    samples = (np.ones((1, length), np.float32) for length in range(1, 9))
    (layer,) = armnn_cli.compare_models(build(1.1), build(1.0), samples).layers
    assert layer.sqnr_db == pytest.approx(20, abs=0.01)


@pytest.mark.parametrize("mask", [-np.inf, np.finfo(np.float32).min])
def test_a_mask_does_not_drown_the_error(mask):
    def build(shift):
        model = ModelBuilder()
        return model.build(model.op("ADD", [model.input((2,)), np.float32([shift, mask])]))

    comparison = armnn_cli.compare_models(build(0.1), build(0), [np.ones(2, np.float32)])
    assert comparison.outputs[0].sqnr_db == pytest.approx(20, abs=0.01)


def test_a_nan_in_the_model_alone_is_the_worst_error():
    comparison = armnn_cli.compare_models(
        models.unary_chain("SQRT"), models.unary_chain("ABS"), [-np.ones(4, "f")]
    )
    assert comparison.outputs[0].sqnr_db == -200
    assert "NaN" not in str(comparison.to_dict())


def test_memory_does_not_grow_with_the_inputs():
    pair = models.unary_chain("NEG", shape=(1 << 14,)), models.unary_chain("ABS", shape=(1 << 14,))

    def peak(count):
        tracemalloc.start()
        armnn_cli.compare_models(*pair, (np.ones(1 << 14, np.float32) for _ in range(count)))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(100) < 1.2 * peak(10)


def test_a_layer_that_ruins_the_output_ranks_before_a_defect_that_does_not():
    ruinous = Mock(own=Mock(sqnr_db=15), effect_db=3)
    defective = Mock(own=Mock(sqnr_db=10), effect_db=37)
    assert blame.suspects([defective, ruinous], {defective: 3}, {}) == [ruinous, defective]
