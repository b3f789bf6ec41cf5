"""How the CPU target spells operations. The macros are in vectors.cl."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from armnn_cli.backends.opencl.codegen.emitter import STORAGE, Emitter, c_type
from armnn_cli.backends.opencl.codegen.linker import ALIGNMENT, SLACK
from armnn_cli.backends.opencl.cpu.functions import FLOAT_FUNCTIONS
from armnn_cli.backends.opencl.cpu.processor import Processor
from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, Type

_MACROS = frozenset({"floor", "ceil", "rint", "trunc", "fabs"})


class CpuEmitter(Emitter):
    """Writes a function of `tile` that may use `scratch`, the memory of the worker that runs it."""

    def __init__(self, processor: Processor) -> None:
        super().__init__()
        self.processor = processor
        self.scratch_bytes = 0

    def scratch(self, size: int, dtype: np.dtype) -> Buffer:
        """A buffer that lasts for one tile."""
        buffer = Buffer(size, dtype)
        self.declare(buffer, f"((global {STORAGE[dtype.name]}*)(scratch + {self.scratch_bytes}))", "global")
        self.scratch_bytes += -(-(buffer.nbytes + SLACK) // ALIGNMENT) * ALIGNMENT
        return buffer

    def mutable(self, start: str, type: Type = "int", width: int = 1) -> str:
        """The name of a new C variable."""
        name = self.fresh_name("state")
        self.line(f"{c_type(type, width)} {name} = {start};")
        return name

    @contextmanager
    def block(self, head: str = "") -> Iterator[None]:
        with super().block(f"AS_WRITTEN {head}" if head.startswith("for") else head):
            yield

    def operation(self, op: str, operands: Sequence[str], type: Type, width: int) -> str:
        if op == "multiply_add":
            return "{} * {} + {}".format(*operands)
        if op == "exact_mul":  # The compiler fuses only within a statement, and this is one by itself.
            return "{} * {}".format(*operands)
        if op in ("min", "max"):
            left, right = operands
            return f"({left} {'<' if op == 'max' else '>'} {right} ? {right} : {left})"
        if op == "high_mul" and width > 1:
            return self._high_mul(operands, width)
        if op in _MACROS:
            return f"{op.upper()}({operands[0]})"
        if type == "float" and op == "sqrt":
            parts = [f"({operands[0]}).s{lane:x}" for lane in range(width)] if width > 1 else operands
            return f"({c_type(type, width)})({', '.join(f'__builtin_sqrtf({part})' for part in parts)})"
        if type == "float" and op in FLOAT_FUNCTIONS:
            return self.value(FLOAT_FUNCTIONS[op](self.let(operands[0], None, type, width)))
        return super().operation(op, operands, type, width)

    def _high_mul(self, operands: Sequence[str], width: int) -> str:
        """Even and odd lanes apart, as processors multiply 32 by 32 into 64 bits."""
        wide, narrow = c_type("long", width // 2), c_type("int", width)
        left, right = (f"as_{wide}({operand})" for operand in operands)
        even = f"(({left} << 32 >> 32) * ({right} << 32 >> 32) + 0x40000000L) >> 31"
        odd = f"(({left} >> 32) * ({right} >> 32) + 0x40000000L) << 1"
        order = ", ".join(str(lane + width * (lane % 2)) for lane in range(width))
        return f"SHUFFLE(as_{narrow}({even}), as_{narrow}({odd}), {order})"

    def convert(self, text: str, type: str, width: int) -> str:
        return f"CONVERT({text}, {c_type(type, width)})" if width > 1 else super().convert(text, type, width)

    def memory(self, buffer: Buffer, index: Expr, type: str, written: bool = False) -> str:
        """The bytes from an element on, as a value of any C type."""
        return f"*(global {type}_at*)({self.pointer(buffer, written)} + {self.value(index)})"

    def read(self, buffer: Buffer, index: Expr, width: int) -> str:
        if buffer.dtype == np.float16:
            return super().read(buffer, index, width)
        stored = self.memory(buffer, index, c_type(STORAGE[buffer.dtype.name], width))
        return self.convert(stored, buffer.type, width)

    def write(self, buffer: Buffer, index: Expr, value: str, width: int) -> str:
        if buffer.dtype == np.float16:
            return super().write(buffer, index, value, width)
        type = STORAGE[buffer.dtype.name]
        return f"{self.memory(buffer, index, c_type(type, width), True)} = {self.convert(value, type, width)}"
