"""What lasts from one run to the next, and the layers that use it."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from armnn_cli.backends.protocol import Arrays
from armnn_cli.errors import ModelError
from armnn_cli.network import Layer

Values = dict[Any, Any]
"""Variables and tables by number, and a mark for each CALL_ONCE done. No value is changed in place."""


class State:
    """A model's variables, shared by the sessions of all its signatures."""

    def __init__(self, initial: Mapping[int, np.ndarray]) -> None:
        self._initial = initial
        self.values: Values = dict(initial)
        self.lock = threading.RLock()

    def reset(self) -> None:
        with self.lock:
            self.values = dict(self._initial)

    @contextmanager
    def preserved(self) -> Iterator[None]:
        with self.lock:
            before = self.values
            try:
                yield
            finally:
                self.values = before


def _read_variable(layer: Layer, inputs: Arrays, values: Values) -> list[np.ndarray]:
    value, wanted = values.get(_number(layer, inputs[0])), layer.output
    if not isinstance(value, np.ndarray):
        raise ModelError(f"{layer.describe()} reads a variable that has no value yet")
    if value.dtype != wanted.dtype or not (wanted.dynamic or value.shape == wanted.shape):
        holds = f"{value.dtype.name}{list(value.shape)}"
        raise ModelError(f"{layer.describe()} expects {wanted.describe()}, but the variable holds {holds}")
    return [value]


def _assign_variable(layer: Layer, inputs: Arrays, values: Values) -> list[np.ndarray]:
    values[_number(layer, inputs[0])] = inputs[1].copy()  # The caller may hold the array too, and change it.
    return []


def _import_table(layer: Layer, inputs: Arrays, values: Values) -> list[np.ndarray]:
    handle, keys, entries = inputs
    if keys.size != entries.size:
        raise ModelError(f"{layer.describe()} has {keys.size} keys for {entries.size} values")
    number = _number(layer, handle)
    if number not in values:  # As in LiteRT, the first import counts, and a key's first value.
        values[number] = dict(zip(keys.ravel()[::-1].tolist(), entries.ravel()[::-1], strict=True))
    return []


def _find_in_table(layer: Layer, inputs: Arrays, values: Values) -> list[np.ndarray]:
    handle, keys, default = inputs
    if not default.size:
        raise ModelError(f"{layer.describe()} has no value for the keys that it does not find")
    table = _table(layer, handle, values)
    found = [table.get(key, default.flat[0]) for key in keys.ravel().tolist()]
    return [np.array(found, layer.output.dtype).reshape(keys.shape)]


def _table_size(layer: Layer, inputs: Arrays, values: Values) -> list[np.ndarray]:
    return [np.array([len(_table(layer, inputs[0], values))], layer.output.dtype)]


def _table(layer: Layer, handle: np.ndarray, values: Values) -> dict[Any, Any]:
    table = values.get(_number(layer, handle), {})
    if not isinstance(table, dict):
        raise ModelError(f"{layer.describe()} was given a variable in place of a hash table")
    return table


def _number(layer: Layer, handle: np.ndarray) -> int:
    if handle.size != 1:
        raise ModelError(f"{layer.describe()} was given {handle.size} values in place of a resource handle")
    return handle.item()


STATE_KERNELS: dict[str, Callable[[Layer, Arrays, Values], list[np.ndarray]]] = {
    "READ_VARIABLE": _read_variable,
    "ASSIGN_VARIABLE": _assign_variable,
    "HASHTABLE_IMPORT": _import_table,
    "HASHTABLE_FIND": _find_in_table,
    "HASHTABLE_SIZE": _table_size,
}
