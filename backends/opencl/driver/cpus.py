"""How many processors this process may use, and which worker thread gets which."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

CGROUP_ROOT = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")
CPU_ROOT = Path("/sys/devices/system/cpu")


def usable_cpus() -> int:
    """The processors that `taskset` allows and that are worth using, or fewer under a cgroup's quota."""
    return max(1, min([len(_worth_using()), *map(math.ceil, _cgroup_quotas())]))


def unevenness() -> float:
    """How many times as fast the average of them is as the slowest, each to the nearest multiple."""
    speeds = _worth_using().values()
    slowest = min(speeds)
    return sum(round(speed / slowest) for speed in speeds) / len(speeds)


def _worth_using() -> dict[int, int]:
    """Speeds by processor. Slow ones are left out if the others, alone, would finish equal shares sooner."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    speeds = {cpu: _capacity(CPU_ROOT / f"cpu{cpu}") for cpu in allowed}
    least = max(
        set(speeds.values()), key=lambda least: least * sum(speed >= least for speed in speeds.values())
    )
    return {cpu: speed for cpu, speed in speeds.items() if speed >= least}


@functools.cache
def _capacity(cpu: Path) -> int:
    """Linux's rating of its speed, where cores can differ."""
    return int(_read(cpu / "cpu_capacity") or 1)


def features() -> str:
    """The instruction sets. Virtual machines give one name to processors that cannot share code."""
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as lines:
        return next((line for line in lines if line.startswith(("flags", "Features"))), "")
    return ""


def thread_ids() -> set[int]:
    try:
        return set(map(int, os.listdir("/proc/self/task")))
    except OSError:
        return set()


def spread(threads: Sequence[int]) -> None:
    """Give each thread its own share of the processors in use.

    Left alone, workers that wake for a millisecond often queue on one core. With fewer threads than
    processors a share has several, so that the scheduler can still keep processes apart.
    """
    if threads and hasattr(os, "sched_setaffinity"):
        for thread, share in zip(threads, shares(set(_worth_using()), len(threads)), strict=True):
            with contextlib.suppress(OSError):
                os.sched_setaffinity(thread, share)


def shares(cpus: set[int], count: int) -> list[list[int]]:
    ordered = sorted(cpus)
    bounds = [len(ordered) * index // count for index in range(count + 1)]
    return [ordered[bounds[index] : max(bounds[index + 1], bounds[index] + 1)] for index in range(count)]


def _cgroup_quotas() -> Iterator[float]:
    """In processors, for this process's cgroup and each one above it."""
    for entry in _read(OWN_CGROUPS).splitlines():
        _, controllers, name = entry.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        own = Path(name.lstrip("/"))
        for group in (own, *own.parents):
            folder = CGROUP_ROOT / controllers / group
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            match " ".join(_read(folder / file) for file in files).split():
                case [quota, period] if quota.isdigit():
                    yield int(quota) / int(period)


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
