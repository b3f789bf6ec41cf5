"""Which of the listed backends this machine has, and which of them still work."""

import logging
from collections.abc import Sequence
from itertools import takewhile

from armnn_cli.backends import BUILT_IN, find_backend
from armnn_cli.backends.protocol import Backend, BackendOptions
from armnn_cli.errors import DeviceError, InputError, NoDeviceError
from armnn_cli.optimizer.assignment import join_reasons

log = logging.getLogger("armnn_cli")
Compute = str | Sequence[str] | None
"""Backend ids, best first, as a list or separated by commas. None stands for all that the machine has."""


def open_backends(compute: Compute, options: BackendOptions) -> list[Backend]:
    backends = []
    failures: dict[str, DeviceError] = {}
    for name in _names(compute, options):
        try:
            backends.append(find_backend(name)(options))
        except DeviceError as error:
            failures[name] = error
    if not backends:
        raise DeviceError(_explain(failures))
    if compute is None:
        failures = _unexpected(failures, backends[0].id)
    if failures:
        log.warning("using %s: %s", backends[0].id, _explain(failures))
    return backends


def _names(compute: Compute, options: BackendOptions) -> list[str]:
    if compute is None and options.device is not None:
        return [_backend_for_device(options.device), "CpuRef"]
    if compute is None:
        return list(BUILT_IN)
    listed = compute.split(",") if isinstance(compute, str) else compute
    names = list(dict.fromkeys(filter(None, map(str.strip, listed))))
    if not names:
        raise InputError(f"the list of backends is empty; choose from {', '.join(BUILT_IN)}")
    return names


def _backend_for_device(index: int) -> str:
    from armnn_cli.backends.opencl.driver import find_device

    return "CpuAcc" if find_device(index).kind == "cpu" else "GpuAcc"


def _unexpected(failures: dict[str, DeviceError], best: str) -> dict[str, DeviceError]:
    """The faults that cost speed. Lacking a kind of device is none, unless that leaves only CpuRef."""
    faster = [name for name in takewhile(best.__ne__, BUILT_IN) if name in failures]
    faults = {name: failures[name] for name in faster if not isinstance(failures[name], NoDeviceError)}
    if best == "CpuRef" and not faults:
        return {faster[-1]: failures[faster[-1]]}
    return faults


def _explain(failures: dict[str, DeviceError]) -> str:
    return join_reasons({name: str(error) for name, error in failures.items()}, " cannot be used")
