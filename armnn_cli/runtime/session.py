"""A loaded model, ready to run."""

import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from armnn_cli.backends.protocol import Arrays, Backend
from armnn_cli.network import Layer, Shape
from armnn_cli.runtime.entry import Entry
from armnn_cli.runtime.model import Model
from armnn_cli.runtime.plan import Plan
from armnn_cli.runtime.program import Context
from armnn_cli.runtime.streaming import run_in_threads
from armnn_cli.runtime.tracing import Recorder, Trace

PLANS_KEPT = 16


class Session:
    """One entry point of a model. Made by `armnn_cli.load`."""

    def __init__(self, model: Model, entry: Entry) -> None:
        self._model, self._entry = model, entry
        self.network, self.options, self.stateful = model.network, model.options, model.stateful
        self.graph_index = entry.index
        self._plans: OrderedDict[tuple[Shape, ...], Plan] = OrderedDict()
        self._exposed: tuple[Plan, Plan] | None = None
        self._planning = threading.Lock()
        plan = self.plan()
        self.inputs, self.outputs = plan.inputs, plan.outputs

    @property
    def backends(self) -> list[Backend]:
        return self._model.backends

    def run(self, *arrays: Any) -> list[np.ndarray]:
        """Arrays in the order of `inputs` give new arrays in the order of `outputs`."""
        return self._execute(*self._prepare(arrays))

    def run_many(self, stream: Iterable[Sequence[Any]], workers: int = 1) -> Iterator[list[np.ndarray]]:
        if workers > 1 and not self.stateful:
            return run_in_threads(lambda arrays: self.run(*arrays), stream, workers)
        return (self.run(*arrays) for arrays in stream)

    def input_arrays(self) -> list[np.ndarray]:
        return [self.backends[0].host_array(tensor.shape, tensor.dtype) for tensor in self.inputs]

    def reset(self) -> None:
        self._model.state.reset()

    def preserved_state(self) -> AbstractContextManager[None]:
        return self._model.state.preserved()

    def profile(self, *arrays: Any) -> Any:
        from armnn_cli.profiling import profile_session

        return profile_session(self, arrays)

    def plan(self, shapes: Sequence[Shape] | None = None) -> Plan:
        key = self._entry.shapes if shapes is None else tuple(map(tuple, shapes))
        with self._planning:
            if key not in self._plans:
                self._plans[key] = self._model.compile(self._model.assign(self._entry, key))
                if len(self._plans) > PLANS_KEPT:
                    self._plans.popitem(last=False)
            self._plans.move_to_end(key)
            return self._plans[key]

    def trace(self, *arrays: Any) -> Trace:
        plan, inputs = self._prepare(arrays)
        recorder = Recorder()
        return recorder.finish(self._execute(plan, inputs, recorder))

    def intermediates(self, *arrays: Any) -> dict[Layer, list[np.ndarray]]:
        plan, inputs = self._prepare(arrays)
        if self._exposed is None or self._exposed[0] is not plan:
            self._exposed = plan, self._model.compile(plan.with_every_output())
        results = iter(self._execute(self._exposed[1], inputs))
        return {layer: [next(results) for _ in layer.outputs] for layer in plan.graph.layers}

    def _prepare(self, values: Sequence[Any]) -> tuple[Plan, Arrays]:
        inputs = self._entry.checked(values)
        return self.plan([array.shape for array in inputs]), inputs

    def _execute(self, plan: Plan, inputs: Arrays, recorder: Recorder | None = None) -> list[np.ndarray]:
        if not plan.uses_state:
            return plan.run(inputs, Context({}, recorder))
        state = self._model.state
        with state.lock:
            context = Context(state.values.copy(), recorder)
            outputs = plan.run(inputs, context)
            state.values = context.state
        return outputs
