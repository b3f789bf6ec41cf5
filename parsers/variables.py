"""Variable tensors, spelled out as resource variables so that no backend has to keep state."""

from dataclasses import replace

import numpy as np

from armnn_cli.network import Graph, Layer, Tensor

_UPDATING_OPERATORS = {
    "BIDIRECTIONAL_SEQUENCE_LSTM",
    "BIDIRECTIONAL_SEQUENCE_RNN",
    "LSTM",
    "RNN",
    "SVDF",
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
    "UNIDIRECTIONAL_SEQUENCE_RNN",
}


def spell_out_variables(graph: Graph, variables: dict[Tensor, str]) -> None:
    """Read each variable before a layer uses it, and assign it after a layer changes it.

    `variables` gives each a name that is unique in the model. A recurrent layer gets the new values of
    its variable inputs as extra outputs.
    """
    layers = [_handle(variable, name) for variable, name in variables.items()]
    handles = {variable: layer.output for variable, layer in zip(variables, layers, strict=True)}

    def read(tensor: Tensor) -> Tensor:
        if tensor not in variables:
            return tensor
        value = replace(tensor, data=None)
        layers.append(Layer("READ_VARIABLE", [handles[tensor]], [value], name=tensor.name))
        return value

    def assign(variable: Tensor, value: Tensor) -> None:
        layers.append(Layer("ASSIGN_VARIABLE", [handles[variable], value], [], name=variable.name))

    for tensor in graph.inputs:
        if tensor in variables:
            assign(tensor, tensor)
    for layer in graph.layers:
        updated = [
            tensor for tensor in layer.inputs if tensor in variables and layer.op in _UPDATING_OPERATORS
        ]
        written = layer.outputs + updated
        layer.inputs = [read(tensor) for tensor in layer.inputs]
        layer.outputs = [replace(tensor, data=None) if tensor in variables else tensor for tensor in written]
        layers.append(layer)
        for tensor, value in zip(written, layer.outputs, strict=True):
            if tensor in variables:
                assign(tensor, value)
    graph.outputs = [read(tensor) for tensor in graph.outputs]
    graph.layers = layers


def _handle(variable: Tensor, name: str) -> Layer:
    options = {"container": "variable tensors", "shared_name": name, "initial": _initial_value(variable)}
    handle = Tensor(f"{variable.name}/handle", np.dtype(np.int32))
    return Layer("VAR_HANDLE", [], [handle], options, name=handle.name)


def _initial_value(variable: Tensor) -> np.ndarray:
    """LiteRT starts an int8 variable at its zero point, and any other at zero."""
    if variable.data is not None:
        return variable.data
    start = np.array(variable.zero_point if variable.dtype == np.int8 else 0).astype(variable.dtype)
    return np.full(variable.shape, start) if start else np.zeros(variable.shape, variable.dtype)
