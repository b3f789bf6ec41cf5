"""What the generated code may count on."""

from dataclasses import dataclass

import numpy as np

from armnn_cli.backends.opencl.cpu.source import library
from armnn_cli.backends.opencl.driver import Device

MIN_TILE_CYCLES = 4000
"""Below this, handing work to another core costs more than it saves."""
TILES_PER_WORKER = 4


@dataclass(frozen=True)
class InstructionSet:
    """Code made for any of these is correct everywhere: dot.cl spells out what a processor lacks."""

    lanes: int
    """How many 32-bit values a vector register holds."""
    registers: int
    quad_type: np.dtype | None = None
    """The type of activations that one instruction multiplies by int8 weights, four to a lane."""


INSTRUCTION_SETS = {
    "avx512_vnni": InstructionSet(16, 32, np.dtype(np.uint8)),
    "avx512": InstructionSet(16, 32),
    "avx_vnni": InstructionSet(8, 16, np.dtype(np.uint8)),
    "avx2": InstructionSet(8, 16),
    "neon_dot": InstructionSet(4, 32, np.dtype(np.int8)),
    "neon": InstructionSet(4, 32),
    "plain": InstructionSet(4, 16),
}


@dataclass(frozen=True)
class Processor:
    workers: int
    instructions: InstructionSet

    @classmethod
    def of(cls, device: Device) -> "Processor":
        return cls(device.threads, INSTRUCTION_SETS[_reported_instructions(device)])

    @property
    def lanes(self) -> int:
        return self.instructions.lanes

    def tile_count(self, cycles: float, pieces: int) -> int:
        """Into how many tiles to cut work of that length, which has that many indivisible pieces."""
        if self.workers == 1:
            return 1
        count = max(min(int(cycles / MIN_TILE_CYCLES), pieces, TILES_PER_WORKER * self.workers), 1)
        return count - count % self.workers if count > self.workers else count


def _reported_instructions(device: Device) -> str:
    """Asks the compiler, since it may know less of the processor than the operating system does."""
    return device.kernel_names(library("probe"))
