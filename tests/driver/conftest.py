import shutil

import pytest

from armnn_cli.backends.opencl.driver import list_devices
from tests.driver.machine import Machine, Outcome


@pytest.fixture(scope="session")
def only_pocl(private_cache):
    if [device.is_pocl for device in list_devices()] != [True]:
        pytest.skip("these faults are staged for a machine whose one device is PoCL's")


@pytest.fixture
def new_machine(tmp_path, only_pocl):
    return Machine(tmp_path)


@pytest.fixture(scope="session")
def warm_cache(tmp_path_factory, only_pocl):
    machine = Machine(tmp_path_factory.mktemp("warm"))
    assert machine.run() == Outcome("CpuAcc", compiled=True, notes=[])
    return machine.cache


@pytest.fixture
def machine(new_machine, warm_cache):
    """One that has run the model before."""
    shutil.copytree(warm_cache, new_machine.cache)
    return new_machine
