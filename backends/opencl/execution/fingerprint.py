"""Cache keys: digests of a graph, and of the code that compiles it."""

import dataclasses
import functools
import hashlib
import os
from pathlib import Path

import numpy as np

from armnn_cli import backends, network
from armnn_cli.network import Graph, Tensor
from armnn_cli.network.control import walk_graphs
from armnn_cli.network.lazy_arrays import LazyArray
from armnn_cli.network.mapped_file import file_behind
from armnn_cli.network.tensor import without_repeats

_PLAIN_TYPES = frozenset({type(None), bool, int, float, str})


def graph_digest(graph: Graph) -> str:
    """Equal for graphs that compute the same thing with the same weights and names."""
    describe = _Describer()
    graphs = [
        (
            describe.tensors(each.inputs),
            [
                (
                    layer.op,
                    layer.operators[:1],
                    describe.value(layer.options),
                    *map(describe.tensors, (layer.inputs, layer.outputs)),
                )
                for layer in each.layers
            ],
            describe.tensors(each.outputs),
        )
        for _, each in walk_graphs(graph)
    ]
    return hashlib.sha256(repr([graphs, describe.seen]).encode()).hexdigest()


class _Describer:
    """Turns the parts of a graph into lists, strings and numbers, whose `repr` says all about them."""

    def __init__(self) -> None:
        self.seen: list[object] = []
        """Each tensor, once."""
        self._numbers: dict[Tensor, int] = {}
        self._file_addresses: dict[str, int] = {}

    def tensors(self, tensors: list[Tensor]) -> list[int]:
        numbers = self._numbers
        for tensor in tensors:
            if tensor not in numbers:
                numbers[tensor] = len(numbers)
                contents = self.value(tensor.quantization), self.value(tensor.data)
                form = tensor.dtype.str, tensor.shape, tensor.dynamic, tensor.packed_bits, tensor.sparse
                self.seen.append((tensor.name, form, contents))
        return [numbers[tensor] for tensor in tensors]

    def value(self, value: object) -> object:
        if type(value) in _PLAIN_TYPES:
            return value
        if isinstance(value, dict):
            return {key: self.value(item) for key, item in value.items()}
        if isinstance(value, np.ndarray):
            return value.dtype.str, value.shape, self._contents(value)
        if isinstance(value, list | tuple):
            return list(map(self.value, value))
        if isinstance(value, Tensor):
            return "tensor", self.tensors([value])
        if isinstance(value, LazyArray):
            return self.value({name: part for name, part in vars(value).items() if not name.startswith("_")})
        return self.value(vars(value)) if dataclasses.is_dataclass(value) else repr(value)

    def _contents(self, array: np.ndarray) -> object:
        if array.dtype.hasobject:  # Strings, such as a hash table's keys.
            return array.tolist()
        file = file_behind(array)
        if file is None:
            return hashlib.sha256(
                np.ascontiguousarray(without_repeats(array)).reshape(-1).view(np.uint8).data
            ).hexdigest()
        # A large model's weights are known by their place in its file, and need not be read.
        if file.identity not in self._file_addresses:
            self._file_addresses[file.identity] = np.frombuffer(file, np.uint8).ctypes.data
        return file.identity, array.ctypes.data - self._file_addresses[file.identity], array.strides


@functools.cache
def code_digest() -> str:
    """Changes with any upgrade or edit of the code that has a say in what is generated."""
    stamps = []
    for package in (backends, network):
        for folder, subfolders, names in os.walk(Path(str(package.__file__)).parent):
            subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
            files = [os.stat(os.path.join(folder, name)) for name in sorted(names)]
            stamps += [(status.st_size, status.st_mtime_ns) for status in files]
    return hashlib.sha256(repr([np.__version__, stamps]).encode()).hexdigest()
