"""Parts of a step as functions of their own, which are compiled once for all steps that have them."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from armnn_cli.backends.opencl.codegen.emitter import STORAGE, c_type, literal
from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, Type
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter


@contextmanager
def subroutine(caller: CpuEmitter) -> Iterator[CpuEmitter]:
    """An emitter for code that runs at this point of the caller's, with its variables and buffers."""
    code = _Subroutine(caller)
    yield code
    text = f"({', '.join(code.arguments)}) {{\n" + "\n".join(code.lines) + "\n}\n"
    name = f"part_{hashlib.sha256(text.encode()).hexdigest()[:24]}"
    caller.subroutines += [*code.subroutines, f"STEP void {name}{text}"]
    caller.line(f"{name}({', '.join(code.arguments.values())});")


class _Subroutine(CpuEmitter):
    def __init__(self, caller: CpuEmitter) -> None:
        super().__init__(caller.processor)
        self._caller = caller
        self._outer: dict[Buffer | Expr, str] = {}
        self.arguments: dict[str, str] = {}
        """By the declaration of each parameter, what the caller passes."""

    def _parameter(self, outer: Buffer | Expr, type: str, argument: str) -> str:
        name = self._outer.setdefault(outer, f"a{len(self._outer)}")
        self.arguments[f"{type} {name}"] = f"({type}){argument}"
        return name

    def number(self, value: float, type: Type = "int", is_size: bool = False) -> str:
        return literal(value, type)

    def scratch(self, size: int, dtype: np.dtype) -> Buffer:
        return self._caller.scratch(size, dtype)

    def pointer(self, buffer: Buffer, written: bool = False) -> str:
        type = f"global {STORAGE[buffer.dtype.name]}*"
        return self._parameter(buffer, type, self._caller.pointer(buffer, written))

    def value(self, node: Expr, width: int = 0) -> str:
        if node.op == "variable" and node not in self._known:
            self.bind(node, self._parameter(node, c_type(node.type, node.width), self._caller.value(node)))
        return super().value(node, width)

    def can_compute(self, node: Expr) -> bool:
        return all(
            super(_Subroutine, self).can_compute(free) or self._caller.can_compute(free) for free in node.free
        )
