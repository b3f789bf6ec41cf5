"""Every workaround for PoCL, the CPU driver. docs/architecture.md says what happens when one fails."""

from armnn_cli.backends.opencl.driver.pocl.folders import (
    NO_FOLDER,
    ROOM_TO_COMPILE,
    ROOM_TO_START,
    folder_for_child,
    require_room,
    starting,
    work_folder,
)
from armnn_cli.backends.opencl.driver.pocl.generic_code import link_generic_code
from armnn_cli.backends.opencl.driver.pocl.host_call import loaded_function
from armnn_cli.backends.opencl.driver.pocl.processor_name import processor_renaming, rename_processor

PLATFORM_NAME = "Portable Computing Language"

__all__ = [
    "NO_FOLDER",
    "PLATFORM_NAME",
    "ROOM_TO_COMPILE",
    "ROOM_TO_START",
    "folder_for_child",
    "link_generic_code",
    "loaded_function",
    "processor_renaming",
    "rename_processor",
    "require_room",
    "starting",
    "work_folder",
]
