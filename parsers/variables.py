"""Variable tensors, spelled out as resource variables so that no backend has to keep state."""

from collections.abc import Container
from dataclasses import replace

import numpy as np

from armnn_cli.errors import ModelError
from armnn_cli.network import Graph, Layer, Tensor, limits
from armnn_cli.network.operands import require

_STATE_INPUTS = {
    "BIDIRECTIONAL_SEQUENCE_LSTM": (35, 36, 37, 38),
    "BIDIRECTIONAL_SEQUENCE_RNN": (4, 8),
    "LSTM": (18, 19),
    "RNN": (4,),
    "SVDF": (4,),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (18, 19),
    "UNIDIRECTIONAL_SEQUENCE_RNN": (4,),
}
_BASIC_LSTM_STATE_INPUTS = (1, 4)


def spell_out_variables(graph: Graph, variables: dict[Tensor, str]) -> None:
    """Read each variable before a layer uses it, and assign it after a layer changes it.

    `variables` gives each a name that is unique in the model. A recurrent layer gets the new values of
    its variable inputs as extra outputs.
    """
    limits.check_total_size("the variables", sum(variable.nbytes for variable in variables))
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
        written = layer.outputs + _updated(layer, variables)
        layer.inputs = [read(tensor) for tensor in layer.inputs]
        layer.outputs = [replace(tensor, data=None) if tensor in variables else tensor for tensor in written]
        layers.append(layer)
        for tensor, value in zip(written, layer.outputs, strict=True):
            if tensor in variables:
                assign(tensor, value)
    graph.outputs = [read(tensor) for tensor in graph.outputs]
    graph.layers = layers


def _updated(layer: Layer, variables: Container[Tensor]) -> list[Tensor]:
    """The inputs that a layer changes in place."""
    if layer.op == "LSTM" and layer.options["kernel_type"] == "BASIC":
        # This old form also returns its state, so the caller may be the one who carries it.
        states = [layer.optional(position) for position in _BASIC_LSTM_STATE_INPUTS]
        are_variables = all(state in variables for state in states)
        return [state for state in states if state and are_variables]
    updated = []
    for position in _STATE_INPUTS.get(layer.op, ()):
        state = layer.optional(position)
        if state is None:
            raise ModelError(f"{layer.describe()}: input {position}, which holds its state, is missing")
        require(layer, state, state in variables, "holds the layer's state, and must be a variable")
        updated.append(state)
    return updated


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
