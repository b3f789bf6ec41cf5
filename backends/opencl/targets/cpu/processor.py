"""What the generated code may count on."""

from dataclasses import dataclass, replace

from armnn_cli.backends.opencl.driver import Device, cpus
from armnn_cli.backends.opencl.ir.abilities import Abilities
from armnn_cli.backends.opencl.targets.cpu import trials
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
    has_vbmi: bool = False
    """AVX-512's permutations of bytes."""
    rounds_down: bool = False
    """Whether an instruction can name its own rounding, as those of AVX-512 can."""
    has_clock: bool = True
    has_host_call: bool = False
    """Whether the host's thread can call into the kernel's code."""
    has_neon: bool = False
    has_dotprod: bool = False
    has_i8mm: bool = False
    """Arm's vectors, `sdot` and `smmla`."""
    unevenness: float = 1.0
    """How many times as fast the average core is as the slowest."""

    @classmethod
    def of(cls, device: Device) -> "Processor":
        # The compiler says which registers may be used. Distributions build PoCL for a few generic
        # processors, so it is the system that says what else there is, which the .cl files write as assembly.
        name = device.kernel_names(library("isa/probe"))
        features = cpus.features().split()
        # An ability is used only if its trial passes: a driver may drop assembly without a word.
        hoped = {"has_clock": trials.CLOCK, "has_host_call": trials.HOST_CALL}
        if _WITH_VNNI.get(name) in features:
            hoped["has_vnni"] = trials.vnni_trial(INSTRUCTION_SETS[name].lanes)
        if name == "avx512":
            hoped["rounds_down"] = trials.ROUNDING_DOWN
            if "avx512vbmi" in features:
                hoped["has_vbmi"] = trials.VBMI
        if name.startswith("neon"):
            hoped |= trials.arm_trials(name == "neon_dot" or "asimddp" in features, "i8mm" in features)
        passed = device.passed([*trials.NEEDS, *hoped.values()])
        device.require()
        abilities = {ability: trial in passed for ability, trial in hoped.items()}
        abilities["has_host_call"] &= abilities["has_clock"]  # Its helpers leave by the clock.
        instructions = INSTRUCTION_SETS[_level(name, abilities)]
        return cls(device.threads, instructions, unevenness=cpus.unevenness(), **abilities)

    @property
    def macros(self) -> dict[str, int]:
        names = ("has_vnni", "has_vbmi", "has_clock", "has_host_call", "has_dotprod", "has_i8mm")
        return self.instructions.macros | {name.upper(): int(getattr(self, name)) for name in names}

    def abilities(self, known: Abilities) -> Abilities:
        """With those that the driver does not report."""
        return replace(known, rounds_down=self.rounds_down, multiplies_high=self.instructions.multiplies_high)

    def evened(self) -> "Processor":
        """To plan for. A fast core counts as several slow ones, so that it finds more tiles to take."""
        workers = round(self.workers * self.unevenness) if self.workers > 1 else 1
        return replace(self, workers=workers, unevenness=1.0)

    @property
    def lanes(self) -> int:
        return self.instructions.lanes

    def tile_count(self, cycles: float, pieces: int) -> int:
        """Into how many tiles to cut work of that length, which has that many indivisible pieces."""
        if self.workers == 1:
            return 1
        count = max(min(int(cycles / MIN_TILE_CYCLES), pieces, TILES_PER_WORKER * self.workers), 1)
        return count - count % self.workers if count > self.workers else count


def _level(compiled_for: str, abilities: dict[str, bool]) -> str:
    """The best of `INSTRUCTION_SETS` whose trials have passed, along with those of the levels below."""
    if not compiled_for.startswith("neon"):
        return _WITH_VNNI[compiled_for] if abilities.get("has_vnni") else compiled_for
    for level, next_needs in (("plain", "has_neon"), ("neon", "has_dotprod"), ("neon_dot", "has_i8mm")):
        if not abilities.get(next_needs):
            return level
    return "neon_i8mm"
