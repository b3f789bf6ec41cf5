"""What to install, in the terms of the user's own system."""

import contextlib
import os
import platform
import sys

_COMMANDS = {
    "debian": ("apt install", "pocl-opencl-icd"),
    "ubuntu": ("apt install", "pocl-opencl-icd"),
    "fedora": ("dnf install", "pocl"),
    "suse": ("zypper install", "pocl"),
    "arch": ("pacman -S", "pocl"),
}
"""By a name in os-release: how to install a package, and PoCL's package."""


def install_pocl() -> str:
    # A driver in a conda environment is found only by that environment's own pyopencl.
    if sys.platform == "win32":
        return "for the fast path, install your graphics driver, or Intel's CPU runtime for OpenCL"
    if os.path.isdir(os.path.join(sys.prefix, "conda-meta")) or sys.platform == "darwin":
        return "for the fast path, install PoCL (conda install -c conda-forge pocl pyopencl)"
    command, package = _package_manager()
    return f"for the fast path, install PoCL{f' ({command} {package})' if command else ''}"


def install_linker() -> str:
    command = "xcode-select --install" if sys.platform == "darwin" else "it is part of binutils"
    if manager := _package_manager()[0]:
        command = f"{manager} binutils"
    return f"for the fast path, install the linker `ld` ({command})"


def _package_manager() -> tuple[str, str]:
    with contextlib.suppress(OSError):
        release = platform.freedesktop_os_release()
        for name in f"{release['ID']} {release.get('ID_LIKE', '')}".split():
            if name in _COMMANDS:
                return _COMMANDS[name]
    return "", ""
