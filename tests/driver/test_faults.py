"""Under the default backends, each fault ends in the right answer and at most one line."""

import os
import shutil
import signal

import pyopencl as cl
import pytest

import armnn_cli
from armnn_cli.backends.opencl.driver import Device, device_errors, open_device
from armnn_cli.backends.protocol import BackendOptions
from tests.driver.machine import Outcome, outcome_of
from tests.oracle import assert_matches_litert
from tests.runtime.models import doubler

WARM = Outcome("CpuAcc", compiled=False, notes=[])
REBUILT = Outcome("CpuAcc", compiled=True, notes=[])
NO_DRIVER = "import pyopencl; pyopencl.get_platforms = lambda: pyopencl.Context([])"


def assert_falls_back(outcome, cause):
    (note,) = outcome.notes
    assert outcome.backend == "CpuRef" and note.startswith("using CpuRef") and cause in note


def limit_files_to(nbytes):
    return f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({nbytes}, {nbytes}))"


def test_a_warm_start_neither_compiles_nor_links(new_machine):
    calls = new_machine.folder / "calls"
    new_machine.install_linker(f'echo >> {calls}; exec {shutil.which("ld")} "$@"')
    assert new_machine.run() == REBUILT
    assert calls.read_text().count("\n") == 2  # For the trial and for the model.
    calls.unlink()
    assert new_machine.run() == WARM
    assert not calls.exists()


def test_only_private_checksummed_blobs_are_left(machine):
    machine.cache.chmod(0o777)
    assert machine.run() == WARM
    assert {path.parent for path in machine.files()} == {machine.cache / "blobs", machine.cache / "weights"}
    assert machine.cache.stat().st_mode & 0o077 == 0
    assert not any((machine.folder / "tmp").iterdir())


def test_child_processes_inherit_no_settings(machine):
    machine.environment["POCL_CACHE_DIR"] = "theirs"
    check = """
        ours = ("POCL", "PYOPENCL_NO", "OCL_ICD_PLATFORM")
        settings = [line for line in os.popen("env") if line.startswith(ours)]
        assert settings == ["POCL_CACHE_DIR=theirs\\n"] and not os.path.exists("theirs"), settings
    """
    assert machine.run("", check) == WARM


def test_no_driver(new_machine):
    assert_falls_back(new_machine.run(NO_DRIVER), "for the fast path, install PoCL")
    strict = new_machine.run(NO_DRIVER, compute=["GpuAcc"])
    assert strict == Outcome(None, False, ["GpuAcc cannot be used: no OpenCL driver offers a GPU"])


def test_no_pyopencl(new_machine):
    assert_falls_back(new_machine.run("sys.modules['pyopencl'] = None"), "pyopencl")


def test_a_driver_that_is_registered_twice_is_listed_once(machine):
    twice = "import pyopencl; once = pyopencl.get_platforms; pyopencl.get_platforms = lambda: 2 * once()"
    check = "from armnn_cli.backends.opencl.driver import list_devices; assert len(list_devices()) == 1"
    assert machine.run(twice, check) == WARM


def test_a_linker_that_goes_missing_and_comes_back(machine):
    path, machine.environment["PATH"] = machine.environment["PATH"], str(machine.folder)
    assert_falls_back(machine.run(), "install the linker")
    assert_falls_back(
        machine.run("sys.executable = None  # The verdict is remembered."), "install the linker"
    )
    machine.environment["PATH"] = path
    assert machine.run() == WARM


def test_a_linker_that_fails(new_machine):
    new_machine.install_linker("exit 1")
    assert_falls_back(new_machine.run(), "failed a trial of a simple kernel")


def test_a_processor_that_is_newer_than_the_driver(new_machine):
    refusal = new_machine.folder / "child.py"
    refusal.write_text("raise SystemExit(\"error: unknown target CPU 'generic'\")")
    staged = f"from armnn_cli.backends.opencl.driver import children; children.SCRIPT = {str(refusal)!r}"
    assert_falls_back(new_machine.run(staged), "older than this processor; for the fast path")


def test_a_driver_that_hangs(new_machine):
    hang = new_machine.folder / "child.py"
    hang.write_text("import time; time.sleep(600)")
    staged = f"""
        from armnn_cli.backends.opencl.driver import children, self_test
        children.SCRIPT, self_test.TIMEOUT_S = {str(hang)!r}, 0.1
    """
    assert_falls_back(new_machine.run(staged), "no answer came in 0.1 s")


def test_a_kernel_that_fails_to_build(only_pocl, monkeypatch, caplog):
    build = Device.build
    monkeypatch.setattr(Device, "build", lambda self, source, *more: build(self, "#error no good\n" + source))
    assert_matches_litert(doubler())
    (note,) = caplog.messages
    assert note.startswith("using CpuRef") and note.endswith("no good") and ".cl:" not in note
    with pytest.raises(armnn_cli.DeviceError, match="no good"):
        armnn_cli.load(doubler(), ["CpuAcc"])


def test_a_compiler_that_aborts_takes_only_its_own_process_down(only_pocl, capfd):
    device = open_device("cpu", BackendOptions())
    with pytest.raises(armnn_cli.DeviceError, match=r"building a kernel: .*link"):
        device.build('kernel void broken() { __asm__ volatile(".long undefined_symbol"); }')
    assert device.kernel_names(f"kernel void sound() {{}} // Never cached: {os.urandom(8).hex()}") == "sound"
    assert capfd.readouterr() == ("", "")


def test_a_device_that_is_out_of_memory(only_pocl, monkeypatch, caplog):
    device, allocate = open_device("cpu", BackendOptions()), cl.Buffer
    with (
        pytest.raises(armnn_cli.DeviceError, match="ran out of memory while trying"),
        device_errors("trying"),
    ):
        allocate(device.context, 0, 1 << 60)
    monkeypatch.setattr(cl, "Buffer", lambda context, *_, **__: allocate(context, 0, 1 << 60))
    assert_matches_litert(doubler())
    (note,) = caplog.messages
    assert note.startswith("using CpuRef") and "ran out of memory" in note


def test_a_cache_that_cannot_be_written(new_machine):
    new_machine.cache.parent.write_text("a file in the folder's place")
    outcome = new_machine.run()
    (note,) = outcome.notes
    assert outcome.backend == "CpuAcc" and "cannot write to the cache" in note


@pytest.mark.parametrize("room", [0, 2 << 20])
def test_a_full_disk(new_machine, room):
    assert_falls_back(new_machine.run(limit_files_to(room)), "PoCL")
    assert not new_machine.files()


def test_a_damaged_cache_is_rebuilt(machine):
    for path in machine.files():
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert machine.run() == REBUILT
    assert machine.run() == WARM


def test_the_cache_may_be_cleared_under_a_running_process(machine):
    again = f"""
        import shutil; shutil.rmtree({str(machine.cache)!r})
        other = armnn_cli.load("model.tflite", input_shapes=[(2, 4)])
        shutil.rmtree({str(machine.cache)!r})
        assert other.run([[1] * 4] * 2)[0].sum() == 16
    """
    assert machine.run("", again) == REBUILT


def test_several_processes_fill_one_cache(new_machine):
    processes = [new_machine.start() for _ in range(2)]
    for outcome in map(outcome_of, processes):
        assert outcome in (REBUILT, WARM)
    assert new_machine.run() == WARM


def test_a_kill_in_the_middle_of_a_write(new_machine):
    killed = new_machine.start(f"os.replace = lambda *_: os.kill(os.getpid(), {int(signal.SIGKILL)})")
    killed.communicate()
    assert killed.returncode == -signal.SIGKILL
    (abandoned,) = (new_machine.cache / "running").iterdir()
    os.utime(abandoned, (0, 0))
    assert new_machine.run() == REBUILT
    assert not abandoned.exists()
