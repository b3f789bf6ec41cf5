"""Operator codes and options, as new and old converters write them."""

import struct

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

import armnn_cli
from armnn_cli.errors import ModelError, UnsupportedError
from armnn_cli.network import ABSENT
from armnn_cli.parsers import parse
from armnn_cli.parsers import schema as our_schema
from armnn_cli.parsers.options import options_table
from tests.model_builder import ModelBuilder, pack, tensor
from tests.oracle import assert_matches_litert


def one_operator(op, *constants, shape=(2, 3), **options):
    model = ModelBuilder()
    return model.tables(model.op(op, [model.input(shape), *constants], **options))


def first_layer(tables):
    return parse(pack(tables)).graphs[0].layers[0]


def test_options_have_the_schemas_names_and_every_field():
    weights = np.ones((4, 3, 3, 2), np.float32)
    options = {"stride_h": 2, "padding": "VALID", "fused_activation_function": "RELU6"}
    layer = first_layer(one_operator("CONV_2D", weights, None, shape=(1, 5, 5, 2), **options))
    defaults = {"stride_w": 1, "dilation_w_factor": 1, "dilation_h_factor": 1}
    assert layer.options == options | defaults | {"quantized_bias_type": "FLOAT32"}
    assert layer.inputs[2] is ABSENT
    assert layer.operators == (0,)


def test_every_options_table_belongs_to_an_operator_and_has_litert_defaults():
    used = {options_table(op) for op in our_schema.enumeration("BuiltinOperator").values()} - {None}
    tables = {
        *our_schema.enumeration("BuiltinOptions").values(),
        *our_schema.enumeration("BuiltinOptions2").values(),
    }
    for name in tables - {"NONE"}:
        expected = {key.lower(): value for key, value in vars(getattr(schema, f"{name}T")()).items()}
        fields = our_schema.layout(name)
        assert name in used or not fields, name
        assert [field.replace("_", "") for field in fields] == list(expected)[: len(fields)], name
        for field in fields.keys() - our_schema.references(name).keys():
            assert fields[field].default == expected[field.replace("_", "")], (name, field)


@pytest.mark.parametrize("kind", [schema.BuiltinOptions.NONE, schema.BuiltinOptions.AddOptions])
def test_a_missing_or_foreign_options_table_reads_as_defaults(kind):
    tables = one_operator("GATHER", [1, 0])
    operator = tables.subgraphs[0].operators[0]
    operator.builtinOptionsType = kind
    operator.builtinOptions = schema.AddOptionsT(schema.ActivationFunctionType.RELU6) if kind else None
    assert first_layer(tables).options == {"axis": 0, "batch_dims": 0}


def test_vectors_of_floats_are_not_read_as_integers():
    model = ModelBuilder()
    y = model.op("BUCKETIZE", [model.input((3,))], tensor(dtype="int32"), boundaries=[-0.5, 2.0])
    assert first_layer(model.tables(y)).options == {"boundaries": (-0.5, 2.0)}


def test_an_unknown_enumeration_value_is_refused():
    with pytest.raises(ModelError, match=r"ADD \(operator 0\).*fused_activation_function.*unknown value 77"):
        first_layer(one_operator("ADD", 1.0, fused_activation_function=77))


def test_a_newer_option_that_changes_the_weights_meaning_is_refused():
    with pytest.raises(UnsupportedError, match=r"FULLY_CONNECTED \(operator 0\).*quant_spec"):
        first_layer(one_operator("FULLY_CONNECTED", np.ones((1, 3), np.float32), quant_spec=[1]))


def test_a_file_with_only_the_deprecated_code(compute):
    tables = one_operator("MUL", 3.0)
    tables.operatorCodes[0].builtinCode = 0
    assert first_layer(tables).op == "MUL"
    assert_matches_litert(pack(tables), **compute)


def test_a_code_above_127(compute):
    tables = one_operator("GELU")
    assert tables.operatorCodes[0].deprecatedBuiltinCode == 127
    assert_matches_litert(pack(tables), **compute)


@pytest.mark.parametrize(("code", "name"), [(209, "STABLEHLO_CASE"), (400, "BUILTIN_400")])
def test_a_newer_code_is_named_and_refused_later(code, name):
    tables = one_operator("GELU")
    tables.operatorCodes[0].builtinCode = code
    assert first_layer(tables).op == name
    with pytest.raises(UnsupportedError, match=name):
        armnn_cli.load(pack(tables), ["CpuRef"])


def test_the_places_that_a_reshape_may_keep_its_shape(compute):
    model = ModelBuilder()
    x = model.input((2, 6))
    doubled = model.op("ADD", [x, x])
    outputs = [
        model.op("RESHAPE", [doubled], new_shape=[3, -1]),
        model.op("RESHAPE", [doubled, [-1, 2]]),
        model.op("RESHAPE", [doubled, [4, 3]], new_shape=[12]),
        model.op("RESHAPE", [doubled, [[1, 12]]], new_shape=[1, 12]),
        model.op("RESHAPE", [model.input((1, 1))], new_shape=[0]),
    ]
    session = assert_matches_litert(model.build(*outputs), **compute)
    assert [output.shape for output in session.outputs] == [(3, 4), (6, 2), (4, 3), (1, 12), ()]


def test_a_custom_operators_flexbuffer():
    options = {"count": 3, "ratio": 0.5, "on": True, "kind": "max", "sizes": [1, 2]}
    layer = first_layer(one_operator("Mystery", **options, nested={"a": 1}))
    assert (layer.op, layer.options) == ("Mystery", options | {"sizes": (1, 2)})


@pytest.mark.parametrize("raw", [b"", b"\xff" * 9, bytes(flexbuffers.Dumps(["a", "list"]))])
def test_a_custom_operators_other_bytes_are_ignored(raw):
    assert first_layer(one_operator("FlexMystery", raw=raw)).options == {}


def test_mediapipes_structure_of_options():
    weights, bias = np.ones((1, 2, 2, 1), np.float32), np.ones(1, np.float32)
    tables = one_operator("Convolution2DTransposeBias", weights, bias, raw=struct.pack("<3i", 2, 3, 4))
    assert first_layer(tables).options == {"padding": "VALID", "stride_w": 3, "stride_h": 4}


@pytest.mark.parametrize(("stored", "name"), [("ADD", "CUSTOM_ADD"), ("a\n\x1b[2J", r"a\n\x1b[2J")])
def test_a_custom_name_is_printable_and_never_a_builtins(stored, name):
    tables = one_operator("Mystery")
    tables.operatorCodes[0].customCode = stored
    assert first_layer(tables).op == name


def test_a_composites_options():
    model = ModelBuilder()
    inner = model.subgraph()
    inner.output(inner.op("NEG", [inner.input((2,))]))
    options = {"name": "odml.negate", "decomposition_subgraph_index": 1, "composite_attributes": {"axis": -1}}
    layer = first_layer(model.tables(model.op("STABLEHLO_COMPOSITE", [model.input((2,))], **options)))
    assert layer.options == options | {"composite_attributes_format": "FLEXBUFFERS", "version": 0}


def test_signatures_name_their_graphs_tensors():
    model = ModelBuilder()
    model.output(model.op("NEG", [model.input((2,))]))
    other = model.subgraph()
    x = other.input((3,))
    other.output(other.op("ABS", [x]))
    model.signature("magnitude", other, {"value": x}, {"size": other.outputs[0]})
    network = parse(model.build())
    signature, graph = network.signatures["magnitude"], network.graphs[1]
    assert (signature.graph, signature.inputs) == (1, {"value": graph.inputs[0]})
    assert signature.outputs == {"size": graph.outputs[0]}
    assert network.operator_names == [["NEG"], ["ABS"]]


def test_a_signature_keeps_only_the_names_of_its_graphs_ends():
    model = ModelBuilder()
    x = model.input((2,))
    middle = model.op("NEG", [x])
    y = model.op("ABS", [middle])
    model.signature("cut", model, {"x": x}, {"stale": middle, "y": y})
    assert list(parse(model.build(y)).signatures["cut"].outputs) == ["y"]


def test_a_detectors_outputs_are_floats_whatever_the_file_says():
    model = ModelBuilder()
    inputs = [model.input(shape) for shape in ((1, 6, 4), (1, 6, 3), (6, 4))]
    outputs = [tensor(dtype="uint8", scale=0.5) for _ in range(4)]
    layer = first_layer(model.tables(*model.op("TFLite_Detection_PostProcess", inputs, outputs)))
    assert [(output.dtype, output.quantization) for output in layer.outputs] == [(np.float32, None)] * 4
