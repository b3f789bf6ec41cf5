"""The arithmetic that only some targets have."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Abilities:
    has_doubles: bool = False
    rounds_down: bool = False
    """It has `floored_fma(a, b, c)`: the largest float that is not above a * b + c."""
    lacking_functions: frozenset[str] = frozenset()
    """Those of OpenCL C's that the driver cannot build, or gets wrong."""
    multiplies_high: bool = False
    """`high_mul` is one instruction. So is `scale_down(a, b)`: a * 2^b for b <= 0, with ties going up."""
