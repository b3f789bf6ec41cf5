"""Recipes for the layers that have weights or windows."""

import math

import numpy as np

from tests.model_builder import constant, tensor
from tests.operators.drawing.arithmetic import FLOAT, reach
from tests.operators.drawing.layout import resize
from tests.operators.drawing.recipes import CHANNELS, REAL, WITH_AXES, Call, like, recipe

recipe("RESIZE_BILINEAR", types=REAL, ranks=(4,))(resize)


def draw_weights(draw, x, shape, axis, may_be_hybrid=True):
    """Weights for filters along `axis`, of a size that keeps the sums about as large as `x`."""
    spread = (math.prod(shape) / shape[axis]) ** -0.5
    is_hybrid = may_be_hybrid and not draw.rounded and draw.number(0, 3) == 0
    if x.dtype == "float32" and not is_hybrid:
        return constant(draw.rng.normal(0, spread, shape), "float32")
    if x.dtype == "uint8":
        return draw.constant(draw.result("uint8", 2 * spread), shape)
    scales = draw.rng.uniform(0.5, 2, draw.choice(1, shape[axis])) * spread / 127
    return constant(draw.rng.integers(-127, 128, shape), "int8", scale=scales, axis=axis)


def draw_bias(draw, x, weights, count):
    values = draw.rng.standard_normal(count)
    if x.dtype == "float32":
        return constant(values, "float32")
    scales = np.float32(x.scale) * np.asarray(weights.scale, np.float32)
    dtype = draw.choice("int64", "int64", "int32") if x.dtype == "int16" else "int32"
    return constant(values * reach(x) / 4 / scales, dtype, scale=scales)


def draw_window(draw, axes, dilated=False):
    options = {f"stride_{axis}": draw.choice(1, 1, 2, 3) for axis in axes}
    if draw.flag():
        options = dict.fromkeys(options, draw.choice(1, 2))
    if dilated and draw.number(0, 3) == 0:
        options |= {f"dilation_{axis}_factor": draw.number(1, 3) for axis in axes}
    return options | {"padding": draw.choice("SAME", "VALID"), "fused_activation_function": draw.activation()}


def draw_taps(draw):
    return draw.choice((1, 1), (3, 3), (3, 3), (5, 5), (draw.number(1, 4), draw.number(1, 4)))


@recipe("CONV_2D", "DEPTHWISE_CONV_2D", types=REAL, ranks=(4,))
def convolution(draw, op, x):
    channels, options = x.shape[3], draw_window(draw, "hw", dilated=True)
    if op == "CONV_2D":
        groups = draw.choice(1, 1, 1, 2) if channels % 2 == 0 else 1
        filters = groups * draw.choice(*CHANNELS)
        weights = draw_weights(draw, x, (filters, *draw_taps(draw), channels // groups), 0, groups == 1)
    else:
        options["depth_multiplier"] = draw.choice(1, 1, 1, 2, 3)
        filters = channels * options["depth_multiplier"]
        weights = draw_weights(draw, x, (1, *draw_taps(draw), filters), 3)
    if x.dtype == "float32" and weights.dtype == "int8" and op != "CONV_2D":
        weights.scale = np.resize(weights.scale, filters)  # LiteRT reads one for each filter regardless.
    bias = draw_bias(draw, x, weights, filters)
    if (op, x.dtype) == ("DEPTHWISE_CONV_2D", "int16"):
        bias.dtype = "int64"  # LiteRT reads it as such regardless.
    return Call([x, weights, bias], draw.result(x.dtype, reach(x)), **options)


@recipe("TRANSPOSE_CONV", types=REAL, ranks=(4,))
def transposed_convolution(draw, op, x):
    filters, taps, options = draw.choice(*CHANNELS), draw_taps(draw), draw_window(draw, "hw")
    weights = draw_weights(draw, x, (filters, *taps, x.shape[3]), 0, may_be_hybrid=False)
    shape = [x.shape[0], *_spread(draw, x, taps, "hw", options), filters]
    bias = [draw_bias(draw, x, weights, filters)] * draw.flag()
    return Call([shape, weights, x, *bias], draw.result(x.dtype, reach(x)), **options)


def _spread(draw, x, taps, axes, options):
    """Spatial sizes that the forward convolution would bring down to those of `x`."""
    strides = [options[f"stride_{axis}"] for axis in axes]
    reaches = taps if options["padding"] == "VALID" else [1] * len(axes)
    sizes = zip(x.shape[1:-1], strides, reaches, strict=True)
    return [(size - 1) * stride + span + draw.number(0, stride - 1) for size, stride, span in sizes]


@recipe("CONV_3D", "CONV_3D_TRANSPOSE", types=FLOAT, ranks=(5,))
def convolution_3d(draw, op, x):
    filters, taps = draw.number(1, 9), [draw.number(1, 3) for _ in range(3)]
    options = draw_window(draw, "dhw", dilated=op == "CONV_3D")
    if op == "CONV_3D":
        weights = draw_weights(draw, x, (*taps, x.shape[4], filters), 4, may_be_hybrid=False)
        return Call([x, weights, draw_bias(draw, x, weights, filters)], **options)
    weights = draw_weights(draw, x, (*taps, filters, x.shape[4]), 3, may_be_hybrid=False)
    shape = [x.shape[0], *_spread(draw, x, taps, "dhw", options), filters]
    return Call([shape, weights, x, draw_bias(draw, x, weights, filters)], like(x), **options)


@recipe("AVERAGE_POOL_2D", "MAX_POOL_2D", types=REAL, ranks=(4,))
@recipe("L2_POOL_2D", types=FLOAT, ranks=(4,))
def pool(draw, op, x):
    height, width = draw.choice(draw_taps(draw), (2, 2), x.shape[1:3])
    return Call([x], filter_height=height, filter_width=width, **draw_window(draw, "hw"))


@recipe("FULLY_CONNECTED", types=REAL, ranks=WITH_AXES)
def fully_connected(draw, op, x):
    units, keep = draw.choice(*CHANNELS), draw.flag()
    depth = x.shape[-1] if keep else math.prod(x.shape[draw.axis(len(x.shape)) :])
    weights = draw_weights(draw, x, (units, depth), 0)
    return Call(
        [x, weights, draw.choice(None, draw_bias(draw, x, weights, units))],
        draw.result(x.dtype, reach(x)),
        keep_num_dims=keep,
        asymmetric_quantize_inputs=draw.flag(),
        fused_activation_function=draw.activation(),
    )


@recipe("BATCH_MATMUL", types=("float32", "int8", "int16"), ranks=(2, 3, 4, 5))
def batch_matmul(draw, op, x):
    adj_x, adj_y = draw.flag(), draw.flag()
    depth = x.shape[-2 if adj_x else -1]
    matrix = (depth, draw.choice(*CHANNELS))[:: -1 if adj_y else 1]
    other = draw.operand(draw.result(x.dtype), (*draw.broadcastable(x.shape[:-2]), *matrix))
    return Call([x, other], draw.result(x.dtype, 3 * reach(x) * depth**0.5), adj_x=adj_x, adj_y=adj_y)


def _parameters(draw, *shapes):
    return [shape and constant(draw.rng.normal(0, shape[-1] ** -0.5, shape), "float32") for shape in shapes]


def _rnn_cell(draw, batch, depth):
    units = draw.number(1, 9)
    return [
        *_parameters(draw, (units, depth), (units, units), (units,)),
        tensor((batch, units), variable=True),
    ]


@recipe("RNN", types=FLOAT, ranks=(2,))
def rnn(draw, op, x):
    return Call([x, *_rnn_cell(draw, *x.shape)], fused_activation_function=draw.choice("TANH", "RELU"))


@recipe("UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN", types=FLOAT, ranks=(3,))
def sequence_rnn(draw, op, x):
    options = {"time_major": draw.flag(), "fused_activation_function": "TANH"}
    batch = x.shape[options["time_major"]]
    inputs = [x, *_rnn_cell(draw, batch, x.shape[2])]
    if op.startswith("UNI"):
        return Call(inputs, **options)
    return _bidirectional(draw, [*inputs, *_rnn_cell(draw, batch, x.shape[2]), None, None, None], options)


def _bidirectional(draw, inputs, options):
    # LiteRT's merged LSTM outputs overwrite each other unless time is the first axis.
    merged = draw.flag() and (options["time_major"] or len(inputs) < 48)
    return Call(inputs, [tensor() for _ in range(2 - merged)], merge_outputs=merged, **options)


def _lstm_cell(draw, batch, depth):
    """The 17 parameters, with or without an input gate, peepholes and a projection; and the two states."""
    cells, has_input_gate, has_peepholes, projects = draw.number(1, 9), draw.flag(), draw.flag(), draw.flag()
    width = draw.number(1, cells) if projects else cells

    def gates(shape, count=4):
        return [shape if has_input_gate else None, *[shape] * (count - 1)]

    peepholes = gates((cells,) if has_peepholes else None, 3)
    projection = [(width, cells), (width,)] if projects else [None, None]
    shapes = [*gates((cells, depth)), *gates((cells, width)), *peepholes, *gates((cells,)), *projection]
    return _parameters(draw, *shapes), [tensor((batch, size), variable=True) for size in (width, cells)]


@recipe("LSTM", types=FLOAT, ranks=(2,))
@recipe("UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM", types=FLOAT, ranks=(3,))
def lstm(draw, op, x):
    options = {"fused_activation_function": "TANH", "cell_clip": draw.choice(0.0, 0.5)}
    if op != "LSTM":
        options["time_major"] = draw.flag()
    batch = x.shape[options.get("time_major", 0)]
    parameters, states = _lstm_cell(draw, batch, x.shape[-1])
    if not op.startswith("BI"):
        return Call([x, *parameters, *states], **options)
    backward_parameters, backward_states = _lstm_cell(draw, batch, x.shape[-1])
    inputs = [x, *parameters, *backward_parameters, *states, *backward_states, *[None] * 9]
    return _bidirectional(draw, inputs, options)


@recipe("SVDF", types=FLOAT, ranks=(2,))
def svdf(draw, op, x):
    units, rank, memory = draw.number(1, 6), draw.number(1, 2), draw.number(1, 5)
    parameters = _parameters(draw, (units * rank, x.shape[1]), (units * rank, memory), (units,))
    state = tensor((x.shape[0], memory * units * rank), variable=True)
    return Call([x, *parameters, state], rank=rank, fused_activation_function=draw.choice("NONE", "RELU"))
