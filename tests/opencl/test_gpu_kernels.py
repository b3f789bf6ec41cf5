"""The GPU target's kernels. Those for tensor cores run only with `--gpu`, on an NVIDIA card."""

import random
import shutil
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest

import armnn_cli
from armnn_cli.backends.opencl.codegen.image import Argument, Call
from armnn_cli.backends.opencl.fusion import fuse
from armnn_cli.backends.opencl.ir.abilities import Abilities
from armnn_cli.backends.opencl.lowering import Lowering
from armnn_cli.backends.opencl.targets.gpu import schedule
from armnn_cli.backends.opencl.targets.gpu.compiler import Compilation
from armnn_cli.backends.opencl.targets.gpu.machine import Machine
from armnn_cli.backends.opencl.targets.gpu.nvidia.one_launch_source import tiles_awaited
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores import depth_splits
from armnn_cli.backends.opencl.targets.gpu.nvidia.tensor_cores.estimates import ranked
from armnn_cli.backends.protocol import BackendOptions
from tests.opencl import gpu_models
from tests.opencl.gpu_models import CASES
from tests.opencl.layers import Layers
from tests.oracle import Oracle, assert_matches_litert

H100 = Machine.hopper(132)


@pytest.mark.parametrize(("build", "dtype"), CASES)
def test_results(gpu_acc, build, dtype):
    assert_matches_litert(build(dtype), **gpu_acc)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("build", "dtype"), CASES)
def test_any_tiling_that_tuning_may_choose(request, monkeypatch, tmp_path, build, dtype, seed):
    if not request.config.getoption("gpu"):
        pytest.skip("tensor cores need --gpu")
    choice = random.Random(seed).choice
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(
        schedule, "best_tiling", lambda problem, machine: choice(ranked(problem, machine, None))[1]
    )
    assert_matches_litert(build(dtype), compute=["GpuAcc"])


@pytest.mark.parametrize("build", [gpu_models.inverted_residuals, gpu_models.attention])
def test_half_precision_is_close_but_not_the_same(gpu_acc, build):
    model = build("float32")
    exact = armnn_cli.load(model, **gpu_acc)
    inputs = Oracle(model).random_inputs(np.random.default_rng(0))
    half = assert_matches_litert(model, inputs, tolerance=5e-3, fp16=True, **gpu_acc)
    assert not np.allclose(half.run(*inputs)[0], exact.run(*inputs)[0], rtol=1e-5, atol=0)


def test_a_total_beyond_half_precision_reaches_the_next_layer(gpu_acc):
    layers = Layers("float32")
    totals = layers.op("SUM", [layers.input(1, 112, 112, 4), [1, 2]], keep_dims=True)
    model = layers.model.build(layers.conv(totals, (3, 1, 1, 4)))
    assert_matches_litert(model, [np.full((1, 112, 112, 4), 6, np.float32)], fp16=True, **gpu_acc)


def methods_on_h100(model, **options):
    options = BackendOptions(**options)
    graph = armnn_cli.load(model, compute=["CpuRef"]).plan().graph
    program = Lowering(options, Abilities(has_doubles=True)).lower(graph)
    image = Compilation(H100, fuse(program), options).image({})
    return [call.label for call in image.calls if call.layers]


def test_neighbours_share_a_step_on_tensor_cores():
    assert methods_on_h100(gpu_models.inverted_residuals("int8")) == [
        "tensor cores + window",
        "tensor cores",
        "tensor cores + window",
    ]
    assert methods_on_h100(gpu_models.attention()) == ["map + tensor cores", "attention"]


def test_quantized_attention_is_one_step():
    assert methods_on_h100(gpu_models.quantized_attention()) == ["tensor cores", "attention"]


def test_a_deep_product_is_split_among_tiles(monkeypatch):
    monkeypatch.setattr(depth_splits, "_in_parts", mock.Mock(wraps=depth_splits._in_parts))
    methods_on_h100(gpu_models.deep_products("float32"))
    assert depth_splits._in_parts.call_count == 1


def test_a_window_that_skips_pixels_which_others_need_is_a_step_of_its_own():
    assert set(methods_on_h100(gpu_models.skipping_windows("int8"))) == {"tensor cores", "window"}


def test_no_steps_are_shared_without_fusion():
    assert set(methods_on_h100(gpu_models.inverted_residuals("int8"), fusion=False)) == {
        "tensor cores",
        "window",
    }


def test_a_step_waits_only_where_it_shares_memory_with_a_running_one():
    def call(tiles, read, written):
        arguments = (
            Argument("global const float*", False, 100, "arena", read),
            Argument("global float*", True, 100, "arena", written),
        )
        return Call(0, arguments, tiles, (), "")

    reads_the_same, needs_the_first, overwrites_its_input = (
        call(5, 0, 200),
        call(7, 100, 300),
        call(1, 400, 150),
    )
    assert tiles_awaited([call(3, 0, 100), reads_the_same, needs_the_first, overwrites_its_input]) == [
        0,
        0,
        8,
        15,
        16,
    ]


@pytest.mark.skipif(not shutil.which("oclgrind"), reason="Oclgrind is not installed")
def test_portable_kernels_have_no_races_and_stay_in_bounds(pytestconfig):
    command = [
        "oclgrind",
        "--data-races",
        "--uniform-writes",
        sys.executable,
        "-m",
        "tests.opencl.oclgrind_run",
    ]
    result = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, timeout=900)
    assert (result.stderr, result.returncode) == ("", 0)
    assert result.stdout.split() == ["right"] * len(CASES)
