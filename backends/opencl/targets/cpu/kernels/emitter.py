"""How the CPU target spells operations. The macros are in vectors.cl and tables.cl."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from armnn_cli.backends.opencl.codegen.emitter import STORAGE, Emitter, by_lane, c_type, with_scalar_guard
from armnn_cli.backends.opencl.codegen.image import ALIGNMENT, SLACK
from armnn_cli.backends.opencl.ir.expr import (
    FALSE,
    TRUE,
    Buffer,
    Expr,
    Type,
    apply,
    terms,
    unsaturated,
)
from armnn_cli.backends.opencl.ir.stages import Store
from armnn_cli.backends.opencl.targets.cpu.kernels.float_functions import FLOAT_FUNCTIONS, LARGEST_ANGLE, sine
from armnn_cli.backends.opencl.targets.cpu.processor import Processor

_STREAM_AHEAD_BYTES = 4096
_FIXED_POINT = frozenset({"high_mul", "mul_hi", "scale_down"})
_MACROS = frozenset({"floor", "ceil", "rint", "trunc", "fabs"})


def apart(value: Expr) -> Expr:
    """The same value, which an integer sum takes as one term, so that several sums can share it."""
    return apply("apart", value)


def zipped(values: Sequence[Expr]) -> Expr:
    """Words made of four values' lowest bytes."""
    return apply("zip", *values)


def unclamped(value: Expr) -> Expr:
    """What it is before a clamp to constant bounds."""
    for op in ("min", "max"):
        if value.op == op and value.args[1].op == "const":
            value = value.args[0]
    return value


def less_offset(value: Expr) -> tuple[Expr, int]:
    offset = terms(value)[1] if value.type == "int" else 0
    return value - offset, offset


def is_byte_lookup(load: Expr, processor: Processor) -> bool:
    """Whether byte shuffles can do a load from a constant table of 256 bytes."""
    table = load.value
    fits = table.data is not None and table.size == table.nbytes == 256
    width = load.args[0].width
    has_shuffles = (
        width >= 8 if processor.instructions.has_byte_tables else width == 16 and processor.lanes >= 8
    )
    return fits and has_shuffles and load.args[1] is TRUE


def _differences(table: np.ndarray) -> np.ndarray:
    """A table in the form that `look_up_bytes` takes."""
    rows = table.view(np.uint8).reshape(2, 8, 16).swapaxes(0, 1)
    return np.concatenate([rows[:1], rows[1:] ^ rows[:-1]])


def _in_16_lanes(function: str, operands: Sequence[str], width: int) -> str:
    """For instructions that have no narrower form."""
    repeated = (f"(float16)({', '.join([operand] * (16 // width))})" for operand in operands)
    return f"{function}({', '.join(repeated)}).s{'0123456789abcdef'[:width]}"


class CpuEmitter(Emitter):
    """Writes a function of `tile` that may use `scratch`, the memory of the worker that runs it."""

    loop_prefix = "AS_WRITTEN "

    def __init__(self, processor: Processor) -> None:
        super().__init__()
        self.processor = processor
        self.scratch_bytes = 0
        self._tables: dict[Buffer, Buffer] = {}

    def scratch(self, size: int, dtype: np.dtype) -> Buffer:
        """A buffer that lasts for one tile."""
        buffer, start = Buffer(size, dtype), self.number(self.scratch_bytes, is_size=True)
        self.declare(buffer, f"((global {STORAGE[dtype.name]}*)(scratch + {start}))", "global")
        self.scratch_bytes += -(-(buffer.nbytes + SLACK) // ALIGNMENT) * ALIGNMENT
        return buffer

    def stream(self, buffer: Buffer, index: Expr, count: int) -> None:
        """These elements are read in passing through a large buffer. Ask for as many, some way ahead."""
        for offset in range(_STREAM_AHEAD_BYTES, _STREAM_AHEAD_BYTES + count * buffer.dtype.itemsize, 64):
            self.line(f"PREFETCH(&{self.memory(buffer, index, 'char')} + {offset});")

    def mutable(self, start: str, type: Type = "int", width: int = 1) -> str:
        """The name of a new C variable."""
        name = self.fresh_name("state")
        self.line(f"{c_type(type, width)} {name} = {start};")
        return name

    def value(self, node: Expr, width: int = 0) -> str:
        if node.op == "const" and width > 1 and node.type in ("int", "float"):
            return f"({c_type(node.type, width)})({self.number(node.value, node.type)})"
        if node.op == "const" and node.type == "int":
            return self.number(node.value, is_size=True)
        return super().value(node, width)

    def store(self, store: Store) -> None:
        """Where a whole vector is not stored, its value is not computed."""
        store = with_scalar_guard(store)
        if store.guard is TRUE or store.guard.width > 1:
            self._narrowing_store(store)
        elif store.guard is not FALSE:
            with self.block(f"if ({self.value(store.guard)})"):
                self._narrowing_store(replace(store, guard=TRUE))

    def _narrowing_store(self, store: Store) -> None:
        if store.buffer.dtype.itemsize <= 2:
            self._narrow(store.value)
        super().store(store)

    def _narrow(self, value: Expr) -> None:
        """For a value that will be narrowed anyway: if it is clamped to a byte, do both at once."""
        clamped, _ = less_offset(value)
        type = "char" if clamped.low < 0 else "uchar"
        fits = clamped.low >= -128 and clamped.high <= (127 if clamped.low < 0 else 255)
        is_new = clamped not in self._known and unclamped(clamped) is not clamped
        if self.processor.instructions.narrows and fits and is_new and value.width >= 8:
            vector = c_type(type, value.width)
            low, high = (f"({vector})(({type}){self.number(end)})" for end in (clamped.low, clamped.high))
            inner, offset = less_offset(unclamped(clamped))
            if abs(offset) > 255:
                inner, offset = inner + offset, 0
            narrow = f"MIN(MAX(narrowed_{vector}({self.value(inner)}, {self.number(offset)}), {low}), {high})"
            wide = self.let(self.convert(narrow, "int", value.width), None, "int", value.width)
            self.bind(clamped, self.value(wide))

    def _spell(self, node: Expr) -> str:
        if (node.op, node.type) == ("cast", "int") and self.processor.rounds_down:
            (source,) = node.args
            if (source.op, source.type, source.width) == ("floor", "float", 16):
                return f"FLOOR_TO_INT16({self.value(source.args[0])})"
        if self.processor.lanes == node.width == 16 and (unbounded := unsaturated(node)) is not node:
            return f"FINITE_FLOAT16({self.value(unbounded)})"
        is_bound = node.op in ("min", "max") and node.type == "float" and node.args[1].op == "const"
        if is_bound and node.width >= 4 and self.processor.instructions.keeps_nans:
            operands = ", ".join(self.value(arg, node.width) for arg in node.args)
            return f"{node.op}_float{node.width}({operands})"
        return super()._spell(node)

    def operation(self, op: str, operands: Sequence[str], type: Type, width: int) -> str:
        if op == "multiply_add":
            return "{} * {} + {}".format(*operands)
        if op == "floored_fma":
            return _in_16_lanes("FLOORED_FMA16", operands, width)
        if op == "exact_mul":  # The compiler fuses only within a statement, and this is one by itself.
            return "{} * {}".format(*operands)
        if op in ("min", "max") and type in ("int", "long"):
            left, right = (f"({c_type(type, width)})({operand})" for operand in operands)
            return f"{op.upper()}({left}, {right})"
        if op in ("min", "max") and type == "float" and width == 16:
            return f"{op.upper()}_FLOAT16({', '.join(operands)})"
        if op in _FIXED_POINT and width > 1 and self.processor.instructions.multiplies_high:
            return f"{op}{width}({', '.join(operands)})"
        if op == "scale_down":
            return "scale_down2((int2)({}), (int2)({})).x".format(*operands)
        if op == "zip":
            return self._zipped(operands, width)
        if op in ("high_mul", "mul_hi") and width > 1:
            return self._upper_words(operands, width, doubled=op == "high_mul")
        if op == "mul_hi":
            return "(int)((long){} * {} >> 32)".format(*operands)
        if op == "apart":
            return operands[0]
        if op in _MACROS:
            return f"{op.upper()}({operands[0]})"
        if type == "float" and op == "sqrt":
            return by_lane("__builtin_sqrtf", operands[0], type, width)
        if type == "float" and op in ("sin", "cos") and width > 1:
            return self._sinusoid(op, self.let(operands[0], None, type, width))
        if type == "float" and op in FLOAT_FUNCTIONS:
            return self.value(FLOAT_FUNCTIONS[op](self.let(operands[0], None, type, width)))
        return super().operation(op, operands, type, width)

    def _sinusoid(self, op: str, angle: Expr) -> str:
        """A polynomial, unless some lane's angle is too large for it."""
        quick = self.value(sine(angle, quarter_turns=int(op == "cos")))
        exact = by_lane(op, self.value(angle), "float", angle.width)
        return f"(any({self.value(apply('fabs', angle) > LARGEST_ANGLE)}) ? {exact} : {quick})"

    def _zipped(self, operands: Sequence[str], width: int) -> str:
        order = ", ".join(f"{lane}, {lane + width}" for lane in range(width))
        a, b, c, d = (self.convert(operand, "char", width) for operand in operands)
        pairs = (f"AS(SHUFFLE({x}, {y}, {order}), {c_type('short', width)})" for x, y in ((a, b), (c, d)))
        return f"AS(SHUFFLE({', '.join(pairs)}, {order}), {c_type('int', width)})"

    def _upper_words(self, operands: Sequence[str], width: int, doubled: bool) -> str:
        """Even and odd lanes apart, as processors multiply 32 by 32 into 64 bits."""
        narrow = c_type("int", width)
        odd_lanes = ", ".join(str(lane | 1) for lane in range(width))
        odd = [f"SHUFFLE({operand}, {operand}, {odd_lanes})" for operand in operands]
        products = [f"multiply_even_lanes{width}({', '.join(pair)})" for pair in (operands, odd)]
        if doubled:
            products = [f"({product} + 0x40000000L) << 1" for product in products]
        order = ", ".join(str((lane | 1) + width * (lane % 2)) for lane in range(width))
        return f"SHUFFLE(AS({products[0]}, {narrow}), AS({products[1]}, {narrow}), {order})"

    def gather(self, node: Expr) -> str:
        if not is_byte_lookup(node, self.processor):
            return super().gather(node)
        if self.processor.lanes == 16:
            registers = f"(global const int16_at*){self.pointer(node.value)}"
            words = f"look_up_words({registers}, {self.value(node.args[0])})"
            return self.convert(self.convert(words, STORAGE[node.value.dtype.name], 16), "int", 16)
        self._narrow(node.args[0])
        indices = self.convert(self.value(node.args[0]), "uchar", node.width)
        if self.processor.instructions.has_byte_tables:
            rows = f"(global const uchar16_at*){self.pointer(node.value)}"
            found = f"look_up_quarters({rows}, {indices})"
            if node.width == 8:
                found = f"look_up_quarters({rows}, (uchar16)({indices}, (uchar8)(0))).lo"
        else:
            table = self._tables.setdefault(node.value, Buffer.constant(_differences(node.value.data)))
            found = f"look_up_bytes({self.pointer(table)}, {indices})"
        return self.convert(f"AS({found}, {STORAGE[node.value.dtype.name]}{node.width})", "int", node.width)

    def convert(self, text: str, type: str, width: int) -> str:
        return f"CONVERT({text}, {c_type(type, width)})" if width > 1 else super().convert(text, type, width)

    def memory(self, buffer: Buffer, index: Expr, type: str, written: bool = False) -> str:
        """The bytes from an element on, as a value of any C type."""
        # Added to the pointer, not to a 32-bit index, a constant becomes part of the instruction.
        offset = terms(index)[1]
        start = f"{self.pointer(buffer, written)} + {self.value(index - offset)}"
        return f"*(global {type}_at*)({start} + {self.number(offset, is_size=True)})"

    def read(self, buffer: Buffer, index: Expr, width: int) -> str:
        if buffer.dtype == np.float16:
            if width == 1:
                return super().read(buffer, index, width)
            return f"from_halves{width}({self.memory(buffer, index, f'ushort{width}')})"
        stored = self.memory(buffer, index, c_type(STORAGE[buffer.dtype.name], width))
        return self.convert(stored, buffer.type, width)

    def write(self, buffer: Buffer, index: Expr, value: str, width: int) -> str:
        if buffer.dtype == np.float16:
            if width == 1:
                return super().write(buffer, index, value, width)
            return f"{self.memory(buffer, index, f'ushort{width}', True)} = to_halves{width}({value})"
        type = STORAGE[buffer.dtype.name]
        return f"{self.memory(buffer, index, c_type(type, width), True)} = {self.convert(value, type, width)}"
