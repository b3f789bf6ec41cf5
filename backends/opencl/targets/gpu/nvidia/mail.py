"""Short vectors pass from step to step as mail, which takes half as long as waiting for the step's end.

Each element of a mailbox is 64 bits: the value, and a stamp that no earlier run or turn of a loop had. A
reader polls the elements until all have the present stamp. So a step that has only mail from the steps before
it starts without waiting for them, and no mailbox's memory is ever used for anything else.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from armnn_cli.backends.opencl.codegen.linker import Mailbox
from armnn_cli.backends.opencl.ir.expr import TRUE, Buffer, Expr
from armnn_cli.backends.opencl.ir.stages import Stage, Store

MOST_ELEMENTS = 6144
"""That one step receives."""
MAIL_BYTES = 4 * MOST_ELEMENTS + 2048
"""Local memory that is enough for a step's copies, with their padding."""
_MOST_RECEIVED = 8
_NEAR = 3
"""Steps. A writer that is further from all its readers has ended long before them."""
_MOST_POINTS_COUNTED = 1 << 16
_OPERATIONS = {
    "less": np.less,
    "less_equal": np.less_equal,
    "equal": np.equal,
    "and": np.logical_and,
    "or": np.logical_or,
}


@dataclass(frozen=True)
class Traffic:
    """What one step reads and writes."""

    stages: Sequence[Stage]
    receivable: Collection[Buffer]
    """What it could take as mail."""


def choose_mailboxes(steps: Sequence[Traffic], excluded: Collection[Buffer]) -> dict[Buffer, Buffer]:
    """The mailbox of each buffer that gets one, for the steps of one block."""
    readers: dict[Buffer, list[int]] = defaultdict(list)
    writers: dict[Buffer, list[tuple[int, Stage, Store]]] = defaultdict(list)
    for time, step in enumerate(steps):
        own = {buffer for stage in step.stages[:-1] for buffer in stage.writes()}
        for buffer in {buffer for stage in step.stages for buffer in stage.reads()} - own:
            readers[buffer].append(time)
        for stage in step.stages:
            for store in stage.stores:
                writers[store.buffer].append((time, stage, store))
    received: list[list[int]] = [[] for _ in steps]

    def fits(buffer: Buffer, time: int) -> bool:
        has_room = sum(received[time]) + buffer.size <= MOST_ELEMENTS and len(received[time]) < _MOST_RECEIVED
        return has_room and buffer in steps[time].receivable

    mailboxes: dict[Buffer, Buffer] = {}
    for buffer, stores in writers.items():
        times = readers[buffer]
        if buffer in excluded or buffer.base or buffer.dtype.itemsize > 4 or not times:
            continue
        if not (0 < times[0] - stores[-1][0] <= _NEAR and all(fits(buffer, time) for time in times)):
            continue
        # A reader would wait in vain for an element that nobody writes. None is written twice.
        if sum(_count(store.guard, stage.axes) for _, stage, store in stores) == buffer.size:
            mailboxes[buffer] = Mailbox(buffer.size, np.dtype(np.int64))
            for time in times:
                received[time].append(buffer.size)
    return mailboxes


def _count(guard: Expr, axes: Sequence[Expr]) -> float:
    """At how many points the guard holds. NaN if only a run can tell."""
    points = math.prod(axis.extent for axis in axes)
    if guard is TRUE:
        return points
    if points > _MOST_POINTS_COUNTED:
        return math.nan
    grid = dict(zip(axes, np.indices([axis.extent for axis in axes]), strict=True))

    @cache
    def evaluate(node: Expr) -> np.ndarray:
        if node.op == "const":
            return np.asarray(node.value)
        if node.op == "variable":
            return grid[node]
        if node.op == "linear":
            return np.asarray(sum(map(np.multiply, node.value[0], map(evaluate, node.args)), node.value[1]))
        if node.op == "floor_divide":
            return evaluate(node.args[0]) // node.value
        return _OPERATIONS[node.op](*map(evaluate, node.args))

    try:
        return int(np.broadcast_to(evaluate(guard), [axis.extent for axis in axes]).sum())
    except KeyError:
        return math.nan
