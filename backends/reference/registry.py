"""The table of CpuRef's kernels, by operator."""

from collections.abc import Callable
from functools import partial

import numpy as np

from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.network import Layer

Result = np.ndarray | list[np.ndarray]
Kernel = Callable[..., Result]
"""Takes one array for each of the layer's inputs, and changes none of them."""
Factory = Callable[[Layer, BackendOptions], Kernel]
"""Does a layer's load-time work, or raises `UnsupportedError` with the reason."""

FACTORIES: dict[str, Factory] = {}


def kernel(*ops: str) -> Callable[[Factory], Factory]:
    """Register a factory for these operators."""

    def register(factory: Factory) -> Factory:
        FACTORIES.update(dict.fromkeys(ops, factory))
        return factory

    return register


def plain_kernel(*ops: str) -> Callable[[Kernel], Kernel]:
    """Register a function of `(layer, *arrays)` that takes every type and has no load-time work."""

    def register(function: Kernel) -> Kernel:
        kernel(*ops)(lambda layer, options: partial(function, layer))
        return function

    return register
