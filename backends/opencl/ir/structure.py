"""Comparing expressions that differ only in which variables, or which buffers, they name."""

from collections.abc import Callable, Hashable, Iterable

from armnn_cli.backends.opencl.ir.expr import Buffer, Expr


def structure(roots: Iterable[Expr], name: Callable[[Buffer], Hashable] = lambda buffer: buffer) -> Hashable:
    """Equal for lists of expressions that are the same, once variables are matched in order of appearance.

    Loads match if `name` gives the same for their buffers.
    """
    numbers: dict[Expr, int] = {}
    parts: list[Hashable] = []

    def visit(node: Expr) -> int:
        if node not in numbers:
            if node.op == "variable":
                detail: Hashable = node.low, node.high, node.width
            elif node.op == "load":
                detail = name(node.value)
            else:
                detail = repr(node.value) if node.op == "const" else node.value  # 0.0 is not -0.0.
            part = (node.op, node.type, detail, *map(visit, node.args))
            numbers[node] = len(parts)
            parts.append(part)
        return numbers[node]

    return tuple(map(visit, roots)), tuple(parts)
