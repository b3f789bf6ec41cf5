"""One small network in several forms, as a quantizer would make them, and with faults planted in it."""

import numpy as np

import armnn_cli
from tests.model_builder import ModelBuilder, constant, tensor

LAYERS = ("conv", "left", "right", "sum", "dense")
PRODUCTS = ("conv", "left", "right", "dense")
SHAPE = (1, 8, 8, 3)
_rng = np.random.default_rng(0)
_SHAPES = {"conv": (8, 3, 3, 3), "left": (8, 1, 1, 8), "right": (8, 1, 1, 8), "dense": (10, 512)}
WEIGHTS = {
    name: _rng.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype("f") for name, shape in _SHAPES.items()
}
BIASES = {name: _rng.normal(0, 0.3, shape[0]).astype("f") for name, shape in _SHAPES.items()}
SAMPLES = list(_rng.random((4, *SHAPE), np.float32))


class Float:
    """Writes the network. Subclasses say how its tensors are stored."""

    def __init__(self, names=None, branches=("left", "right"), separate_relu=False):
        self.names, self.branches, self.separate_relu = names or {}, branches, separate_relu
        self.model, self.results = ModelBuilder(), {}

    def build(self, every_output=False):
        x = self.model.input(SHAPE, **self.storage("input"))
        if self.separate_relu:
            x = self.model.op(
                "RELU", [self.product("CONV_2D", x, "conv", "before_relu")], self.result("conv")
            )
        else:
            x = self.product("CONV_2D", x, "conv", fused_activation_function="RELU")
        branches = {name: self.product("CONV_2D", x, name) for name in self.branches}
        x = self.model.op("ADD", [branches["left"], branches["right"]], self.result("sum"))
        y = self.product("FULLY_CONNECTED", self.model.op("RESHAPE", [x, [1, -1]]), "dense")
        return self.model.build(*(self.results[name] for name in LAYERS) if every_output else [y])

    def product(self, op, x, name, result=None, **options):
        return self.model.op(op, [x, *self.constants(name, x)], self.result(result or name), **options)

    def result(self, name):
        self.results[name] = tensor(name=self.names.get(name, name), **self.storage(name))
        return self.results[name]

    def storage(self, name):
        return {}

    def constants(self, name, source):
        return WEIGHTS[name], BIASES[name]


def rounded_weights(name, most=127, dtype="int8", spoil=lambda steps: steps):
    weights = WEIGHTS[name]
    scales = np.abs(weights).reshape(len(weights), -1).max(1) / most
    steps = np.rint(weights.T / scales).T
    return constant(spoil(steps).clip(-most, most).astype(np.int8), dtype, scale=scales)


class Int8(Float):
    """`ranges` has a factor for the range of some tensors; `weights` and `biases` spoil those."""

    def __init__(self, ranges=None, weights=None, biases=None, **choices):
        super().__init__(**choices)
        self.factors, self.spoilers, self.shifts = ranges or {}, weights or {}, biases or {}
        session = armnn_cli.load(Float().build(every_output=True), "CpuRef")
        self.seen = dict(zip(LAYERS, zip(*map(session.run, SAMPLES), strict=True), strict=True))
        self.seen |= {"input": [0, 1], "before_relu": [-np.max(self.seen["conv"]), np.max(self.seen["conv"])]}

    def storage(self, name):
        low, high = np.min(self.seen[name]), np.max(self.seen[name])
        scale = (high - low) / 255
        zero_point = int(np.rint(-128 - low / scale))
        return {"dtype": "int8", "scale": scale * self.factors.get(name, 1), "zero_point": zero_point}

    def constants(self, name, source):
        weights = rounded_weights(name, spoil=self.spoilers.get(name, lambda steps: steps))
        scales = weights.scale * source.scale
        bias = np.rint((BIASES[name] + self.shifts.get(name, 0)) / scales).astype(np.int32)
        return weights, constant(bias, scale=scales)


class DenseOnly(Float):
    """Only the last layer's weights are stored in another way."""

    def __init__(self, store):
        super().__init__()
        self.store = store

    def constants(self, name, source):
        return self.store(self.model) if name == "dense" else WEIGHTS[name], BIASES[name]


def dynamic_range(model):
    return rounded_weights("dense")


def int4_blocks(model):
    blocks = WEIGHTS["dense"].reshape(10, -1, 32)
    scales = (np.abs(blocks).max(-1) / 7).astype(np.float16)
    steps = np.rint(blocks / scales[..., None]).astype(np.int8).reshape(10, -1)
    return constant(steps, "int4", scale=scales, block_size=32)


def float16(model):
    return model.op("DEQUANTIZE", [WEIGHTS["dense"].astype(np.float16)], tensor((10, 512)))


def compare(model, original=None, samples=SAMPLES, **settings):
    return armnn_cli.compare_models(model.build(), (original or Float()).build(), samples, **settings)


def by_name(comparison):
    return {layer.name: layer for layer in comparison.layers}
