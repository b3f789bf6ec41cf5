"""What the rewrites that merge two stages share."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TypeVar

import numpy as np

from armnn_cli.backends.opencl.ir.expr import TRUE, Expr, rebuild
from armnn_cli.backends.opencl.ir.stages import Stage, Store
from armnn_cli.network import Layer

MOST_NODES = 400
"""Keeps each function quick to compile, and the time to fuse linear in the number of layers."""
MOST_DEPTH = 100
"""Expressions are rewritten and emitted by recursion."""
MOST_STORES = 6

AnyStage = TypeVar("AnyStage", bound=Stage)


def is_small(stage: Stage) -> bool:
    shallow = all(expr.depth <= MOST_DEPTH for expr in stage.expressions)
    return shallow and len(stage.stores) <= MOST_STORES and len(stage.nodes) <= MOST_NODES


def keeps_its_value(store: Store) -> bool:
    """Whether a load gives back the very value that was stored, which a store to float16 rounds."""
    return store.buffer.dtype != np.float16


def with_layers(stage: AnyStage, *groups: tuple[Layer, ...]) -> AnyStage:
    return replace(stage, layers=tuple(dict.fromkeys(chain(*groups))))


def guarded_substituter(replacements: Mapping[Expr, Expr], guard: Expr) -> Callable[[Expr], Expr]:
    """Replaces any nodes. Where the guard is false the replacements mean nothing, so no load is made."""

    return partial(_guarded, guard, dict(replacements))


def _guarded(guard: Expr, done: dict[Expr, Expr], node: Expr) -> Expr:
    if node not in done:
        args = tuple([_guarded(guard, done, arg) for arg in node.args])
        is_guarded = guard is not TRUE and node.op == "load" and node.free
        done[node] = rebuild(node, (args[0], guard & args[1]) if is_guarded else args)
    return done[node]
