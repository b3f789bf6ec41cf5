"""Small changes to a file: to its bytes, or to a model's fields so that the flatbuffer stays sound."""

import copy
import struct

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from armnn_cli.parsers.options import options_table
from tests.fuzz.seeds import choose
from tests.model_builder import pack

EDGES = [-(2**31), -(2**16), -129, -2, -1, 0, 1, 2, 3, 4, 7, 64, 127, 128, 255, 256, 2**16, 2**24, 2**31 - 1]
FLOATS = [0.0, -1.0, 1e-45, 1e-30, 1e-9, 0.5, 1.0, 300.0, 1e9, 1e30, 3e38, np.inf, -np.inf, np.nan]
BUILTINS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
LAST_COMMON_CODE = schema.BuiltinOperator.RIGHT_SHIFT


def mutate_bytes(rng, data):
    data = bytearray(data)
    for _ in range(choose(rng, [1, 1, 2, 4])):
        at = rng.integers(len(data) + 1)
        word = at - at % 4
        match rng.integers(8):
            case 0:
                del data[at:]
            case 1:
                source = rng.integers(len(data) + 1)
                data[at:at] = data[source : source + rng.integers(1, 9)]
            case 2 | 3:
                data[word : word + 4] = struct.pack("<i", choose(rng, EDGES))
            case 4 | 5:
                data[at : at + 1] = bytes(byte ^ 1 << rng.integers(8) for byte in data[at : at + 1])
            case _:
                data[at : at + 1] = rng.bytes(1)
    return bytes(data)


def mutate_fields(rng, data):
    while True:
        model = schema.ModelT.InitFromPackedBuf(data)
        for _ in range(choose(rng, [1, 1, 1, 2, 3])):
            choose(rng, MUTATIONS)(rng, model, choose(rng, model.subgraphs))
        try:
            return pack(model)
        except (TypeError, OverflowError, struct.error):
            continue  # The value does not fit its field.


def change_type(rng, model, graph):
    """Of one tensor, or of all that share its type, which passes more of the checks."""
    chosen, new = choose(rng, graph.tensors), rng.integers(23)
    alike = [tensor for tensor in graph.tensors if tensor.type == chosen.type]
    for tensor in choose(rng, [[chosen], alike]):
        tensor.type = new
        if tensor.buffer and rng.random() < 0.9:
            _grow_buffer(model, tensor)


def change_shape(rng, model, graph):
    given = [tensor for index, tensor in enumerate(graph.tensors) if tensor.buffer or index in graph.inputs]
    tensor = choose(rng, given or graph.tensors)
    tensor.shape = _changed_list(rng, tensor.shape)
    if tensor.buffer and rng.random() < 0.7:
        _grow_buffer(model, tensor)


def change_quantization(rng, model, graph):
    tensor = choose(rng, graph.tensors)
    if tensor.quantization is None or rng.random() < 0.2:
        tensor.quantization = copy.deepcopy(choose(rng, [None, choose(rng, graph.tensors).quantization]))
    elif tensor.quantization.scale is not None and len(tensor.quantization.scale) and rng.random() < 0.5:
        tensor.quantization.scale = [choose(rng, FLOATS)] * len(tensor.quantization.scale)
    else:
        _change_field(rng, tensor.quantization)


def change_constant(rng, model, graph):
    buffer = choose(rng, [buffer for buffer in model.buffers if buffer.data is not None] or model.buffers)
    data = b"" if buffer.data is None else np.asarray(buffer.data).tobytes()
    words = np.frombuffer(data, np.int32, len(data) // 4).tolist()
    buffer.data = np.array(_changed_list(rng, words)).astype(np.int32).view(np.uint8)


def make_input(rng, model, graph):
    """What was a constant is known only when the model runs."""
    constants = [index for index, tensor in enumerate(graph.tensors) if tensor.buffer]
    if constants:
        index = choose(rng, constants)
        graph.tensors[index].buffer, graph.inputs = 0, [*graph.inputs, index]


def change_options(rng, model, graph):
    operator = choose(rng, graph.operators)
    if table := operator.builtinOptions or operator.builtinOptions2:
        _change_field(rng, table)
    elif operator.customOptions is not None:
        operator.customOptions = list(_changed_custom_options(rng, bytes(operator.customOptions)))


def change_operator(rng, model, graph):
    operator, code = choose(rng, graph.operators), int(rng.integers(LAST_COMMON_CODE + 1))
    operator.opcodeIndex = len(model.operatorCodes)
    model.operatorCodes.append(schema.OperatorCodeT(min(code, 127), builtinCode=code))
    name = options_table(BUILTINS[code]) or "NONE"
    if getattr(schema.BuiltinOptions, name) != operator.builtinOptionsType and name != "NONE":
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, name)
        operator.builtinOptions = getattr(schema, f"{name}T")()


def rewire(rng, model, graph):
    operator = choose(rng, graph.operators)
    table, side = choose(rng, [(operator, "inputs")] * 4 + [(operator, "outputs"), (graph, "outputs")])
    indices = list(getattr(table, side))
    at = rng.integers(len(indices) + 1)
    indices[at : at + choose(rng, [0, 1, 1, 1])] = rng.integers(
        -1, len(graph.tensors), choose(rng, [0, 1, 1, 1])
    )
    setattr(table, side, indices)


def change_anything(rng, model, graph):
    _change_field(rng, choose(rng, list(_tables(model))))


MUTATIONS = [
    *(change_type, change_shape, change_shape, change_quantization, change_constant, make_input),
    *(change_options, change_options, change_operator, rewire, change_anything),
]


def _tables(value):
    if isinstance(value, list):
        for item in value:
            yield from _tables(item)
    elif hasattr(value, "Pack"):
        yield value
        yield from _tables(list(vars(value).values()))


def _change_field(rng, table):
    """Lists of tables are left whole, and a union keeps its kind, or the model could not be packed."""
    names = [
        name
        for name, value in vars(table).items()
        if isinstance(value, int | float | np.ndarray)
        and name.removesuffix("Type") not in vars(table).keys() - {name}
    ]
    if names:
        name = choose(rng, names)
        value = getattr(table, name)
        is_list = isinstance(value, np.ndarray)
        setattr(table, name, _changed_list(rng, value) if is_list else _changed_number(rng, value))


def _changed_number(rng, value):
    if isinstance(value, bool):
        return not value
    if isinstance(value, float):
        return choose(rng, FLOATS)
    return choose(rng, [value - 1, value + 1, 0, choose(rng, EDGES), choose(rng, EDGES)])


def _changed_list(rng, values):
    values = [] if values is None else np.asarray(values).tolist()
    at = rng.integers(len(values) or 1)
    match rng.integers(8) if values else 0:
        case 0:
            values.insert(at, choose(rng, [0, 1, 1, 2]))
        case 1:
            del values[at]
        case 2:
            return choose(rng, [[], values[::-1]])
        case _:
            values[at] = _changed_number(rng, values[at])
    return values


def _changed_custom_options(rng, data):
    try:
        options = dict(flexbuffers.Loads(data))
        name = choose(rng, sorted(options))
        options[name] = choose(rng, [*EDGES, *FLOATS, None, "text", [1, 2]])
        return flexbuffers.Dumps(options)
    except Exception:  # It is a C structure, or was mutated before.
        return mutate_bytes(rng, data)


def _grow_buffer(model, tensor):
    """Repeat a constant's bytes, so that a changed shape or type gets past the check of its size."""
    if 0 <= tensor.buffer < len(model.buffers) and (data := model.buffers[tensor.buffer].data) is not None:
        model.buffers[tensor.buffer].data = np.tile(data, 8)
