"""What the generated code may count on."""

from dataclasses import dataclass

MIN_TILE_CYCLES = 5000
"""Below this, handing work to another core costs more than it saves."""
TILES_PER_WORKER = 4


@dataclass(frozen=True)
class Processor:
    workers: int
    lanes: int = 8
    """How many 32-bit values a vector register holds."""
    registers: int = 16

    def tile_count(self, cycles: float, pieces: int) -> int:
        """Into how many tiles to cut work of that length, which has that many indivisible pieces."""
        if self.workers == 1:
            return 1
        count = max(min(int(cycles / MIN_TILE_CYCLES), pieces, TILES_PER_WORKER * self.workers), 1)
        return count - count % self.workers if count > self.workers else count
