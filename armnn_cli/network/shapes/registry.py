"""The table of shape rules, by operator."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from armnn_cli.errors import ModelError
from armnn_cli.network.graph import Layer
from armnn_cli.network.operands import NotConstant
from armnn_cli.network.tensor import ABSENT, Shape, Tensor

Infer = Callable[[Layer], Shape | list[Shape]]
"""Gives the one output's shape, or a list with a shape for each output."""
F = TypeVar("F", bound=Infer)
ANY_NUMBER = 1 << 31


@dataclass(frozen=True)
class Rule:
    infer: Infer
    required: int
    most: int


RULES: dict[str, Rule] = {}


def rule(*ops: str, inputs: int = 1, optional: int = 0) -> Callable[[F], F]:
    """Register a rule for operators that need `inputs` operands and may have `optional` more."""

    def register(infer: F) -> F:
        RULES.update(dict.fromkeys(ops, Rule(infer, inputs, inputs + optional)))
        return infer

    return register


def has_rule(op: str) -> bool:
    return op in RULES


def infer_shapes(layer: Layer) -> list[Shape] | None:
    """The outputs' shapes, or None if they depend on data. Raises `ModelError` if the operands do not fit."""
    check_operand_count(layer)
    if any(tensor.dynamic for tensor in layer.inputs):
        return None
    try:
        result = RULES[layer.op].infer(layer)
    except NotConstant:
        return None
    shapes = result if isinstance(result, list) else [result]
    if len(shapes) != len(layer.outputs):
        raise ModelError(f"{layer.describe()}: has {len(layer.outputs)} outputs, but gives {len(shapes)}")
    return shapes


def awaited_operand(layer: Layer) -> Tensor | None:
    """The first operand whose values the outputs' shapes wait for."""
    try:
        if not any(tensor.dynamic for tensor in layer.inputs):
            RULES[layer.op].infer(layer)
    except NotConstant as error:
        return error.tensor
    return None


def check_operand_count(layer: Layer) -> None:
    found, count = RULES[layer.op], len(layer.inputs)
    if not found.required <= count <= found.most:
        bound = f"at least {found.required}" if count < found.required else f"at most {found.most}"
        raise ModelError(f"{layer.describe()}: has {count} inputs, but takes {bound}")
    needed = count if found.most >= ANY_NUMBER else found.required
    if ABSENT in layer.inputs[:needed]:
        raise ModelError(f"{layer.describe()}: input {layer.inputs.index(ABSENT)} is missing")
