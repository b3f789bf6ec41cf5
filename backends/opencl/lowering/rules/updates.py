"""DYNAMIC_UPDATE_SLICE, by which caches and the results of loops are filled."""

import operator

from armnn_cli.backends.opencl.ir.expr import Expr
from armnn_cli.backends.opencl.ir.indexing import coordinates, flatten
from armnn_cli.backends.opencl.lowering.builder import Builder, Position
from armnn_cli.backends.opencl.lowering.data_indices import checked, position_at
from armnn_cli.backends.opencl.lowering.numerics.numbers import INTEGERS, require_one_dtype
from armnn_cli.backends.opencl.lowering.registry import rule
from armnn_cli.backends.opencl.lowering.rules.padding import read_or
from armnn_cli.backends.reference.number_types import require_type
from armnn_cli.network import Layer


@rule("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(layer: Layer, build: Builder) -> None:
    """An update that would stick out is moved inside, as the operator is defined, unless it `must_fit`."""
    target, update, start = layer.inputs
    require_type([start], INTEGERS)
    require_one_dtype(target, update)
    choices = [whole - part + 1 for whole, part in zip(target.shape, update.shape, strict=True)]
    if layer.options.get("must_fit"):
        checked(build, start, choices)
    corner = [position_at(build, start, axis, count) for axis, count in enumerate(choices)]

    def value(at: Position) -> Expr:
        return read_or(build, update, list(map(operator.sub, at, corner)), build.read(target, at))

    build.compute(layer.output, value)
    if 0 < update.size < target.size:
        at = coordinates(update.shape)
        index = flatten(list(map(operator.add, at, corner)), target.shape)
        build.offer_in_place(target, at, build.store(layer.output, index, build.read(update, at)))
