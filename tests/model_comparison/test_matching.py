"""Finding each tensor's twin."""

import numpy as np
import pytest

import armnn_cli
from tests.model_builder import ModelBuilder, tensor
from tests.model_comparison.forms import LAYERS, Float, Int8, by_name, compare
from tests.profiling import models


def twins(comparison):
    return {layer.name: layer.twin for layer in comparison.layers if layer.family != "RESHAPE"}


def test_siblings_in_another_order_under_other_names_are_known_by_their_weights():
    model = Int8(names={name: name.upper() for name in LAYERS}, branches=("right", "left"))
    assert twins(compare(model)) == {name.upper(): name for name in LAYERS}


def test_structure_counts_for_more_than_a_name():
    model = Int8(names={"conv": "sum", "sum": "conv"})
    assert twins(compare(model)).items() >= {("conv", "sum"), ("sum", "conv")}


def test_an_activation_that_only_the_original_has_apart():
    conv = by_name(compare(Int8(), Float(separate_relu=True)))["conv"]
    assert conv.twin == "conv"
    assert conv.own_sqnr_db == by_name(compare(Int8()))["conv"].own_sqnr_db


def test_a_layer_without_a_twin_is_charged_to_the_next():
    comparison = compare(Int8(separate_relu=True, ranges={"before_relu": 11}))
    assert by_name(comparison)["before_relu"].twin is None
    assert comparison.suspects[0].name == "conv"
    assert "1 could not be matched" in str(comparison)


def test_conversions_are_seen_through():
    model = ModelBuilder()
    x = model.op("QUANTIZE", [model.input((4,))], tensor(dtype="int8", scale=0.25, name="in"))
    x = model.op(
        "DEQUANTIZE", [model.op("RELU", [x], tensor(dtype="int8", scale=0.25, name="y"))], tensor(name="out")
    )
    comparison = armnn_cli.compare_models(model.build(x), models.unary_chain("RELU"), [np.full(4, 1.1, "f")])
    assert twins(comparison) == {"in": "x", "y": "relu", "out": "relu"}
    assert [layer.name for layer in comparison.suspects] == ["in"]


def test_matching_resumes_after_layers_that_only_one_model_has():
    def build(prefix, *ops):
        model = ModelBuilder()
        x = model.input((4,))
        for op in ops:
            x = model.op(op, [x], tensor(name=prefix + op))
        return model.build(x)

    pair = build("a", "NEG", "EXP", "TANH"), build("b", "ABS", "SQRT", "EXP", "TANH")
    comparison = armnn_cli.compare_models(*pair, [np.ones(4, np.float32)])
    assert twins(comparison) == {"aNEG": None, "aEXP": "bEXP", "aTANH": "bTANH"}


def test_inputs_and_outputs_in_another_order():
    def build(order):
        model = ModelBuilder()
        inputs = {name: model.input((2,), name=name) for name in order}
        results = {"a": model.op("SUB", [inputs["a"], inputs["b"]]), "b": model.op("EXP", [inputs["b"]])}
        return model.build(*(results[name] for name in order))

    comparison = armnn_cli.compare_models(build("ab"), build("ba"), [([1, 2], [3, 5])])
    assert [output.relative_error for output in comparison.outputs] == [0, 0]


def test_a_free_size_takes_that_of_the_other_model():
    original = ModelBuilder()
    content = original.build(original.op("ABS", [original.input((1,), signature=(-1,))]))
    comparison = armnn_cli.compare_models(content, models.unary_chain("ABS"), [np.ones(4, np.float32)])
    assert comparison.layers[0].twin == "abs"


@pytest.mark.parametrize(
    ("other", "complaint"),
    [
        (models.loop(), "takes 2 inputs"),
        (models.unary_chain("NEG", shape=(5,)), "cannot take the same inputs"),
    ],
)
def test_another_network_is_refused(other, complaint):
    with pytest.raises(armnn_cli.InputError, match=complaint):
        armnn_cli.compare_models(models.unary_chain("NEG"), other, [np.ones(4, np.float32)])
