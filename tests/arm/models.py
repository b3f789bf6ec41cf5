"""Small networks that pass through each kernel that Arm has a form of its own for."""

from tests.model_builder import constant
from tests.opencl.layers import Layers, block


def mobile_network(dtype):
    """Depths of 9 and 44 leave turns over, and the widths leave parts of blocks."""
    layers = Layers(dtype)
    stem = layers.conv(layers.input(1, 37, 45, 3), (16, 3, 3, 3), stride=2, fused_activation_function="RELU")
    features = layers.op("ADD", [stem, block(layers, stem, 16, 44)])
    wide = layers.op("HARD_SWISH", [layers.conv(features, (24, 3, 3, 16))])
    return layers.model.build(
        layers.op("HARD_SWISH", [features]), layers.depthwise(wide, (5, 5, 24), stride=2)
    )


def dense_layers():
    """Dynamic-range layers with int8 and int4 weights, and int16 activations."""
    layers = Layers("float32")
    outputs = []
    for rows, dtype, most in ((1, "int8", 127), (7, "int8", 127), (1, "int4", 7), (7, "int4", 7)):
        weights = constant(layers.rng.integers(-most, most + 1, (40, 96)), dtype, scale=1 / most)
        outputs.append(layers.model.op("FULLY_CONNECTED", [layers.input(rows, 96), weights, None]))
    wide = Layers("int16")
    wide.model = layers.model
    outputs.append(wide.depthwise(wide.conv(wide.input(1, 6, 7, 10), (12, 1, 1, 10)), (3, 3, 12)))
    return layers.model.build(*outputs)


MODELS = {
    "int8": lambda: mobile_network("int8"),
    "uint8": lambda: mobile_network("uint8"),
    "float32": lambda: mobile_network("float32"),
    "dense": dense_layers,
}
