"""Fits real lengths into a graph for padded ones, and edits that graph to ignore the padding."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from armnn_cli.backends.protocol import Arrays, BackendOptions
from armnn_cli.errors import ArmnnError
from armnn_cli.network import Graph, Layer, Network, Shape, Tensor
from armnn_cli.network.control import RUNTIME_OPS, VARIABLE_OPS, ControlLayer, child_indices, walk_graphs
from armnn_cli.network.shapes import has_rule, infer_shapes
from armnn_cli.optimizer.folding import RANDOM_OPS, ConstantFolder
from armnn_cli.optimizer.padding import layouts
from armnn_cli.optimizer.padding.edits import Edit, Feed, Mask, edited
from armnn_cli.optimizer.padding.layouts import CannotPad, Layout, require
from armnn_cli.optimizer.padding.rules import RULES
from armnn_cli.optimizer.padding.twins import Need, Twins
from armnn_cli.optimizer.specialise import Trace, specialise

_SHORTEST = 16
_MOST_SETTINGS = 16
_KEEP_ZEROS = ("BROADCAST_TO", "RESHAPE")


def padded_length(length: int) -> int:
    """16, 32, 48, 64, 96, 128, 192 and so on: beyond the shortest, at most a third of the work is wasted."""
    power = max(1 << (length - 1).bit_length(), _SHORTEST)
    return power * 3 // 4 if power > 2 * _SHORTEST and length <= power * 3 // 4 else power


@dataclass(frozen=True)
class Fit:
    edits: tuple[Edit, ...]
    """Lengths for which these are equal can share a compiled graph."""
    extras: list[np.ndarray]
    idle_extras: list[np.ndarray]
    """With these, the edits change nothing."""
    outputs: list[Layout]

    def real_outputs(self, outputs: Arrays) -> list[np.ndarray]:
        return [layouts.real_part(*pair).copy() for pair in zip(outputs, self.outputs, strict=True)]


class Bucket:
    """One entry point of a network, for inputs of padded shapes. Raises `CannotPad`."""

    def __init__(
        self, network: Network, index: int, inputs: Sequence[Tensor], options: BackendOptions
    ) -> None:
        trace: Trace = {}
        try:
            self.graph = specialise(network, index, inputs, options, trace)
        except ArmnnError as error:
            raise CannotPad from error
        self.layers = {graph: _layers_to_follow(trace[graph]) for _, graph in walk_graphs(self.graph)}
        """For the graph and its loops. With those that were folded, which other lengths may change."""
        self.network, self.folder = network, ConstantFolder(network, options)
        numbers: dict[Hashable, int] = {}
        layers = chain.from_iterable(self.layers.values())
        self.kinds = {layer: numbers.setdefault(_kind(layer), len(numbers)) for layer in layers}
        """Equal for the same layer of repeated blocks, which then needs looking at only once."""

    def fit(self, shapes: Sequence[Shape]) -> Fit:
        try:
            return _Fitting(self, shapes).fit()
        except ArmnnError as error:  # The graph for the real shapes will report it.
            raise CannotPad from error

    def without_padding(self, fit: Fit) -> Fit:
        """For the padded shapes themselves, on the graph that was edited for some shorter ones."""
        outputs = [layouts.corner(each.shape, each.shape) for each in self.graph.outputs]
        return replace(fit, extras=fit.idle_extras, outputs=outputs)

    def edited(self, fit: Fit) -> Graph:
        return edited(self.graph, fit.edits, fit.extras)


def _layers_to_follow(trace: list[Layer]) -> list[Layer]:
    layers = [layer for layer in trace if layer.op != "STABLEHLO_COMPOSITE"]
    for layer in layers:
        is_plain = has_rule(layer.op) and layer.op not in RUNTIME_OPS | RANDOM_OPS
        require(is_plain or layer.op in {"CALL_ONCE", "VAR_HANDLE", "WHILE", *VARIABLE_OPS})
        # The slices around a loop's new row are left over, since an update has taken their place.
        require(not layer.dynamic or layer.op == "SLICE")
    return layers


def _is_setting(tensor: Tensor) -> bool:
    """Whether it may hold sizes, axes or positions."""
    return tensor.dtype.kind == "i" and tensor.size <= _MOST_SETTINGS


def _kind(layer: Layer) -> Hashable:
    def form(tensor: Tensor) -> Hashable:
        values: Hashable = tensor.data is not None
        if tensor.data is not None and tensor.dtype.kind == "i" and tensor.dtype.itemsize > 1:
            values = tensor.data.tobytes() if _is_setting(tensor) else tensor
        return tensor.shape, tensor.dtype, tensor.quantization is None, values

    return layer.op, repr(layer.options), *map(form, layer.inputs + layer.outputs)


class _Verdict(NamedTuple):
    outputs: list[Layout]
    needs: list[Need]
    fed: list[int]
    """The constant operands that differ from the padded layer's."""


class _Fitting:
    """Follows the layers once, for one set of real shapes."""

    def __init__(self, bucket: Bucket, shapes: Sequence[Shape]) -> None:
        self._bucket = bucket
        self._layouts: dict[Tensor, Layout] = {}
        """Of the computed tensors that are padded."""
        self._constants: dict[Tensor, np.ndarray] = {}
        """The real values of constants that depend on the shapes."""
        self._ends_in_zeros: set[Tensor] = set()
        """Padded with zeros along the last axis, as the result of a masked softmax is."""
        self._extras: dict[Hashable, tuple[int, Need]] = {}
        self._verdicts: dict[Hashable, _Verdict] = {}
        self._edits: list[Edit] = []
        for tensor, shape in zip(bucket.graph.inputs, shapes, strict=True):
            self._note(tensor, layouts.corner(shape, tensor.shape))

    def fit(self) -> Fit:
        outputs = self._follow(self._bucket.graph)
        needs = [need for _, need in self._extras.values()]
        return Fit(tuple(self._edits), [n.value for n in needs], [n.idle for n in needs], outputs)

    def _follow(self, graph: Graph) -> list[Layout]:
        layers = self._bucket.layers[graph]
        splices = any(layer.dynamic for layer in layers)
        require(not splices or graph is not self._bucket.graph)
        for layer in layers:
            known = [self._layouts.get(t) or (t if t in self._constants else None) for t in layer.inputs]
            # The splices were recognised by the padded graph's numbers.
            require(not splices or self._constants.keys().isdisjoint(filter(_is_setting, layer.inputs)))
            if layer.dynamic or not any(known):
                continue
            require(layer.op not in VARIABLE_OPS)  # It would keep the padding.
            if isinstance(layer, ControlLayer):
                self._follow_loop(layer)
            elif layer.output.data is not None:
                self._fold(layer)
            else:
                key = self._bucket.kinds[layer], *known
                if key not in self._verdicts:
                    self._verdicts[key] = self._judge(layer)
                self._apply(layer, self._verdicts[key])
        if graph is self._bucket.graph:
            require(self._constants.keys().isdisjoint(graph.outputs))
        return [self._layout(tensor) for tensor in graph.outputs]

    def _follow_loop(self, loop: ControlLayer) -> None:
        """It takes as many turns as the real loop, if each value keeps its layout from turn to turn."""
        condition, body = (loop.children[index] for index in child_indices(loop))
        carried = [self._layout(tensor) for tensor in loop.inputs]
        for tensors in (condition.inputs, body.inputs, loop.outputs):
            for tensor, layout in zip(tensors, carried, strict=True):
                self._note(tensor, layout)
        self._follow(condition)
        require(self._follow(body) == carried and self._constants.keys().isdisjoint(condition.outputs))
        declared = self._bucket.network.graphs[child_indices(loop)[1]]
        for operand, first in enumerate(loop.inputs):
            # A constant that the body passes on is built into the loop's graphs.
            if declared.inputs[operand] is not declared.outputs[operand]:
                require(body.outputs[operand] not in self._constants)
                if not self._is_in_corner(first):
                    self._feed(loop, operand)

    def _note(self, tensor: Tensor, layout: Layout) -> None:
        if any(map(layouts.is_padded, layout)):
            require(
                not tensor.dtype.hasobject and (not tensor.quantization or tensor.quantization.per_tensor)
            )
            self._layouts[tensor] = layout

    def _layout(self, tensor: Tensor) -> Layout:
        real = self._constants[tensor].shape if tensor in self._constants else tensor.shape
        return self._layouts.get(tensor) or layouts.corner(real, tensor.shape)

    def _real_twin(self, layer: Layer) -> Layer:
        def real(tensor: Tensor) -> Tensor:
            if tensor in self._constants:
                return replace(tensor, shape=self._constants[tensor].shape, data=self._constants[tensor])
            layout = self._layouts.get(tensor)
            return replace(tensor, shape=layouts.real_shape(layout)) if layout else tensor

        outputs = [replace(tensor, data=None) for tensor in layer.outputs]
        twin = replace(layer, inputs=list(map(real, layer.inputs)), outputs=outputs)
        shapes = infer_shapes(twin)
        if shapes is None:
            raise CannotPad
        for tensor, shape in zip(outputs, shapes, strict=True):
            tensor.shape = shape
        return twin

    def _fold(self, layer: Layer) -> None:
        twin = self._real_twin(layer)
        require(self._bucket.folder.compute(twin))
        for tensor, real in zip(layer.outputs, twin.outputs, strict=True):
            if not np.array_equal(np.asarray(tensor.data), np.asarray(real.data)):
                self._constants[tensor] = np.asarray(real.data)

    def _judge(self, layer: Layer) -> _Verdict:
        require(layer.op in RULES)
        used: set[int] = set()

        def layout_of(operand: int) -> Layout:
            used.add(operand)
            return self._layout(layer.inputs[operand])

        twins = Twins(self._real_twin(layer), layer, layout_of)
        require(all(tensor.size for tensor in twins.real.outputs))
        layout = RULES[layer.op](twins)
        outputs = [twins.as_output(layout, position) for position in range(len(layer.outputs))]
        fed = [operand for operand in sorted(used) if not self._is_in_corner(layer.inputs[operand])]
        return _Verdict(outputs, twins.needs, fed)

    def _is_in_corner(self, tensor: Tensor) -> bool:
        """Whether the padded tensor holds the real one, as positions and causal masks do."""
        if tensor not in self._constants:
            return True
        padded = layouts.real_part(np.asarray(tensor.data), self._layout(tensor))
        return np.array_equal(padded, self._constants[tensor])

    def _apply(self, layer: Layer, verdict: _Verdict) -> None:
        for operand in verdict.fed:
            self._feed(layer, operand)
        for need in verdict.needs:
            if not self._is_met(layer, need):
                self._edit(layer, need)
        for tensor, layout in zip(layer.outputs, verdict.outputs, strict=True):
            self._note(tensor, layout)
        source = layer.inputs[0]
        keeps_zeros = layer.op in _KEEP_ZEROS and source in self._ends_in_zeros
        if (layer.op == "SOFTMAX" and verdict.needs) or (
            keeps_zeros and verdict.outputs[0][-1:] == self._layouts[source][-1:]
        ):
            self._ends_in_zeros.add(layer.output)

    def _is_met(self, layer: Layer, need: Need) -> bool:
        if not isinstance(need.action, Mask) or need.action.fill != "zero" or need.value.ndim > 1:
            return False
        return layer.inputs[need.action.operand] in self._ends_in_zeros

    def _feed(self, layer: Layer, operand: int) -> None:
        tensor = layer.inputs[operand]
        value = layouts.with_padding(self._constants[tensor], tensor.shape)
        self._edit(layer, Need(Feed(operand), value, np.asarray(tensor.data), tensor))

    def _edit(self, layer: Layer, need: Need) -> None:
        number, _ = self._extras.setdefault(need.key, (len(self._extras), need))
        self._edits.append(Edit(layer, need.action, number))
