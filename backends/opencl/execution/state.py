"""A model's variables in a device's memory, where programs update them in place."""

import weakref
from abc import abstractmethod
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

import numpy as np

from armnn_cli.backends.opencl.codegen.image import Image, aligned_bytes, views
from armnn_cli.backends.protocol import Arrays, DeviceState
from armnn_cli.network import Graph
from armnn_cli.network.control import variables_of


class StateBlock(DeviceState):
    """The `state` region of an image. A target says how bytes get to it and back."""

    def __init__(self, image: Image) -> None:
        self._ports, self._offsets = image.variables, image.variable_offsets
        self.nbytes = image.sizes["state"]

    def read(self) -> list[np.ndarray]:
        memory = aligned_bytes(self.nbytes)
        self._download(memory)
        return views(memory, self._ports, self._offsets)

    def write(self, values: Arrays) -> None:
        for offset, value in zip(self._offsets, values, strict=True):
            if value.size:
                self._upload(offset, np.ascontiguousarray(value).reshape(-1).view(np.uint8))

    @abstractmethod
    def _download(self, memory: np.ndarray) -> None: ...

    @abstractmethod
    def _upload(self, offset: int, contents: np.ndarray) -> None: ...


Block = TypeVar("Block", bound=StateBlock)


class StateBlocks(Generic[Block]):
    """Graphs with the same variables, such as a language model's prefill and decode, get the same block."""

    def __init__(self, make: Callable[[Image], Block]) -> None:
        self._make = make
        self._blocks: weakref.WeakValueDictionary[Hashable, Block] = weakref.WeakValueDictionary()

    def of(self, graph: Graph, image: Image) -> Block | None:
        if not image.variables:
            return None
        layout = tuple((number, value.shape, value.dtype) for number, value in variables_of(graph).items())
        return self._blocks.get(layout) or self._blocks.setdefault(layout, self._make(image))
