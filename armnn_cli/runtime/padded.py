"""Runs inputs of a free length on a plan for a longer one, which other lengths share."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np

from armnn_cli.backends.protocol import Arrays
from armnn_cli.garbage import seldom_collected
from armnn_cli.network import Shape
from armnn_cli.optimizer.assignment import DYNAMIC_BACKEND, RUNTIME
from armnn_cli.optimizer.padding import Bucket, CannotPad, Fit, padded_length
from armnn_cli.optimizer.padding.layouts import with_padding
from armnn_cli.runtime.entry import Entry
from armnn_cli.runtime.model import Model, memory_errors
from armnn_cli.runtime.plan import InputTypes, Plan

MAX_BUCKETS = 16
MAX_LENGTHS = 1024
MOST_WASTED_S = 2.0
"""About the time of a compile. One length that wastes this much without a break gets its own plan."""
Shapes = tuple[Shape, ...]


class PaddedPlan:
    """Has `Plan`'s ways of running, for one set of real shapes."""

    def __init__(self, plan: Plan, fit: Fit, shapes: Shapes) -> None:
        self.backends, self._plan, self._fit = plan.backends, plan, fit
        self._inputs = plan.graph.inputs[: len(shapes)]
        self._types = InputTypes([replace(t, shape=s) for t, s in zip(self._inputs, shapes, strict=True)])
        real, padded = sum(map(math.prod, shapes)), sum(tensor.size for tensor in self._inputs)
        self._wasted_share = 1 - real / padded
        self.wasted_s = 0.0
        """What padding has cost since the session last ran other shapes."""

    def takes(self, arrays: Sequence[Any]) -> bool:
        return self.wasted_s < MOST_WASTED_S and self._types.fit(arrays)

    def run(self, inputs: Arrays) -> list[np.ndarray]:
        start = perf_counter()
        outputs = self._plan.run(self._padded(inputs))
        self.wasted_s += (perf_counter() - start) * self._wasted_share
        return self._fit.real_outputs(outputs)

    def run_many(self, stream: Iterable[Arrays]) -> Iterator[list[np.ndarray]]:
        return map(self._fit.real_outputs, self._plan.run_many(map(self._padded, stream)))

    def _padded(self, inputs: Arrays) -> Arrays:
        pairs = zip(inputs, self._inputs, strict=True)
        return [with_padding(array, tensor.shape) for array, tensor in pairs] + self._fit.extras


class PaddedPlans:
    def __init__(self, model: Model, entry: Entry) -> None:
        self._model, self._entry = model, entry
        self._by_shapes: dict[Shapes, PaddedPlan | None] = {}
        self._buckets: dict[Shapes, tuple[Bucket, dict[Hashable, Plan | None]] | None] = {}
        """By padded shapes, with a plan for each set of edits."""

    def get(self, shapes: Shapes) -> PaddedPlan | None:
        """None if the shapes need a plan of their own."""
        with suppress(KeyError):
            return self._by_shapes[shapes]
        padded = None
        with self._model.planning, memory_errors(), self._model.network.file.reading():
            with suppress(CannotPad):
                padded = self._make(shapes)
            if len(self._by_shapes) == MAX_LENGTHS:
                self._by_shapes = {}
            self._by_shapes[shapes] = padded
        return padded

    @seldom_collected()
    def _make(self, shapes: Shapes) -> PaddedPlan | None:
        padded = self._with_lengths(shapes, padded_length)
        shorter = self._with_lengths(padded, lambda length: length - 1)
        # CpuRef has nothing to compile.
        if padded == shorter or self._model.backends[0].id == DYNAMIC_BACKEND:
            return None
        if padded not in self._buckets:
            self._add_bucket(padded)
        if not (found := self._buckets[padded]):
            return None
        bucket, plans = found
        fit = bucket.without_padding(bucket.fit(shorter)) if shapes == padded else bucket.fit(shapes)
        key = fit.edits, *((array.shape, array.dtype) for array in fit.extras)
        if key not in plans:
            assignment = self._model.assign_graph(self._entry, bucket.edited(fit))
            # What is a constant for the real shapes may be more than a backend can take as an input.
            best = assignment.backends[0].id
            is_fast = all(each.backend in (best, RUNTIME) for each in assignment.placements.values())
            plans[key] = self._model.compile(assignment) if is_fast else None
        plan = plans[key]
        return PaddedPlan(plan, fit, shapes) if plan else None

    def _add_bucket(self, shapes: Shapes) -> None:
        if len(self._buckets) == MAX_BUCKETS:
            del self._buckets[next(iter(self._buckets))]
            self._by_shapes = {}
        self._buckets[shapes] = None
        inputs = [replace(each, shape=shape) for each, shape in zip(self._entry.inputs, shapes, strict=True)]
        self._buckets[shapes] = (
            Bucket(self._model.network, self._entry.index, inputs, self._model.options),
            {},
        )

    def _with_lengths(self, shapes: Shapes, change: Callable[[int], int]) -> Shapes:
        """A length is an input's only free size but for the batch's. A picture has two, which stay."""
        result = []
        for tensor, shape in zip(self._entry.inputs, shapes, strict=True):
            free = [axis for axis, size in enumerate(tensor.signature or ()) if size == -1 and axis]
            result.append(tuple(change(size) if free == [axis] else size for axis, size in enumerate(shape)))
        return tuple(result)
