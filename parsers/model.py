"""A .tflite file as a network."""

import numpy as np

from armnn_cli.errors import ArmnnError, ModelError
from armnn_cli.network import ABSENT, Graph, Layer, Network, Signature, Tensor
from armnn_cli.network.recurrent import PADDED_SEQUENCE
from armnn_cli.network.validation import validate
from armnn_cli.parsers import schema
from armnn_cli.parsers.options import builtin_options, custom_options
from armnn_cli.parsers.source import Source, open_file, open_model
from armnn_cli.parsers.stablehlo import translate_stablehlo
from armnn_cli.parsers.tables import Table
from armnn_cli.parsers.tensors import TensorReader, pick
from armnn_cli.parsers.variables import spell_out_variables

SCHEMA_VERSION = 3
OperatorCodes = list[tuple[str, bool]]


def parse(source: Source) -> Network:
    """Read and check a model, given as a path or as bytes. Constants are read-only views of the file."""
    file = open_file(source)
    with file.reading():
        network = _network(open_model(file))
    network.file = file
    return network


def _network(model: Table) -> Network:
    if (version := model.scalar("version")) != SCHEMA_VERSION:
        raise ModelError(f"the model has schema version {version}; only {SCHEMA_VERSION} can be read")
    subgraphs = model.tables("subgraphs", schema.layout("SubGraph"))
    if not subgraphs:
        raise ModelError("the model has no subgraph")
    codes = [_operator_code(code) for code in model.tables("operator_codes", schema.layout("OperatorCode"))]
    reader = TensorReader(model)
    network = Network([], description=model.string("description"))
    for index, subgraph in enumerate(subgraphs):
        try:
            _add_graph(network, subgraph, reader, codes)
        except ArmnnError as error:
            raise error.within(f"subgraph {index}") if index else error from None
    for table in model.tables("signature_defs", schema.layout("SignatureDef")):
        network.signatures[table.string("signature_key")] = _signature(table, subgraphs, network.graphs)
    network.weight_bytes = sum(reader.buffer_sizes.values())
    translate_stablehlo(network)
    validate(network)
    return network


def _add_graph(network: Network, subgraph: Table, reader: TensorReader, codes: OperatorCodes) -> None:
    tables = subgraph.tables("tensors", schema.layout("Tensor"))
    tensors = reader.read(tables)
    graph = _graph(subgraph, tensors, codes)
    for layer in graph.layers:
        layer.subgraph = len(network.graphs)
    network.operator_names.append([layer.op for layer in graph.layers])
    variables = {
        tensors[index]: f"{len(network.graphs)}:{index}"
        for index, table in enumerate(tables)
        if table.scalar("is_variable")
    }
    spell_out_variables(graph, variables)
    network.graphs.append(graph)


def _operator_code(code: Table) -> tuple[str, bool]:
    """An operator's name, and whether it is a builtin."""
    # Old files have only the first field, and codes above 127 fit only in the second.
    number = max(code.scalar("deprecated_builtin_code"), code.scalar("builtin_code"))
    builtins = schema.enumeration("BuiltinOperator")
    name = builtins.get(number, f"BUILTIN_{number}")
    if name != "CUSTOM":
        return name, True
    name = repr(code.string("custom_code")[:80])[1:-1]
    return (f"CUSTOM_{name}" if not name or name in (*builtins.values(), PADDED_SEQUENCE) else name), False


def _graph(subgraph: Table, tensors: list[Tensor], codes: OperatorCodes) -> Graph:
    layers = [
        _layer(operator, index, tensors, codes)
        for index, operator in enumerate(subgraph.tables("operators", schema.layout("Operator")))
    ]
    inputs = [pick(tensors, index, "input tensor") for index in subgraph.numbers("inputs")]
    outputs = [pick(tensors, index, "output tensor") for index in subgraph.numbers("outputs")]
    written = {tensor for layer in layers for tensor in layer.outputs}
    for tensor in tensors:
        if tensor.size == 0 and tensor not in written:
            tensor.data = np.empty(tensor.shape, tensor.dtype)
    for tensor in inputs:
        tensor.data = None
    return Graph(inputs, outputs, layers, subgraph.string("name"))


def _layer(operator: Table, index: int, tensors: list[Tensor], codes: OperatorCodes) -> Layer:
    layer = Layer("unknown", [], [], operators=(index,))
    try:
        layer.op, is_builtin = pick(codes, operator.scalar("opcode_index"), "operator code")
        layer.inputs = [ABSENT if i == -1 else pick(tensors, i, "tensor") for i in operator.numbers("inputs")]
        layer.outputs = [pick(tensors, i, "tensor") for i in operator.numbers("outputs")]
        layer.options = (builtin_options if is_builtin else custom_options)(layer.op, operator)
        if layer.op.endswith("LSTM"):
            layer.options["intermediates"] = [
                pick(tensors, i, "tensor") for i in operator.numbers("intermediates")
            ]
    except ArmnnError as error:
        raise error.within(layer.describe()) from None
    layer.name = layer.output.name if layer.outputs else layer.op
    if layer.op == "RESHAPE":
        _give_shape_as_input(layer)
    elif layer.op == "STABLEHLO_COMPOSITE":
        layer.composite = layer.options["name"] or "composite"
    elif layer.op == "TFLite_Detection_PostProcess":
        for tensor in layer.outputs:  # LiteRT makes them floats, whatever the file says.
            tensor.dtype, tensor.quantization = np.dtype(np.float32), None
    return layer


def _give_shape_as_input(reshape: Layer) -> None:
    """Old converters put the new shape in the options, with no second input or a useless one."""
    given = reshape.optional(1)
    if not reshape.inputs or (given and _may_hold_shape(given)):
        return
    sizes = reshape.options["new_shape"]
    # Those converters wrote a scalar's shape as [0].
    data = np.array(() if sizes == (0,) else sizes, np.int32)
    reshape.inputs[1:2] = [Tensor(f"{reshape.name}/shape", data.dtype, data.shape, data=data)]


def _may_hold_shape(tensor: Tensor) -> bool:
    """A computed operand may have no stored shape."""
    is_vector = len(tensor.shape) == 1 or (tensor.data is None and not tensor.shape)
    return is_vector and tensor.dtype.kind == "i"


def _signature(table: Table, subgraphs: list[Table], graphs: list[Graph]) -> Signature:
    index = table.scalar("subgraph_index")
    subgraph = pick(subgraphs, index, "a signature's subgraph")

    def named(side: str, tensors: list[Tensor]) -> dict[str, Tensor]:
        """Tools that cut a graph leave names for tensors that are no longer at its ends."""
        ends = dict(zip(subgraph.numbers(side), tensors, strict=True))
        entries = table.tables(side, schema.layout("TensorMap"))
        indices = {entry.string("name"): entry.scalar("tensor_index") for entry in entries}
        return {name: ends[number] for name, number in indices.items() if number in ends}

    return Signature(index, named("inputs", graphs[index].inputs), named("outputs", graphs[index].outputs))
