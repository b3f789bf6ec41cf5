import os

import pytest

import armnn_cli
from armnn_cli.backends.opencl.driver import cpus, open_device, pocl
from armnn_cli.backends.opencl.driver.discovery import find_device
from armnn_cli.backends.protocol import BackendOptions
from tests.runtime.models import doubler


def test_a_chosen_device_picks_its_own_backend(cpu_device):
    session = armnn_cli.load(doubler(), device=cpu_device)
    assert [backend.id for backend in session.backends] == ["CpuAcc", "CpuRef"]
    with pytest.raises(armnn_cli.InputError, match="no OpenCL device 99; this machine has 0"):
        armnn_cli.load(doubler(), device=99)


def test_threads_limit_a_backend_but_share_the_context(cpu_device):
    one, plenty = (open_device("cpu", BackendOptions(device=cpu_device, threads=n)) for n in (1, 10_000))
    assert (one.threads, plenty.threads) == (1, cpus.usable_cpus())
    assert one.context is plenty.context


def test_workers_stay_within_the_allowed_processors(machine):
    allowed = {max(os.sched_getaffinity(0))}
    check = f"""
        assert session.backends[0].device.threads == 1
        assert all(os.sched_getaffinity(int(id)) == {allowed} for id in os.listdir("/proc/self/task"))
    """
    assert machine.run(f"os.sched_setaffinity(0, {allowed})", check).backend == "CpuAcc"


def test_each_worker_is_bound_to_its_own_processors(machine):
    check = """
        from armnn_cli.backends.opencl.driver.cpus import shares
        masks = [sorted(os.sched_getaffinity(int(id))) for id in os.listdir("/proc/self/task")]
        wanted = shares(os.sched_getaffinity(0), session.backends[0].device.threads)
        assert all(share in masks for share in wanted), masks
    """
    assert machine.run("", check).backend == "CpuAcc"


def test_pocl_3_compiles_for_the_processor_that_it_is_told(new_machine, cpu_device):
    if not pocl.processor_renaming(find_device(cpu_device).driver_version):
        pytest.skip("needs PoCL 3 on x86-64 with AVX2")
    staged = """
        from armnn_cli.backends.opencl.driver import pocl
        pocl.processor_renaming = lambda version: (".+", "nehalem")
    """
    check = "assert session.backends[0].processor.lanes == 4"
    assert new_machine.run(staged, check).backend == "CpuAcc"


@pytest.mark.parametrize(
    ("version", "more_flags", "name"),
    [
        ("3.0", "avx2 avx512f avx512bw avx512cd avx512dq avx512vl", ("skylake-avx512",)),
        ("3.1", "avx2 avx512f", ("haswell",)),
        ("3.0", "avx", ()),
        ("5.0", "avx2", ()),
    ],
)
def test_a_new_processor_is_named_by_its_instruction_sets(monkeypatch, version, more_flags, name):
    monkeypatch.setattr(cpus, "features", lambda: f"flags : bmi1 bmi2 f16c fma movbe {more_flags}")
    assert pocl.processor_renaming(version)[1:] == name


def test_workers_get_separate_shares():
    assert cpus.shares({2, 3, 6, 7}, 4) == [[2], [3], [6], [7]]
    assert cpus.shares({0, 1, 2, 3, 4}, 2) == [[0, 1], [2, 3, 4]]
    assert cpus.shares({4, 5}, 3) == [[4], [4], [5]]


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000"}, 8),
        ("0::/a/b", {"a/b/cpu.max": "600000 100000", "a/cpu.max": "250000 100000"}, 3),
        ("0::/not/mounted/here", {"cpu.max": "10000 100000"}, 1),
        (
            "3:cpu,cpuacct:/",
            {"cpu,cpuacct/cpu.cfs_quota_us": "200", "cpu,cpuacct/cpu.cfs_period_us": "100"},
            2,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 8),
    ],
)
def test_a_cgroups_quota_limits_the_workers(tmp_path, monkeypatch, membership, files, expected):
    for name, text in {"own": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(cpus, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(cpus, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(cpus, "CPU_ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    assert cpus.usable_cpus() == expected


FORK = """
    child = os.fork()
    if child == 0:
        try:
            print(session.run([[1, 1, 1, 1]])[0].sum(), session.backends[0].id, file=sys.stderr)
        except armnn_cli.DeviceError as error:
            print(error, file=sys.stderr)
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0
    assert armnn_cli.load("model.tflite").run([[1, 1, 1, 1]])[0].sum() == 8
"""


def test_a_forked_child_goes_on_without_opencl(machine):
    outcome = machine.run("", FORK)
    note, result = outcome.notes
    assert (outcome.backend, result) == ("CpuAcc", "8.0 CpuRef") and "'spawn'" in note


def test_a_forked_child_that_needs_opencl_is_told_what_to_do(machine):
    (error,) = machine.run("", FORK, compute=["CpuAcc"]).notes
    assert error.startswith("CpuAcc cannot be used") and "'spawn'" in error
