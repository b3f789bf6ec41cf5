import numpy as np
import pytest

import armnn_cli
from armnn_cli.parsers import parse
from armnn_cli.runtime import describe
from tests.model_builder import ModelBuilder, constant, tensor
from tests.optimizer.layers import floats
from tests.optimizer.verifier import ops_left, optimized


def test_weights_are_dequantized_at_load_time():
    model = ModelBuilder()
    half = model.op("DEQUANTIZE", [constant(floats(4).astype(np.float16))], tensor())
    small = model.op("DEQUANTIZE", [constant(np.arange(4, dtype=np.int8), scale=0.5)], tensor())
    data = model.build(model.op("ADD", [model.op("MUL", [model.input((2, 4)), half]), small]))
    assert ops_left(data) == ["MUL", "ADD"]
    assert [layer.operators for layer in optimized(data).layers] == [(2, 0), (3, 1)]


def test_shape_arithmetic_folds_away():
    model = ModelBuilder()
    x = model.input((2, 3, 8), signature=(-1, -1, 8))
    shape = model.op("SHAPE", [x], tensor(dtype="int32"), out_type="INT32")
    first = model.op("STRIDED_SLICE", [shape, [0], [1], [1]], shrink_axis_mask=1)
    target = model.op("PACK", [first, -1], values_count=2)
    assert ops_left(model.build(model.op("RESHAPE", [x, target]))) == ["RESHAPE"]


def test_positions_in_a_constant_give_a_fixed_shape():
    model = ModelBuilder()
    positions = model.op("WHERE", [constant([True, False, True])], tensor(dtype="int64"))
    data = model.build(model.op("GATHER_ND", [model.input((3, 2)), positions]))
    assert ops_left(data) == ["GATHER_ND"]
    assert optimized(data).outputs[0].describe() == "float32[2,2]"


def test_a_large_fill_is_left_to_the_run():
    model = ModelBuilder()
    filled = model.op("FILL", [[4096, 4096], 1.0], tensor())
    graph = optimized(model.build(model.op("ADD", [model.input((1,)), filled])))
    assert [layer.op for layer in graph.layers] == ["FILL", "ADD"]


def test_many_small_steps_cannot_grow_a_constant_without_bound():
    model = ModelBuilder()
    x = constant(np.ones(1024, np.float32))
    for _ in range(17):
        x = model.op("TILE", [x, [2]])
    graph = optimized(model.build(x))
    assert graph.layers
    assert graph.layers[0].inputs[0].nbytes <= 64 << 20


def test_a_fault_in_constants_is_left_to_the_run():
    model = ModelBuilder()
    session = armnn_cli.load(model.build(model.op("FLOOR_DIV", [[1], [0]])), "CpuRef")
    with pytest.raises(armnn_cli.InputError, match="zero"):
        session.run()


def test_unused_layers_go_even_if_nothing_could_run_them():
    model = ModelBuilder()
    x = model.input((2,))
    model.op("NEG", [model.op("Unknown", [x])])
    assert [layer.op for layer in optimized(model.build(model.op("ABS", [x]))).layers] == ["ABS"]


def test_a_composite_is_its_decomposition():
    model = ModelBuilder()
    inner = model.subgraph()
    value, scale = inner.input((2, 4)), inner.input((4,))
    inner.output(inner.op("MUL", [inner.op("TANH", [value]), inner.op("EXP", [scale])]))
    x = model.op("NEG", [model.input((2, 4))])
    y = model.op(
        "STABLEHLO_COMPOSITE", [x, floats(4)], name="scaled", decomposition_subgraph_index=inner.index
    )
    y.name = "y"
    data = model.build(y)
    parts = optimized(data).layers[1:]
    assert {(layer.composite, layer.name) for layer in parts} == {("scaled", "y")}
    assert parts[-1].output.name == "y"
    assert [(layer.op, layer.operators) for layer in optimized(data).layers] == [
        ("NEG", (0,)),
        ("TANH", (1,)),
        ("MUL", (1,)),
    ]
    (result,) = armnn_cli.load(data, "CpuRef").run(floats(2, 4))
    np.testing.assert_allclose(result, np.tanh(-floats(2, 4)) * np.exp(floats(4)), rtol=1e-5)


def test_the_parsed_network_is_left_as_it_was():
    model = ModelBuilder()
    x = model.op("RESHAPE", [model.op("RESHAPE", [model.input((2, 3)), [6]]), [2, 3]])
    data = model.build(model.op("RELU", [model.op("ADD", [x, model.op("NEG", [floats(3)])])]))

    def summary(network):
        return [
            (
                layer.op,
                layer.operators,
                layer.options,
                [(t.name, t.shape, t.data is None) for t in layer.inputs],
            )
            for layer in network.graphs[0].layers
        ]

    assert summary(describe(data, "CpuRef").network) == summary(parse(data))
