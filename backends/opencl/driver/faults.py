"""Turns the failures of OpenCL into one line that says what to do."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import pyopencl as cl

from armnn_cli.errors import DeviceError

MAX_REASON_LENGTH = 200

_PLACE_IN_SOURCE = re.compile(r"\S+\.cl:\d+:\d+\S* ")
"""In a temporary file that is gone, whose long name would leave no room for the complaint."""
_OUT_OF_MEMORY = {
    cl.status_code.INVALID_BUFFER_SIZE,
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.OUT_OF_HOST_MEMORY,
}


class OutOfDeviceMemory(DeviceError):
    """Other kernels would fare no better."""


@contextmanager
def device_errors(doing: str = "running a kernel") -> Iterator[None]:
    """Raise `DeviceError` for an error of pyopencl's. `doing` completes "OpenCL failed while ..."."""
    try:
        yield
    except cl.Error as error:
        raise as_device_error(error, doing) from error


def as_device_error(error: Exception, doing: str = "running a kernel") -> DeviceError:
    """For an `except pyopencl.Error` clause, where entering a context manager would cost too much."""
    if getattr(error, "code", None) in _OUT_OF_MEMORY:
        return OutOfDeviceMemory(f"the device ran out of memory while {doing}")
    return DeviceError(f"OpenCL failed while {doing}: {telling_line(whole_message(error))}")


def whole_message(error: Exception) -> str:
    """With the build's log, which is a note."""
    return "\n".join([str(error), *getattr(error, "__notes__", ())]).strip()


def telling_line(log: str) -> str:
    """A compiler's first complaint, or else the last thing that was said."""
    lines = [line.strip() for line in log.splitlines() if line.strip()] or ["no message"]
    line = next((line for line in lines if re.search(r"error\s*:", line, re.IGNORECASE)), lines[-1])
    return _PLACE_IN_SOURCE.sub("", line)[:MAX_REASON_LENGTH]
