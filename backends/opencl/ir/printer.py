"""A program as text for people to read."""

from collections import Counter
from dataclasses import fields
from itertools import count

import numpy as np

from armnn_cli.backends.opencl.ir.control import Jump, Label
from armnn_cli.backends.opencl.ir.expr import OPERATIONS, TRUE, Buffer, Expr, walk
from armnn_cli.backends.opencl.ir.stages import Program, Stage, Store
from armnn_cli.network.lazy_arrays import LazyArray

_DEEPEST_LINE = 6


def format_program(program: Program) -> str:
    printer = _Printer()
    lines = [
        f"{side} {printer.buffer(port.buffer)}: {port.dtype.name}{list(port.shape)}"
        for side, ports in (
            ("input", program.inputs),
            ("output", program.outputs),
            ("state", program.variables),
        )
        for port in ports
    ]
    for stage in program.stages:
        lines += ["", *printer.stage(stage)]
    return "\n".join([*lines, "", *printer.declarations(), ""])


class _Printer:
    def __init__(self) -> None:
        self._buffers: dict[Buffer, str] = {}
        self._names: dict[Expr, str] = {}
        self._uses: Counter[Expr] = Counter()
        self._lines: list[str] = []
        self._temporaries = count()

    def buffer(self, buffer: Buffer) -> str:
        return self._buffers.setdefault(buffer, f"{'b' if buffer.data is None else 'c'}{len(self._buffers)}")

    def declarations(self) -> list[str]:
        return [
            f"{name}: {buffer.dtype.name}[{buffer.size}]"
            + (f", an update in place of {self.buffer(buffer.base)}" if buffer.base else "")
            for buffer, name in list(self._buffers.items())
        ]

    def stage(self, stage: Stage) -> list[str]:
        if isinstance(stage, Label):
            return [f"label {stage.label}:"]
        if isinstance(stage, Jump):
            return [f"if {self.buffer(stage.flag)}[0]: go to label {stage.label}"]
        self._names, self._temporaries = {}, count()
        self._uses = Counter(arg for node in walk(stage.expressions) for arg in node.args)
        self._uses.update(stage.expressions)
        # Names come from the model, and `ascii` keeps each on its line.
        self._lines = [f"# {layer.describe()!a} {layer.name!a}" for layer in stage.layers]
        self._lines.append(f"{type(stage).__name__} for {self._ranges(stage.axes)}:")
        for field in fields(stage):
            if (
                field.name not in ("axes", "stores", "layers")
                and (value := getattr(stage, field.name)) is not None
            ):
                self._add(f"{field.name}: {self._setting(value)}")
        for store in stage.stores:
            self._add(self._store(store))
        return self._lines

    def _add(self, line: str) -> None:
        self._lines.append(f"  {line}")

    def _setting(self, value: object) -> str:
        if isinstance(value, Expr):
            return self._text(value)
        if isinstance(value, Buffer):
            return self.buffer(value)
        if isinstance(value, np.ndarray | LazyArray):
            return f"{value.dtype.name}{list(value.shape)}"
        return " ".join(str(value).split())[:200]

    def _ranges(self, variables: tuple[Expr, ...]) -> str:
        return ", ".join(f"{self._text(each)} < {each.extent}" for each in variables) or "once"

    def _store(self, store: Store) -> str:
        text = f"{self.buffer(store.buffer)}[{self._text(store.index)}] = {self._text(store.value)}"
        return text if store.guard is TRUE else f"{text} if {self._text(store.guard)}"

    def _text(self, node: Expr) -> str:
        """A node that is used twice, or that would make a long line, gets a line and a name of its own."""
        if node not in self._names:
            if node.op in ("variable", "lanes"):
                taken = sum(other.value == node.value for other in self._names if other.op == node.op)
                self._names[node] = node.value + "'" * taken
            elif node.args and (self._uses[node] > 1 or node.depth % _DEEPEST_LINE == 0):
                text = self._spelled(node)
                self._names[node] = f"t{next(self._temporaries)}"
                self._add(f"{self._names[node]} = {text}")
            else:
                self._names[node] = self._spelled(node)
        return self._names[node]

    def _spelled(self, node: Expr) -> str:
        args = [self._text(arg) for arg in node.args]
        match node.op:
            case "const":
                return f"{node.value:.9g}" if node.type in ("float", "double") else str(node.value)
            case "linear":
                factors, offset = node.value
                terms = [
                    arg if factor == 1 else f"{factor} * {arg}"
                    for arg, factor in zip(args, factors, strict=True)
                ]
                return f"({' + '.join([*terms, str(offset)] if offset else terms)})"
            case "floor_divide":
                return f"({args[0]} // {node.value})"
            case "load":
                element = f"{self.buffer(node.value)}[{args[0]}]"
                return element if node.args[1] is TRUE else f"({element} if {args[1]} else 0)"
            case "select":
                return f"({args[1]} if {args[0]} else {args[2]})"
            case "cast" | "bitcast":
                return f"{'as_' if node.op == 'bitcast' else ''}{node.type}({args[0]})"
            case "reduce":
                return f"reduce_{node.value}({args[0]} for {self._ranges(node.args[1:])})"
        symbol = OPERATIONS[node.op].symbol
        return f"({args[0]} {symbol} {args[1]})" if symbol else f"{node.op}({', '.join(args)})"
