"""Expressions to OpenCL C statements. Nothing but numbers and generated names enters the source."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Literal, NamedTuple

import numpy as np

from armnn_cli.backends.opencl.ir.expr import (
    COMPARISONS,
    FALSE,
    INT_MAX,
    INT_MIN,
    OPERATIONS,
    TRUE,
    Buffer,
    Expr,
    Type,
    apply,
    const,
    substitute,
    terms,
    variable,
)
from armnn_cli.backends.opencl.ir.indexing import stride_along
from armnn_cli.backends.opencl.ir.stages import Store

STORAGE = {
    "int8": "char",
    "int16": "short",
    "int32": "int",
    "int64": "long",
    "uint8": "uchar",
    "uint16": "ushort",
    "uint32": "uint",
    "float16": "half",
    "float32": "float",
    "float64": "double",
}

Space = Literal["global", "local", "private"]
_DATA = ("load", "reduce", "mul")
_LEAST_BRANCHED_WIDTH = 8
"""From this width on, a guarded vector is first tried whole, and taken apart only at an edge."""


def c_type(type: str, width: int = 1) -> str:
    """A truth value is an `int`: 1 or 0 alone, and -1 or 0 in each lane of a vector."""
    return ("int" if type == "bool" else type) + (str(width) if width > 1 else "")


def by_lane(function: str, operand: str, type: str, width: int) -> str:
    """A scalar function of each lane."""
    parts = [f"({operand}).s{lane:x}" for lane in range(width)] if width > 1 else [operand]
    return f"({c_type(type, width)})({', '.join(f'{function}({part})' for part in parts)})"


def literal(value: float, type: Type) -> str:
    if type not in ("float", "double"):
        suffix = "L" if type == "long" else ""
        # The lowest value has no literal of its own type.
        return f"({value + 1}{suffix} - 1)" if value in (INT_MIN, -(2**63)) else f"({value}{suffix})"
    if not math.isfinite(value):
        return f"({type})({'NAN' if math.isnan(value) else '-INFINITY' if value < 0 else 'INFINITY'})"
    return f"({np.float32(value)!s}f)" if type == "float" else f"({value!r})"


def identity(op: str, type: Type) -> Expr:
    """What a reduction starts from."""
    if op in ("add", "mul"):
        return const(int(op == "mul"), type)
    ends = {"int": (INT_MIN, INT_MAX), "long": (-(2**63), 2**63 - 1)}.get(type, (-math.inf, math.inf))
    return const(ends[op == "min"], type)


def lane_variable(expr: Expr) -> Expr | None:
    """The lanes that a vector depends on, unless it is a vector through something opaque as well."""
    vectors = [node for node in expr.free if node.width > 1]
    return vectors[0] if len(vectors) == 1 and vectors[0].op == "lanes" else None


def guard_at_ends(guard: Expr) -> tuple[Expr, Expr] | None:
    """For limits on a vector's position: whether all lanes are within them, and whether any can be."""
    if guard.width == 1:
        return guard, guard
    if guard.width < _LEAST_BRANCHED_WIDTH:
        return None
    if guard.op == "and":
        left, right = map(guard_at_ends, guard.args)
        return (left[0] & right[0], left[1] & right[1]) if left and right else None
    lane = lane_variable(guard)
    if lane is None or guard.op not in ("less", "less_equal") or guard.args[0].type != "int":
        return None
    if any(stride_along(side, lane) is None for side in guard.args):
        return None
    first, last = (substitute(guard, {lane: end}) for end in (0, lane.high))
    return first & last, first | last


def with_scalar_guard(store: Store) -> Store:
    """A single value that some lane of a vector is to store, such as a row's scale, needs no lanes."""
    lane = lane_variable(store.guard)
    if lane is None or store.index.width > 1 or store.value.width > 1:
        return store
    guard = FALSE
    for position in range(lane.width):
        guard |= substitute(store.guard, {lane: position})
    return Store(store.buffer, store.index, store.value, guard)


def _may_wrap(total: Expr) -> bool:
    """Data may, as it does in LiteRT. So may a part of a sum that fits as a whole."""
    if (total.low, total.high) == (INT_MIN, INT_MAX):
        return any(term.op in _DATA for term in total.args)
    factors, offset = terms(total)
    sizes = (abs(factor) * max(-term.low, term.high) for term, factor in factors.items())
    return sum(sizes) + abs(offset) > INT_MAX


class Number(NamedTuple):
    value: float
    type: Type
    is_size: bool

    @property
    def bits(self) -> str:
        """Unlike the value, it tells -0.0 from 0.0 and equals itself as a NaN."""
        return repr(self.value)


class Emitter:
    """Writes the body of one function in plain OpenCL C 1.2. A target overrides the spellings at the end."""

    loop_prefix = ""
    """What precedes each loop, such as a pragma."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.subroutines: list[str] = []
        self.numbers: list[Number] = []
        self.parameters: dict[Buffer, str] = {}
        self.written: set[Buffer] = set()
        self.uses_local_memory = self.must_be_inlined = False
        self._declared: dict[Buffer, tuple[str, Space]] = {}
        self._known: dict[Expr, str] = {}
        self._depth = 1
        self._names = 0

    def line(self, text: str) -> None:
        self.lines.append("  " * self._depth + text)

    def fresh_name(self, stem: str = "v") -> str:
        self._names += 1
        return f"{stem}{self._names}"

    @contextmanager
    def block(self, head: str = "") -> Iterator[None]:
        self.line(f"{head} {{".lstrip())
        outside, self._known = self._known, self._known.copy()
        self._depth += 1
        yield
        self._known = outside
        self._depth -= 1
        self.line("}")

    @contextmanager
    def loop(self, axis: Expr, start: str = "0", stop: str = "", step: int = 1) -> Iterator[None]:
        """Run a variable over its extent, or over a part of it."""
        name, stop = self.fresh_name("i"), stop or self.value(const(axis.extent))
        with self.block(f"{self.loop_prefix}for (int {name} = {start}; {name} < {stop}; {name} += {step})"):
            self.bind(axis, name)
            yield

    def bind(self, node: Expr, text: str) -> None:
        """Until the block ends, `text` stands for the node."""
        self._known[node] = text

    def let(self, text: str, extent: int | None = None, type: Type = "int", width: int = 1) -> Expr:
        """A C expression's present value, as a variable for use in expressions."""
        name = self.fresh_name()
        node = variable(name, extent, type, width)
        self.line(f"const {c_type(type, width)} {name} = {text};")
        self.bind(node, name)
        return node

    def declare(self, buffer: Buffer, name: str, space: Space) -> None:
        """Say that the function has its own pointer to a buffer, which then is not a parameter."""
        self._declared[buffer] = (name, space)

    def pointer(self, buffer: Buffer, written: bool = False) -> str:
        if buffer in self._declared:
            return self._declared[buffer][0]
        if written:
            self.written.add(buffer)
        return self.parameters.setdefault(buffer, f"b{len(self.parameters)}")

    def number(self, value: float, type: Type = "int", is_size: bool = False) -> str:
        """A name for a number in which like steps may differ. sharing.py defines it."""
        self.numbers.append(Number(value, type, is_size))
        return f"n{len(self.numbers) - 1}"

    def space(self, buffer: Buffer) -> Space:
        return self._declared[buffer][1] if buffer in self._declared else "global"

    def value(self, node: Expr, width: int = 0) -> str:
        """Compute a node, unless an enclosing block has, and name it. `width` spreads a scalar over lanes."""
        text = self._known.get(node)
        if text is None:
            text = self._compute(node)
        if width > node.width:
            return f"({c_type(node.type, width)})({'-' if node.type == 'bool' else ''}{text})"
        return text

    def can_compute(self, node: Expr) -> bool:
        return all(free in self._known or free.op == "lanes" for free in node.free)

    def hoist(self, roots: Iterable[Expr]) -> None:
        """Compute here, ahead of a loop, every part whose variables are already bound."""
        seen: set[Expr] = set()
        pending = list(roots)[::-1]
        while pending:
            node = pending.pop()
            if node in seen:
                continue
            seen.add(node)
            if not self.can_compute(node):
                pending.extend(node.args[::-1])
            elif node.width == 1 or node.op not in ("linear", "lanes"):  # Vector indices are seldom needed.
                self.value(node)

    def reduce_together(self, reductions: Sequence[Expr]) -> None:
        """Compute reductions over the same variables in one loop, so that they share its loads."""
        names = [self.fresh_name("sum") for _ in reductions]
        bodies = [node.args[0] for node in reductions]
        loops = [axis for axis in reductions[0].args[1:] if axis.op != "lanes"]
        for name, node, body in zip(names, reductions, bodies, strict=True):
            start = self.value(identity(node.value, node.type), body.width)
            self.line(f"{c_type(node.type, body.width)} {name} = {start};")
        with ExitStack() as nest:
            for axis in loops:
                self.hoist(bodies)
                nest.enter_context(self.reduction_loop(axis))
            for name, node, body in zip(names, reductions, bodies, strict=True):
                self.line(f"{name} = {self._combined(node.value, name, body)};")
        for name, node, body in zip(names, reductions, bodies, strict=True):
            self.bind(node, name if node.width == body.width else self.across_lanes(node.value, name, body))

    def _combined(self, op: str, total: str, body: Expr) -> str:
        # A sum of products stays one statement, so that the compiler may fuse the two.
        if op == "add" and body.op == "mul":
            return f"{total} + " + " * ".join(self.value(arg, body.width) for arg in body.args)
        return self.operation(op, [total, self.value(body)], body.type, body.width)

    def across_lanes(self, op: str, vector: str, like: Expr) -> str:
        """Combine the lanes of a vector that has the type and the width of `like`."""
        width = like.width
        while width > 1:
            width //= 2
            halves = [self.let(f"{vector}.{half}", None, like.type, width) for half in ("lo", "hi")]
            vector = self.value(apply(op, *halves))
        return vector

    def store(self, store: Store) -> None:
        store = with_scalar_guard(store)
        buffer, index, guard = store.buffer, store.index, store.guard
        width = max(expr.width for expr in store.expressions)
        value = self.value(store.value, width)
        first = self._contiguous_from(index) if width > 1 else index
        if first is not None and guard.width == 1:
            self._guarded(self._condition(guard), self.write(buffer, first, value, width))
            return
        ends = guard_at_ends(guard)
        if first is None or ends is None:
            self._store_lanes(store, value, width)
            return
        self._guarded(self.value(ends[0]), self.write(buffer, first, value, width))
        with self.block(f"if (!{self.value(ends[0])} && {self.value(ends[1])})"):
            self._store_lanes(store, value, width)

    def _store_lanes(self, store: Store, value: str, width: int) -> None:
        buffer, index, guard = store.buffer, store.index, store.guard
        for lane in range(width):
            text = self.write(buffer, self._in_lane(index, lane), f"({value}).s{lane:x}", 1)
            self._guarded(self._condition(self._in_lane(guard, lane)), text)

    def _condition(self, guard: Expr) -> str:
        return "" if guard is TRUE else self.value(guard)

    def _guarded(self, condition: str, statement: str) -> None:
        self.line(f"if ({condition}) {statement};" if condition else f"{statement};")

    def _contiguous_from(self, index: Expr) -> Expr | None:
        lane = lane_variable(index)
        return index - lane if lane is not None and stride_along(index, lane) == 1 else None

    def _in_lane(self, node: Expr, lane: int) -> Expr:
        if node.width == 1:
            return node
        lanes = lane_variable(node)
        if lanes is not None and node.type == "int" and stride_along(node, lanes) is not None:
            return substitute(node, {lanes: lane})
        return self.let(f"{self.value(node)}.s{lane:x}")

    def _load(self, node: Expr) -> str:
        index, guard = node.args
        first = self._contiguous_from(index) if node.width > 1 else index
        if first is not None and guard.width == 1:
            return self._read_where(node.value, first, guard, node.width)
        ends = guard_at_ends(guard)
        if first is None or ends is None:
            return self.gather(node)
        name, whole = self.fresh_name(), self._read_where(node.value, first, ends[0], node.width)
        self.line(f"{c_type(node.type, node.width)} {name} = {whole};")
        with self.block(f"if (!{self.value(ends[0])} && {self.value(ends[1])})"):
            self.line(f"{name} = {self.gather(node)};")
        return name

    def _read_where(self, buffer: Buffer, index: Expr, guard: Expr, width: int) -> str:
        text = self.read(buffer, index, width)
        return text if guard is TRUE else f"{self.value(guard)} ? {text} : ({c_type(buffer.type, width)})(0)"

    def _compute(self, node: Expr) -> str:
        if node.op == "const":
            return literal(node.value, node.type)
        if node.op == "reduce":
            self.reduce_together([node])
            return self._known[node]
        text, name = self._spell(node), self.fresh_name()
        self.line(f"const {c_type(node.type, node.width)} {name} = {text};")
        self.bind(node, name)
        return name

    def _spell(self, node: Expr) -> str:
        width = node.width
        match node.op:
            case "variable":
                raise KeyError(f"the variable {node.value} is not bound")
            case "lanes":
                return f"({c_type('int', width)})({', '.join(map(str, range(width)))})"
            case "load":
                return self._load(node)
            case "linear":
                return self._linear(node)
            case "floor_divide":
                return self._floor_divide(node)
            case "cast":
                return self.convert(self.value(node.args[0]), node.type, width)
            case "bitcast":
                return f"as_{c_type(node.type, width)}({self.value(node.args[0])})"
            case "select":
                return self._select(node)
        operand_type = node.args[0].type
        text = self.operation(node.op, [self.value(arg, width) for arg in node.args], operand_type, width)
        wide_mask = node.op in COMPARISONS and width > 1 and operand_type in ("long", "double")
        return self.convert(text, "int", width) if wide_mask else text

    def _linear(self, node: Expr) -> str:
        factors, offset = node.value
        # In an order that gives the same text to layers which differ only in their numbers.
        pairs = sorted(zip(node.args, factors, strict=True), key=lambda pair: (pair[0].form, -abs(pair[1])))
        if _may_wrap(node):  # A compiler takes it that signed sums never do.

            def unsigned(operand: Expr) -> str:
                return f"as_{c_type('uint', node.width)}({self.value(operand, node.width)})"

            parts = [f"{unsigned(term)} * {unsigned(const(factor))}" for term, factor in pairs]
            return f"as_{c_type('int', node.width)}({' + '.join(parts)} + {unsigned(const(offset))})"
        parts = [
            self.value(term)
            if factor == 1
            else f"{self.value(term)} * {self.value(const(factor), node.width)}"
            for term, factor in pairs
        ]
        return " + ".join([*parts, self.value(const(offset), node.width)] if offset else parts)

    def _floor_divide(self, node: Expr) -> str:
        # Unsigned division rounds down and is the cheaper one, so lift the index above zero for it.
        lift = max(-node.low, 0)
        lifted = f"as_{c_type('uint', node.width)}({self.value(node.args[0])}) + {lift * node.value}u"
        return f"as_{c_type('int', node.width)}(({lifted}) / {node.value}u) - {lift}"

    def _select(self, node: Expr) -> str:
        condition = node.args[0]
        mask = self.value(condition)
        chosen, other = (self.value(arg, node.width) for arg in node.args[1:])
        if condition.width > 1 and node.type in ("long", "double"):
            mask = self.convert(mask, "long", node.width)
        return self.choose(node, mask, chosen, other)

    # The spellings that a target may replace.

    def choose(self, node: Expr, mask: str, chosen: str, other: str) -> str:
        """A `select` node. A mask that is a vector has lanes as wide as those of the values."""
        return f"{mask} ? {chosen} : {other}"

    @contextmanager
    def reduction_loop(self, axis: Expr) -> Iterator[None]:
        with self.loop(axis):
            yield

    def operation(self, op: str, operands: Sequence[str], type: Type, width: int) -> str:
        """One of the IR's `OPERATIONS`, on operands of one type and width."""
        if symbol := OPERATIONS[op].symbol:
            return f"({operands[0]} {symbol} {operands[1]})"
        if op == "logistic":
            return f"1.0f / (1.0f + exp(-{operands[0]}))"
        if op == "high_mul":
            left, right = (self.convert(operand, "long", width) for operand in operands)
            return self.convert(f"({left} * {right} + 0x40000000L) >> 31", "int", width)
        if op == "exact_mul":
            return f"fma({operands[0]}, {operands[1]}, ({c_type(type, width)})(-0.0f))"
        if op in ("min", "max") and type in ("float", "double"):
            # As std::max does, and fmax does not, let a NaN on the left through to where it can be seen.
            left, right = operands
            return f"({left} {'<' if op == 'max' else '>'} {right} ? {right} : {left})"
        if op in ("sin", "cos") and width > 1:
            # PoCL's vector forms get small lanes wrong beside a huge one.
            return by_lane(op, operands[0], type, width)
        assert OPERATIONS[op].is_portable, f"this target has no spelling of {op}"
        return f"{op}({', '.join(operands)})"

    def convert(self, text: str, type: str, width: int) -> str:
        return f"convert_{c_type(type, width)}({text})" if width > 1 else f"({type})({text})"

    def read(self, buffer: Buffer, index: Expr, width: int) -> str:
        """`width` elements from a scalar index on, widened."""
        address = f"{self.pointer(buffer)} + {self.value(index)}"
        if buffer.dtype == np.float16:
            return f"vload_half{width if width > 1 else ''}(0, {address})"
        return self.convert(
            f"vload{width}(0, {address})" if width > 1 else f"*({address})", buffer.type, width
        )

    def write(self, buffer: Buffer, index: Expr, value: str, width: int) -> str:
        address = f"{self.pointer(buffer, written=True)} + {self.value(index)}"
        if buffer.dtype == np.float16:
            return f"vstore_half{width if width > 1 else ''}({value}, 0, {address})"
        narrow = self.convert(value, STORAGE[buffer.dtype.name], width)
        return f"vstore{width}({narrow}, 0, {address})" if width > 1 else f"*({address}) = {narrow}"

    def gather(self, node: Expr) -> str:
        """A vector load whose lanes are not side by side, or not guarded alike."""
        index, guard = node.args
        elements = [
            self._read_where(node.value, self._in_lane(index, lane), self._in_lane(guard, lane), 1)
            for lane in range(node.width)
        ]
        return f"({c_type(node.type, node.width)})({', '.join(elements)})"
