"""Gives fixed shapes to `x[:, t]` and `x[:, t : t + 4]`, where `t` is known only in the run.

Converters write them as a STRIDED_SLICE, whose shape in general depends on its bounds. Here each such axis
gets a GATHER, and a slice with constant bounds does the rest.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from armnn_cli.network import Layer, Shape, Tensor
from armnn_cli.optimizer.editor import has_one_scale, index_constant
from armnn_cli.optimizer.indices import Index, indices

_UNUSUAL = ("ellipsis_mask", "new_axis_mask", "offset")


def as_lookups(
    layer: Layer, producers: Mapping[Tensor, Layer], counters: Mapping[Tensor, range] | None
) -> list[Layer] | None:
    """Layers that make the same output as this STRIDED_SLICE, if its bounds vary and its shape does not.

    `counters` is None in a graph that will serve other lengths, for which the bounds may have other values.
    """
    if (
        len(layer.inputs) != 4
        or any(map(layer.options.get, _UNUSUAL))
        or any(t.dynamic for t in layer.inputs)
    ):
        return None
    source, begin, end, strides = layer.inputs
    count = strides.size
    if strides.data is None or (begin.data is not None and end.data is not None) or not has_one_scale(source):
        return None
    if not 0 < count <= len(source.shape) or any(
        (t.shape, t.dtype) != ((count,), np.int32) for t in layer.inputs[1:]
    ):
        return None
    unknown: list[Index] = [(begin, 0)] * count
    starts, stops = indices(begin, producers) or unknown, indices(end, producers) or unknown
    steps = _Steps(layer)
    bounds = []
    for axis, (start, stop, stride) in enumerate(zip(starts, stops, strides.data.tolist(), strict=True)):
        from_start, to_end, is_dropped = (
            layer.options[f"{name}_mask"] >> axis & 1 for name in ("begin", "end", "shrink_axis")
        )
        if (from_start or start[0] is None) and (to_end or is_dropped or stop[0] is None):
            if counters is None and not (from_start and to_end):
                return None
            bounds.append((start[1], stop[1]))
            continue
        if stride != 1:
            return None
        if is_dropped:
            source = steps.gather(source, axis, steps.from_the_front(source, axis))
        elif (
            not from_start
            and not to_end
            and (width := _width(start, stop, counters or {}, source.shape[axis]))
        ):
            source = steps.gather(source, axis, steps.sum(steps.start(axis), index_constant(range(width))))
        else:
            return None
        bounds.append((0, source.shape[axis]))
    fixed = map(index_constant, zip(*bounds, strict=True))
    return [*steps.layers, replace(layer, inputs=[source, *fixed, strides])]


def _width(start: Index, stop: Index, counters: Mapping[Tensor, range], size: int) -> int | None:
    """A window that could stick out has no one width, since it would be cut short."""
    (base, first), (other, last) = start, stop
    values = counters.get(base) if base and base is other else None
    is_inside = values and 0 <= values[0] + first < values[0] + last and values[-1] + last <= size
    return last - first if is_inside else None


class _Steps:
    """The layers that go before a slice."""

    def __init__(self, layer: Layer) -> None:
        self._layer = layer
        self.layers: list[Layer] = []

    def start(self, axis: int) -> Tensor:
        return self._entry(self._layer.inputs[1], axis)

    def from_the_front(self, source: Tensor, axis: int) -> Tensor:
        """A negative position counts from the end, which is left to be folded so that padding can see it."""
        start, shape = self.start(axis), self._add("SHAPE", [source], (len(source.shape),), out_type="INT32")
        is_negative = self._add("LESS", [start, index_constant([0])], (1,), np.dtype(bool))
        return self._add("SELECT_V2", [is_negative, self.sum(start, self._entry(shape, axis)), start], (1,))

    def sum(self, single: Tensor, vector: Tensor) -> Tensor:
        return self._add("ADD", [single, vector], vector.shape, fused_activation_function="NONE")

    def gather(self, source: Tensor, axis: int, positions: Tensor) -> Tensor:
        shape = (*source.shape[:axis], positions.size, *source.shape[axis + 1 :])
        result = self._add("GATHER", [source, positions], shape, source.dtype, axis=axis, batch_dims=0)
        result.quantization = source.quantization
        return result

    def _entry(self, vector: Tensor, position: int) -> Tensor:
        return self._add("GATHER", [vector, index_constant([position])], (1,), axis=0, batch_dims=0)

    def _add(
        self, op: str, inputs: list[Tensor], shape: Shape, dtype: np.dtype | None = None, **options: object
    ) -> Tensor:
        result = Tensor(self._layer.inputs[1].name, dtype or np.dtype(np.int32), shape)
        self.layers.append(replace(self._layer, op=op, inputs=inputs, outputs=[result], options=options))
        return result
