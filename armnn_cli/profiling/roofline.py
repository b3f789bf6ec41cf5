"""Which of a device's ceilings limits a piece of work."""

from armnn_cli.backends.protocol import Ceilings
from armnn_cli.profiling.records import Bound

PLAUSIBLE = (0.5, 1.15)
"""A ceiling explains a time if the work reaches this much of it."""


def peak_gflops(ceilings: Ceilings, dtype: str) -> float:
    """The arithmetic ceiling for that type; that of float32 for a type that was not measured."""
    rates = ceilings.gflops
    return rates.get("int8" if "int" in dtype else dtype, rates["float32"])


def limit(
    ceilings: Ceilings, dtype: str, macs: int, size: int, steps: int, time_ms: float
) -> tuple[Bound, float]:
    """The ceiling that limits the work, and the least time in milliseconds that it allows.

    That is the one which alone would take longest, unless the work beats it, as from a cache, and
    another explains the time.
    """
    least_ms: dict[Bound, float] = {
        "compute": 2 * macs / peak_gflops(ceilings, dtype) / 1e6,
        "memory": size / ceilings.gbytes_per_s / 1e6,
        "launch": steps * ceilings.step_us / 1e3,
    }
    low, high = (share * time_ms for share in PLAUSIBLE)
    plausible = {bound: least for bound, least in least_ms.items() if low <= least <= high}
    return max((plausible or least_ms).items(), key=lambda item: item[1])
