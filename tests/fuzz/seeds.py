"""The valid models that are mutated. Each function takes a generator, and gives a file and its inputs."""

import struct

import numpy as np

from tests.metadata_builder import boxes, build_with_metadata, classes, picture, plain
from tests.model_builder import ModelBuilder, constant, sparse_constant, tensor
from tests.operators.drawing import RECIPES, build_model, draw_chain
from tests.operators.recurrent_cases import RecurrentCase
from tests.oracle import random_array

SHARE_OF_CHAINS = 0.7


def draw_seed(rng):
    if rng.random() < SHARE_OF_CHAINS:
        return chain(rng)
    return choose(rng, [recurrent, recurrent, control_flow, resources, stored_weights, detector, segmenter])(
        rng
    )


def choose(rng, items):
    return items[rng.integers(len(items))]


def chain(rng):
    while (drawn := draw_chain(rng, choose(rng, sorted(RECIPES)), rng.integers(1, 4))) is None:
        pass
    return build_model([drawn])


def recurrent(rng):
    case = RecurrentCase(choose(rng, ["float32", "hybrid", "int8"]), rng.integers(100))
    parts = [part for part in ("coupled", "peephole", "projection", "norm") if rng.random() < 0.3]
    builders = [case.svdf, lambda: case.lstm("UNIDIRECTIONAL_SEQUENCE_LSTM", parts, time_major=False)]
    if not case.is_integer:
        both_ways = {"auxiliary": choose(rng, [None, "weighted", "backward"]), "time_major": True}
        builders += [
            lambda: case.rnn("RNN"),
            lambda: case.rnn("BIDIRECTIONAL_SEQUENCE_RNN", **both_ways),
            lambda: case.lstm("BIDIRECTIONAL_SEQUENCE_LSTM", **both_ways),
        ]
    return choose(rng, builders)(), case.runs(1)[0]


def control_flow(rng):
    model = ModelBuilder()
    condition, body, negate, double = (model.subgraph() for _ in range(4))
    count, _ = condition.input((), "int32"), condition.input((2,), signature=(-1,))
    condition.output(condition.op("LESS", [count, 3], tensor((), "bool")))
    count, values = body.input((), "int32"), body.input((2,), signature=(-1,))
    body.output(body.op("ADD", [count, 1]), body.op("CONCATENATION", [values, [1.0]]))
    negate.output(negate.op("NEG", [negate.input((2,))]))
    double.output(double.op("MUL", [double.input((2,)), 2.0]))

    x = model.op("STABLEHLO_COMPOSITE", [model.input((2,))], decomposition_subgraph_index=negate.index)
    branches = {"then_subgraph_index": negate.index, "else_subgraph_index": double.index}
    x = model.op("IF", [model.input((1,), "bool"), x], tensor(), **branches)
    loop = {"cond_subgraph_index": condition.index, "body_subgraph_index": body.index}
    _, x = model.op("WHILE", [0, x], [tensor(dtype="int32"), tensor()], **loop)
    model.signature("main")
    model.signature("double", double)
    return _finish(rng, model, model.op("SOFTMAX", [x], beta=1.0))


def resources(rng):
    model = ModelBuilder()
    setup = model.subgraph()

    def handles(graph):
        types = {"key_dtype": "INT64", "value_dtype": "STRING"}
        table = graph.op("HASHTABLE", [], tensor(dtype="resource"), table_id=1, **types)
        return graph.op("VAR_HANDLE", [], tensor(dtype="resource"), shared_name="total"), table

    variable, table = handles(setup)
    setup.op("ASSIGN_VARIABLE", [variable, [0.0, 1.0]], [])
    setup.op("HASHTABLE_IMPORT", [table, np.array([1, 2]), [b"one", b"two"]], [])
    model.op("CALL_ONCE", [], [], init_subgraph_index=setup.index)
    variable, table = handles(model)
    total = model.op(
        "ADD", [model.op("READ_VARIABLE", [variable], tensor((2,))), model.input((2,))], tensor((2,))
    )
    model.op("ASSIGN_VARIABLE", [variable, total], [])
    names = model.op("HASHTABLE_FIND", [table, model.input((3,), "int64"), [b"none"]], tensor(dtype="string"))
    return _finish(rng, model, total, names, model.op("HASHTABLE_SIZE", [table], tensor(dtype="int64")))


def stored_weights(rng):
    model = ModelBuilder()
    mostly_zeros = np.kron(np.eye(4), np.ones((2, 2))).astype(np.float32)
    all_weights = [
        model.op("DENSIFY", [sparse_constant(mostly_zeros, block=(2, 2))]),
        model.op("DEQUANTIZE", [constant(mostly_zeros, "float16")], tensor()),
        constant(rng.integers(-8, 8, (8, 8)), "int4", scale=rng.random(8)),
        constant(rng.integers(-8, 8, (8, 8)), "int4", scale=rng.random((8, 2)), block_size=4),
    ]
    x = model.input((1, 8), signature=(-1, 8))
    for weights in all_weights:
        x = model.op("FULLY_CONNECTED", [x, weights])
    return _finish(rng, model, x)


def detector(rng):
    model = ModelBuilder()
    inputs = [model.input((1, 6, 4)), model.input((1, 6, 3)), rng.random((6, 4), np.float32)]
    options = {
        **dict.fromkeys(("x_scale", "y_scale", "w_scale", "h_scale"), 5.0),
        **dict.fromkeys(("max_detections", "num_classes", "detections_per_class"), 2),
        "max_classes_per_detection": 1,
        "nms_score_threshold": 0.1,
        "nms_iou_threshold": 0.5,
        "use_regular_nms": bool(rng.integers(2)),
    }
    model.output(*model.op("TFLite_Detection_PostProcess", inputs, [tensor() for _ in range(4)], **options))
    described = [boxes(), classes(["cat", "dog"]), plain("score"), plain("number of detections")]
    return build_with_metadata(model, [picture(0, 1)], described), _inputs(rng, model)


def segmenter(rng):
    model = ModelBuilder()
    window = struct.pack("<5i", 1, 2, 2, 2, 2)
    pooled = model.op("MaxPoolingWithArgmax2D", [model.input((1, 4, 4, 2))], [tensor(), tensor()], raw=window)
    x = model.op("MaxUnpooling2D", pooled, raw=window)
    parameters = [rng.random((1, 2, 2, 2), np.float32), [0.5]]
    return _finish(rng, model, model.op("Convolution2DTransposeBias", [x, *parameters], raw=window[:12]))


def _finish(rng, model, *outputs):
    return model.build(*outputs), _inputs(rng, model)


def _inputs(rng, model):
    return [random_array(rng, spec.shape, spec.dtype) for spec in model.inputs]
