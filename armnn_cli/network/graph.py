"""Layers, the graphs that they form, and a model's set of graphs."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from armnn_cli.network import mapped_file
from armnn_cli.network.model_file import ModelFile
from armnn_cli.network.tensor import ABSENT, Tensor


@dataclass(eq=False)
class Layer:
    """One operation, compared by identity.

    `op` is TFLite's name for it (`CONV_2D`) or a custom operator's own. `options` has the fields of the
    schema's options table under the schema's names, with enumerations as strings (`"SAME"`, `"RELU6"`).
    """

    op: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    options: dict[str, Any] = field(default_factory=dict)
    name: str = ""
    operators: tuple[int, ...] = ()
    """Indices of the file's operators that this layer stands for."""
    subgraph: int = 0
    """Which of the file's subgraphs has those operators. Layers that the optimizer makes do not say."""
    composite: str = ""
    """The name of the composite operator that this layer is a part of, such as `odml.rms_norm`."""

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    def optional(self, position: int) -> Tensor | None:
        """The input at `position`, unless the model leaves it out."""
        given = position < len(self.inputs) and self.inputs[position] is not ABSENT
        return self.inputs[position] if given else None

    @property
    def given_inputs(self) -> list[Tensor]:
        return [tensor for tensor in self.inputs if tensor is not ABSENT]

    @property
    def dynamic(self) -> bool:
        """Whether the shape of one of its tensors is known only when it runs."""
        return any(tensor.dynamic for tensor in (*self.inputs, *self.outputs))

    def describe(self) -> str:
        """How messages name the layer, as in `CONV_2D (operator 3)`."""
        return f"{self.op} (operator {self.operators[0]})" if self.operators else self.op


@dataclass(eq=False)
class Graph:
    """Layers in an order in which they can run. Each tensor is written once."""

    inputs: list[Tensor]
    outputs: list[Tensor]
    layers: list[Layer]
    name: str = ""

    def producers(self) -> dict[Tensor, Layer]:
        return {tensor: layer for layer in self.layers for tensor in layer.outputs}

    def reading_constants(self) -> AbstractContextManager[None]:
        """Surrounds a use of the layers' constants once `Backend.compile` is over; see `mapped_file`."""
        return mapped_file.reading(tensor.data for layer in self.layers for tensor in layer.inputs)

    def consumers(self) -> dict[Tensor, list[Layer]]:
        readers: dict[Tensor, list[Layer]] = {}
        for layer in self.layers:
            for tensor in dict.fromkeys(layer.given_inputs):
                readers.setdefault(tensor, []).append(layer)
        return readers


@dataclass(frozen=True)
class Signature:
    """A named entry point: a graph, and the names that it gives to that graph's inputs and outputs."""

    graph: int
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]


@dataclass(frozen=True)
class FedBack:
    """The inputs and outputs that a graph has in the file, but that feedback has made state of."""

    inputs: frozenset[int] = frozenset()
    outputs: frozenset[int] = frozenset()
    input_names: frozenset[str] = frozenset()
    sources: tuple[tuple[int, int], ...] = ()
    """Each of the inputs, with its output."""


@dataclass(eq=False)
class Network:
    """A whole model. Control-flow layers name other graphs by their index in `graphs`."""

    graphs: list[Graph]
    signatures: dict[str, Signature] = field(default_factory=dict)
    description: str = ""
    operator_names: list[list[str]] = field(default_factory=list)
    """For each graph, the name of each of the file's operators: what `Layer.operators` points into."""
    file: ModelFile = field(default_factory=ModelFile)
    fed_back: dict[int, FedBack] = field(default_factory=dict)
    """By graph."""
    weight_bytes: int = 0
    """What the constants take in the file, in which several tensors may share one buffer."""
    widened: WeakValueDictionary[Tensor, np.ndarray] = field(default_factory=WeakValueDictionary, repr=False)
    """Float16 and quantized constants as float32, which all plans that need them share."""

    @cached_property
    def composites(self) -> dict[tuple[int, int], str]:
        """The name of each composite operator, by its graph's index and its own."""
        layers = ((index, layer) for index, graph in enumerate(self.graphs) for layer in graph.layers)
        return {(index, layer.operators[0]): layer.composite for index, layer in layers if layer.composite}
