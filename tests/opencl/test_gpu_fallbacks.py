"""What GpuAcc does when a device refuses a build or a launch, or a kernel waits in vain."""

import re
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest

import armnn_cli
from armnn_cli.backends.opencl.driver import Device, builders, open_device
from armnn_cli.backends.opencl.driver.discovery import find_device
from armnn_cli.backends.opencl.targets.gpu.machine import Machine
from armnn_cli.backends.opencl.targets.gpu.nvidia import one_launch_source, target
from armnn_cli.backends.opencl.targets.gpu.nvidia.target import NvidiaTarget
from armnn_cli.backends.protocol import BackendOptions
from tests.model_builder import ModelBuilder
from tests.opencl import gpu_models, nvidia_stand_in
from tests.oracle import assert_matches_litert


def negation():
    model = ModelBuilder()
    return model.build(model.op("NEG", [model.input((3, 50))]))


@pytest.fixture
def on_cpu(cpu_device):
    return {"compute": ["GpuAcc", "CpuRef"], "device": cpu_device}


def refuse_builds(monkeypatch, is_refused):
    build = Device.build

    def picky(self, source, *more, **named):
        return build(self, "#error too much" if is_refused(source) else source, *more, **named)

    monkeypatch.setattr(Device, "build", picky)


def refuse_launches(monkeypatch, is_refused):
    enqueue = cl.enqueue_nd_range_kernel

    def picky(queue, kernel, grid, group):
        # A group that does not divide the grid gets the driver's own INVALID_WORK_GROUP_SIZE.
        return enqueue(queue, kernel, grid, (grid[0] + 1,) if is_refused(kernel, group[0]) else group)

    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", picky)


def local_bytes(source):
    return 16 * max(map(int, re.findall(r"local uint4 shared\[(\d+)\]", source)), default=0)


def test_a_card_that_refuses_nothing_keeps_its_kernels(on_cpu, monkeypatch, caplog):
    nvidia_stand_in.install(monkeypatch)
    gpu = assert_matches_litert(negation(), **on_cpu).backends[0].gpu
    assert (type(gpu), caplog.messages) == (NvidiaTarget, []) and gpu.machine.local_bytes > 48 * 1024


@pytest.mark.parametrize(
    ("most_bytes", "note"),
    [
        (48 * 1024, "GpuAcc is using NVIDIA kernels with 48 KB of local memory"),
        (0, "GpuAcc is using portable kernels"),
        (-1, "using CpuRef: GpuAcc failed"),
    ],
)
def test_a_refused_build_falls_back_by_steps(on_cpu, monkeypatch, caplog, most_bytes, note):
    nvidia_stand_in.install(monkeypatch)
    refuse_builds(monkeypatch, lambda source: local_bytes(source) > most_bytes)
    assert_matches_litert(negation(), **on_cpu)
    (message,) = caplog.messages
    assert message.startswith(note) and message.endswith("too much")


def test_a_refused_launch_falls_back_while_loading(on_cpu, monkeypatch, caplog):
    nvidia_stand_in.install(monkeypatch)
    refuse_launches(monkeypatch, lambda kernel, group: kernel.function_name == "run")
    assert_matches_litert(negation(), **on_cpu)
    (message,) = caplog.messages
    assert message.startswith("GpuAcc is using portable kernels") and "INVALID_WORK_GROUP_SIZE" in message


def test_a_card_without_working_tensor_cores_gets_the_portable_kernels(on_cpu, monkeypatch, caplog):
    monkeypatch.setattr(NvidiaTarget, "suits", staticmethod(lambda device: True))
    monkeypatch.setattr(target, "machine_for", lambda card: Machine.ampere(1))
    assert_matches_litert(gpu_models.squeeze_and_excite("int8"), **on_cpu)
    (message,) = caplog.messages
    assert (
        message.startswith("GpuAcc is using portable kernels") and "trial of a product on tensor" in message
    )


def test_nvidias_refusal_of_a_build_is_remembered(cpu_device, monkeypatch):
    builder, source = builders.NvidiaBuilder(find_device(cpu_device)), "#error too much"
    for _ in range(2):
        with pytest.raises(armnn_cli.DeviceError, match="building a kernel"):
            builder.compile(source, "", 0)
        monkeypatch.setattr(builders, "build_program", None)


@pytest.mark.parametrize("reports_limit", [True, False])
def test_work_groups_shrink_to_what_the_kernels_take(on_cpu, monkeypatch, caplog, reports_limit):
    refuse_launches(monkeypatch, lambda kernel, group: group > 48)
    if reports_limit:
        ask, limit = cl.Kernel.get_work_group_info, cl.kernel_work_group_info.WORK_GROUP_SIZE
        monkeypatch.setattr(
            cl.Kernel, "get_work_group_info", lambda self, key, on: 48 if key == limit else ask(self, key, on)
        )
    session = assert_matches_litert(gpu_models.long_reductions(), **on_cpu)
    assert (session.backends[0].gpu.machine.group_size, caplog.messages) == (32, [])


def test_a_device_that_launches_nothing_is_left_for_the_next_backend(on_cpu, monkeypatch, caplog):
    refuse_launches(monkeypatch, lambda kernel, group: True)
    assert assert_matches_litert(negation(), **on_cpu).plan().workloads[0].backend == "CpuRef"
    assert len(caplog.messages) == 1


def test_a_step_with_many_tensors_stays_within_the_least_limit_on_arguments(gpu_acc, monkeypatch):
    model, counts = ModelBuilder(), []
    refuse_launches(monkeypatch, lambda kernel, group: counts.append(kernel.num_args))
    total = model.op("ADD_N", [model.input((2, 8)) for _ in range(100)])
    assert_matches_litert(model.build(total), **gpu_acc)
    assert 8 * max(counts) <= 1024


def test_a_buffer_beyond_the_devices_limit_goes_to_the_next_backend(on_cpu, monkeypatch, caplog):
    allocate, too_much = cl.Buffer, open_device("gpu", BackendOptions(device=on_cpu["device"]))
    too_much = too_much.cl_device.max_mem_alloc_size + 1

    def limited(context, flags, size=0, hostbuf=None):
        return allocate(context, flags, too_much if size > 500 else size, hostbuf)

    nvidia_stand_in.install(monkeypatch)
    monkeypatch.setattr(cl, "Buffer", limited)
    assert_matches_litert(negation(), **on_cpu)
    (message,) = caplog.messages
    assert message.startswith("using CpuRef") and "ran out of memory" in message


def test_a_wait_that_never_ends_is_an_error_each_time(gpu_acc, monkeypatch, request):
    if request.config.getoption("gpu"):
        prelude = re.sub(r"#define MOST_POLLS .*", "#define MOST_POLLS 1000", one_launch_source.prelude())
        monkeypatch.setattr(one_launch_source, "prelude", lambda: prelude)
    else:
        nvidia_stand_in.install(monkeypatch, most_polls=1000)
    awaited = one_launch_source.tiles_awaited
    monkeypatch.setattr(one_launch_source, "tiles_awaited", lambda calls: [n + 999 for n in awaited(calls)])
    session = armnn_cli.load(negation(), **gpu_acc)
    for _ in range(2):
        with pytest.raises(armnn_cli.DeviceError, match="timed out"):
            session.run(np.zeros((3, 50), np.float32))


def test_steps_are_timed_by_the_host_where_events_have_no_times(on_cpu, monkeypatch):
    times = SimpleNamespace(queued=0, submit=1, start=2, end=3)
    monkeypatch.setattr(cl.Event, "profile", times)
    session = armnn_cli.load(gpu_models.squeeze_and_excite("int8"), **on_cpu)
    steps = [event for event in session.trace(*session.input_arrays()).events if event.layers]
    assert steps and all(step.end_ns - step.start_ns > 1000 for step in steps)
