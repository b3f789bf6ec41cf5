"""What the generated code may count on."""

from dataclasses import dataclass

from armnn_cli.backends.opencl.driver import Device, cpus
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
    has_clock: bool = False
    has_host_call: bool = False
    """Whether the host's thread can call into the kernel's code."""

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
        passed = device.passed([*trials.NEEDS, *hoped.values()])
        device.require_needs()
        abilities = {ability: trial in passed for ability, trial in hoped.items()}
        instructions = INSTRUCTION_SETS[_WITH_VNNI[name] if abilities.get("has_vnni") else name]
        return cls(device.threads, instructions, **abilities)

    @property
    def macros(self) -> dict[str, int]:
        abilities = {
            "HAS_VNNI": self.has_vnni,
            "HAS_VBMI": self.has_vbmi,
            "HAS_HOST_CALL": self.has_host_call,
        }
        return {"LANES": self.lanes} | {name: int(value) for name, value in abilities.items()}

    @property
    def lanes(self) -> int:
        return self.instructions.lanes

    def tile_count(self, cycles: float, pieces: int) -> int:
        """Into how many tiles to cut work of that length, which has that many indivisible pieces."""
        if self.workers == 1:
            return 1
        count = max(min(int(cycles / MIN_TILE_CYCLES), pieces, TILES_PER_WORKER * self.workers), 1)
        return count - count % self.workers if count > self.workers else count
