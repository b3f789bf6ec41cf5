"""The layers that use variables and hash tables.

A streaming model has many variables and little else to do, so a row of reads or of assignments is one step.
"""

from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np

from armnn_cli.backends.protocol import Arrays
from armnn_cli.errors import ModelError
from armnn_cli.network import Layer, Tensor
from armnn_cli.runtime.step import Context, HostStep


def read_variables(layers: Sequence[Layer]) -> HostStep:
    """The step takes each layer's handle."""
    expected = [(layer.output.shape, layer.output.dtype) for layer in layers]

    def run(handles: Arrays, context: Context) -> Arrays:
        values: list[Any] = [context.state.get(handle.item()) for handle in handles]
        if [type(value) is np.ndarray and (value.shape, value.dtype) for value in values] != expected:
            return list(map(checked_value, layers, values))
        return values

    return run


def assign_variables(layers: Sequence[Layer], private: Container[Tensor]) -> HostStep:
    """The step takes each layer's handle and value. Only `private` values are safe from the caller."""
    places = [(2 * n, 2 * n + 1, layer.inputs[1] in private) for n, layer in enumerate(layers)]

    def run(inputs: Arrays, context: Context) -> Arrays:
        for handle, value, is_private in places:
            context.state[inputs[handle].item()] = inputs[value] if is_private else inputs[value].copy()
        return ()

    return run


def checked_value(layer: Layer, value: object) -> np.ndarray:
    wanted = layer.output
    if not isinstance(value, np.ndarray):
        raise ModelError(f"{layer.describe()} reads a variable that has no value yet")
    if value.dtype != wanted.dtype or not (wanted.dynamic or value.shape == wanted.shape):
        holds = f"{value.dtype.name}{list(value.shape)}"
        raise ModelError(f"{layer.describe()} expects {wanted.describe()}, but the variable holds {holds}")
    return value


def _import_table(layer: Layer, inputs: Arrays, context: Context) -> Arrays:
    handle, keys, entries = inputs
    if keys.size != entries.size:
        raise ModelError(f"{layer.describe()} has {keys.size} keys for {entries.size} values")
    if handle.item() not in context.state:  # As in LiteRT, the first import counts, and a key's first value.
        pairs = zip(keys.ravel()[::-1].tolist(), entries.ravel()[::-1], strict=True)
        context.state[handle.item()] = dict(pairs)
    return ()


def _find_in_table(layer: Layer, inputs: Arrays, context: Context) -> Arrays:
    handle, keys, default = inputs
    if default.size != 1:
        raise ModelError(f"{layer.describe()} has {default.size} default values, not one")
    table = _table(layer, handle, context)
    if table and type(next(iter(table.values()))) is not type(default.flat[0]):
        raise ModelError(f"{layer.describe()} expects {layer.output.describe()}, but finds another type")
    found = [table.get(key, default.flat[0]) for key in keys.ravel().tolist()]
    return [np.array(found, layer.output.dtype).reshape(keys.shape)]


def _table_size(layer: Layer, inputs: Arrays, context: Context) -> Arrays:
    return [np.array([len(_table(layer, inputs[0], context))], layer.output.dtype)]


def _table(layer: Layer, handle: np.ndarray, context: Context) -> dict[Any, Any]:
    table = context.state.get(handle.item(), {})
    if not isinstance(table, dict):
        raise ModelError(f"{layer.describe()} was given a variable in place of a hash table")
    return table


TABLE_STEPS: dict[str, Callable[[Layer, Arrays, Context], Arrays]] = {
    "HASHTABLE_FIND": _find_in_table,
    "HASHTABLE_IMPORT": _import_table,
    "HASHTABLE_SIZE": _table_size,
}
