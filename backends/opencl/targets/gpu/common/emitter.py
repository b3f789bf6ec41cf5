"""The body of a step that a whole work-group runs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from armnn_cli.backends.opencl.codegen.emitter import STORAGE, Emitter, c_type
from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, Type, const, variable, walk
from armnn_cli.backends.opencl.ir.indexing import alignment
from armnn_cli.backends.opencl.targets.gpu.machine import LOCAL_BYTES_A_THREAD, Machine, rounded_up

_MOST_SLOTS_READ = 16
_IN_DIALECT = {"int": ("dot_bytes",), "float": ("divide", "exact_mul"), "double": ("exact_mul",)}
_LOCAL_ALIGNMENT = 128


class GpuEmitter(Emitter):
    """The function that it writes has `tile`, and `shared`, a pointer to the group's local memory."""

    def __init__(self, machine: Machine) -> None:
        super().__init__()
        self.machine, self.local_bytes = machine, 0
        self.thread = self.let("get_local_id(0)", machine.group_size)

    def named(self, value: Expr) -> Expr:
        """An index as one variable, which keeps the expressions that are built on it short."""
        if value.op in ("const", "variable"):
            return value
        return self.let(self.value(value), value.high + 1 if value.low >= 0 else None)

    def local_buffer(self, size: int, dtype: np.dtype, offset: int | None = None) -> Buffer:
        """At an offset, or else after all earlier ones."""
        buffer, name = Buffer(size, dtype), self.fresh_name("shared")
        offset = rounded_up(self.local_bytes, _LOCAL_ALIGNMENT) if offset is None else offset
        self.local_bytes = max(self.local_bytes, offset + buffer.nbytes)
        assert self.local_bytes <= self.machine.most_local_bytes
        type = f"local {STORAGE[dtype.name]}*"
        self.uses_local_memory = True
        self.line(f"{type} {name} = ({type})((local char*)shared + {self.value(const(offset))});")
        self.declare(buffer, name, "local")
        return buffer

    def barrier(self) -> None:
        self.line("barrier(CLK_LOCAL_MEM_FENCE);")

    def await_inputs(self) -> None:
        """Marks the first point at which the step reads or writes anything but constants."""

    def receive(self, buffers: Iterable[Buffer]) -> None:
        """Comes before the first read of any buffer that might be a mailbox."""

    def preload(self, roots: Iterable[Expr], constants_only: bool = False) -> None:
        """Start the global loads whose addresses are known, so that their latencies overlap."""
        for node in walk(roots):
            if node.op == "load" and self.can_compute(node) and self._is_early(node, constants_only):
                self.value(node)

    def _is_early(self, load: Expr, constants_only: bool) -> bool:
        needed = list(walk([load]))
        buffers = [node.value for node in needed if node.op == "load"]
        return (
            all(node.op != "reduce" for node in needed)
            and all(self.space(buffer) == "global" for buffer in buffers)
            and not (constants_only and any(buffer.data is None for buffer in buffers))
        )

    def across_team(self, op: str, parts: Sequence[Expr], team: int) -> list[Expr]:
        """Combine each part over `team` adjacent threads; all of them get the results."""
        type, width = parts[0].type, max(part.width for part in parts)
        at_once = LOCAL_BYTES_A_THREAD // (width * (8 if type in ("long", "double") else 4))
        if len(parts) > at_once:
            return self.across_team(op, parts[:at_once], team) + self.across_team(op, parts[at_once:], team)
        values, done = [self.value(part, width) for part in parts], 1
        while done < team:
            count = min(team // done, _MOST_SLOTS_READ)
            values = self._exchange(op, values, type, width, stride=done, count=count)
            done *= count
        return [self.let(value, None, type, width) for value in values]

    def _exchange(
        self, op: str, values: list[str], type: Type, width: int, stride: int, count: int
    ) -> list[str]:
        """Combine the values of `count` threads that are `stride` apart, through local memory."""
        vector, size = c_type(type, width), self.machine.group_size
        self.uses_local_memory = True
        # Mesa 22 reads zero where all threads load the same 64 bits.
        stored = c_type("int", 2 * width) if type in ("long", "double") else vector
        memory = self._exchange_memory()
        slots = [f"((local {stored}*){memory} + {index * size})" for index in range(len(values))]
        first = self.value(self.thread // (stride * count) * (stride * count))
        self.barrier()
        for slot, value in zip(slots, values, strict=True):
            self.line(f"{slot}[{self.value(self.thread)}] = as_{stored}(({vector})({value}));")
        self.barrier()
        totals, other = [self.fresh_name("total") for _ in values], variable("other", count)
        for total, slot in zip(totals, slots, strict=True):
            self.line(f"{vector} {total} = as_{vector}({slot}[{first}]);")
        with self.loop(other, start="1"):
            for total, slot in zip(totals, slots, strict=True):
                pair = [total, f"as_{vector}({slot}[{first} + {self.value(other * stride)}])"]
                self.line(f"{total} = {self.operation(op, pair, type, width)};")
        return totals

    def _exchange_memory(self) -> str:
        return "shared"

    def _vector_in_place(self, buffer: Buffer, index: Expr, width: int, written: bool) -> str | None:
        """The vector as an lvalue, if it is aligned: `vload` would split it into elements on some GPUs."""
        if width == 1 or alignment(index) % width or buffer.dtype == np.float16:
            return None
        type = (
            f"{self.space(buffer)} {'' if written else 'const '}{c_type(STORAGE[buffer.dtype.name], width)}*"
        )
        return f"*({type})({self.pointer(buffer, written)} + {self.value(index)})"

    def read(self, buffer: Buffer, index: Expr, width: int) -> str:
        vector = self._vector_in_place(buffer, index, width, written=False)
        return self.convert(vector, buffer.type, width) if vector else super().read(buffer, index, width)

    def write(self, buffer: Buffer, index: Expr, value: str, width: int) -> str:
        vector = self._vector_in_place(buffer, index, width, written=True)
        if vector is None:
            return super().write(buffer, index, value, width)
        return f"{vector} = {self.convert(value, STORAGE[buffer.dtype.name], width)}"


@dataclass(eq=False)
class Words(Buffer):
    """A buffer of bytes, read four at a time."""

    of_bytes: Buffer = field(kw_only=True)


class PortableEmitter(GpuEmitter):
    """Uses the functions of portable/dialect.py."""

    def operation(self, op: str, operands: Sequence[str], type: Type, width: int) -> str:
        if op in _IN_DIALECT.get(type, ()):
            return lanewise(f"{op}_{type}({{}}, {{}})", operands, type, width)
        return super().operation(op, operands, type, width)

    def choose(self, node: Expr, mask: str, chosen: str, other: str) -> str:
        # With `?:`, Mesa 22 takes the wrong side of 64-bit vectors, and crashes on what it narrows to a byte.
        if node.args[0].width > 1 and node.type in ("long", "double"):
            return f"bitselect({other}, {chosen}, as_{c_type(node.type, node.width)}({mask}))"
        if node.width == 1 and node.type == "int":
            return f"select((int){other}, (int){chosen}, (int){mask})"
        return super().choose(node, mask, chosen, other)

    def pointer(self, buffer: Buffer, written: bool = False) -> str:
        if isinstance(buffer, Words):
            return f"((global const int*){self.pointer(buffer.of_bytes)})"
        return super().pointer(buffer, written)


def lanewise(template: str, operands: Sequence[str], type: str, width: int) -> str:
    if width == 1:
        return template.format(*operands)
    parts = [template.format(*[f"({operand}).s{lane:x}" for operand in operands]) for lane in range(width)]
    return f"({c_type(type, width)})({', '.join(parts)})"
