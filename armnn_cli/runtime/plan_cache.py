"""A session's plans, one for each set of input shapes."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import count

from armnn_cli.backends.protocol import Arrays
from armnn_cli.network import Shape
from armnn_cli.runtime.entry import Entry
from armnn_cli.runtime.model import Model
from armnn_cli.runtime.padded import MOST_WASTED_S, PaddedPlan, PaddedPlans
from armnn_cli.runtime.plan import Assignment, Plan

MAX_PLANS = 16
MAX_BYTES = 2 << 30
"""Each plan holds an arena, and on CpuRef its own copy of some weights. The newest always stays."""


class PlanCache:
    """The least recently used go first. A plan that is there is found without waiting for a compile.

    Without CpuRef, a small input that settles a shape is built into the plan, and is part of its key.
    """

    def __init__(self, model: Model, entry: Entry) -> None:
        self._model, self._entry = model, entry
        self._plans: dict[Hashable, Plan] = {}
        self._padded = PaddedPlans(model, entry)
        self._clock = count(1)
        self._exposed: tuple[Plan, Plan] | None = None
        self.built_in: frozenset[int] = frozenset()
        """The positions of the inputs that are built in."""

    def get(self, shapes: Sequence[Shape], arrays: Arrays = ()) -> Plan:
        plan = self._plans.get(self._key(shapes, arrays))
        if plan is None:
            with self._model.planning:
                plan = self._plans.get(self._key(shapes, arrays)) or self._make(shapes, arrays)
        plan.last_used = next(self._clock)
        return plan

    def get_or_pad(self, arrays: Arrays) -> Plan | PaddedPlan:
        """A plan for just these shapes is made only if they cannot share one with other lengths."""
        shapes = tuple(array.shape for array in arrays)
        is_known = self.built_in or self._key(shapes, arrays) in self._plans
        padded = None if is_known else self._padded.get(shapes)
        if padded is None:
            return self.get(shapes, arrays)
        wasted_s, padded.wasted_s = padded.wasted_s, 0
        return padded if wasted_s < MOST_WASTED_S else self.get(shapes, arrays)

    def add(self, assignment: Assignment, arrays: Arrays = ()) -> Plan:
        plan = self._model.compile(assignment)
        kept = {self._key([tensor.shape for tensor in plan.graph.inputs], arrays): plan}
        nbytes = plan.nbytes
        for key, older in sorted(self._plans.items(), key=lambda item: -item[1].last_used):
            nbytes += older.nbytes
            if len(kept) < MAX_PLANS and nbytes <= MAX_BYTES:
                kept[key] = older
        self._plans = kept
        return plan

    def with_every_output(self, plan: Plan) -> Plan:
        """The plan's twin that returns what every layer computes. Only the latest is kept."""
        with self._model.planning:
            if self._exposed is None or self._exposed[0] is not plan:
                self._exposed = plan, self._model.compile(plan.with_every_output())
            return self._exposed[1]

    def _key(self, shapes: Sequence[Shape], arrays: Arrays) -> Hashable:
        values = [(position, arrays[position].tobytes()) for position in self.built_in] if arrays else []
        return *shapes, *values

    def _make(self, shapes: Sequence[Shape], arrays: Arrays) -> Plan:
        arguments = [
            replace(each, shape=shape) for each, shape in zip(self._entry.inputs, shapes, strict=True)
        ]
        while True:
            for position in self.built_in if arrays else ():
                arguments[position].data = arrays[position].copy()
            assignment = self._model.assign(self._entry, arguments)
            more = assignment.awaited_inputs() - self.built_in
            if not (more and arrays):
                return self.add(assignment, arrays)
            self.built_in |= more
