"""Fixtures that every test area shares."""

import pytest

BACKENDS = ["CpuRef", "CpuAcc", "GpuAcc"]


def pytest_addoption(parser):
    parser.addoption("--seeds", type=int, default=1, help="how many seeds the random models are drawn from")
    parser.addoption("--gpu", action="store_true", help="run GpuAcc on a GPU, not on the CPU device")
    parser.addoption("--driver", default="", help="part of the name of the CPU device's platform")


def pytest_generate_tests(metafunc):
    if "model_seed" in metafunc.fixturenames:
        metafunc.parametrize("model_seed", range(metafunc.config.getoption("seeds")))


@pytest.fixture(scope="session", autouse=True)
def private_cache(pytestconfig):
    """Compiled programs stay out of the user's cache, and last from one test run to the next."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(pytestconfig.cache.mkdir("user-cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def verified_programs():
    """Whatever any test compiles must be well formed, as lowered and as fused."""
    from armnn_cli.backends.opencl import fusion
    from armnn_cli.backends.opencl.ir.verifier import verify

    fuse = fusion.fuse

    def checked(program):
        verify(program)
        fused = fuse(program)
        verify(fused)
        return fused

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fusion, "fuse", checked)
        yield


@pytest.fixture(scope="session")
def cpu_device(private_cache, pytestconfig):
    """The index of an OpenCL device that is a CPU."""
    from armnn_cli.backends.opencl.driver import list_devices

    driver = pytestconfig.getoption("driver")
    indices = [each.index for each in list_devices() if each.kind == "cpu" and driver in each.platform]
    assert indices or not driver, f"no CPU device has the driver {driver}"
    if not indices:
        pytest.skip("no OpenCL CPU device")
    return indices[0]


@pytest.fixture
def gpu_acc(request):
    """Arguments for `armnn_cli.load` that name GpuAcc alone: on the CPU device, unless `--gpu` is given."""
    on_gpu = request.config.getoption("gpu")
    return {"compute": ["GpuAcc"], "device": None if on_gpu else request.getfixturevalue("cpu_device")}


@pytest.fixture(params=BACKENDS)
def compute(request):
    """Arguments for `armnn_cli.load` that name one backend alone."""
    if request.param == "CpuRef":
        return {"compute": ["CpuRef"]}
    if request.param == "GpuAcc":
        return request.getfixturevalue("gpu_acc")
    return {"compute": [request.param], "device": request.getfixturevalue("cpu_device")}


@pytest.fixture(params=["CpuAcc", "GpuAcc"])
def opencl(request, cpu_device):
    """As `compute`, for the OpenCL backends."""
    return {"compute": ["CpuAcc"]} if request.param == "CpuAcc" else request.getfixturevalue("gpu_acc")


@pytest.fixture
def compute_with_fallback(compute):
    """As `compute`, with CpuRef behind the backend for the layers that it refuses."""
    return compute | {"compute": list(dict.fromkeys([*compute["compute"], "CpuRef"]))}
