"""Which device is taken, and what the user is told to install."""

import platform
import sys
from types import SimpleNamespace

import pyopencl as cl
import pytest

from armnn_cli.backends.opencl.driver import advice, choice, device, pocl
from armnn_cli.backends.opencl.driver.discovery import DeviceInfo
from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.errors import DeviceError, NoDeviceError

GPU, CPU, ACCELERATOR = cl.device_type.GPU, cl.device_type.CPU, cl.device_type.ACCELERATOR
DEVICES = [
    ("Intel(R) FPGA Emulation Device", "Intel(R) FPGA Emulation Platform", ACCELERATOR, True, 64),
    ("Intel(R) UHD Graphics", "Intel(R) OpenCL Graphics", GPU, True, 26),
    ("Microsoft Basic Render Driver", "OpenCLOn12", GPU, False, 16),
    ("a card of 4 GB", "NVIDIA CUDA", GPU, False, 4),
    ("a card of 8 GB, through PoCL", pocl.PLATFORM_NAME, GPU, False, 8),
    ("a card of 8 GB", "NVIDIA CUDA", GPU, False, 8),
    ("llvmpipe (LLVM 15.0.6, 256 bits)", "rusticl", CPU, True, 2),
    ("Intel's CPU", "Intel(R) OpenCL", CPU, True, 64),
    ("PoCL's CPU", pocl.PLATFORM_NAME, CPU, True, 64),
]


def install(monkeypatch, devices):
    listed = [
        DeviceInfo(
            *(index, name, "cpu" if type == CPU else "gpu", driver, "1", name, (driver, "1", 0)),
            SimpleNamespace(type=type, host_unified_memory=is_integrated, global_mem_size=gigabytes << 30),
        )
        for index, (name, driver, type, is_integrated, gigabytes) in enumerate(devices)
    ]
    monkeypatch.setattr(choice, "list_devices", lambda: listed)


def test_the_best_real_device_comes_first(monkeypatch):
    install(monkeypatch, DEVICES)
    gpus, cpus = ([each.name for each in choice.candidates(kind, None)] for kind in ("gpu", "cpu"))
    assert gpus == ["a card of 8 GB", "a card of 4 GB", "a card of 8 GB, through PoCL", DEVICES[1][0]]
    assert cpus == ["PoCL's CPU", "Intel's CPU"]


@pytest.mark.parametrize("kind", ["gpu", "cpu"])
def test_imitations_are_no_devices(monkeypatch, kind):
    install(monkeypatch, DEVICES[0:3:2] + DEVICES[6:7])
    with pytest.raises(NoDeviceError, match=f"no OpenCL driver offers a {kind.upper()}"):
        choice.candidates(kind, None)


def test_a_gpu_that_fails_its_self_test_gives_way_to_the_next(monkeypatch, caplog):
    def builder_for(info):
        def require(needs):
            if "8 GB" in info.name:
                raise DeviceError(f"{info.name} failed")

        return SimpleNamespace(self_test=SimpleNamespace(require=require))

    install(monkeypatch, DEVICES)
    monkeypatch.setattr(device, "builder_for", builder_for)
    monkeypatch.setattr(device, "Device", lambda info, *_: info.name)
    assert device.open_device("gpu", BackendOptions()) == "a card of 4 GB"
    assert caplog.messages == ["skipping a GPU: a card of 8 GB failed"]


@pytest.mark.parametrize(
    ("system", "release", "for_pocl", "for_linker"),
    [
        (
            "linux",
            {"ID": "raspbian", "ID_LIKE": "debian"},
            "apt install pocl-opencl-icd",
            "apt install binutils",
        ),
        (
            "linux",
            {"ID": "rocky", "ID_LIKE": "rhel centos fedora"},
            "dnf install pocl",
            "dnf install binutils",
        ),
        ("linux", {"ID": "arch"}, "pacman -S pocl", "pacman -S binutils"),
        ("linux", {"ID": "nixos"}, "install PoCL", "binutils"),
        ("darwin", {"ID": ""}, "conda install", "xcode-select"),
        ("win32", {"ID": ""}, "graphics driver", "binutils"),
    ],
)
def test_advice_fits_the_system(monkeypatch, tmp_path, system, release, for_pocl, for_linker):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", system)
        patch.setattr(sys, "prefix", str(tmp_path))
        patch.setattr(platform, "freedesktop_os_release", lambda: release)
        said = advice.install_pocl(), advice.install_linker()
    assert for_pocl in said[0] and for_linker in said[1]
    assert ("apt" in "".join(said)) == ("apt" in for_pocl)
