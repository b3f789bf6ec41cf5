"""What the generated code may count on."""

from dataclasses import dataclass

from armnn_cli.backends.opencl.driver import Device, cpus
from armnn_cli.backends.opencl.targets.cpu.isa import INSTRUCTION_SETS
from armnn_cli.backends.opencl.targets.cpu.isa.micro_kernel import InstructionSet
from armnn_cli.backends.opencl.targets.cpu.runtime.source import library

MIN_TILE_CYCLES = 4000
"""Below this, handing work to another core costs more than it saves."""
TILES_PER_WORKER = 4
_WITH_VNNI = {"avx512": "avx512_vnni", "avx2": "avx_vnni"}
"""These are also the flags by which Linux reports them."""


@dataclass(frozen=True)
class Processor:
    workers: int
    instructions: InstructionSet
    has_vnni: bool = False
    """Set where the processor has it but the compiler does not know."""
    has_vbmi: bool = False
    """The same for AVX-512's permutations of bytes."""
    rounds_down: bool = False
    """Whether an instruction can name its own rounding, as those of AVX-512 can."""

    @classmethod
    def of(cls, device: Device) -> "Processor":
        # The compiler says which registers may be used. Distributions build PoCL for a few generic
        # processors, so it is the system that says whether there is VNNI, which dot.cl writes as assembly.
        name = device.kernel_names(library("isa/probe"))
        features = cpus.features().split()
        has_vnni = _WITH_VNNI.get(name) in features
        instructions = INSTRUCTION_SETS[_WITH_VNNI[name] if has_vnni else name]
        is_wide = name.startswith("avx512")
        return cls(device.threads, instructions, has_vnni, is_wide and "avx512vbmi" in features, is_wide)

    @property
    def macros(self) -> dict[str, int]:
        return {"LANES": self.lanes, "HAS_VNNI": int(self.has_vnni), "HAS_VBMI": int(self.has_vbmi)}

    @property
    def lanes(self) -> int:
        return self.instructions.lanes

    def tile_count(self, cycles: float, pieces: int) -> int:
        """Into how many tiles to cut work of that length, which has that many indivisible pieces."""
        if self.workers == 1:
            return 1
        count = max(min(int(cycles / MIN_TILE_CYCLES), pieces, TILES_PER_WORKER * self.workers), 1)
        return count - count % self.workers if count > self.workers else count
