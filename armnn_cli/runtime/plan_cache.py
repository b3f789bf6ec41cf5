"""A session's plans, one for each set of input shapes."""

from itertools import count

from armnn_cli.network import Shape
from armnn_cli.runtime.entry import Entry
from armnn_cli.runtime.model import Model
from armnn_cli.runtime.plan import Plan

MAX_PLANS = 16
MAX_BYTES = 2 << 30
"""Each plan holds an arena, and may hold its own packed copy of the weights. The newest always stays."""


class PlanCache:
    """The least recently used go first. A plan that is there is found without waiting for a compile."""

    def __init__(self, model: Model, entry: Entry) -> None:
        self._model, self._entry = model, entry
        self._plans: dict[tuple[Shape, ...], Plan] = {}
        self._clock = count(1)
        self._exposed: tuple[Plan, Plan] | None = None

    def get(self, shapes: tuple[Shape, ...]) -> Plan:
        plan = self._plans.get(shapes)
        if plan is None:
            with self._model.planning:
                plan = self._plans.get(shapes) or self._model.compile(self._model.assign(self._entry, shapes))
                self.add(shapes, plan)
        plan.last_used = next(self._clock)
        return plan

    def add(self, shapes: tuple[Shape, ...], plan: Plan) -> None:
        kept, nbytes = {shapes: plan}, plan.nbytes
        for key, older in sorted(self._plans.items(), key=lambda item: -item[1].last_used):
            nbytes += older.nbytes
            if len(kept) < MAX_PLANS and nbytes <= MAX_BYTES:
                kept[key] = older
        self._plans = kept

    def with_every_output(self, plan: Plan) -> Plan:
        """The plan's twin that returns what every layer computes. Only the latest is kept."""
        with self._model.planning:
            if self._exposed is None or self._exposed[0] is not plan:
                self._exposed = plan, self._model.compile(plan.with_every_output())
            return self._exposed[1]
