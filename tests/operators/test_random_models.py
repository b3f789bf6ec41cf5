"""Seeded random models on every backend, against LiteRT. `--seeds N` tries N times as many."""

from functools import cache

import numpy as np
import pytest

from tests.operators.drawing import RECIPES, build_model, draw_chain
from tests.operators.drawing.chains import COMMON, feed_constants, freeze_inputs
from tests.oracle import assert_matches_litert

GROUPS = 6
"""The operators are dealt out to this many models: one compile for each operator would take too long."""


@cache
def draw_model(seed, ops, length):
    chains = {op: draw_chain(np.random.default_rng([seed, *op.encode()]), op, length) for op in ops}
    assert all(chains.values()), f"LiteRT took no draw of {[op for op in ops if not chains[op]]}"
    return build_model(chains.values())


@pytest.mark.parametrize("group", range(GROUPS))
def test_each_operator(compute_with_fallback, model_seed, group):
    model, inputs = draw_model(model_seed, tuple(RECIPES)[group::GROUPS], 1)
    assert_matches_litert(model, inputs, **compute_with_fallback)


@pytest.mark.parametrize("group", range(2))
def test_chains_of_common_operators(compute_with_fallback, model_seed, group):
    model, inputs = draw_model(model_seed, tuple(COMMON.split())[group::2], 4)
    assert_matches_litert(model, inputs, **compute_with_fallback)


@pytest.mark.parametrize("repeat", range(3))
def test_chains_from_each_operator_on_the_reference_backend(model_seed, repeat):
    model, inputs = draw_model(1000 + 3 * model_seed + repeat, tuple(RECIPES), 3)
    assert_matches_litert(model, inputs, compute=["CpuRef"])


@pytest.mark.parametrize("rearrange", [feed_constants, freeze_inputs])
def test_any_operand_may_be_an_input_or_a_constant(model_seed, rearrange):
    chains = [draw_chain(np.random.default_rng([model_seed, *op.encode()]), op, 1) for op in RECIPES]
    for chain in chains:
        rearrange(chain)
    assert_matches_litert(*build_model(chains), compute=["CpuRef"])
