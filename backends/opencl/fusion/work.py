"""A rough count of a stage's work, in simple operations on one element, for deciding what to recompute."""

import math

from armnn_cli.backends.opencl.ir.attention import Attention
from armnn_cli.backends.opencl.ir.expr import Expr, unsaturated, walk
from armnn_cli.backends.opencl.ir.indexing import stride_along
from armnn_cli.backends.opencl.ir.stages import MatrixProduct, Stage

STEP_WORK = 30_000
"""What it costs to begin and end a stage."""
STORE_WORK = 4
ROW_WORK = 8
"""What a stage that passes over each row twice may compute twice. A GPU keeps it in registers."""
GATHER_WORK = 8
OPERAND_REUSE = 12
"""How many products an operand of a matrix product is loaded once for."""
ATTENTION_ROWS = 64
"""How many queries a key or a value is loaded once for."""
LONGEST_ROW = 8192
"""A target may cut longer rows into parts, each of which computes the row's reductions again."""

_WORK = {
    **dict.fromkeys(("const", "variable", "reduce"), 0),
    **dict.fromkeys(("floor_divide", "high_mul", "mul_hi", "divide", "sqrt", "rsqrt"), 4),
    **dict.fromkeys(("exp", "log", "logistic", "tanh", "erf", "remainder"), 16),
    **dict.fromkeys(("sin", "cos", "pow", "atan2", "fmod"), 40),
}


def work(stage: Stage) -> float:
    """Each node is taken to be computed in the innermost loop that it depends on."""
    if isinstance(stage, Attention):
        return _attention_work(stage)
    elements, last = math.prod(stage.shape), stage.axes[-1]
    rows = elements // last.extent * -(-last.extent // LONGEST_ROW)
    turns: dict[Expr, float] = {last: elements}
    if isinstance(stage, MatrixProduct):
        turns[stage.depth] = elements * stage.depth.extent / OPERAND_REUSE
    total = float(STORE_WORK * sum(elements if last in each.index.free else rows for each in stage.stores))
    for node in stage.nodes:
        count = max([turns.get(variable, rows) for variable in node.free], default=0)
        if node.op == "reduce":
            inner = max(count, rows)
            for variable in node.args[1:]:
                inner *= variable.extent
                turns[variable] = inner
        total += count * _node_work(node, stage)
    return total


def _attention_work(stage: Attention) -> float:
    """Of the parts that fusion can change. Keys and values are read again for each block of rows."""
    batch, row, column = stage.axes
    blocks, keys = -(-row.extent // ATTENTION_ROWS), stage.key.extent
    parts = [
        ([stage.queries], row.extent * stage.depth.extent),
        ([stage.keys], blocks * keys * stage.depth.extent),
        ([stage.score], row.extent * keys),
        ([stage.values], blocks * keys * column.extent),
        ([expr for store in stage.stores for expr in store.expressions], row.extent * column.extent),
    ]
    return batch.extent * sum(
        count * _node_work(node, stage) for roots, count in parts for node in walk(roots) if node.free
    )


def _node_work(node: Expr, stage: Stage) -> int:
    if node.op == "linear":
        is_index = all(term.op in ("variable", "floor_divide") for term in node.args)
        return 0 if is_index else len(node.args)
    if node.op == "load":
        return 1 if _is_contiguous(node.args[0], stage) else GATHER_WORK
    return 0 if unsaturated(node) is not node else _WORK.get(node.op, 1)  # Its two halves count as one.


def _is_contiguous(index: Expr, stage: Stage) -> bool:
    """Along the last axis or, except in a matrix product, along a variable that is reduced over."""
    along = [stage.axes[-1]]
    if not isinstance(stage, MatrixProduct):
        along += [variable for variable in index.free if variable not in stage.axes]
    return stride_along(index, along[0]) == 0 or any(stride_along(index, axis) == 1 for axis in along)
