"""Fits real lengths into a graph for padded ones, and edits that graph to ignore the padding."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from armnn_cli.backends.protocol import Arrays, BackendOptions
from armnn_cli.errors import ArmnnError
from armnn_cli.network import Graph, Layer, Network, Shape, Tensor
from armnn_cli.network.control import RUNTIME_OPS
from armnn_cli.network.shapes import has_rule, infer_shapes
from armnn_cli.optimizer.folding import RANDOM_OPS, ConstantFolder
from armnn_cli.optimizer.padding import layouts
from armnn_cli.optimizer.padding.layouts import CannotPad, Layout, require
from armnn_cli.optimizer.padding.rules import RULES, Fill, Mask, Twins
from armnn_cli.optimizer.specialise import specialise

_SHORTEST = 16
_MOST_SETTINGS = 16
_KEEP_ZEROS = ("BROADCAST_TO", "RESHAPE")


def padded_length(length: int) -> int:
    """16, 32, 48, 64, 96, 128, 192 and so on: beyond the shortest, at most a third of the work is wasted."""
    power = max(1 << (length - 1).bit_length(), _SHORTEST)
    return power * 3 // 4 if power > 2 * _SHORTEST and length <= power * 3 // 4 else power


class Edit(NamedTuple):
    """A change to one layer, which uses one of the graph's extra inputs.

    With a mask, that input is true at real positions. With an operand, it stands in for that constant. With
    neither, it multiplies the result.
    """

    layer: int
    extra: int
    mask: Mask | None = None
    operand: int | None = None


@dataclass(frozen=True)
class Fit:
    edits: tuple[Edit, ...]
    """Lengths for which these are equal can share a compiled graph."""
    extras: list[np.ndarray]
    outputs: list[Layout]

    def real_outputs(self, outputs: Arrays) -> list[np.ndarray]:
        return [layouts.real_part(*pair).copy() for pair in zip(outputs, self.outputs, strict=True)]


class Bucket:
    """One entry point of a network, for inputs of padded shapes. Raises `CannotPad`."""

    def __init__(
        self, network: Network, index: int, inputs: Sequence[Tensor], options: BackendOptions
    ) -> None:
        trace: list[Layer] = []
        try:
            self.graph = specialise(network, index, inputs, options, trace)
        except ArmnnError as error:
            raise CannotPad from error
        self.layers = [layer for layer in trace if layer.op != "STABLEHLO_COMPOSITE"]
        """Those that were folded too: they may give other constants for other lengths."""
        for layer in self.layers:
            require(has_rule(layer.op) and layer.op not in RUNTIME_OPS | RANDOM_OPS and not layer.dynamic)
        self.folder = ConstantFolder(network, options)
        numbers: dict[Hashable, int] = {}
        self.kinds = [numbers.setdefault(_kind(layer), len(numbers)) for layer in self.layers]
        """Equal for the same layer of repeated blocks, which then needs looking at only once."""

    def fit(self, shapes: Sequence[Shape]) -> Fit:
        try:
            return _Fitting(self, shapes).fit()
        except ArmnnError as error:  # The graph for the real shapes will report it.
            raise CannotPad from error

    def without_padding(self, fit: Fit) -> Fit:
        """For the padded shapes themselves, on the graph that was edited for some shorter ones."""
        extras = list(fit.extras)
        for layer, extra, _, operand in fit.edits:
            own = None if operand is None else self.layers[layer].inputs[operand].data
            extras[extra] = np.ones_like(extras[extra]) if own is None else own
        return Fit(fit.edits, extras, [layouts.corner(each.shape, each.shape) for each in self.graph.outputs])

    def edited(self, fit: Fit) -> Graph:
        """A new graph, whose inputs are followed by the extra ones."""
        extras = [Tensor("padding", array.dtype, array.shape) for array in fit.extras]
        kept, edits = set(self.graph.layers), list(fit.edits)
        layers: list[Layer] = []
        for position, original in enumerate(self.layers):
            layer, after = replace(original, inputs=list(original.inputs), outputs=list(original.outputs)), []
            while edits and edits[0].layer == position:
                _, extra, mask, operand = edits.pop(0)
                if mask:
                    source = layer.inputs[mask.operand]
                    masked = layer.inputs[mask.operand] = replace(source, data=None)
                    operands = [extras[extra], source, _filler(source, mask.fill)]
                    layers.append(Layer("SELECT_V2", operands, [masked], {}, layer.name, layer.operators))
                elif operand is not None:
                    extras[extra].quantization = layer.inputs[operand].quantization
                    layer.inputs[operand] = extras[extra]
                else:
                    result, layer.outputs = layer.output, [replace(layer.output)]
                    operands, options = [layer.output, extras[extra]], {"fused_activation_function": "NONE"}
                    after.append(Layer("MUL", operands, [result], options, layer.name, layer.operators))
            if original in kept:
                layers += [layer, *after]
        return Graph([*self.graph.inputs, *extras], list(self.graph.outputs), layers, self.graph.name)


def _kind(layer: Layer) -> Hashable:
    def form(tensor: Tensor) -> Hashable:
        values: Hashable = tensor.data is not None
        if tensor.data is not None and tensor.dtype in (np.int32, np.int64):  # Sizes, axes or positions.
            values = tensor.data.tobytes() if tensor.size <= _MOST_SETTINGS else tensor
        return tensor.shape, tensor.dtype, tensor.quantization is None, values

    return layer.op, repr(layer.options), *map(form, layer.inputs + layer.outputs)


def _filler(like: Tensor, fill: Fill) -> Tensor:
    lowest, highest = (0, 1) if like.dtype.kind == "b" else (-np.inf, np.inf)
    if like.dtype.kind in "iu":
        lowest, highest = np.iinfo(like.dtype).min, np.iinfo(like.dtype).max
    value = {"zero": like.zero_point, "one": 1, "lowest": lowest, "highest": highest}[fill]
    return Tensor("padding", like.dtype, (), like.quantization, np.array(value, like.dtype))


class _Verdict(NamedTuple):
    outputs: list[Layout]
    masks: list[tuple[Mask, layouts.Axis]]
    fed: list[int]
    """The constant operands that differ from the padded layer's."""
    factor: float | None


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
        self._extras: dict[Hashable, tuple[int, np.ndarray]] = {}
        self._edits: list[Edit] = []
        for tensor, shape in zip(bucket.graph.inputs, shapes, strict=True):
            self._note(tensor, layouts.corner(shape, tensor.shape))

    def fit(self) -> Fit:
        verdicts: dict[Hashable, _Verdict] = {}
        for position, layer in enumerate(self._bucket.layers):
            known = [self._layouts.get(t) or (t if t in self._constants else None) for t in layer.inputs]
            if not any(known):
                continue
            if layer.output.data is not None:
                self._fold(layer)
                continue
            key = self._bucket.kinds[position], *known
            if key not in verdicts:
                verdicts[key] = self._judge(layer)
            self._apply(position, layer, verdicts[key])
        outputs = self._bucket.graph.outputs
        require(self._constants.keys().isdisjoint(outputs))
        extras = [array for _, array in self._extras.values()]
        return Fit(tuple(self._edits), extras, [self._layout(tensor) for tensor in outputs])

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
        masks = [(mask, layout_of(mask.operand)[mask.axis]) for mask in twins.masks]
        return _Verdict(outputs, masks, fed, twins.factor)

    def _is_in_corner(self, tensor: Tensor) -> bool:
        """Whether the padded tensor holds the real one, as positions and causal masks do."""
        if tensor not in self._constants:
            return True
        padded = layouts.real_part(np.asarray(tensor.data), self._layout(tensor))
        return np.array_equal(padded, self._constants[tensor])

    def _apply(self, position: int, layer: Layer, verdict: _Verdict) -> None:
        for operand in verdict.fed:
            tensor = layer.inputs[operand]
            extra = self._extra(tensor, layouts.with_padding(self._constants[tensor], tensor.shape))
            self._edits.append(Edit(position, extra, operand=operand))
        for mask, axis in verdict.masks:
            source = layer.inputs[mask.operand]
            inner = len(source.shape) - 1 - mask.axis
            if inner or mask.fill != "zero" or source not in self._ends_in_zeros:
                extra = self._extra((axis, inner), layouts.mask_of(axis).reshape(-1, *[1] * inner))
                self._edits.append(Edit(position, extra, mask))
        if verdict.factor is not None:
            extra = self._extra(layer, np.array(verdict.factor, np.float32))
            self._edits.append(Edit(position, extra))
        for tensor, layout in zip(layer.outputs, verdict.outputs, strict=True):
            self._note(tensor, layout)
        source = layer.inputs[0]
        keeps_zeros = layer.op in _KEEP_ZEROS and source in self._ends_in_zeros
        if (layer.op == "SOFTMAX" and verdict.masks) or (
            keeps_zeros and verdict.outputs[0][-1:] == self._layouts[source][-1:]
        ):
            self._ends_in_zeros.add(layer.output)

    def _extra(self, key: Hashable, array: np.ndarray) -> int:
        return self._extras.setdefault(key, (len(self._extras), array))[0]
