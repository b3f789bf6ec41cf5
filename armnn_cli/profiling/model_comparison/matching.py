"""Finds, for each tensor of a model, its twin in another form of the same network.

Structure comes before names. Converters number the tensors of a scope as they go, so in two files one name
can stand for different tensors.
"""

from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter

from armnn_cli.network import Graph, Layer, Tensor
from armnn_cli.profiling.grouping import grouped
from armnn_cli.profiling.model_comparison.weights import likeness

Twins = dict[Tensor, Tensor]

ACTIVATIONS = {"RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1"}
MAX_SKIPPED_LAYERS = 4
"""How many layers in a row the original may have that the model lacks."""
MAX_SIBLINGS = 64
"""Of more like layers than this on one tensor, only the next ones in order are weighed."""


def is_conversion(layer: Layer) -> bool:
    """Whether it only stores the same real values in another way."""
    if layer.op == "CAST":
        return all(tensor.dtype.kind in "fV" for tensor in (layer.inputs[0], layer.output))
    return layer.op in ("QUANTIZE", "DEQUANTIZE")


def computed_inputs(layer: Layer) -> list[Tensor]:
    return [tensor for tensor in layer.inputs if tensor.data is None]


def pair_ports(
    ports: Sequence[Tensor], others: Sequence[Tensor], known: Mapping[int, int] | None = None
) -> dict[int, int]:
    """Inputs or outputs, by position: those that are `known`, then by name, by size, and in order."""
    pairs = dict(known or {})
    for key in (attrgetter("name"), attrgetter("size"), type):
        taken, keys = set(pairs.values()), list(map(key, others))
        free = grouped((place for place in range(len(others)) if place not in taken), keys.__getitem__)
        for position, port in enumerate(ports):
            if position not in pairs and (alike := free.get(key(port))):
                pairs[position] = alike.pop(0)
    return dict(sorted(pairs.items()))


def match_tensors(graph: Graph, original: Graph, inputs: Twins) -> Twins:
    """The twins of the `inputs`, and of all that the graph computes from them."""
    matcher = _Matcher(graph, original, inputs)
    for layer in graph.layers:
        if layer.outputs and layer.output not in matcher.twins:
            matcher.match(layer)
    return matcher.twins


class _Flow:
    """A graph seen without its conversions."""

    def __init__(self, graph: Graph) -> None:
        self._sources: Twins = {}
        self._readers: dict[Tensor | None, list[Layer]] = {}
        for layer in graph.layers:
            if is_conversion(layer) and computed_inputs(layer):
                self._sources[layer.output] = self.source(layer.inputs[0])
            elif layer.outputs:
                for tensor in dict.fromkeys(map(self.source, computed_inputs(layer))) or [None]:
                    self._readers.setdefault(tensor, []).append(layer)

    def source(self, tensor: Tensor) -> Tensor:
        return self._sources.get(tensor, tensor)

    def readers(self, tensor: Tensor | None) -> list[Layer]:
        """The layers that read a tensor. For None, those that read only constants."""
        return self._readers.get(tensor and self.source(tensor), [])


class _Matcher:
    def __init__(self, graph: Graph, original: Graph, inputs: Twins) -> None:
        self.twins = dict(inputs)
        self._ours, self._theirs = _Flow(graph), _Flow(original)
        self._conversions = {
            (layer.op, layer.inputs[0]): layer.output for layer in original.layers if is_conversion(layer)
        }
        self._their_outputs = set(map(self._theirs.source, original.outputs))
        self._named = grouped(original.producers(), lambda tensor: tensor.name)
        self._order = {layer: position for position, layer in enumerate(original.layers)}
        self._taken: set[Layer] = set()
        self._last_twins: dict[Tensor, list[Tensor]] = {}
        """For a tensor without a twin, those of the nearest tensors before it."""

    def match(self, layer: Layer) -> None:
        sources = computed_inputs(layer)
        if is_conversion(layer) and sources and (twin := self.twins.get(sources[0])):
            self.twins[layer.output] = self._conversions.get((layer.op, twin), twin)
        elif other := self._best(layer, self._in_place(sources)):
            self._pair(layer, other)
        elif twin := self._of_same_name(layer.output):
            self.twins[layer.output] = twin
        elif other := self._nearby(layer):
            self._pair(layer, other)
        for tensor in layer.outputs:
            if tensor not in self.twins:
                self._last_twins[tensor] = self._twins_before(sources)

    def _twins_before(self, tensors: Iterable[Tensor]) -> list[Tensor]:
        found = (self._last_twins.get(t, []) if t not in self.twins else [self.twins[t]] for t in tensors)
        return list(dict.fromkeys(twin for each in found for twin in each))[:MAX_SKIPPED_LAYERS]

    def _in_place(self, sources: list[Tensor]) -> list[Layer]:
        """The original's layers that read the twins of just these tensors."""
        if not all(tensor in self.twins for tensor in sources):
            return []
        wanted = {self._theirs.source(self.twins[tensor]) for tensor in sources}
        readers = min(map(self._theirs.readers, wanted), key=len, default=self._theirs.readers(None))
        return [each for each in readers if set(map(self._theirs.source, computed_inputs(each))) == wanted]

    def _nearby(self, layer: Layer) -> Layer | None:
        """A like layer a few steps after the last tensors that have twins."""
        reached = self._twins_before(computed_inputs(layer))
        for _ in range(MAX_SKIPPED_LAYERS + 1):
            readers = dict.fromkeys(each for tensor in reached for each in self._theirs.readers(tensor))
            if found := self._best(layer, [each for each in readers if each not in self._taken]):
                return found
            reached = [tensor for each in readers for tensor in each.outputs]
        return None

    def _best(self, layer: Layer, others: list[Layer]) -> Layer | None:
        """Siblings, such as the projections of attention, are told apart by name or by their constants."""
        alike = [other for other in others if other.op == layer.op and _same_results(layer, other)]
        if len(alike) < 2:
            return next(iter(alike), None)
        free = [other for other in alike if other not in self._taken] or alike
        operands = [self._theirs.source(self.twins.get(t, t)) for t in computed_inputs(layer)]

        def fitness(other: Layer) -> tuple[float, ...]:
            in_order = operands == list(map(self._theirs.source, computed_inputs(other)))
            same_name = other.output.name == layer.output.name
            return in_order, likeness(layer, other), same_name, -self._order[other]

        return max(free[:MAX_SIBLINGS], key=fitness)

    def _pair(self, layer: Layer, other: Layer) -> None:
        """An activation may be a layer of its own in one model, and a part of this layer in the other."""
        self._taken.add(other)
        ours, theirs = (_sole_activation(self._ours, layer), _sole_activation(self._theirs, other))
        if theirs and not ours and other.output not in self._their_outputs and _clamps(layer):
            self._taken.add(theirs)
            self.twins[layer.output] = theirs.output
        elif ours and not theirs and _activation(other) == ours.op != _activation(layer):
            self.twins[ours.output] = other.output
        else:
            self.twins.update(zip(layer.outputs, other.outputs, strict=True))

    def _of_same_name(self, tensor: Tensor) -> Tensor | None:
        named = self._named.get(tensor.name, []) if tensor.name else []
        return named[0] if len(named) == 1 and _same_shape(tensor, named[0]) else None


def _same_shape(tensor: Tensor, other: Tensor) -> bool:
    return tensor.dynamic == other.dynamic and (tensor.dynamic or tensor.shape == other.shape)


def _same_results(layer: Layer, other: Layer) -> bool:
    return len(layer.outputs) == len(other.outputs) and all(map(_same_shape, layer.outputs, other.outputs))


def _activation(layer: Layer) -> str:
    return str(layer.options.get("fused_activation_function", "NONE"))


def _sole_activation(flow: _Flow, layer: Layer) -> Layer | None:
    readers = flow.readers(layer.output)
    is_sole = len(layer.outputs) == len(readers) == 1 and readers[0].op in ACTIVATIONS
    return readers[0] if is_sole else None


def _clamps(layer: Layer) -> bool:
    """Whether it may hold an activation: quantizers drop one whose bounds are those of the integers."""
    return _activation(layer) != "NONE" or layer.output.quantization is not None
