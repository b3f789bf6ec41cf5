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


def graph_digest(graph: Graph) -> str:
    """Equal for graphs that compute the same thing with the same weights and names."""
    digest = hashlib.sha256()
    numbers: dict[Tensor, int] = {}

    def feed(value: object) -> None:
        if isinstance(value, Tensor):
            if value not in numbers:
                numbers[value] = len(numbers)
                feed(
                    [
                        value.name,
                        value.dtype.name,
                        repr(value.shape),
                        value.packed_bits,
                        value.quantization,
                        value.data,
                    ]
                )
            digest.update(b"tensor %d" % numbers[value])
        elif isinstance(value, LazyArray):
            feed({name: part for name, part in vars(value).items() if not name.startswith("_")})
        elif isinstance(value, np.ndarray):
            digest.update(f"array {value.dtype.str} {value.shape}".encode())
            if file := file_behind(value):
                # A large model's weights are known by their place in its file, and need not be read.
                start = value.ctypes.data - np.frombuffer(file, np.uint8).ctypes.data
                digest.update(f"{file.identity} {start} {value.strides}".encode())
            else:
                digest.update(np.ascontiguousarray(without_repeats(value)).reshape(-1).view(np.uint8).data)
        elif isinstance(value, list | tuple):
            digest.update(b"list %d" % len(value))
            for item in value:
                feed(item)
        elif isinstance(value, dict):
            feed(list(value.items()))
        elif dataclasses.is_dataclass(value):
            feed(vars(value))
        else:
            digest.update(f"{value!r};".encode())

    for _, each in walk_graphs(graph):
        layers = [(layer.describe(), layer.options, layer.inputs, layer.outputs) for layer in each.layers]
        feed([each.inputs, layers, each.outputs])
    return digest.hexdigest()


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
