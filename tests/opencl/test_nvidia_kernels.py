"""Attention, one-row products and groups of warps. They run only with `--gpu`, on an NVIDIA card."""

import os
import random
from dataclasses import replace

import numpy as np
import pytest

import armnn_cli
from armnn_cli.backends.opencl.targets.gpu import schedule
from armnn_cli.backends.opencl.targets.gpu.nvidia.attention import planning
from armnn_cli.backends.opencl.targets.gpu.nvidia.attention.blocking import blockings
from armnn_cli.backends.opencl.targets.gpu.nvidia.warp_groups import tiling as group_tiling
from tests.model_builder import ModelBuilder, constant
from tests.opencl import gpu_models
from tests.opencl.attention_models import LOWEST, Form
from tests.opencl.decoder_models import KEYS, decoder_block, decoder_inputs
from tests.opencl.test_cpu_attention import masks
from tests.oracle import assert_matches_litert, assert_same

FORMS = [
    Form(heads=1, rows=2, keys=9, depth=3, columns=5, keys_transposed=True, mask="add"),
    Form(heads=3, group=3, rows=1, keys=1000, depth=64, columns=64, values_transposed=True, mask="add"),
    Form(heads=2, group=2, rows=39, keys=403, depth=20, columns=37, mask="select", masked=-1e9, cap=9.0),
    Form(heads=1, group=12, rows=1, keys=900, depth=40, columns=24, mask="keys", masked=LOWEST),
    Form(heads=1, rows=50, keys=136, depth=80, columns=160, keys_transposed=True, values_transposed=True),
    Form(heads=2, rows=97, keys=197, depth=64, columns=64),
]


@pytest.fixture(autouse=True)
def on_a_gpu(request, monkeypatch, tmp_path):
    if not request.config.getoption("gpu"):
        pytest.skip("tensor cores need --gpu")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def methods(session, inputs):
    return [event.label for event in session.trace(*inputs).events if event.layers]


@pytest.mark.parametrize(("fp16", "seed"), [(False, None), (False, 0), (True, None), (True, 1)])
@pytest.mark.parametrize("form", FORMS)
def test_attention(monkeypatch, form, fp16, seed):
    if seed is not None:
        choose = random.Random(seed).choice
        monkeypatch.setattr(planning, "best_blocking", lambda s, machine, _: choose([*blockings(s, machine)]))
    rng, reference = np.random.default_rng(0), armnn_cli.load(form.build(), ["CpuRef"])
    session = armnn_cli.load(form.build(), ["GpuAcc"], fp16=fp16)
    for visible in masks(form, rng) if form.mask else [None]:
        inputs = form.inputs(reference, rng, visible)
        assert_same(session.run(*inputs), reference.run(*inputs), 2e-3 if fp16 else 2e-6)
    assert "attention" in methods(session, inputs)


def test_hidden_keys_are_not_read():
    form = replace(FORMS[1], values_transposed=False)
    session = armnn_cli.load(form.build(), ["GpuAcc"])
    inputs = form.inputs(session, np.random.default_rng(0))
    expected = session.run(*inputs)
    inputs[1][..., 520:, :] = inputs[2][..., 520:, :] = np.nan
    assert_same(session.run(*inputs), expected, 0)


@pytest.mark.parametrize("dtype", ["int8", "int4"])
@pytest.mark.parametrize("rows", [1, 19])
def test_a_language_models_block(rows, dtype):
    model, rng = decoder_block(rows, dtype), np.random.default_rng(0)
    session, reference = (armnn_cli.load(model, [backend]) for backend in ("GpuAcc", "CpuRef"))
    for position in (0, 77, KEYS - rows):
        inputs = decoder_inputs(session, rng, position)
        # An input that lies at a tie may be rounded the other way.
        assert_same(session.run(*inputs), reference.run(*inputs), 2e-3)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
def test_any_tiling_for_groups_of_warps(monkeypatch, dtype, seed):
    rng, usual, chosen = random.Random(seed), schedule.best_tiling, []

    def choose(problem, machine):
        if not machine.warp_groups:
            pytest.skip("the card has no wgmma")
        tilings = list(group_tiling.group_tilings(problem, machine))
        chosen.extend(rng.sample(tilings, min(len(tilings), 1)))
        return chosen[-1] if tilings else usual(problem, machine)

    monkeypatch.setattr(group_tiling, "_FEWEST_BYTES_MULTIPLIED", 0)
    monkeypatch.setattr(schedule, "best_tiling", choose)
    half = dtype == "float16"
    model = gpu_models.wide_convolutions("float32" if half else dtype)
    assert_matches_litert(model, tolerance=2e-3 if half else 2e-6, compute=["GpuAcc"], fp16=half)
    assert len(chosen) == 5


@pytest.mark.parametrize("in_groups", [False, True])
def test_an_infinity_stays_one(monkeypatch, in_groups):
    if in_groups:
        usual = schedule.best_tiling
        monkeypatch.setattr(group_tiling, "_FEWEST_BYTES_MULTIPLIED", 0)
        monkeypatch.setattr(
            schedule, "best_tiling", lambda *both: next(group_tiling.group_tilings(*both), usual(*both))
        )
    model, rng = ModelBuilder(), np.random.default_rng(0)
    left, right = rng.uniform(-0.9, 0.9, (2, 40, 48)).astype(np.float32)
    left[:4, 5], right[0, 5] = (np.inf, -np.inf, np.nan, np.finfo(np.float32).max), 0.5
    rows = model.input(left.shape)
    by_constants = model.op("FULLY_CONNECTED", [rows, constant(right), None])
    products = [model.op("BATCH_MATMUL", [model.input(left.shape) for _ in "lr"], adj_y=True) for _ in "12"]
    session = armnn_cli.load(model.build(by_constants, *products), ["GpuAcc"])
    expected, greatest = np.float32(np.float64(left) @ right.T), np.finfo(np.float32).max
    outputs = session.run(left, left, right, right, left)
    assert_same([outputs[0].clip(-greatest, greatest)], [expected.clip(-greatest, greatest)])
    assert_same(outputs[1:], [expected, expected.T])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_large_outputs_keep_their_values_through_later_runs_and_a_fork():
    model = ModelBuilder()
    session = armnn_cli.load(model.build(model.op("NEG", [model.input((100, 1000))])), ["GpuAcc"])

    def run(value):
        return session.run(np.full((100, 1000), -value, np.float32))[0]

    rows = [run(value)[value] for value in range(6)]
    assert [set(row) for row in rows] == [{value} for value in range(6)]
    wait, go_on = os.pipe()
    if (child := os.fork()) == 0:
        os.read(wait, 1)
        os._exit(int(rows[1].max() != 1))
    del rows
    assert [run(value).min() for value in range(7, 12)] == [*range(7, 12)]
    os.write(go_on, b".")
    assert os.waitpid(child, 0)[1] == 0
