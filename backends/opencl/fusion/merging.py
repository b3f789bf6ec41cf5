"""What the rewrites that merge two stages share."""

from dataclasses import replace
from itertools import chain
from typing import TypeVar

import numpy as np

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
