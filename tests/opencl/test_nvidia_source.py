"""The NVIDIA kernels compile and assemble. Clang and libclc stand in for the driver's own front end."""

import os
import re
import shutil
import subprocess
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

import armnn_cli
from armnn_cli.backends.opencl.driver.trials import program_of
from armnn_cli.backends.opencl.fusion import fuse
from armnn_cli.backends.opencl.ir.abilities import Abilities
from armnn_cli.backends.opencl.lowering import Lowering
from armnn_cli.backends.opencl.targets.gpu import schedule
from armnn_cli.backends.opencl.targets.gpu.compiler import Compilation
from armnn_cli.backends.opencl.targets.gpu.machine import Machine
from armnn_cli.backends.opencl.targets.gpu.nvidia.one_launch_source import kernel_source
from armnn_cli.backends.opencl.targets.gpu.nvidia.trials import TRIALS
from armnn_cli.backends.opencl.targets.gpu.nvidia.warp_groups import tiling
from armnn_cli.backends.opencl.targets.gpu.nvidia.warp_groups.hidden import uncovered
from armnn_cli.backends.opencl.targets.gpu.target import with_definitions
from armnn_cli.backends.protocol import BackendOptions
from tests.opencl import gpu_models
from tests.opencl.decoder_models import decoder_block

CLANG = shutil.which("clang-15") or shutil.which("clang")
LIBCLC = Path("/usr/lib/clc/nvptx64--nvidiacl.bc")
ARCHITECTURES = (80, 86, 89, 90)

pytestmark = pytest.mark.skipif(
    not (CLANG and LIBCLC.exists() and shutil.which("ptxas")) and "ARMNN_TESTS_NEED_TOOLS" not in os.environ,
    reason="needs clang, libclc and ptxas",
)


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stderr


def assemble(source, architectures, folder):
    (folder / "kernel.cl").write_text(source)
    options = "-x cl -cl-std=CL1.2 -Dasm=__asm__ -w -O2 -S -target nvptx64-nvidia-nvcl -march=sm_80"
    library = f"-Xclang -mlink-builtin-bitcode -Xclang {LIBCLC}"
    run(CLANG, *options.split(), *library.split(), folder / "kernel.cl", "-o", folder / "kernel.ptx")
    for architecture in architectures:
        run("ptxas", f"-arch=sm_{architecture}", folder / "kernel.ptx", "-o", folder / "kernel.cubin")
    return (folder / "kernel.ptx").read_text()


def source_for(model, machine, **options):
    options = BackendOptions(**options)
    graph = armnn_cli.load(model, compute=["CpuRef"]).plan().graph
    program = fuse(Lowering(options, Abilities(has_doubles=True)).lower(graph))
    image = Compilation(machine, program, options).image({})
    return with_definitions(kernel_source(image, machine, len(image.constants)), machine.group_size)


@pytest.mark.parametrize(
    ("build", "dtype", "fp16"),
    [(build, dtype, False) for build, dtype in gpu_models.CASES]
    + [(build, "float32", True) for build in (gpu_models.inverted_residuals, gpu_models.attention)],
)
def test_kernels_assemble(tmp_path, build, dtype, fp16):
    """With the 48 KB of local memory that ptxas allows on every card."""
    machine = replace(Machine.ampere(108), local_bytes=48 * 1024)
    ptx = assemble(source_for(build(dtype), machine, fp16=fp16), ARCHITECTURES, tmp_path)
    assert ("mma.sync" in ptx) == (build is not gpu_models.long_reductions)


@pytest.mark.parametrize(
    ("model", "fp16", "instruction"),
    [
        (partial(decoder_block, 1, "int4"), False, "ld.relaxed"),
        (partial(gpu_models.wide_convolutions, "float32"), False, "wgmma"),
        (partial(gpu_models.wide_convolutions, "float32"), True, "wgmma"),
        (partial(gpu_models.wide_convolutions, "int8"), False, "wgmma"),
    ],
)
def test_hoppers_kernels_assemble_with_their_products_overlapping(
    tmp_path, monkeypatch, model, fp16, instruction
):
    usual = schedule.best_tiling
    monkeypatch.setattr(tiling, "_FEWEST_BYTES_MULTIPLIED", 0)
    monkeypatch.setattr(
        schedule, "best_tiling", lambda *both: next(tiling.group_tilings(*both), usual(*both))
    )
    ptx = assemble(source_for(model(), Machine.hopper(132), fp16=fp16), (), tmp_path)
    # This Clang knows no later version or target than Ampere's.
    ptx = re.sub(r"\.version .*\n\.target sm_80", ".version 8.0\n.target sm_90", ptx)
    (tmp_path / "kernel.ptx").write_bytes(uncovered(ptx.encode()))
    notes = run("ptxas", "-v", "-arch=sm_90a", tmp_path / "kernel.ptx", "-o", tmp_path / "kernel.cubin")
    assert instruction in ptx and "serialized" not in notes


def test_the_trials_assemble(tmp_path):
    assert "mma.sync" in assemble(program_of(TRIALS), ARCHITECTURES, tmp_path)
