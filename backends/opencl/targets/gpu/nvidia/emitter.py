"""The body of a step inside the one-launch kernel. It calls the functions of nvidia.cl and one_launch.cl."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from armnn_cli.backends.opencl.codegen.emitter import STORAGE, Space, c_type
from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, Type, apply, lanes, load
from armnn_cli.backends.opencl.ir.indexing import alignment
from armnn_cli.backends.opencl.targets.gpu.common.emitter import GpuEmitter, lanewise
from armnn_cli.backends.opencl.targets.gpu.machine import (
    LOCAL_BYTES_A_THREAD,
    WARP,
    Machine,
    ceil_divide,
)

_IN_PTX = {
    "int": ("mul_hi", "high_mul"),
    "float": ("min", "max", "logistic", "exact_mul", "erf"),
    "double": ("exact_mul",),
}
_IN_ONE_INSTRUCTION = {("int", "min"), ("int", "max"), ("float", "min"), ("float", "max")}


class NvidiaEmitter(GpuEmitter):
    def __init__(self, machine: Machine, mailboxes: Mapping[Buffer, Buffer] | None = None) -> None:
        """`mailboxes` has the mailbox that stands in for a buffer, as mail.py describes."""
        super().__init__(machine)
        self.mailboxes = mailboxes or {}
        self._threads = machine.group_size
        self._slots: Buffer | None = None

    def inline(self) -> None:
        """Must come first. The step becomes part of the kernel's own code."""
        self.must_be_inlined = True
        # Otherwise all that depends only on the thread would be computed at the launch and kept.
        self.thread = self.let("opaque_thread()", self.machine.group_size)

    def size(self, value: int) -> str:
        return self.number(value, is_size=True)

    def _compute(self, node: Expr) -> str:
        # A number from a table holds a register, so none comes from one unless the program is large.
        if node.op == "const" and node.type != "bool":
            return self.number(node.value, node.type, is_size=True)
        return super()._compute(node)

    def await_inputs(self) -> None:
        self.line("if (done == 0) await_tiles(progress, ready);")

    def barrier(self) -> None:
        if self._threads == self.machine.group_size:
            super().barrier()
        else:
            self.line(f"meet(1, {self._threads});")

    @contextmanager
    def first_threads(self, count: int) -> Iterator[None]:
        """Only the warps of that many threads run the block, and its barriers are theirs alone."""
        self._threads = min(ceil_divide(count, WARP) * WARP, self.machine.group_size)
        with self.block(f"if ({self.value(self.thread < self._threads)})"):
            yield
        self._threads = self.machine.group_size

    def receive(self, buffers: Iterable[Buffer]) -> None:
        """A group waits for the mail once, and keeps a copy in local memory for all its tiles."""
        wanted = [each for each in buffers if each in self.mailboxes and each not in self._declared]
        if not wanted:
            return
        copies = {buffer: self.local_buffer(buffer.size, buffer.dtype) for buffer in dict.fromkeys(wanted)}
        with self.block("if (done == 0)"):
            parts = [part for buffer in copies for part in self._mail_parts(buffer)]
            names = [self.fresh_name("mail") for _ in parts]
            self.line(f"ulong2 {', '.join(f'{name} = (ulong2)((ulong)stamp << 32)' for name in names)};")
            self.line("int polls = 0;")
            self.line("#pragma unroll 1")
            with self.block("do"):
                for name, (buffer, index, width) in zip(names, parts, strict=True):
                    address = f"{self.pointer(self.mailboxes[buffer])} + {self.value(index)}"
                    self.line(f"if ({self.value(index < buffer.size)}) {name} = peek_mail{width}({address});")
            late = " | ".join(f"is_late({name}, stamp)" for name in names)
            self.line(f"while (({late}) && keeps_waiting(progress, ++polls));")
            for name, (buffer, index, width) in zip(names, parts, strict=True):
                bits = c_type(STORAGE[f"uint{8 * buffer.dtype.itemsize}"], width)
                place = f"*(local {bits}*)({self.pointer(copies[buffer])} + {self.value(index)})"
                values = f"convert_{bits}({name})" if width == 2 else f"{name}.x"
                self.line(f"if ({self.value(index < buffer.size)}) {place} = {values};")
            self.barrier()
        for buffer, copy in copies.items():
            self.declare(buffer, self.pointer(copy), "local")

    def _mail_parts(self, buffer: Buffer) -> list[tuple[Buffer, Expr, int]]:
        """Where each of this thread's loads starts, and how many elements it takes."""
        width, size = 1 if buffer.size % 2 else 2, self.machine.group_size
        return [(buffer, (self.thread + at) * width, width) for at in range(0, buffer.size // width, size)]

    def _post(self, buffer: Buffer, index: Expr, value: str, width: int) -> str:
        word = {"f": "as_uint({})", "e": "pack_half2((float2)({}))"}.get(buffer.dtype.char, "{}")
        words = [word.format(f"({value}).s{lane:x}" if width > 1 else value) for lane in range(width)]
        address = f"{self.pointer(self.mailboxes[buffer], written=True)} + {self.value(index)}"
        each = 2 if width > 1 and alignment(index) % 2 == 0 else 1
        return ", ".join(
            f"post{each}({address} + {at}, {', '.join(words[at : at + each])}, stamp)"
            for at in range(0, width, each)
        )

    def space(self, buffer: Buffer) -> Space:
        return "local" if buffer in self.mailboxes else super().space(buffer)

    def pointer(self, buffer: Buffer, written: bool = False) -> str:
        assert buffer in self._declared or buffer not in self.mailboxes, "mail is read before it is received"
        return super().pointer(buffer, written)

    def across_team(self, op: str, parts: Sequence[Expr], team: int) -> list[Expr]:
        if parts[0].type not in ("int", "float"):
            return super().across_team(op, parts, team)
        return [self._across_warps(op, part, team) for part in parts]

    def _exchange_memory(self) -> str:
        if self._slots is None:
            self._slots = self.local_buffer(
                self.machine.group_size * LOCAL_BYTES_A_THREAD, np.dtype(np.uint8)
            )
        return self.pointer(self._slots)

    def _across_warps(self, op: str, part: Expr, team: int) -> Expr:
        part = self._across_warp(op, part, min(team, WARP))
        if team <= WARP:
            return part
        # Each exchange has slots of its own, which saves the barrier before it.
        warps, width, warp = team // WARP, part.width, self.thread // WARP
        slots = self.local_buffer(self.machine.group_size // WARP * width, np.dtype(f"{part.type}32"))
        mine = self.write(slots, warp * width, self.value(part), width)
        self.line(f"if ({self.value(self.thread % WARP)} == 0) {mine};")
        self.barrier()
        first = self.thread // team * warps
        if width > 1:
            other = load(slots, (first + self.thread % warps) * width + lanes(width))
            return self._across_warp(op, self.let(self.value(other), None, part.type, width), warps)
        vector = self.value(load(slots, first + lanes(warps)))
        while warps > 1:
            warps //= 2
            halves = [self.let(f"{vector}.{half}", None, part.type, warps) for half in ("lo", "hi")]
            vector = self.value(apply(op, *halves))
        return self.let(vector, None, part.type)

    def _across_warp(self, op: str, part: Expr, team: int) -> Expr:
        if team == WARP and part.width == 1 and (part.type, op) in _IN_ONE_INSTRUCTION:
            return self.let(f"warp_{op}_{part.type}({self.value(part)})", None, part.type)
        for distance in (1 << bit for bit in range(team.bit_length() - 1)):
            call = f"as_{part.type}(swap_lanes(as_uint({{}}), {distance}))"
            swapped = lanewise(call, [self.value(part)], part.type, part.width)
            part = apply(op, part, self.let(swapped, None, part.type, part.width))
        return part

    def operation(self, op: str, operands: Sequence[str], type: Type, width: int) -> str:
        if op in _IN_PTX.get(type, ()):
            return lanewise(f"{op}_{type}({', '.join(['{}'] * len(operands))})", operands, type, width)
        return super().operation(op, operands, type, width)

    def read(self, buffer: Buffer, index: Expr, width: int) -> str:
        if not _whole_half_words(buffer, index, width):
            return super().read(buffer, index, width)
        address = f"{self.pointer(buffer)} + {self.value(index)}"
        return f"unpack_half{width}(*({self.space(buffer)} const {c_type('uint', width // 2)}*)({address}))"

    def write(self, buffer: Buffer, index: Expr, value: str, width: int) -> str:
        if buffer in self.mailboxes:
            return self._post(buffer, index, value, width)
        if not _whole_half_words(buffer, index, width):
            return super().write(buffer, index, value, width)
        address = f"{self.pointer(buffer, written=True)} + {self.value(index)}"
        return f"*({self.space(buffer)} {c_type('uint', width // 2)}*)({address}) = pack_half{width}({value})"


def _whole_half_words(buffer: Buffer, index: Expr, width: int) -> bool:
    return buffer.dtype == np.float16 and width in (2, 4, 8) and alignment(index) % width == 0
