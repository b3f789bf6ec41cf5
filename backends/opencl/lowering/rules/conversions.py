"""Operators that give values another type."""

import operator
from functools import partial, reduce

from armnn_cli.backends.opencl.ir.constants import constant_element
from armnn_cli.backends.opencl.ir.expr import Expr, apply, bitcast, cast, clamp, const, select
from armnn_cli.backends.opencl.ir.indexing import flatten
from armnn_cli.backends.opencl.lowering.builder import Builder, Position, looked_up
from armnn_cli.backends.opencl.lowering.numerics.numbers import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    product,
    unchanged,
)
from armnn_cli.backends.opencl.lowering.numerics.requantizing import nearest_from_halves, requantized
from armnn_cli.backends.opencl.lowering.registry import rule
from armnn_cli.backends.opencl.lowering.rules.spectra import complex_part
from armnn_cli.backends.opencl.lowering.storage import value_type
from armnn_cli.backends.reference.number_types import BOOL, QUANTIZED, require_type
from armnn_cli.backends.reference.unary import fake_grid
from armnn_cli.errors import UnsupportedError
from armnn_cli.network import Layer, Tensor
from armnn_cli.network.quantization import conversion, type_bounds


@rule("QUANTIZE")
def to_quantized(layer: Layer, build: Builder) -> None:
    source, output = layer.inputs[0], layer.output
    if source.dtype.kind in "iu":
        for tensor in (source, output):
            require_type([tensor], (*QUANTIZED, "int32"))
        requantization = conversion(layer)
        build.elementwise(
            output, lambda x: requantized(x - source.zero_point, requantization, build.abilities), source
        )
        return
    require_type([source], FLOATS)
    require_type([output], QUANTIZED)
    lowest, highest = type_bounds(output)
    half_step = output.scale / 2
    build.elementwise(
        output, lambda x: nearest_from_halves(x / half_step, lowest, highest, output.zero_point), source
    )


@rule("DEQUANTIZE")
def to_float(layer: Layer, build: Builder) -> None:
    source = layer.inputs[0]
    require_type([layer.output], FLOATS)
    if source.dtype.kind in "iu" and source.quantization is not None:
        build.compute(layer.output, lambda at: dequantized(source, build.read(source, at), at))
        return
    require_type([source], FLOATS)
    build.elementwise(layer.output, unchanged, source)


def dequantized(tensor: Tensor, stored: Expr, position: Position) -> Expr:
    """The real number that a tensor's value at a position stands for."""
    quantization = tensor.quantization
    if quantization is None or quantization.per_tensor:
        return product(cast(stored - tensor.zero_point, "float"), tensor.scale)
    if quantization.block_size:
        index = flatten(position, tensor.shape) // quantization.block_size
    else:
        index = position[quantization.axis]
    if not quantization.is_symmetric:
        stored = stored - cast(looked_up(quantization.zero_points, index), stored.type)
    return product(cast(stored, "float"), constant_element(quantization.scales, index))


@rule("FAKE_QUANT")
def fake_quantize(layer: Layer, build: Builder) -> None:
    require_type([layer.inputs[0], layer.output], FLOATS)
    start, end, step = map(float, fake_grid(layer))

    def on_grid(value: Expr) -> Expr:
        halves = (clamp(value, start, end) - start) * (2.0 / const(step))
        return product(apply("floor", (apply("floor", halves) + 1.0) * 0.5), step) + start

    build.elementwise(layer.output, on_grid, layer.inputs[0])


@rule("CAST")
def convert(layer: Layer, build: Builder) -> None:
    source, output = layer.inputs[0], layer.output
    if (source.dtype.name, output.dtype.name) == ("complex64", "float32"):
        complex_part(layer, build)
        return
    for tensor in (source, output):
        if tensor.dtype.name not in (*NUMBERS, *BOOL, "float64"):
            raise UnsupportedError(f"no kernel for {tensor.dtype.name}")
    target = value_type(output.dtype)
    if output.dtype.name in INTEGERS and value_type(source.dtype) in ("float", "double"):
        build.elementwise(output, partial(_saturated, output=output), source)
    else:
        build.elementwise(output, lambda x: cast(x, target), source)


def _saturated(value: Expr, output: Tensor) -> Expr:
    """Cut towards zero. As in LiteRT, what is out of range takes the nearest value, and NaN the greatest."""
    lowest, highest = type_bounds(output)
    target = value_type(output.dtype)
    fits = value < float(highest)
    whole = cast(select(fits, apply("max", value, float(lowest)), 0.0), target)
    return select(fits, whole, const(highest, target))


@rule("BITCAST")
def reinterpret(layer: Layer, build: Builder) -> None:
    """Between types of 32 bits and integers of 32 bits or fewer, the lowest bytes first."""
    source, output = layer.inputs[0], layer.output
    for tensor in (source, output):
        require_type([tensor], ("float32", "int8", "uint8", "int16", "uint16", "int32", "uint32"))
    old, new = 8 * source.dtype.itemsize, 8 * output.dtype.itemsize

    def bits(index: Expr) -> Expr:
        value = build.element(source, index)
        return bitcast(value, "int") if value.type == "float" else value

    def value(at: Position) -> Expr:
        if old >= new:
            word = bits(at[0] // (old // new)) >> (at[0] % (old // new) * new)
        else:
            parts = [(bits(at[0] * (new // old) + n) & (2**old - 1)) << (n * old) for n in range(new // old)]
            word = reduce(operator.or_, parts)
        return bitcast(word, "float") if output.dtype.kind == "f" else word

    build.compute(output, value, (output.size,))
