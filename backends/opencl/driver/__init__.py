"""The thin layer over OpenCL: finding devices, building programs, and surviving the drivers' faults."""

from armnn_cli.backends.opencl.driver import cache, pocl
from armnn_cli.backends.opencl.driver.device import Device, open_device
from armnn_cli.backends.opencl.driver.discovery import DeviceInfo, find_device, list_devices
from armnn_cli.backends.opencl.driver.faults import OutOfDeviceMemory, as_device_error, device_errors
from armnn_cli.backends.opencl.driver.shutdown import InUseByKernels
from armnn_cli.backends.opencl.driver.trials import Trial

__all__ = [
    "Device",
    "DeviceInfo",
    "InUseByKernels",
    "OutOfDeviceMemory",
    "Trial",
    "as_device_error",
    "cache",
    "device_errors",
    "find_device",
    "list_devices",
    "open_device",
    "pocl",
]
