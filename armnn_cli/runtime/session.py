"""A loaded model, ready to run."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import groupby
from operator import itemgetter
from typing import Any, Self

import numpy as np

from armnn_cli.backends.protocol import Arrays, Backend
from armnn_cli.errors import InputError
from armnn_cli.garbage import seldom_collected
from armnn_cli.network import Graph, Layer, Shape
from armnn_cli.optimizer import assign, require_supported
from armnn_cli.runtime import forking
from armnn_cli.runtime.entry import Entry, InputShapes, find_entry
from armnn_cli.runtime.model import Model, memory_errors, out_of_memory
from armnn_cli.runtime.padded import PaddedPlan
from armnn_cli.runtime.plan import Assignment, Plan
from armnn_cli.runtime.plan_cache import PlanCache
from armnn_cli.runtime.streaming import run_in_threads, with_late_errors
from armnn_cli.runtime.tracing import Recorder, Trace

Outputs = list[np.ndarray]
Prepared = tuple[Plan | PaddedPlan, Arrays]


class Session:
    """One entry point of a model, made by `load`. Several threads may use it at once."""

    def __init__(self, model: Model, entry: Entry) -> None:
        self._model, self._entry = model, entry
        self.source, self.network, self.options = model.source, model.network, model.options
        self.stateful, self.graph_index = model.stateful, entry.index
        self._plans = PlanCache(model, entry)
        self._last_plan: Plan | PaddedPlan | None = None
        forking.watch(self)

        assignment = model.preview(entry)
        self.inputs, self.outputs = entry.inputs, assignment.outputs
        if entry.awaits_shapes or assignment.awaited_inputs():
            require_supported(assignment.lasting_placements())
        else:
            assignment = self._last_plan = self._plans.add(assignment)
        self.assignment = assignment
        """What loading made of the model: its plan, unless that waits for the first inputs."""

    @property
    def backends(self) -> list[Backend]:
        """Those of the listed backends that this machine has, best first."""
        return self._model.backends

    def run(self, *arrays: Any) -> Outputs:
        """Arrays in the order of `inputs` give new arrays in the order of `outputs`."""
        # Tiny models take microseconds, so arrays like those of the last run skip all other checks.
        plan = self._last_plan
        try:
            if plan is not None and plan.takes(arrays):
                return plan.run(arrays)
            plan, checked = self._prepare(arrays)
            return plan.run(checked)
        except MemoryError as error:
            raise out_of_memory(error) from error

    def run_many(self, stream: Iterable[Any], workers: int = 1) -> Iterator[Outputs]:
        """`run` for each tuple of arrays, in order. It may read ahead, to batch or overlap the runs."""
        if workers < 1:
            raise InputError(f"cannot run with {workers} workers")
        items = ((item,) if isinstance(item, np.ndarray) else item for item in stream)
        if self.stateful:
            return (self.run(*arrays) for arrays in items)
        if workers == 1:
            return with_late_errors(_run_in_batches, map(self._prepare, items))
        # The stream may fill the same arrays again while a worker is reading them.
        copies = ([array.copy() for array in self._prepare(arrays)[1]] for arrays in items)
        return with_late_errors(lambda good: run_in_threads(lambda x: self.run(*x), good, workers), copies)

    def input_arrays(self) -> Outputs:
        """New zeroed arrays that `run` takes with the least copying: pinned, for a GPU."""
        backend = (self._last_plan or self).backends[0]
        with memory_errors():
            return [backend.host_array(tensor.shape, tensor.dtype) for tensor in self.inputs]

    def reset(self) -> None:
        """Return the model's variables to what they were when it was loaded."""
        self._model.state.reset()

    def preserved_state(self) -> AbstractContextManager[None]:
        """Runs inside this context leave no mark on the state. Other threads' runs wait for its end."""
        return self._model.state.preserved()

    @seldom_collected()
    def signature(self, name: str, input_shapes: InputShapes | None = None) -> Self:
        """A session for another of the model's entry points, with the same variables as this one."""
        return type(self)(self._model, find_entry(self.network, name, None, input_shapes))

    def plan(self, shapes: Sequence[Shape] | None = None) -> Plan:
        """How inputs of these shapes are run; by default, those of `inputs`."""
        self._last_plan = None  # It may be a padded plan for these shapes.
        return self._plans.get(self._entry.shapes if shapes is None else tuple(map(tuple, shapes)))

    def plan_for(self, *arrays: Any) -> Plan:
        """The plan for just these arrays' shapes, which `run` then uses too."""
        return self._prepare_exactly(arrays)[0]

    def prepare(self, *arrays: Any) -> None:
        """Compile now whatever `run` needs for these arrays."""
        self._prepare(arrays)

    def checked(self, *arrays: Any) -> Outputs:
        """The arrays as `run` would take them, or its error."""
        return self._entry.checked(arrays)

    def plan_of(self, graph: Graph) -> Plan:
        """Compiles any graph of the model's layers as it stands, to run a part of the model by itself."""
        placements = assign(graph, self.backends)
        return self._model.compile(
            Assignment(self.network, self._entry, graph, self.backends, placements, 0, 0)
        )

    def trace(self, *arrays: Any) -> Trace:
        """As `run`, with the timed events of the run."""
        plan, inputs = self._prepare_exactly(arrays)
        recorder = Recorder()
        return recorder.finish(plan.run_steps(inputs, recorder))

    def intermediates(self, *arrays: Any) -> dict[Layer, Outputs]:
        """As `run`, but with the outputs of every layer of the plan's graph, in running order."""
        plan, inputs = self._prepare_exactly(arrays)
        results = iter(self._plans.with_every_output(plan).run(inputs))
        return {layer: [next(results) for _ in layer.outputs] for layer in plan.graph.layers}

    def forget_devices(self) -> None:
        """Drop all that is compiled. The next run compiles again."""
        self._plans = PlanCache(self._model, self._entry)
        self._last_plan = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._model, self._entry)

    def _prepare(self, values: Sequence[Any]) -> Prepared:
        plan = self._last_plan
        if plan is not None and plan.takes(values):
            return plan, values
        arrays = self._entry.checked(values)
        plan = self._plans.get_or_pad(arrays)
        self._last_plan = None if self._plans.built_in else plan
        return plan, arrays

    def _prepare_exactly(self, values: Sequence[Any]) -> tuple[Plan, Arrays]:
        last = self._last_plan
        if isinstance(last, Plan) and last.takes(values):
            return last, values
        arrays = self._entry.checked(values)
        plan = self._plans.get([array.shape for array in arrays], arrays)
        self._last_plan = None if self._plans.built_in else plan
        return plan, arrays


def _run_in_batches(items: Iterator[Prepared]) -> Iterator[Outputs]:
    """Each stretch of items of one shape goes to its plan in one piece."""
    with memory_errors():
        for plan, stretch in groupby(items, itemgetter(0)):
            yield from plan.run_many(map(itemgetter(1), stretch))
