"""Which of a device's ceilings limits a piece of work."""

from armnn_cli.backends.protocol import Ceilings
from armnn_cli.profiling.records import Bound


def peak_gflops(ceilings: Ceilings, dtype: str) -> float:
    """The arithmetic ceiling for that type; that of float32 for a type that was not measured."""
    rates = ceilings.gflops
    return rates.get("int8" if "int" in dtype else dtype, rates["float32"])


def limit(ceilings: Ceilings, dtype: str, macs: int, size: int, steps: int) -> tuple[Bound, float]:
    """The ceiling that alone would make the work take longest, and that time in milliseconds."""
    least_ms: dict[Bound, float] = {
        "compute": 2 * macs / peak_gflops(ceilings, dtype) / 1e6,
        "memory": size / ceilings.gbytes_per_s / 1e6,
        "launch": steps * ceilings.step_us / 1e3,
    }
    return max(least_ms.items(), key=lambda item: item[1])
