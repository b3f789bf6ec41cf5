"""Generates the code of equal stages once, so that a network's many blocks take little longer than one."""

import copy
from collections.abc import Callable, Hashable, Sequence
from dataclasses import fields, is_dataclass, replace

import numpy as np

from armnn_cli.backends.opencl.codegen.linker import Step
from armnn_cli.backends.opencl.ir.expr import Buffer, Expr
from armnn_cli.backends.opencl.ir.stages import Stage
from armnn_cli.backends.opencl.ir.structure import structure
from armnn_cli.network.lazy_arrays import LazyArray


class StepReuse:
    """For one target, and one way to choose a stage's method."""

    def __init__(self) -> None:
        self._made: dict[Hashable, tuple[Step, dict[Buffer, int]]] = {}

    def step(
        self,
        stage: Stage,
        generate: Callable[[], Step],
        extras: Sequence[Buffer] = (),
        variant: Hashable = None,
    ) -> Step:
        """What `generate` gives, or an earlier step on this stage's buffers.

        `extras` are the buffers that the code uses besides the stage's, such as packed weights. If it
        depends on the values in those, or in the stage's arrays, `variant` has to say how.
        """
        numbers: dict[Buffer, int] = {}
        key = _form(stage, extras, numbers), variant
        if key not in self._made:
            step = generate()
            if numbers.keys() >= step.code.parameters.keys():
                self._made[key] = step, numbers
            return step
        (step, old_numbers), buffers = self._made[key], list(numbers)
        code = copy.copy(step.code)
        code.parameters = {buffers[old_numbers[old]]: name for old, name in code.parameters.items()}
        code.written = {buffers[old_numbers[old]] for old in code.written}
        return replace(step, code=code, layers=stage.layers)


def _form(stage: Stage, extras: Sequence[Buffer], numbers: dict[Buffer, int]) -> Hashable:
    """All of a stage but its layers, which buffers it names, and the values in its arrays."""
    expressions: list[Expr] = []

    def name(buffer: Buffer) -> Hashable:
        return numbers.setdefault(buffer, len(numbers)), buffer.size, buffer.dtype, buffer.data is None

    def loaded(buffer: Buffer) -> Hashable:
        return name(buffer), buffer.type == "int" and buffer.bounds

    def form(value: object) -> Hashable:
        if isinstance(value, Expr):
            expressions.append(value)
            return Expr
        if isinstance(value, Buffer):
            return name(value)
        if isinstance(value, np.ndarray | LazyArray):
            return value.shape, value.dtype
        if isinstance(value, tuple):
            return tuple(map(form, value))
        if is_dataclass(value):
            parts = [getattr(value, each.name) for each in fields(value) if each.name != "layers"]
            return type(value).__name__, *map(form, parts)
        return repr(value)

    return form((stage, *extras)), structure(expressions, loaded)
