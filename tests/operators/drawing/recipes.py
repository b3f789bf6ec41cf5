"""A recipe takes a tensor and draws the other operands and the options of one operator that reads it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tests.model_builder import TensorSpec, constant, tensor
from tests.oracle import random_array

QUANTIZED = ("int8", "uint8", "int16")
INTEGERS = ("int32", "int64")
REAL = ("float32", *QUANTIZED)
NUMBERS = (*REAL, *INTEGERS)
EVERY_TYPE = (*NUMBERS, "bool", "float16")
ANY_RANK = (0, 1, 2, 3, 4, 5)
WITH_AXES = ANY_RANK[1:]
SIDES = (1, 1, 2, 3, 4, 5, 6, 7, 8, 9)
CHANNELS = (1, 2, 3, 4, 7, 8, 12, 16, 17, 24, 32, 40)


@dataclass(frozen=True)
class Recipe:
    draw: Callable
    types: tuple[str, ...]
    ranks: tuple[int, ...]
    steep: bool
    """A rounding error in a float input could change the result by much."""
    copies: bool
    """Values pass through unchanged."""


RECIPES: dict[str, Recipe] = {}


def recipe(*ops, types=EVERY_TYPE, ranks=ANY_RANK, steep=False, copies=False):
    """Register a function `(draw, op, x) -> Call`. It returns None if it cannot use `x`."""

    def register(function):
        RECIPES.update(dict.fromkeys(ops, Recipe(function, types, ranks, steep, copies)))
        return function

    return register


class Call:
    """One operator's operands and options. By default its output has the type of its first input."""

    def __init__(self, inputs, outputs=None, /, **options):
        self.inputs = [x if x is None or isinstance(x, TensorSpec) else constant(x) for x in inputs]
        outputs = outputs or like(self.inputs[0])
        self.outputs = outputs if isinstance(outputs, list) else [outputs]
        self.options = options


def like(x):
    """A result with the same type and quantization."""
    return tensor(None, x.dtype, scale=x.scale, zero_point=x.zero_point)


def indices(values):
    return np.asarray(values, np.int32)


class Draw:
    """The random choices of one chain, and the values of its tensors."""

    def __init__(self, rng):
        self.rng = rng
        self.inputs = []
        self.values = {}
        self.rounded = False
        """The chain has computed floats, so a recipe must not quantize them."""

    def choice(self, *items):
        return items[self.rng.integers(len(items))]

    def number(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def flag(self):
        return self.choice(False, True)

    def axis(self, rank):
        return self.number(-rank, rank - 1)

    def axes(self, rank):
        chosen = self.rng.permutation(rank)[: self.number(1, rank)]
        return indices([axis - rank * self.flag() for axis in chosen])

    def activation(self):
        return self.choice("NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1")

    def shape(self, rank):
        if rank == 4:
            return (self.choice(1, 1, 2), self.number(1, 14), self.number(1, 14), self.choice(*CHANNELS))
        sides = [self.choice(*SIDES) if rank < 4 else self.number(1, 4) for _ in range(rank - 1)]
        return (*sides, self.choice(*CHANNELS)) if rank else ()

    def result(self, dtype, reach=4.0):
        """A tensor that, if its type is quantized, covers about the real values within `reach`."""
        if dtype not in QUANTIZED:
            return tensor(None, dtype)
        scale = reach * self.rng.uniform(0.5, 1.5) / (2**15 if dtype == "int16" else 2**7)
        zero_point = {"int8": self.number(-40, 40), "uint8": self.number(88, 168), "int16": 0}[dtype]
        return tensor(None, dtype, scale=scale, zero_point=zero_point)

    def input(self, template, shape, values=None):
        """A new input of the model, with the template's type and quantization."""
        spec = replace(like(template), shape=tuple(shape))
        self.inputs.append(spec)
        self.values[spec] = random_array(self.rng, shape, spec.dtype) if values is None else values
        return spec

    def constant(self, template, shape, values=None):
        values = random_array(self.rng, shape, template.dtype) if values is None else values
        return replace(like(template), shape=tuple(shape), data=values)

    def operand(self, template, shape, values=None):
        return self.choice(self.input, self.constant)(template, shape, values)

    def positions(self, shape, size, dtype="int32"):
        """An operand of indices below `size`, which may differ along the last axis."""
        return self.operand(tensor(dtype=dtype), shape, np.asarray(self.rng.integers(0, size, shape), dtype))

    def broadcastable(self, shape):
        """A shape that broadcasts against this one, in either direction."""
        if self.flag():
            return shape
        suffix = shape[self.number(0, len(shape)) :]
        return tuple(self.number(1, 3) if size == 1 else self.choice(size, size, 1) for size in suffix)
