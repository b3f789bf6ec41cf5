"""Large convolutional networks with random weights, for which no file is needed."""

from pathlib import Path
from typing import Any

import numpy as np

from tests.model_builder import constant
from tests.opencl.layers import Layers

_RELU = {"fused_activation_function": "RELU"}


def unet(size: int = 256, channels: int = 64) -> bytes:
    layers = Layers("float32")

    def twice(x: Any, before: int, after: int) -> Any:
        return layers.conv(layers.conv(x, (after, 3, 3, before), **_RELU), (after, 3, 3, after), **_RELU)

    x, skips = twice(layers.input(1, size, size, 3), 3, channels), []
    for _ in range(4):
        skips.append(x)
        x = twice(layers.pool("MAX_POOL_2D", x, 2, 2, "VALID"), channels, 2 * channels)
        size, channels = size // 2, 2 * channels
    for skip in reversed(skips):
        size, channels = 2 * size, channels // 2
        weights, bias = layers.weights(x, (channels, 2, 2, 2 * channels), 0)
        operands = [[1, size, size, channels], weights, x, bias]
        x = layers.op("TRANSPOSE_CONV", operands, padding="SAME", stride_h=2, stride_w=2)
        x = twice(layers.op("CONCATENATION", [skip, x], axis=3), 2 * channels, channels)
    return layers.model.build(layers.conv(x, (2, 1, 1, channels)))


def densenet() -> bytes:
    """DenseNet-121, whose layers are nearly all of different sizes."""
    layers, channels = Layers("float32"), 64

    def normalised(x: Any) -> Any:
        scale, offset = (
            constant(np.float32(layers.rng.uniform(*ends, channels))) for ends in ((1.5, 2.5), (0, 0.1))
        )
        return layers.op("ADD", [layers.op("MUL", [x, scale]), offset], **_RELU)

    x = layers.conv(layers.input(1, 224, 224, 3), (channels, 7, 7, 3), 2, **_RELU)
    x = layers.pool("MAX_POOL_2D", x, 3, 2)
    for count in (6, 12, 24, 16):
        if channels > 64:
            x = layers.conv(normalised(x), (channels // 2, 1, 1, channels))
            x, channels = layers.pool("AVERAGE_POOL_2D", x, 2, 2, "VALID"), channels // 2
        for _ in range(count):
            new = layers.conv(layers.conv(normalised(x), (128, 1, 1, channels), **_RELU), (32, 3, 3, 128))
            x, channels = layers.op("CONCATENATION", [x, new], axis=3), channels + 32
    x = layers.op("MEAN", [normalised(x), [1, 2]])
    return layers.model.build(layers.op("FULLY_CONNECTED", [x, *layers.weights(x, (1000, channels), 0)]))


NETWORKS = {"unet": unet, "densenet": densenet}


def model_bytes(name: str) -> bytes:
    """One of `NETWORKS`, or a file."""
    return NETWORKS[name]() if name in NETWORKS else Path(name).read_bytes()
