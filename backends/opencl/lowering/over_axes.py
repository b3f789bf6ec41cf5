"""Reductions over some axes of a tensor."""

import math
from collections.abc import Collection, Sequence
from itertools import groupby

from armnn_cli.backends.opencl.ir.expr import Combine, Expr, reduce, variable
from armnn_cli.backends.opencl.ir.indexing import flatten
from armnn_cli.backends.opencl.lowering.builder import Builder, Position
from armnn_cli.backends.opencl.lowering.numerics.numbers import Function, unchanged
from armnn_cli.network import Tensor


class Reduction:
    """Neighbouring axes that are both kept, or both reduced, count as one."""

    def __init__(self, build: Builder, source: Tensor, axes: Collection[int]) -> None:
        self._build, self._source = build, source
        long_axes = [axis for axis, size in enumerate(source.shape) if size != 1]
        runs = [
            (is_reduced, math.prod(source.shape[axis] for axis in run))
            for is_reduced, run in groupby(long_axes, axes.__contains__)
        ]
        self._shape = [size for _, size in runs]
        self._position = [variable(f"run{number}", size) for number, size in enumerate(self._shape)]
        pairs = list(zip(self._position, runs, strict=True))
        self._kept = [axis for axis, (is_reduced, _) in pairs if not is_reduced]
        self._reduced = [axis for axis, (is_reduced, _) in pairs if is_reduced]
        self.count = math.prod(axis.extent for axis in self._reduced)

    def together(self, ops: Sequence[Combine], term: Function = unchanged) -> tuple[Position, list[Expr]]:
        """The axes of a Map over what is kept, and there the result of each way to combine the terms."""
        value = term(self._build.element(self._source, flatten(self._position, self._shape)))
        return self._kept, [reduce(op, value, *self._reduced) for op in ops]

    def fill(
        self, output: Tensor, op: Combine, term: Function = unchanged, finish: Function = unchanged
    ) -> None:
        axes, (total,) = self.together([op], term)
        index = flatten(axes, [axis.extent for axis in axes])
        self._build.map(axes, self._build.store(output, index, finish(total)))
