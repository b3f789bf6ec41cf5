"""The short forms of rounding against the plain ones of `network.quantization`."""

import numpy as np
import pytest

from armnn_cli.backends.opencl.ir.abilities import Abilities
from armnn_cli.backends.opencl.ir.expr import INT_MAX, bounded, walk
from armnn_cli.backends.opencl.ir.indexing import coordinates
from armnn_cli.backends.opencl.lowering.numerics.byte_sums import short_sum
from armnn_cli.backends.opencl.lowering.numerics.requantizing import requantized
from armnn_cli.network import Layer, Quantization, Tensor
from armnn_cli.network.quantization import Requantization, Rescale, addition
from tests.opencl.interpreter import Evaluation, Memory

INT8 = np.dtype(np.int8)
CHANNELS = 6


def sums_around_ties(factors, reach, steps=300):
    """For each channel, the sums whose products are nearest to the middle of two steps, and the extremes."""
    nearest = np.rint((np.arange(-steps, steps) + 0.5)[:, None] / factors)
    sums = np.concatenate(
        [nearest + step for step in range(-2, 3)] + [[[-reach] * CHANNELS, [reach] * CHANNELS]]
    )
    return sums.clip(-reach, reach).astype(np.int64)


@pytest.mark.parametrize(
    ("rule", "abilities"),
    [
        ("twice", Abilities()),
        ("twice", Abilities(multiplies_high=True)),
        ("wide", Abilities()),
        ("real", Abilities(has_doubles=True)),
        ("real", Abilities()),
    ],
)
def test_requantization(rule, abilities):
    rng = np.random.default_rng(0)
    for draw in range(120):
        reach = [2**12, 2**22, 2**29, INT_MAX - 2**20][draw % 4]
        factors = 2.0 ** rng.uniform([-31, -12, -3][draw % 3], 1 if reach < 2**29 else -1, CHANNELS)
        # Such factors make exact ties, and products that float64 rounds to a tie.
        factors[:2] = 1 / rng.integers(3, 200, 2) if draw % 2 else 2.0 ** rng.integers(-9, -1, 2)
        zero_point = int(rng.integers(-128, 128))
        lowest = zero_point if rng.random() < 0.5 else -128
        requantization = Requantization(Rescale.by(factors, rule), zero_point, lowest, 127, INT8)
        sums = sums_around_ties(factors, reach)
        (channel,), total = coordinates((CHANNELS,)), bounded("total", -reach, reach)
        evaluate = Evaluation(Memory(), [channel])
        evaluate.known[total] = sums.astype(np.int32)
        results = evaluate(requantized(total, requantization, abilities, channel))
        np.testing.assert_array_equal(results, requantization(sums))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16])
def test_requantization_in_floats_is_exact_at_every_step(dtype):
    rng, limits, in_floats = np.random.default_rng(0), np.iinfo(dtype), 0
    for draw in range(200):
        least = rng.uniform(-17, -2)
        factors = 2.0 ** rng.uniform(least, least + 2, CHANNELS)
        factors[0] = 2.0 ** np.floor(least + 1)
        zero_point = int(rng.choice([limits.min, 0, limits.max, rng.integers(limits.min, limits.max)]))
        lowest, reach = zero_point if draw % 2 else limits.min, INT_MAX - 2**20 if draw % 3 else 2**29
        rule = Requantization(Rescale.by(factors), zero_point, lowest, limits.max, np.dtype(dtype))
        sums = sums_around_ties(factors, reach, steps=40000 if dtype == np.int16 and draw % 8 < 2 else 300)
        (channel,), total = coordinates((CHANNELS,)), bounded("total", -reach, reach)
        stored = requantized(total, rule, Abilities(rounds_down=True), channel)
        if any(node.op == "floored_fma" for node in walk([stored])):
            evaluate, in_floats = Evaluation(Memory(), [channel]), in_floats + 1
            evaluate.known[total] = sums.astype(np.int32)
            np.testing.assert_array_equal(evaluate(stored), rule(sums))
    assert in_floats >= (50 if dtype == np.int16 else 150)


def test_a_short_sum_is_exact_on_every_pair_and_usually_exists():
    rng, found = np.random.default_rng(0), 0
    for draw in range(60):
        scales = 2.0 ** rng.uniform(-7, -3, 3) if draw % 6 else 2.0 ** rng.integers(-6, -3, 3)
        tensors = [
            Tensor("", INT8, (), Quantization(np.float32([s]), rng.integers(-128, 128, 1))) for s in scales
        ]
        options = {"fused_activation_function": "RELU" if draw % 2 else "NONE"}
        rule, sign = (
            addition(Layer("ADD", tensors[:2], tensors[2:], options), "litert"),
            int(rng.choice([1, -1])),
        )
        axes = coordinates((256, 256))
        a, b = (axis - 128 - tensor.zero_point for axis, tensor in zip(axes, tensors, strict=False))
        if short := short_sum(rule, a, b, sign):
            evaluate, found = Evaluation(Memory(), axes), found + 1
            sums = rule.first(evaluate(a) << 20) + sign * rule.second(evaluate(b) << 20)
            np.testing.assert_array_equal(evaluate(short), rule.output(sums))
    assert found >= 40
