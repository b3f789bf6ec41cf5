"""Control flow: labels and jumps, which cut a program's stages into blocks.

Within a block no element is written twice, and none after it has been read. So fusion and the targets, which
take one block at a time, may merge and move stages freely as long as each comes after its operands.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TypeVar

from armnn_cli.backends.opencl.ir.expr import Buffer, Expr
from armnn_cli.backends.opencl.ir.stages import Port, Program, Stage, Store

Item = TypeVar("Item")


@dataclass(frozen=True, eq=False, kw_only=True)
class Control(Stage):
    axes: tuple[Expr, ...] = ()
    stores: tuple[Store, ...] = ()
    label: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Label(Control):
    """The start of a block."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Jump(Control):
    """Go on at the label if the flag, one int32, is not zero."""

    flag: Buffer

    def reads(self) -> list[Buffer]:
        return [self.flag]


def has_control(program: Program) -> bool:
    return any(isinstance(stage, Control) for stage in program.stages)


def for_each_block(program: Program, transform: Callable[[Program], Iterable[Item]]) -> list[Item | Control]:
    """What `transform` makes of each block, as a program whose outputs are all that others need of it."""
    runs = [list(run) for _, run in groupby(program.stages, lambda stage: isinstance(stage, Control))]
    used = [{buffer for stage in run for buffer in stage.reads() + stage.writes()} for run in runs]
    users = Counter(buffer for buffers in used for buffer in buffers)
    users.update(port.buffer for port in program.outputs + program.variables)
    items: list[Item | Control] = []
    for run in runs:
        if isinstance(run[0], Control):
            items += [stage for stage in run if isinstance(stage, Control)]
            continue
        written = dict.fromkeys(buffer for stage in run for buffer in stage.writes())
        outputs = [Port(each, (each.size,), each.dtype) for each in written if users[each] > 1 or each.base]
        items += transform(replace(program, outputs=outputs, stages=run, faults=[]))
    return items
