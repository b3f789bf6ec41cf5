"""What fails its trial is not used, and the answer is still right."""

from dataclasses import replace

import numpy as np
import pytest

import armnn_cli
from armnn_cli.backends.opencl.driver import Trial, builders, cache, children, open_device
from armnn_cli.backends.opencl.driver.discovery import find_device
from armnn_cli.backends.opencl.driver.self_test import WRONG, SelfTest
from armnn_cli.backends.opencl.targets.cpu import backend as cpu_backend
from armnn_cli.backends.opencl.targets.cpu import trials
from armnn_cli.backends.opencl.targets.gpu.portable import dialect, library
from armnn_cli.backends.protocol import BackendOptions
from tests.model_builder import ModelBuilder
from tests.opencl import gpu_models
from tests.oracle import assert_matches_litert, assert_same, litert
from tests.runtime.models import doubler
from tests.runtime.test_control_flow import counted, dense, loop


def giving_seven(body):
    return Trial("seven", body, np.array([0, 7], np.int32), np.array([7], np.int32))


def failing(trial):
    return replace(trial, body="")


def test_each_trial_has_its_own_result_and_is_run_once(cpu_device, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_root", lambda: tmp_path)
    info = find_device(cpu_device)
    bodies = ["*out = in[1];", "*out = in[0];", "no such code", "*out = *(global int*)(size_t)in[1];"]
    all_four = list(map(giving_seven, bodies))
    faults = SelfTest(info, children.Children(info)).faults(all_four)
    assert faults[:2] == ["", WRONG] and "error" in faults[2] and faults[3]
    assert SelfTest(info, None).faults(all_four) == faults


def test_a_trial_that_hangs_fails_but_is_tried_again_by_the_next_process(cpu_device, monkeypatch):
    info, endless = find_device(cpu_device), giving_seven("while (!*(volatile global int*)in) {}")
    self_test = SelfTest(info, children.Children(info))
    self_test.require([])
    monkeypatch.setattr("armnn_cli.backends.opencl.driver.self_test.TIMEOUT_S", 1)
    assert self_test.faults([endless]) == ["no answer came in 1 s"]
    assert not SelfTest(info, None).is_decided([endless])


def test_a_device_that_fails_what_is_essential_is_skipped_with_a_note(only_pocl, monkeypatch, caplog):
    monkeypatch.setattr(cpu_backend, "NEEDS", list(map(failing, trials.NEEDS[:1])))
    assert assert_matches_litert(doubler()).plan().workloads[0].backend == "CpuRef"
    (note,) = caplog.messages
    assert note.startswith("using CpuRef") and "failed a trial of atomic counters" in note


def test_pocl_passes_every_trial_that_it_is_given(only_pocl):
    device = open_device("cpu", BackendOptions())
    given = [*trials.NEEDS, trials.CLOCK, trials.HOST_CALL, *dialect.NEEDS]
    assert device.passed(given) == given
    assert not library.abilities_of(device).lacking_functions


def test_instructions_that_fail_are_not_used(only_pocl, monkeypatch):
    vnni = trials.vnni_trial
    monkeypatch.setattr(trials, "vnni_trial", lambda lanes: failing(vnni(lanes)))
    for name in ("VBMI", "ROUNDING_DOWN", "HOST_CALL"):
        monkeypatch.setattr(trials, name, failing(getattr(trials, name)))
    session = assert_matches_litert(gpu_models.squeeze_and_excite("int8"), compute=["CpuAcc"])
    found = session.backends[0].processor
    assert not (found.has_vnni or found.has_vbmi or found.rounds_down or found.has_host_call)


def test_without_a_clock_steps_are_timed_by_events(only_pocl, monkeypatch):
    monkeypatch.setattr(trials, "CLOCK", failing(trials.CLOCK))
    (inputs,) = counted(5)
    session = armnn_cli.load(loop(dense), ["CpuAcc"])
    events = session.trace(*inputs).events
    (product,) = (each for each in events if any(layer.op == "FULLY_CONNECTED" for layer in each.layers))
    assert product.repeats == 5 and product.end_ns > product.start_ns
    assert_same(session.run(*inputs), litert(loop(dense), *inputs))


def test_a_layer_whose_function_is_broken_is_refused_by_name(gpu_acc, monkeypatch):
    broken = [failing(each) if each.name == "sin" else each for each in library._FUNCTIONS]
    monkeypatch.setattr(library, "_FUNCTIONS", broken)
    monkeypatch.setattr(
        "armnn_cli.backends.opencl.targets.gpu.nvidia.target.NvidiaTarget.suits", lambda device: False
    )
    model = ModelBuilder()
    with pytest.raises(armnn_cli.UnsupportedError, match=r"SIN.*no working sin\(\)"):
        armnn_cli.load(model.build(model.op("SIN", [model.input((4,))])), **gpu_acc)


def test_a_kernel_that_crashes_at_its_launch_takes_only_the_child_down(cpu_device):
    source = "kernel void crash(int first, global int* data) { *data = *(global int*)(size_t)-first; }"
    with pytest.raises(armnn_cli.DeviceError, match="building a kernel"):
        builders.ProgramBuilder(find_device(cpu_device)).compile(source, "", rehearsed_group=1)
