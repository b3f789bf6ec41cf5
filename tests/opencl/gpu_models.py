"""Small models that between them take every path of the GPU target."""

import numpy as np

from tests.model_builder import constant, tensor
from tests.opencl.layers import Layers, block


def convolutions(dtype):
    layers = Layers(dtype)
    outputs = [
        layers.conv(layers.input(2, 9, 7, 3), (19, 3, 3, 3), stride=2),
        layers.conv(layers.input(1, 6, 5, 6), (3, 2, 4, 6), dilation=2),
        layers.conv(layers.input(1, 3, 3, 200), (24, 1, 1, 200)),
        layers.conv(layers.input(1, 1, 1, 333), (35, 1, 1, 333)),
    ]
    if dtype != "uint8":
        outputs.append(layers.conv(layers.input(1, 4, 5, 12), (6, 3, 3, 4)))
    return layers.model.build(*outputs)


def wide_convolutions(dtype):
    """With enough channels for groups of warps, in patches and in rows."""
    layers = Layers(dtype)
    return layers.model.build(
        layers.conv(layers.input(2, 13, 19, 64), (70, 3, 3, 64)),
        layers.conv(layers.input(1, 11, 14, 96), (32, 2, 3, 96), dilation=2, padding="VALID"),
        layers.conv(layers.input(1, 15, 13, 48), (130, 3, 3, 48), stride=2),
        layers.conv(layers.input(1, 9, 21, 1040), (41, 1, 1, 1040)),
        layers.conv(layers.input(1, 7, 7, 256), (128, 3, 3, 128)),
    )


def inverted_residuals(dtype):
    """Windows after convolutions; one of the convolutions is also read by another layer."""
    layers = Layers(dtype)
    source = layers.input(2, 9, 11, 8)
    residual = layers.op("ADD", [source, block(layers, source, 8, 24)])
    shared = layers.conv(residual, (20, 1, 1, 8))
    return layers.model.build(layers.pool("MAX_POOL_2D", shared, 3, 2), shared)


def skipping_windows(dtype):
    """Pools that leave out pixels, between windows or at the end, of results that are outputs too."""
    layers = Layers(dtype)
    outputs = []
    for size, stride in ((2, 3), (3, 2)):
        features = layers.conv(layers.input(1, 8, 8, 4), (4, 1, 1, 4))
        outputs += [features, layers.pool("MAX_POOL_2D", features, size, stride, "VALID")]
    return layers.model.build(*outputs)


def squeeze_and_excite(dtype):
    layers = Layers(dtype)
    features = layers.depthwise(layers.input(1, 7, 6, 16), (5, 5, 16))
    means = layers.op("MEAN", [features, [1, 2]], keep_dims=True)
    scaled = layers.op("MUL", [features, layers.conv(means, (16, 1, 1, 16))])
    return layers.model.build(layers.conv(scaled, (10, 1, 1, 16)))


def attention(dtype="float32"):
    """A layer norm that two layers read, products of computed operands, and a softmax."""
    layers = Layers(dtype)
    op, tokens = layers.op, layers.input(2, 36, 32)
    centred = op("SUB", [tokens, op("MEAN", [tokens, [2]], keep_dims=True)])
    variance = op("MEAN", [op("SQUARE", [centred]), [2]], keep_dims=True)
    normed = op("MUL", [centred, op("RSQRT", [op("ADD", [variance, constant(np.float32(1e-3))])])])
    keys = op("FULLY_CONNECTED", [normed, *layers.weights(normed, (22, 32), 0)], keep_num_dims=True)
    weights = op("SOFTMAX", [op("BATCH_MATMUL", [keys, keys], adj_y=True)], beta=1.0)
    return layers.model.build(op("BATCH_MATMUL", [weights, normed]))


def quantized_attention(dtype="int8"):
    """Keys that are stored transposed, and more of them than one exact sum of floats takes."""
    layers = Layers(dtype)
    op, tokens = layers.op, layers.input(301, 24)
    keys = op("FULLY_CONNECTED", [tokens, *layers.weights(tokens, (40, 24), 0)])
    keys = layers.model.op("RESHAPE", [layers.model.op("TRANSPOSE", [keys, [1, 0]]), [2, 20, 301]])
    scores = op("BATCH_MATMUL", [layers.input(2, 90, 20), keys])
    weights = layers.model.op(
        "SOFTMAX", [scores], tensor(dtype=dtype, scale=1 / 256, zero_point=-128), beta=2.0
    )
    return layers.model.build(op("BATCH_MATMUL", [weights, layers.input(2, 301, 27)]))


def deep_products(dtype):
    """One whose depth is split, with a norm after it; a grouped one; and one of computed operands."""
    layers = Layers(dtype)
    op, tokens = layers.op, layers.input(40, 6144)
    narrow = op("FULLY_CONNECTED", [tokens, *layers.weights(tokens, (64, 6144), 0)])
    centred = op("SUB", [narrow, op("MEAN", [narrow, [1]], keep_dims=True)])
    grouped = layers.conv(layers.input(1, 8, 9, 48), (96, 3, 3, 16))
    return layers.model.build(
        centred, grouped, op("BATCH_MATMUL", [layers.input(9, 70), layers.input(70, 21)])
    )


def long_reductions(dtype="float32"):
    layers = Layers(dtype)
    return layers.model.build(
        layers.op("REDUCE_MAX", [layers.input(6301, 3), [0]]),
        layers.op("SOFTMAX", [layers.input(2, 3001)], beta=1.0),
    )


CASES = [
    *[
        (build, dtype)
        for build in (convolutions, inverted_residuals)
        for dtype in ("float32", "int8", "uint8")
    ],
    (squeeze_and_excite, "float32"),
    (squeeze_and_excite, "int8"),
    (skipping_windows, "int8"),
    (attention, "float32"),
    (deep_products, "float32"),
    (deep_products, "int8"),
    (quantized_attention, "int8"),
    (long_reductions, "float32"),
]
