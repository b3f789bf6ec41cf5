"""The valid models that are mutated. Each function takes a generator, and gives a file and its inputs."""

import struct

import numpy as np

from tests.metadata_builder import boxes, build_with_metadata, classes, picture, plain
from tests.model_builder import ModelBuilder, constant, sparse_constant, tensor
from tests.operators.drawing import RECIPES, build_model, draw_chain
from tests.operators.recurrent_cases import RecurrentCase
from tests.oracle import random_array

SHARE_OF_CHAINS = 0.65


def draw_seed(rng):
    return chain(rng) if rng.random() < SHARE_OF_CHAINS else choose(rng, KINDS)(rng)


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


def landmarks(rng):
    model = ModelBuilder()
    points, image = model.input((1, 4, 3)), model.input((1, 3, 4, 2))
    size = {"output_height": 2, "output_width": 3}
    crop = {"left_rotation_idx": 0, "right_rotation_idx": 1, "subset_idxs": [0, 1, 2, 3], **size}
    crop |= {"scale_x": 1.0, "scale_y": 1.0, "target_rotation_radians": 0.0}
    matrix = model.op("Landmarks2TransformMatrix", [points], **crop)
    warped = model.op("TransformTensorBilinear", [image, matrix], **size)
    moved = model.op("TransformLandmarks", [points, matrix])
    return _finish(rng, model, moved, model.op("Resampler", [image, warped]))


def audio(rng):
    model = ModelBuilder()
    framing = {"window_size": 64, "stride": 40, "magnitude_squared": True}
    powers = model.op("AudioSpectrogram", [model.input((200, 1))], **framing)
    bands = {"lower_frequency_limit": 60, "upper_frequency_limit": 3800, "filterbank_channel_count": 8}
    return _finish(rng, model, model.op("Mfcc", [powers, 16000], dct_coefficient_count=4, **bands))


def stablehlo(rng):
    model = ModelBuilder()
    body = model.subgraph()
    body.output(body.op("STABLEHLO_ADD", [body.input(()), body.input(())]))
    x, rows = model.input((3, 4)), np.int32([[2], [0]])
    margins = {"edge_padding_low": (2, -1), "edge_padding_high": (-1, 3), "interior_padding": (1, 2)}
    window = dict.fromkeys(
        ("window_dimensions", "window_strides", "base_dilations", "window_dilations"), (1, 2)
    )
    window |= {"padding": (0, 0, 1, 1), "body_subgraph_index": body.index}
    gather = {
        "offset_dims": (1,),
        "collapsed_slice_dims": (0,),
        "start_index_map": (0,),
        "slice_sizes": (1, 4),
    }
    scatter = {"update_window_dims": (1,), "inserted_window_dims": (0,), "scatter_dims_to_operand_dims": (0,)}
    scatter |= {"update_computation_subgraph_index": body.index}
    taken = model.op("STABLEHLO_GATHER", [x, rows], index_vector_dim=1, **gather)
    x = model.op("STABLEHLO_SCATTER", [x, rows, taken], index_vector_dim=1, **scatter)
    x = model.op("STABLEHLO_PAD", [x, 7.0], **margins)
    return _finish(rng, model, model.op("STABLEHLO_REDUCE_WINDOW", [x, 0.0], **window))


def random_numbers(rng):
    model = ModelBuilder()
    noise = model.op(choose(rng, ["RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"]), [[2, 3]], tensor(), seed=1)
    logits = model.op("ADD", [model.input((2, 3)), noise])
    return _finish(rng, model, model.op("MULTINOMIAL", [logits, 4], tensor(dtype="int64"), seed=1))


KINDS = [
    *(recurrent, control_flow, resources, stored_weights, detector),
    *(segmenter, landmarks, audio, stablehlo, random_numbers),
]
"""What a chain of operators does not cover."""


def _finish(rng, model, *outputs):
    return model.build(*outputs), _inputs(rng, model)


def _inputs(rng, model):
    return [random_array(rng, spec.shape, spec.dtype) for spec in model.inputs]
