"""SVDF: each filter keeps its last few responses to the input, and weighs them over time."""

from collections.abc import Callable

from armnn_cli.backends.opencl.ir.expr import Expr, cast, reduce, variable
from armnn_cli.backends.opencl.lowering.builder import Builder, Position
from armnn_cli.backends.opencl.lowering.numerics.contraction import (
    ContractionArithmetic,
    IntegerSums,
    LayerOperands,
    float_contraction,
)
from armnn_cli.backends.opencl.lowering.numerics.numbers import FLOATS, fused_activation, saturated
from armnn_cli.backends.opencl.lowering.numerics.requantizing import rescaled
from armnn_cli.backends.opencl.lowering.registry import rule
from armnn_cli.backends.opencl.lowering.rules.matrices import dense
from armnn_cli.backends.opencl.lowering.rules.padding import read_or
from armnn_cli.backends.opencl.lowering.rules.recurrent.float_cells import as_reals
from armnn_cli.backends.reference.number_types import is_float, require_type
from armnn_cli.network import Layer, Tensor
from armnn_cli.network.quantization.layers import svdf_rescales


@rule("SVDF")
def svdf(layer: Layer, build: Builder) -> None:
    source, feature_weights = layer.inputs[:2]
    operands = LayerOperands(source, feature_weights, None, 0, source.shape[0])
    (_float_svdf if is_float(source) else _integer_svdf)(layer, build, operands)


def _float_svdf(layer: Layer, build: Builder, operands: LayerOperands) -> None:
    source, _, time_weights, _, state = layer.inputs
    require_type([source, state, layer.output], FLOATS)
    _remember(layer, build, float_contraction(build, operands, layer.options["asymmetric_quantize_inputs"]))
    _over_time(layer, build, as_reals(time_weights), 0, lambda total: fused_activation(layer, total))


def _integer_svdf(layer: Layer, build: Builder, operands: LayerOperands) -> None:
    """As in LiteRT and Micro, no activation is applied: the output's range stands in for it."""
    source, feature_weights, time_weights, _, state = layer.inputs
    require_type([source, feature_weights, layer.output], ("quantized int8",))
    require_type([time_weights, state], ("quantized int16", "quantized int8"))
    to_state, to_output = svdf_rescales(layer)

    def response(total: Expr, _: Expr) -> Expr:
        return saturated(rescaled(total, to_state), 8 * state.dtype.itemsize) + state.zero_point

    def output(total: Expr) -> Expr:
        return saturated(rescaled(total, to_output) + layer.output.zero_point, 8)

    _remember(layer, build, IntegerSums(build, operands, response))
    _over_time(layer, build, time_weights, state.zero_point, output)


def _remember(layer: Layer, build: Builder, responding: ContractionArithmetic) -> None:
    """The new state: [batch, filters, time], less its oldest responses and with the present ones."""
    shape = (layer.inputs[0].shape[0], *layer.inputs[2].shape)
    state = build.reshaped(layer.inputs[4], shape)
    responses = build.temporary(shape[:2], state.dtype)
    dense(build, responding, responses)

    def value(at: Position) -> Expr:
        return read_or(build, state, (at[0], at[1], at[2] + 1), build.read(responses, at[:2]))

    build.compute(layer.outputs[1], value, shape)


def _over_time(
    layer: Layer, build: Builder, weights: Tensor, zero_point: int, finish: Callable[[Expr], Expr]
) -> None:
    bias, span = layer.optional(3), layer.options["rank"] * weights.shape[1]

    def value(at: Position) -> Expr:
        sample, unit = at
        step = variable("step", span)
        remembered = build.element(layer.outputs[1], sample * weights.size + unit * span + step) - zero_point
        total = reduce("add", remembered * build.element(weights, unit * span + step), step)
        return finish(total + cast(build.element(bias, unit), total.type) if bias else total)

    build.compute(layer.output, value)
