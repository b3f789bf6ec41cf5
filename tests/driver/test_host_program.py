"""Running a model does no harm to the program that asks for it."""

import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import armnn_cli
from armnn_cli.backends.opencl.driver import children, open_device
from armnn_cli.backends.protocol import BackendOptions
from tests.driver.machine import Outcome
from tests.runtime.models import doubler

WARM = Outcome("CpuAcc", compiled=False, notes=[])


def test_signal_handlers_stay_as_they_were(machine):
    before = """
        import faulthandler, signal
        seen = []
        for number in (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda number, _: seen.append(number))
        faulthandler.register(signal.SIGUSR2, open("stacks", "w"))
        masks = lambda: [line for line in open("/proc/self/status") if line.startswith(("SigCgt", "SigIgn"))]
        import threading; threading.Thread().start()  # The C library takes a signal for its threads.
        caught = masks()
    """
    after = """
        for number in 2 * [signal.SIGUSR1, signal.SIGTERM, signal.SIGINT, signal.SIGUSR2]:
            signal.raise_signal(number)
        assert (len(seen), open("stacks").read().count("most recent call"), masks()) == (6, 2, caught)
    """
    assert machine.run(before, after) == WARM


def test_no_garbage_is_collected_while_the_threads_are_listed_at_exit(machine):
    before = """
        import gc
        frames = sys._current_frames
        sys._current_frames = lambda: (print("collecting:", gc.isenabled(), file=sys.stderr), frames())[1]
    """
    assert set(machine.run(before, compute=["CpuAcc"]).notes) == {"collecting: False"}


@pytest.mark.parametrize("backend", ["CpuAcc", "GpuAcc"])
def test_a_program_ends_while_daemon_threads_run(machine, pytestconfig, backend):
    before = """
        import atexit, threading, time
        runs = []
        def finish():  # A handler that was there first, and so runs last, still has its threads.
            count = len(runs)
            while len(runs) < count + 4:
                time.sleep(0.01)
        atexit.register(finish)
    """
    after = f"""
        big = armnn_cli.load({str(pytestconfig.rootpath / "models" / "mobilenet_v3_small.tflite")!r})
        def serve(session):
            while True:
                runs.append(session.run(*session.input_arrays()))
        for each in (session, session, big, big):
            threading.Thread(target=serve, args=(each,), daemon=True).start()
    """
    for _ in range(3):
        outcome = machine.run(before, after, compute=[backend], device=0)
        assert (outcome.backend, outcome.notes) == (backend, [])


def test_a_warm_load_does_not_wait_for_another_threads_compile(only_pocl, monkeypatch):
    armnn_cli.load(doubler(), ["CpuAcc"])
    compiling, loaded, ask = threading.Event(), threading.Event(), children._Child.ask

    def slow(*arguments):
        compiling.set()
        assert loaded.wait(30)
        return ask(*arguments)

    monkeypatch.setattr(children._Child, "ask", slow)
    with ThreadPoolExecutor() as pool:
        source = f"kernel void new() {{}} // Never cached: {os.urandom(8).hex()}"
        cold = pool.submit(open_device("cpu", BackendOptions()).build, source)
        assert compiling.wait(30)
        armnn_cli.load(doubler(), ["CpuAcc"])
        loaded.set()
        assert cold.result().kernel_names == "new"


def test_the_compiler_leaves_once_it_is_idle(new_machine):
    check = """
        import time
        for _ in range(300):
            try:
                os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            except ChildProcessError:
                break
            time.sleep(0.1)
        else:
            sys.exit("a child is left")
    """
    assert new_machine.run("", check) == Outcome("CpuAcc", compiled=True, notes=[])


def test_the_compiler_stays_for_a_build_that_is_expected(only_pocl, monkeypatch):
    monkeypatch.setattr(children, "IDLE_S", 0.01)
    device, started, start = open_device("cpu", BackendOptions()), [], children._Child
    with device.expecting_build():
        monkeypatch.setattr(children, "_Child", lambda info: started.append(info) or start(info))
        time.sleep(0.1)
        device.build(f"kernel void new() {{}} // Never cached: {os.urandom(8).hex()}")
    assert not started


@pytest.mark.parametrize("settings", [{}, {"POCL_CACHE_DIR": "theirs", "POCL_KERNEL_CACHE": "0"}])
def test_a_start_is_warm_after_the_program_has_used_pyopencl(new_machine, settings):
    calls = new_machine.folder / "calls"
    new_machine.install_linker(f'echo >> {calls}; exec {shutil.which("ld")} "$@"')
    assert new_machine.run().compiled
    calls.unlink()
    new_machine.environment |= settings
    assert new_machine.run("import pyopencl; pyopencl.create_some_context(interactive=False)") == WARM
    assert not calls.exists()


def test_a_program_ends_quietly_while_a_daemon_thread_compiles(machine):
    after = """
        import time
        import numpy as np
        from armnn_cli.backends.opencl.driver import Trial
        endless = Trial("endless", "while (!*(volatile global int*)in) {}", np.zeros(1), np.zeros(1))
        session.backends[0].device.begin_trials([endless])
        time.sleep(0.5)
    """
    assert machine.run("", after) == WARM
