"""Models generated code on an Arm core: clang compiles it, qemu counts its blocks, llvm-mca times them."""

import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import armnn_cli
from armnn_cli.backends.opencl.codegen.image import SLACK, Image, aligned_bytes
from armnn_cli.backends.opencl.fusion import fuse
from armnn_cli.backends.opencl.ir.abilities import Abilities
from armnn_cli.backends.opencl.lowering import Lowering
from armnn_cli.backends.opencl.targets.cpu.linking import link_steps
from armnn_cli.backends.opencl.targets.cpu.planner import plan_steps
from armnn_cli.backends.opencl.targets.cpu.processor import Processor
from armnn_cli.backends.opencl.targets.cpu.runtime.source import library
from armnn_cli.backends.protocol import BackendOptions

COMPILER = """clang -c -w -O3 -target aarch64-linux-gnu -Xclang -cl-ext=+cl_khr_fp64
    -fno-builtin -fno-stack-protector -fomit-frame-pointer"""
"""For a generic core, as Debian's PoCL compiles."""
FEATURES = "+dotprod,+i8mm"
BRANCH = re.compile(r"(b|b\.\w+|bl|blr|br|ret|cbn?z|tbn?z|svc)\b")
MACS = {"fmla": 4, "sdot": 16, "smmla": 32}
ITERATIONS = 20

Listing = dict[int, tuple[str, str]]


@dataclass(frozen=True)
class Block:
    """Instructions that run from first to last."""

    function: str
    instructions: tuple[str, ...]
    runs: int
    cycles: float
    """For one run, in the steady state, with every load from the nearest cache."""

    @property
    def macs(self) -> int:
        return sum(map(_macs, self.instructions))

    @property
    def spills(self) -> int:
        """Loads and stores of vector registers on the stack."""
        return sum(bool(re.match(r"(ld|st)\w+ [{qdsv].*\[sp", text)) for text in self.instructions)


def _macs(instruction: str) -> int:
    widening = re.match(r"sm(?:ull|lal)2? v\d+\.(\d+)[hs]", instruction)
    return int(widening[1]) if widening else MACS.get(instruction.split()[0], 0)


def image_for(model: bytes, processor: Processor) -> Image:
    options = BackendOptions()
    graph = armnn_cli.load(model, compute=["CpuRef"]).plan().graph
    program = fuse(Lowering(options, processor.abilities(Abilities(has_doubles=True))).lower(graph))
    return link_steps(plan_steps(program, processor, options), program)


def modelled(image: Image, processor: Processor, core: str) -> list[Block]:
    """The blocks that one run of each step passes through. `core` is LLVM's name for it."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        program = _compiled(image, processor, folder)
        _run("qemu-aarch64", "-cpu", "max", "-d", "exec,nochain", "-D", folder / "log", program)
        with open(folder / "log") as log:
            moves = Counter(pairwise(int(line.split("/", 2)[1], 16) for line in log))
        listing = _listing(program)
    runs: Counter[int] = Counter()
    for (before, after), count in moves.items():
        # qemu also logs where it cuts a long stretch in two. That is no new visit.
        _, *rest = _until_branch(before, listing)
        if after not in rest or listing[rest[-1]][1].endswith(f" #{after - rest[-1]}"):
            runs.update(dict.fromkeys(_until_branch(after, listing), count))
    blocks = list(_blocks(runs, listing))
    cycles = _cycles(list(dict.fromkeys(instructions for _, instructions, _ in blocks)), core)
    return [Block(*block, cycles[block[1]]) for block in blocks]


def _run(*command: str | Path, given: str | None = None) -> str:
    return subprocess.run(command, input=given, text=True, check=True, stdout=subprocess.PIPE).stdout


def _compiled(image: Image, processor: Processor, folder: Path) -> Path:
    source = [f"#define {name} {value}" for name, value in processor.macros.items()]
    source += [library(f"isa/{name}") for name in ("vectors", "arm", "dot", "tables")]
    source += dict.fromkeys(text for function in image.functions for text in function.subroutines)
    for number, function in enumerate(image.functions):
        source.append(function.source(f"void f{number}", "int tile, global uchar* scratch"))
    (folder / "steps.cl").write_text("\n".join(source))
    (folder / "main.c").write_text(_caller(image, folder))
    for name in ("steps.cl", "main.c"):
        _run(*COMPILER.split(), folder / name, "-o", folder / f"{name}.o")
    # The driver's built-in functions are not here. They are rare, and count as free.
    missing = re.findall(r"\*UND\*.* (\w+)", _run("llvm-objdump", "--syms", folder / "steps.cl.o"))
    stand_ins = [f"--defsym={name}=nothing" for name in missing]
    _run("ld.lld", *stand_ins, *folder.glob("*.o"), "-o", folder / "program")
    return folder / "program"


def _caller(image: Image, folder: Path) -> str:
    """C that calls each step once, with the image's constants and inputs of zero."""
    sizes = {f"{region}0": size for region, size in image.sizes.items() if region != "weights"}
    sizes["scratch"] = image.settings["scratch_bytes"]
    lines = [f"char {name}[{size + SLACK}];" for name, size in sizes.items()]
    for part, constant in enumerate(image.constants):
        assert constant.fill
        constant.fill(memory := aligned_bytes(constant.nbytes))
        name = f"weights{part}"
        memory.tofile(folder / name)
        data = f'.data; .balign 64; .globl {name}; {name}: .incbin \\"{folder / name}\\"; .space {SLACK}'
        lines.append(f'extern char {name}[]; __asm__("{data}");')
    lines += ["void nothing() {}", "void _start() {"]
    for call in (call for call in image.calls if call.jumps_to is None):
        buffers = ", ".join(["scratch", *(f"{at.region}{at.part} + {at.offset}" for at in call.arguments)])
        name = f"f{call.function}"
        lines.append(f"void {name}(); for (int i = 0; i < {call.tiles}; i++) {name}(i, {buffers});")
    return "\n".join([*lines, '__asm__("mov x0, 0; mov x8, 93; svc 0"); }'])  # The system call to exit.


def _listing(program: Path) -> Listing:
    """The function and the instruction at each address."""
    listing, function = {}, ""
    for line in _run("llvm-objdump", "-d", "--no-show-raw-insn", f"--mattr={FEATURES}", program).splitlines():
        if label := re.fullmatch(r"\w+ <(\w+)>:", line):
            function = label[1]
        elif found := re.match(r" +(\w+):\s+(.*?)\s*(//.*)?$", line):
            address, text = int(found[1], 16), found[2].replace("\t", " ")
            if target := re.search(r"0x(\w+) <.*>", text):
                text = text.replace(
                    target[0], f"#{int(target[1], 16) - address if BRANCH.match(text) else 0}"
                )
            listing[address] = (function, text)
    return listing


def _until_branch(address: int, listing: Listing) -> Iterator[int]:
    while True:
        yield address
        if BRANCH.match(listing[address][1]):
            return
        address += 4


def _blocks(runs: Counter[int], listing: Listing) -> Iterator[tuple[str, tuple[str, ...], int]]:
    """Function, instructions and count of each stretch. One ends at a branch, or where the count changes."""
    block: list[str] = []
    for address in sorted(runs):
        function, instruction = listing[address]
        block.append(instruction)
        if BRANCH.match(instruction) or runs[address + 4] != runs[address]:
            yield function, tuple(block), runs[address]
            block = []


def _cycles(blocks: Sequence[tuple[str, ...]], core: str) -> dict[tuple[str, ...], float]:
    regions = "".join("\n".join(["# LLVM-MCA-BEGIN", *block, "# LLVM-MCA-END\n"]) for block in blocks)
    options = (f"-mcpu={core}", f"-iterations={ITERATIONS}", "-instruction-info=0", "-resource-pressure=0")
    # llvm-mca would charge a hundred cycles for a call, and warns of a return.
    report = _run(
        "llvm-mca", "-mtriple=aarch64", *options, given=re.sub(r"(?m)^(blr?|ret)\b.*", "nop", regions)
    )
    totals = re.findall(r"Total Cycles: +(\d+)", report)
    return {block: int(total) / ITERATIONS for block, total in zip(blocks, totals, strict=True)}
