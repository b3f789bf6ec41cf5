"""The NVIDIA kernels compile and assemble. Clang and libclc stand in for the driver's own front end."""

import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

import armnn_cli
from armnn_cli.backends.opencl.driver.trials import program_of
from armnn_cli.backends.opencl.fusion import fuse
from armnn_cli.backends.opencl.ir.abilities import Abilities
from armnn_cli.backends.opencl.lowering import Lowering
from armnn_cli.backends.opencl.targets.gpu.compiler import Compilation
from armnn_cli.backends.opencl.targets.gpu.machine import Machine
from armnn_cli.backends.opencl.targets.gpu.nvidia.one_launch_source import kernel_source
from armnn_cli.backends.opencl.targets.gpu.nvidia.trials import TRIALS
from armnn_cli.backends.opencl.targets.gpu.target import with_definitions
from armnn_cli.backends.protocol import BackendOptions
from tests.opencl import gpu_models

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


def test_the_trials_assemble(tmp_path):
    assert "mma.sync" in assemble(program_of(TRIALS), ARCHITECTURES, tmp_path)
