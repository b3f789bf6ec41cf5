"""Cancels transposes by running the layers between them in the other layout.

Models from PyTorch transpose to NHWC and back around every convolution. A *region* is a connected set of
layers that work in any layout. Where that leaves less data to move, all of a region is switched at once,
which also catches the pairs that a residual connection keeps apart.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from armnn_cli.network import Layer, Shape, Tensor
from armnn_cli.optimizer.editor import Editor, index_constant
from armnn_cli.optimizer.passes.any_layout import data_positions, in_layout, works_in_any_layout
from armnn_cli.optimizer.passes.layout import Order, moves_data, order_of, permuted, reshape, tidy

Region = dict[Layer, None]


def move_transposes(graph: Editor) -> None:
    if not any(graph.layers({"TRANSPOSE"})):
        return
    for region in list(_regions(graph)):
        border = _Border(graph, region)
        best = min(border.candidates(), key=border.cost, default=None)
        if best is not None and border.cost(best) < border.cost(tuple(sorted(best))):
            for layer in graph.in_order(region):
                _switch(graph, layer, best)
            for tensor in border.outputs:
                for reader in list(graph.readers(tensor)):
                    tidy(graph, reader)


def _regions(graph: Editor) -> Iterator[Region]:
    unvisited = dict.fromkeys(filter(works_in_any_layout, graph.layers()))
    while unvisited:
        members = [unvisited.popitem()[0]]
        rank, followed = _rank(members[0]), set()
        for layer in members:
            for tensor in (*_data_inputs(layer), *layer.outputs):
                producer = graph.producer(tensor)
                # Layers are joined by what one of them makes, and not by sharing an input.
                if tensor in followed or len(tensor.shape) != rank or not works_in_any_layout(producer):
                    continue
                followed.add(tensor)
                for other in (producer, *graph.readers(tensor)):
                    if other and other in unvisited and _rank(other) == rank:
                        del unvisited[other]
                        members.append(other)
        yield dict.fromkeys(members)


class _Border:
    """The tensors that enter and leave a region, and the transposes that they need in each layout."""

    def __init__(self, graph: Editor, region: Region) -> None:
        self._rank = _rank(next(iter(region)))
        self._arrivals: list[tuple[Shape, Order]] = []
        """A shape as it is made outside, and the order that takes it to the region's present layout."""
        self._departures: list[tuple[Shape, Order]] = []
        """A shape in the region's present layout, and the order in which it is wanted outside."""
        self.outputs = [tensor for layer in region for tensor in layer.outputs]
        for tensor in dict.fromkeys(tensor for layer in region for tensor in _data_inputs(layer)):
            if tensor.data is None and graph.producer(tensor) not in region:
                self._arrivals.append(self._arrival(graph, region, tensor))
        for layer in region:
            for tensor in layer.outputs:
                self._departures += self._departures_of(graph, region, layer, tensor)

    def candidates(self) -> list[Order]:
        """The layouts that would cancel a transpose."""
        orders = [_inverse(order) for _, order in self._arrivals] + [order for _, order in self._departures]
        return [order for order in dict.fromkeys(orders) if order != tuple(range(self._rank))]

    def cost(self, layout: Order) -> int:
        """How many values the transposes move if the region is switched to this layout."""
        moves = [(shape, permuted(order, layout)) for shape, order in self._arrivals]
        back = _inverse(layout)
        moves += [(permuted(shape, layout), permuted(back, order)) for shape, order in self._departures]
        return sum(math.prod(shape) for shape, order in moves if moves_data(shape, order))

    def _arrival(self, graph: Editor, region: Region, tensor: Tensor) -> tuple[Shape, Order]:
        transpose = graph.producer(tensor, {"TRANSPOSE"})
        order = transpose and order_of(transpose)
        only_for_region = not graph.is_output(tensor) and all(map(region.__contains__, graph.readers(tensor)))
        if transpose and order and len(order) == self._rank and only_for_region:
            return transpose.inputs[0].shape, order
        return _with_rank(tensor.shape, self._rank), tuple(range(self._rank))

    def _departures_of(
        self, graph: Editor, region: Region, layer: Layer, tensor: Tensor
    ) -> list[tuple[Shape, Order]]:
        unchanged = tuple(range(self._rank))
        if len(tensor.shape) != self._rank:
            return [(in_layout(layer, unchanged).output.shape, unchanged)]
        orders = [order_of(reader) or unchanged for reader in graph.readers(tensor) if reader not in region]
        if graph.is_output(tensor):
            orders.append(unchanged)
        return [(tensor.shape, order) for order in dict.fromkeys(orders)]


def _switch(graph: Editor, layer: Layer, layout: Order) -> None:
    """Put the layer between transposes to the layout and back. Those inside a region then cancel."""
    switched = in_layout(layer, layout)
    before: list[Layer] = []
    for position in data_positions(layer):
        switched.inputs[position] = _brought_to(layout, layer.inputs[position], before)
    after: list[Layer] = []
    for made, wanted in zip(switched.outputs, layer.outputs, strict=True):
        if len(made.shape) == len(wanted.shape):
            after.append(_transpose(made, _inverse(layout), wanted))
        else:
            after.append(_transpose(made, _inverse(layout)))
            after.append(reshape(after[-1].output, wanted, wanted.name))
    graph.replace(layer, [*before, switched, *after], heir=switched)
    for added in before:
        tidy(graph, added)
    for added in after:
        if not graph.remove_if_unused(added):
            tidy(graph, added)


def _brought_to(layout: Order, tensor: Tensor, layers: list[Layer]) -> Tensor:
    shape = _with_rank(tensor.shape, len(layout))
    if tensor.data is not None and tensor.size == 1:
        return tensor
    if tensor.data is not None:
        data = np.ascontiguousarray(tensor.data.reshape(shape).transpose(layout))
        return replace(tensor, shape=data.shape, data=data, signature=None)
    if shape != tensor.shape:
        layers.append(reshape(tensor, replace(tensor, shape=shape, signature=None), tensor.name))
        tensor = layers[-1].output
    layers.append(_transpose(tensor, layout))
    return layers[-1].output


def _transpose(source: Tensor, order: Order, output: Tensor | None = None) -> Layer:
    output = output or replace(source, shape=permuted(source.shape, order), signature=None)
    return Layer("TRANSPOSE", [source, index_constant(order)], [output], name=f"{source.name}/transpose")


def _data_inputs(layer: Layer) -> list[Tensor]:
    return [layer.inputs[position] for position in data_positions(layer)]


def _rank(layer: Layer) -> int:
    return max(len(tensor.shape) for tensor in _data_inputs(layer))


def _with_rank(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def _inverse(order: Order) -> Order:
    return tuple(order.index(axis) for axis in range(len(order)))
